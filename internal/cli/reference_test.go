package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/internal/testkit/generated"
)

const referenceIntroduction = `# Commands

<!-- Made from the commands' own help by "make docs". -->

%s
Settings are marked †. ~bufferbridge completion SHELL~ prints a script that completes commands, flags and schedulers' names.

The commands that step in send a signal, which outlasts a restart, and wait up to 20 seconds for it to take effect. If it has not, they
say why and exit with 0, and ~in_effect~ is false in their JSON. A refusal is an error, and so is a ~seek~ that is not confirmed.
`

// describeFlag returns a flag's item in a list.
func describeFlag(f *pflag.Flag) string {
	name := "--" + f.Name
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	text := "- ~" + name + "~"
	if _, isSetting := f.Annotations[setting]; isSetting {
		text += "†"
	}
	text += ": " + f.Usage
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
		text += " (default: ~" + f.DefValue + "~)"
	}
	return text
}

func describeFlags(flags *pflag.FlagSet) (items []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			items = append(items, describeFlag(f))
		}
	})
	return items
}

func TestReferenceOfCommands(t *testing.T) {
	root := new(app).rootCommand()
	takers := make(map[string][]string) // the commands that have a flag, by its item
	for _, cmd := range root.Commands() {
		for _, item := range describeFlags(cmd.LocalFlags()) {
			takers[item] = append(takers[item], "~"+cmd.Name()+"~")
		}
	}
	_, general, _ := strings.Cut(root.Long, "\n\n")
	blocks := []string{strings.TrimSpace(fmt.Sprintf(referenceIntroduction, general))}
	for _, group := range append(root.Groups(), &cobra.Group{Title: "Other"}) {
		blocks = append(blocks, "## "+strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID != group.ID {
				continue
			}
			blocks = append(blocks, "### ~"+cmd.Use+"~", strings.ReplaceAll(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n", "\n"))
			own := slices.DeleteFunc(describeFlags(cmd.LocalFlags()), func(item string) bool { return len(takers[item]) > 1 })
			if len(own) > 0 {
				blocks = append(blocks, strings.Join(own, "\n"))
			}
		}
	}

	blocks = append(blocks, "## Shared flags", "For every command:", strings.Join(describeFlags(root.PersistentFlags()), "\n"))
	sharedBy := make(map[string][]string)
	for _, item := range slices.Sorted(maps.Keys(takers)) {
		if len(takers[item]) > 1 {
			commands := strings.Join(takers[item], ", ")
			sharedBy[commands] = append(sharedBy[commands], item)
		}
	}
	for _, commands := range slices.Sorted(maps.Keys(sharedBy)) {
		blocks = append(blocks, "For "+commands+":", strings.Join(sharedBy[commands], "\n"))
	}
	generated.Check(t, "docs/reference/commands.md", strings.ReplaceAll(strings.Join(blocks, "\n\n")+"\n", "~", "`"))
}
