package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// groupCommands sorts the commands in the help under headings. Cobra lists any others at the end.
func groupCommands(root *cobra.Command) {
	for _, group := range []struct {
		title    string
		commands []string
	}{
		{"Start:", []string{"demo", "init", "run", "publish", "tail"}},
		{"Check the config:", []string{"validate", "plan", "doctor", "render", "schema"}},
		{"Run in production:", []string{"worker", "apply"}},
		{"See what happens:", []string{"status", "history", "dead-letters", "find", "explain"}},
		{"Step in:", []string{"pause", "resume", "override", "release", "skip", "redrive", "discard", "seek", "stop"}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
}
