package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/embedded"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/server"
	"github.com/bufferbridge/bufferbridge/internal/sliding/disk"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/starter"
)

// runFlags are the flags of `run`.
type runFlags struct {
	starter.ApplyOptions
	worker   workerFlags
	temporal embedded.TemporalOptions
	http     httpOptions
	ingress  ingress.Listener
	paused   bool
}

func (a *app) runCommand() *cobra.Command {
	f := runFlags{http: httpOptions{Options: server.Options{StatusPage: true}}, ingress: ingress.Listener{OnlyIfNeeded: true}}
	cmd := &cobra.Command{
		Use: "run", Short: "Run a worker and the ingress, and keep them in step with the config files", Args: cobra.NoArgs,
		Long: "Run a worker and the ingress, and keep them in step with the config files.\n\n" +
			"Unless --temporal-address, TEMPORAL_ADDRESS or the temporal CLI's profile names a server, it embeds Temporal\n" +
			"and its UI on loopback, with their state in --data-dir. --temporal-address \"\" embeds them in any case.\n" +
			"With the embedded Temporal, --failover-timeout defaults to 30s, and budgets need no Redis. It stops as `worker` does.",
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd, &f) },
	}
	settings := ingressFlags(&f.ingress)
	settings.IntVar(&f.temporal.Port, "temporal-port", 7233, "port of the embedded Temporal; 0 picks one")
	settings.IntVar(&f.temporal.UIPort, "ui-port", 8233, "port of its UI; 0 picks one")
	markSettings(settings)
	cmd.Flags().AddFlagSet(settings)
	cmd.Flags().AddFlagSet(f.worker.flags())
	cmd.Flags().AddFlagSet(f.http.flags())
	cmd.Flags().BoolVar(&f.Prune, "prune", false, "stop schedulers that the files no longer name (always, with the embedded Temporal)")
	cmd.Flags().BoolVar(&f.paused, "paused", false, "pause every scheduler before anything is sent; `resume` ends that")
	return cmd
}

func (a *app) run(cmd *cobra.Command, f *runFlags) error {
	options, err := a.workerOptions(f.worker)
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
	if f.paused {
		f.PauseFor = "started with --paused"
	}
	if named.HostPort != "" {
		a.log.Info("using the Temporal that the settings name, and embedding none", "address", named.HostPort, "namespace", named.Namespace)
		a.dataDir = ""
	} else {
		stop, err := a.embed(cmd.Flags(), f, &options)
		if err != nil {
			return err
		}
		defer stop()
	}
	options.DataDir = a.dataDir
	f.http.Worker = options
	return a.withTelemetry(cmd.Context(), f.worker, f.http, func(e *server.Server, observers []connect.Observer) error {
		served, err := a.startIngress(e, f.ingress, options.Files, options.Secrets)
		if err != nil {
			return err
		}
		defer served.Stop()
		options.Observers = observers
		if options.Embedded {
			go e.WatchDisk(cmd.Context(), a.dataDir)
		}
		return a.serve(a.untilStopped(cmd.Context()), e, options, set, f.ApplyOptions)
	})
}

// embed starts the embedded servers, and changes the settings to those of the only worker.
func (a *app) embed(given *pflag.FlagSet, f *runFlags, options *connect.Options) (stop func(), _ error) {
	f.temporal.DataDir = a.dataDir
	f.temporal.Namespace = a.embeddedNamespace()
	temporal, err := embedded.StartTemporal(f.temporal)
	if err != nil {
		return nil, err
	}
	redis, err := embedded.StartRedis()
	if err != nil {
		temporal.Stop()
		return nil, err
	}
	a.log.Info("embedded Temporal started", "address", temporal.Address, "ui", temporal.UI, "data_dir", a.dataDir)
	a.useEmbedded(temporal.Address)
	f.http.TemporalUI = cmp.Or(f.http.TemporalUI, temporal.UI)
	f.Prune = true // No other config files can have been applied to an embedded Temporal.
	if datadir.IsRestored(a.dataDir) {
		f.Paused = func() { _ = datadir.MarkPaused(a.dataDir) } // If this fails, the next run pauses them again.
		f.PauseFor = "restored from a backup"
	}

	counts := disk.In(a.dataDir)
	options.Embedded = true
	options.Journals = counts.Journal
	if !given.Changed("failover-timeout") {
		options.FailoverTimeout = embeddedFailover
	}
	if !options.Redis.AddressGiven {
		options.Redis.Embedded = connect.EmbeddedRedis{Address: redis.Address, Password: redis.Password}
	}
	return func() {
		_ = counts.Close() // Each count was written when it was made.
		redis.Stop()
		temporal.Stop()
	}, nil
}

// loadToWatch loads the files for a command that keeps running. It fails only if there is nothing to run, because one
// bad file must not keep the other schedulers from starting.
func loadToWatch(loader load.Loader) (*load.Set, error) {
	set := loader.Load()
	usable := slices.ContainsFunc(set.Entries, func(e load.Entry) bool { return e.Scheduler != nil })
	if errs := set.Problems.Errors(); !set.MainValid || !usable && len(errs) > 0 {
		return nil, printProblems(errs)
	}
	return set, nil
}

// serve runs a worker, and applies the config files whenever they change, until ctx ends.
func (a *app) serve(ctx context.Context, e *server.Server, options connect.Options, set *load.Set, apply starter.ApplyOptions) error {
	hosts := a.hostsInFiles(options.Secrets)
	options.Egress = options.Egress.OrNamed(hosts)
	return a.awaitQueue(ctx, e, func(queue taskqueue.Queue) error {
		if options.Embedded {
			// This is the only worker, so any activity that Temporal shows as running died with the previous process.
			err := queue.TimeOutActivities(ctx, a.embeddedNamespace())
			if err != nil && ctx.Err() == nil {
				a.log.Warn("lanes that a crash has cut off will start again only after the --failover-timeout", "error", err)
			}
		}
		schedulers := starter.Starter{Queue: queue}
		group, ctx := errgroup.WithContext(ctx)
		if apply.PauseFor != "" {
			paused, err := schedulers.PauseAll(ctx, set.Entries, apply.PauseFor)
			if err != nil {
				return err
			}
			a.log.Warn("every scheduler starts paused; `bufferbridge resume --all` ends that", "reason", apply.PauseFor)
			// A lane that was running is still queued, and only its workflow can withdraw it.
			withdrawn := make(chan struct{})
			options.ActivitiesAfter = withdrawn
			go func() {
				schedulers.AwaitSignals(ctx, paused)
				close(withdrawn)
			}()
		}
		group.Go(func() error { return a.work(ctx, queue.Client, queue.Name, options) })
		schedulers.Watch(ctx, options.Files, set, a.applyOptions(apply, queue, e.Clients), a.log, hostsWatcher{e.WatchFiles(), hosts})
		return group.Wait()
	})
}

// hostsWatcher learns the hosts of each version of the files before it is applied. By the time that a window opens, the
// files may be past reading.
type hostsWatcher struct {
	starter.WatchObserver
	hosts *egress.NamedHosts
}

func (w hostsWatcher) Loaded(errors []string) {
	w.hosts.Refresh()
	w.WatchObserver.Loaded(errors)
}
