package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/config/scaffold"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
)

func (a *app) initCommand() *cobra.Command {
	var choices scaffold.Choices
	cmd := &cobra.Command{
		Use: "init", Short: "Write a first config, and overwrite nothing", Args: cobra.NoArgs,
		Long:    "Write a first config, and overwrite nothing. With no flags it needs no other server.",
		Example: "  bufferbridge init --target http\n  bufferbridge init --source kafka --via-store --target http",
		RunE: func(cmd *cobra.Command, _ []string) error {
			loader, err := a.loader()
			if err != nil {
				return err
			}
			hostZone, _ := load.HostZone() // If the zone has no name, the file shows UTC.
			choices.Timezone = cmp.Or(loader.Timezone, hostZone, "UTC")
			choices.Source = strings.ToLower(choices.Source)
			choices.Protocol = strings.ToLower(choices.Protocol)
			choices.Target = strings.ToLower(cmp.Or(choices.Target, choices.Source))
			written, err := scaffold.Write(loader.Path, choices, loader.Catalog)
			if err != nil {
				return err
			}
			command := "bufferbridge"
			if cmd.Flags().Changed("config") {
				command += " -c " + shellWord(loader.Path)
			}
			_, err = fmt.Fprint(a.out, nextSteps(command, choices, written))
			return err
		},
	}
	cmd.Flags().StringVar(&choices.Source, "source", scaffold.Store, "the buffer's type: store, kafka, nsq or rocketmq")
	cmd.Flags().StringVar(&choices.Target, "target", "", "the target's type: one of those, or http (default: the same as the source)")
	cmd.Flags().StringVar(&choices.Protocol, "protocol", "", "classic, to reach RocketMQ with no proxy, or on 4.x")
	cmd.Flags().BoolVar(&choices.ViaStore, "via-store", false, "write two schedulers: the source feeds the store, and messages wait there")
	cmd.Flags().StringVar(&choices.Name, "name", "orders", "the scheduler's name")
	return cmd
}

func nextSteps(command string, choices scaffold.Choices, written scaffold.Written) string {
	var text strings.Builder
	step := func(words string) { fmt.Fprintf(&text, "  %s %s\n", command, words) }
	fmt.Fprintf(&text, "Wrote %s and %s, and schemas for your editor.\n", written.Main, strings.Join(written.Schedulers, " and "))
	if choices.Source == scaffold.Store && choices.Target == scaffold.Store {
		text.WriteString("Start it:\n\n")
	} else {
		text.WriteString("Put your addresses and topics under schedulers/, and then:\n\n")
		step("validate    # checks the files")
	}
	step("run         # forwards, with a status page")

	text.WriteString("\nIn a second terminal:\n\n")
	if written.Token == "" {
		step("doctor      # checks the files against the servers")
		step("publish " + written.FirstScheduler + " --count 500")
	} else {
		fmt.Fprintf(&text, "  curl http://%s%s \\\n    -H \"Authorization: Bearer $(cat %s)\" \\\n    -H 'Content-Type: application/json' -d '{\"order\": 1}'\n",
			ingress.DefaultAddress, ingress.Path(choices.Name), shellWord(written.Token))
	}
	step("status")
	if choices.Target == scaffold.Store {
		step("tail " + choices.Name + " # shows what has been released")
	}
	return text.String()
}

var plainWord = regexp.MustCompile(`^[\w./][\w./-]*$`)

// shellWord quotes a path for a POSIX shell, if it needs that.
func shellWord(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
