package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

func oneFolder(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one folder: %s", cmd.UseLine())
	}
	return nil
}

func completeFolder(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FOLDER", Short: "Copy run's data folder to a new folder, even while it runs", Args: oneFolder,
		ValidArgsFunction: completeFolder,
		Long: "Copy run's data folder to a new folder, even while it runs.\n\n" +
			"The copy has the store's messages, the rules' counts and the schedulers' state. It has no config file and no secret.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := datadir.Copy(cmd.Context(), a.dataDir, args[0]); err != nil {
				return err
			}
			from, _ := filepath.Abs(a.dataDir) // The copy has just done the same.
			_, err := fmt.Fprintf(a.out, "copied %s to %s\n", from, args[0])
			return err
		},
	}
}

const afterRestore = `restored %s to %s

The next run pauses every scheduler, because the backup knows nothing of what came after it:
  - messages that were sent since then wait again, and quotas and rules look less used than they are;
  - messages that were stored since then are not in it. If a broker fed them, bufferbridge seek can read them again.
When sending does no harm, run: bufferbridge resume --all
`

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "restore FOLDER", Short: "Make a data folder from a backup, with every scheduler paused", Args: oneFolder,
		ValidArgsFunction: completeFolder,
		Long:              "Make a data folder from a backup, with every scheduler paused.\n\nThe --data-dir must be new or empty.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := datadir.Copy(cmd.Context(), args[0], a.dataDir); err != nil {
				return err
			}
			_, err := fmt.Fprintf(a.out, afterRestore, args[0], a.dataDir)
			return err
		},
	}
}
