package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/demo"
	"github.com/bufferbridge/bufferbridge/internal/embedded"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/server"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/starter"
)

func (a *app) demoCommand() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use: "demo", Short: "Watch the whole job, with nothing else installed", Args: cobra.NoArgs,
		Long: "Watch the whole job, with nothing else installed.\n\n" +
			"It posts messages to the ingress, and they are released from the store to a small API that it serves itself.",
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

// demo does what `run` does, in a folder and on ports of its own.
func (a *app) demo(ctx context.Context, duration time.Duration) error {
	dir, err := os.MkdirTemp("", "bufferbridge-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	story, err := demo.New(demo.Options{Dir: dir, Duration: duration, Out: a.out})
	if err != nil {
		return err
	}
	defer story.Close()
	a.configPath = story.ConfigPath()
	a.dataDir = filepath.Join(dir, "data")
	files, err := a.loader()
	if err != nil {
		return err
	}
	set, err := loadToWatch(files)
	if err != nil {
		return err
	}

	temporal, err := embedded.StartTemporal(embedded.TemporalOptions{DataDir: a.dataDir, Namespace: a.embeddedNamespace()})
	if err != nil {
		return err
	}
	defer temporal.Stop()
	a.useEmbedded(temporal.Address)
	secrets := secret.Store{Dir: dir}
	options := connect.Options{
		Plugins: a.plugins, Secrets: secrets, FailoverTimeout: embeddedFailover, Embedded: true, DataDir: a.dataDir, Files: files, Log: a.log,
	}
	e, err := a.listen(httpOptions{
		address: optionalString{"127.0.0.1:0", true},
		Options: server.Options{StatusPage: true, TemporalUI: temporal.UI, Farewell: "The demo is over", Worker: options},
	})
	if err != nil {
		return err
	}
	defer e.Clients.Close()
	defer e.Close()
	served, err := a.startIngress(e, ingress.Listener{Address: "127.0.0.1:0", OnlyIfNeeded: true}, files, secrets)
	if err != nil {
		return err
	}
	defer served.Stop()
	fmt.Fprintf(a.out, "Status    %s, a live page; metrics are at /metrics\n", e.URL)
	fmt.Fprintf(a.out, "Log in    %s, to act there\n", e.LoginURL)
	fmt.Fprintf(a.out, "Temporal  %s, embedded; its UI is at %s\n", temporal.Address, temporal.UI)

	options.Observers = e.Observers()
	group, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(ctx)
	group.Go(func() error { return a.serve(serving, e, options, set, starter.ApplyOptions{}) })
	group.Go(func() error {
		defer stop()
		defer e.Close() // The page ends before the worker does, or it would report that there is no worker.
		return a.withQueue(ctx, func(queue taskqueue.Queue) error { return story.Play(ctx, queue, served.URL()) })
	})
	return group.Wait()
}
