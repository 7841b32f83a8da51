package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Say which build this is", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			build := version.Read()
			if a.json {
				return a.printJSON(build)
			}
			if build.Modified {
				build.Revision += ", with changes"
			}
			return a.printTable(slices.DeleteFunc([][]string{
				{"bufferbridge", build.Version}, {"revision", build.Revision}, {"committed", build.Committed},
				{"build tags", build.Tags}, {"go", build.Go + " " + build.Platform},
			}, func(row []string) bool { return row[1] == "" }))
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}
