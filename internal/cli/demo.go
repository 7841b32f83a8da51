package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/demo"
	"github.com/bufferbridge/bufferbridge/internal/embedded"
	"github.com/bufferbridge/bufferbridge/starter"
)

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
		address: optionalString{"127.0.0.1:0", true}, statusPage: true, temporalUI: temporal.UI, farewell: "The demo is over",
	})
	if err != nil {
		return err
	}
	defer e.close()
	fmt.Fprintf(a.out, "Status    %s, a live page; metrics are at /metrics\n", e.url)
	options := connect.Options{
		Plugins: a.plugins, FailoverTimeout: defaultFailover,
		Files: config.Loader{Path: story.ConfigPath(), Catalog: a.plugins.Catalog()},
		Redis: connect.RedisDefaults{Address: redis.Address}, Log: a.log, Observers: e.observers(),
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
		defer e.close() // The page ends before the worker does, or it would report that there is no worker.
		return a.withStarter(ctx, func(s starter.Starter) error { return story.Play(ctx, s) })
	})
	return group.Wait()
}
