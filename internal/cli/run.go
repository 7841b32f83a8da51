package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/demo"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/embedded"
	"github.com/bufferbridge/bufferbridge/internal/server"
	"github.com/bufferbridge/bufferbridge/internal/sliding/disk"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/starter"
)

const defaultDataDir = "bufferbridge-data"

func (a *app) runCommand() *cobra.Command {
	var (
		worker    workerFlags
		temporal  embedded.TemporalOptions
		apply     starter.ApplyOptions
		httpFlags = httpOptions{Options: server.Options{StatusPage: true}}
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
				started, err := embedded.StartTemporal(temporal)
				if err != nil {
					return err
				}
				defer started.Stop()
				a.log.Info("embedded Temporal started", "address", started.Address, "ui", started.UI, "data_dir", temporal.DataDir)
				a.useEmbedded(started.Address)
				httpFlags.TemporalUI = cmp.Or(httpFlags.TemporalUI, started.UI)
				apply.Prune = true // No other config files can have been applied to an embedded Temporal.
				options.Embedded = true
				counts := disk.In(temporal.DataDir)
				defer counts.Close()
				options.Journals = counts.Journal
				if !cmd.Flags().Changed("failover-timeout") {
					options.FailoverTimeout = embeddedFailover
				}
			}
			return a.withTelemetry(cmd.Context(), worker, httpFlags, func(e *server.Server, observers []connect.Observer) error {
				options.Observers = observers
				if options.Embedded {
					go e.WatchDisk(cmd.Context(), temporal.DataDir)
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
func loadToWatch(loader load.Loader) (*load.Set, error) {
	set := loader.Load()
	usable := slices.ContainsFunc(set.Entries, func(e load.Entry) bool { return e.Scheduler != nil })
	if errs := set.Problems.Errors(); !set.MainValid || !usable && len(errs) > 0 {
		return nil, printProblems(errs)
	}
	return set, nil
}

// serve runs a worker, and applies the config files whenever they change, until ctx ends.
func (a *app) serve(ctx context.Context, e *server.Server, options connect.Options, set *load.Set,
	apply starter.ApplyOptions,
) error {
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
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return a.work(ctx, queue.Client, queue.Name, options) })
		apply = a.applyOptions(apply, queue, e.Clients)
		starter.Starter{Queue: queue}.Watch(ctx, options.Files, set, apply, a.log, hostsWatcher{e.WatchFiles(), hosts})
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

func (a *app) demoCommand() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use: "demo", Short: "Watch the whole job, with nothing else installed", Args: cobra.NoArgs,
		Long: "Watch the whole job on embedded servers and a fake RocketMQ, with nothing else installed.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if duration < demo.Shortest || duration > demo.Longest {
				return fmt.Errorf("--duration is %s: write one from %s to %s", duration, demo.Shortest, demo.Longest)
			}
			if !cmd.Flags().Changed("log-level") {
				a.logLevel = "error" // The demo prints its own commentary, which logs would interrupt.
				if err := a.setUpLog(); err != nil {
					return err
				}
			}
			return a.demo(cmd.Context(), duration)
		},
	}
	cmd.Flags().DurationVar(&duration, "duration", 50*time.Second, "how long the demo takes")
	return cmd
}

func (a *app) demo(ctx context.Context, duration time.Duration) error {
	dir, err := os.MkdirTemp("", "bufferbridge-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	temporal, err := embedded.StartTemporal(embedded.TemporalOptions{
		DataDir: filepath.Join(dir, "data"), Namespace: a.embeddedNamespace(),
	})
	if err != nil {
		return err
	}
	defer temporal.Stop()
	redis, err := embedded.StartRedis()
	if err != nil {
		return err
	}
	defer redis.Stop()
	story, err := demo.New(demo.Options{Dir: dir, Duration: duration, Temporal: temporal, Redis: redis, Out: a.out, Log: a.log})
	if err != nil {
		return err
	}
	defer story.Close()

	// From here on, the demo does what `run` does.
	a.useEmbedded(temporal.Address)
	e, err := a.listen(httpOptions{
		address: optionalString{"127.0.0.1:0", true},
		Options: server.Options{StatusPage: true, TemporalUI: temporal.UI, Farewell: "The demo is over"},
	})
	if err != nil {
		return err
	}
	defer e.Close()
	fmt.Fprintf(a.out, "Status    %s, a live page; metrics are at /metrics\n", e.URL)
	options := connect.Options{
		Plugins: a.plugins, FailoverTimeout: defaultFailover,
		Files: load.Loader{Path: story.ConfigPath(), Catalog: a.plugins.Catalog()},
		Redis: connect.RedisDefaults{Address: redis.Address}, Log: a.log, Observers: e.Observers(),
	}
	set, err := loadToWatch(options.Files)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(ctx)
	group.Go(func() error { return a.serve(serving, e, options, set, starter.ApplyOptions{}) })
	group.Go(func() error {
		defer stop()
		defer e.Close() // The page ends before the worker does, or it would report that there is no worker.
		return a.withQueue(ctx, func(queue taskqueue.Queue) error { return story.Play(ctx, queue) })
	})
	return group.Wait()
}
