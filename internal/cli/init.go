package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/scaffold"
)

const nextSteps = `Wrote %[1]s and %[2]s, and schemas for your editor.
Put your addresses and topics into the second file, and then:

  bufferbridge%[3]s validate    # checks the files
  bufferbridge%[3]s run         # forwards, with a status page

In a second terminal:

  bufferbridge%[3]s doctor      # checks the files against the servers
  bufferbridge%[3]s publish %[4]s --count 500
  bufferbridge%[3]s status
`

func (a *app) initCommand() *cobra.Command {
	var name, source, target string
	cmd := &cobra.Command{
		Use: "init", Short: "Write a first config, and overwrite nothing", Args: cobra.NoArgs,
		Example: "  bufferbridge init --source kafka --target http",
		RunE: func(cmd *cobra.Command, _ []string) error {
			loader, err := a.loader()
			if err != nil {
				return err
			}
			hostZone, _ := config.HostZone() // If the zone has no name, the file shows UTC.
			paths, err := scaffold.Write(loader.Path, scaffold.Choices{
				Name:     name,
				Source:   config.Broker(strings.ToLower(source)),
				Target:   config.Broker(strings.ToLower(cmp.Or(target, source))),
				Timezone: cmp.Or(loader.Timezone, hostZone, "UTC"),
			}, loader.Catalog)
			if err != nil {
				return err
			}
			var configFlag string
			if cmd.Flags().Changed("config") {
				configFlag = fmt.Sprintf(" -c %q", loader.Path)
			}
			_, err = fmt.Fprintf(a.out, nextSteps, paths[0], paths[1], configFlag, name)
			return err
		},
	}
	cmd.Flags().StringVar(&source, "source", "kafka", "the buffer's type: kafka, nsq or rocketmq")
	cmd.Flags().StringVar(&target, "target", "", "the target's type: one of those, or http (default: the same as the source)")
	cmd.Flags().StringVar(&name, "name", "orders", "the scheduler's name")
	return cmd
}
