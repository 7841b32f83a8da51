package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/server"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/starter"
)

func (a *app) applyCommand() *cobra.Command {
	var (
		options   starter.ApplyOptions
		watch     bool
		worker    workerFlags
		httpFlags = httpOptions{Options: server.Options{SchedulerMetrics: true}}
	)
	watchFlags := httpFlags.flags()
	watchFlags.AddFlagSet(worker.serverFlags())
	cmd := &cobra.Command{
		Use: "apply [NAME...]", Short: "Make Temporal match the config files",
		ValidArgsFunction: a.completeNames,
		Long: "Make Temporal match the config files: start, signal or stop one workflow for each scheduler.\n\n" +
			"A scheduler is signalled only if its file differs from the last one applied, so this undoes no config\n" +
			"sent by signal. A stop lasts until --force, and a pause until it ends.",
		// Args runs before the environment is read, so only flags on the command line are refused. The environment may
		// well be set up for `apply --watch`.
		Args: func(*cobra.Command, []string) (err error) {
			watchFlags.VisitAll(func(f *pflag.Flag) {
				if f.Changed && !watch {
					err = fmt.Errorf("--%s needs --watch", f.Name)
				}
			})
			return err
		},
		RunE: func(cmd *cobra.Command, names []string) error {
			switch {
			case len(names) > 0 && (watch || options.Prune):
				return errors.New("--watch and --prune work on all schedulers: leave the names out")
			case watch:
				return a.watch(cmd.Context(), options, worker, httpFlags)
			default:
				return a.applyOnce(cmd.Context(), names, options, worker.secrets)
			}
		},
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "keep running, and apply the files whenever they are saved")
	cmd.Flags().BoolVar(&options.Prune, "prune", false, "stop schedulers that came from files and that the files no longer name")
	cmd.Flags().BoolVar(&options.Force, "force", false,
		"apply unchanged files too: restarts a stopped scheduler, undoes a config sent by signal; a pause stays")
	cmd.Flags().AddFlagSet(watchFlags)
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) watch(ctx context.Context, options starter.ApplyOptions, worker workerFlags, httpFlags httpOptions) (err error) {
	if err := httpFlags.check(); err != nil {
		return err
	}
	httpFlags.Worker, err = a.serverOptions(worker)
	if err != nil {
		return err
	}
	loader := httpFlags.Worker.Files
	set, err := loadToWatch(loader)
	if err != nil {
		return err
	}
	e, err := a.listen(httpFlags)
	if err != nil {
		return err
	}
	defer e.Close()
	ctx = a.untilStopped(ctx)
	return a.awaitQueue(ctx, e, func(queue taskqueue.Queue) error {
		starter.Starter{Queue: queue}.Watch(ctx, loader, set, a.applyOptions(options, queue, e.Clients), a.log, e.WatchFiles())
		return nil
	})
}

func (a *app) applyOnce(ctx context.Context, names []string, options starter.ApplyOptions, secrets secret.Store) error {
	set, err := a.load(withSources)
	if err != nil {
		return err
	}
	entries, err := selectEntries(set, names)
	if err != nil {
		return err
	}
	configErr := printProblems(set.Problems)
	if !set.MainValid {
		return configErr
	}
	if len(names) > 0 {
		configErr = nil // The errors are in other schedulers' files.
	}
	return a.withQueue(ctx, func(queue taskqueue.Queue) error {
		outcomes, err := starter.Starter{Queue: queue}.Apply(ctx, entries, a.applyOptions(options, queue, a.newClients(secrets)))
		failures := []error{configErr, err}
		var rows [][]string
		for _, o := range outcomes {
			rows = append(rows, []string{o.Scheduler, string(o.Action), cmp.Or(o.Detail, o.Timezone)})
			if o.Warning != "" {
				fmt.Fprintf(os.Stderr, "warning: %s: %s\n", o.Scheduler, o.Warning)
			}
			if o.Action == starter.Failed {
				failures = append(failures, fmt.Errorf("scheduler %q: %s", o.Scheduler, o.Detail))
			}
		}
		if a.json {
			return errors.Join(append(failures, a.printJSON(outcomes))...)
		}
		return errors.Join(append(failures, a.printTable(rows))...)
	})
}

// applyOptions adds what the starter needs to ask of the brokers.
func (a *app) applyOptions(options starter.ApplyOptions, queue taskqueue.Queue, clients *driver.Clients) starter.ApplyOptions {
	options.Backlogs = status.NewReader(queue, clients)
	options.Retention = retention.NewGuard(clients, a.plugins.Catalog())
	return options
}
