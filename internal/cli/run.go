package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/embedded"
	"github.com/bufferbridge/bufferbridge/internal/sliding/disk"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/starter"
)

func (a *app) runCommand() *cobra.Command {
	var (
		worker    workerFlags
		temporal  embedded.TemporalOptions
		apply     starter.ApplyOptions
		httpFlags = httpOptions{statusPage: true}
	)
	cmd := &cobra.Command{
		Use: "run", Short: "Run a worker and keep it in step with the config files", Args: cobra.NoArgs,
		Long: "Run a worker and keep it in step with the config files.\n\n" +
			"Unless --temporal-address, TEMPORAL_ADDRESS or the temporal CLI's profile names a server, it embeds Temporal\n" +
			"and its UI on loopback, with their state in --data-dir. --temporal-address \"\" embeds them in any case.\n" +
			"With the embedded Temporal, --failover-timeout defaults to 30s. It stops as `worker` does.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := a.workerOptions(worker)
			if err != nil {
				return err
			}
			set, err := loadToWatch(options.Files)
			if err != nil {
				return err
			}
			named, err := a.temporalOptions()
			if err != nil {
				return err
			}
			if named.HostPort != "" {
				a.log.Info("using the Temporal that the settings name, and embedding none",
					"address", named.HostPort, "namespace", named.Namespace)
			} else {
				temporal.Namespace = a.embeddedNamespace()
				server, err := embedded.StartTemporal(temporal)
				if err != nil {
					return err
				}
				defer server.Stop()
				a.log.Info("embedded Temporal started", "address", server.Address, "ui", server.UI, "data_dir", temporal.DataDir)
				a.useEmbedded(server.Address)
				httpFlags.temporalUI = cmp.Or(httpFlags.temporalUI, server.UI)
				apply.Prune = true // No other config files can have been applied to an embedded Temporal.
				options.Embedded = true
				counts := disk.In(temporal.DataDir)
				defer counts.Close()
				options.Journals = counts.Journal
				if !cmd.Flags().Changed("failover-timeout") {
					options.FailoverTimeout = embeddedFailover
				}
			}
			return a.withTelemetry(cmd.Context(), worker, httpFlags, func(e *endpoint, observers []connect.Observer) error {
				options.Observers = observers
				if options.Embedded {
					go e.watchDisk(cmd.Context(), temporal.DataDir, a.log)
				}
				return a.serve(a.untilStopped(cmd.Context()), e, options, set, apply)
			})
		},
	}
	settings := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.StringVar(&temporal.DataDir, "data-dir", defaultDataDir, "where the embedded Temporal keeps its state, and the rules their counts")
	settings.IntVar(&temporal.Port, "temporal-port", 7233, "port of the embedded Temporal; 0 picks one")
	settings.IntVar(&temporal.UIPort, "ui-port", 8233, "port of its UI; 0 picks one")
	markSettings(settings)
	cmd.Flags().AddFlagSet(settings)
	cmd.Flags().AddFlagSet(worker.flags())
	cmd.Flags().AddFlagSet(httpFlags.flags())
	cmd.Flags().BoolVar(&apply.Prune, "prune", false,
		"stop schedulers that the files no longer name (always, with the embedded Temporal)")
	return cmd
}

// loadToWatch loads the files for a command that keeps running. It fails only if there is nothing to run, because one
// bad file must not keep the other schedulers from starting.
func loadToWatch(loader config.Loader) (*config.Set, error) {
	set := loader.Load()
	usable := slices.ContainsFunc(set.Entries, func(e config.Entry) bool { return e.Scheduler != nil })
	if errs := set.Problems.Errors(); !set.MainValid || !usable && len(errs) > 0 {
		return nil, printProblems(errs)
	}
	return set, nil
}

// serve runs a worker, and applies the config files whenever they change, until ctx ends.
func (a *app) serve(ctx context.Context, e *endpoint, options connect.Options, set *config.Set,
	apply starter.ApplyOptions,
) error {
	hosts := a.hostsInFiles(options.Secrets)
	options.Egress = options.Egress.OrNamed(hosts)
	return a.withTemporal(ctx, e, func(temporal client.Client) error {
		if options.Embedded {
			// This is the only worker, so any activity that Temporal shows as running died with the previous process.
			err := a.starter(temporal).TimeOutActivities(ctx, a.embeddedNamespace())
			if err != nil && ctx.Err() == nil {
				a.log.Warn("lanes that a crash has cut off will start again only after the --failover-timeout", "error", err)
			}
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return a.work(ctx, temporal, a.taskQueue, options) })
		apply.Backlogs = status.NewReader(a.starter(temporal), e.clients)
		apply.Retention = a.retentionGuard(e.clients)
		a.starter(temporal).Watch(ctx, options.Files, set, apply, a.log, hostsWatcher{e.watchFiles(), hosts})
		return group.Wait()
	})
}
