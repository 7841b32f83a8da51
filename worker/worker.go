// Package worker assembles and runs a BufferBridge worker. A custom build registers its plug-ins here,
// by passing them to Main.
package worker

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/cli"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Main is the whole bufferbridge command, with the plug-ins known to each of its subcommands. It does
// not return.
func Main(plugins ...Plugin) {
	registry, err := newRegistry(plugins)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bufferbridge:", err)
		os.Exit(1)
	}
	os.Exit(cli.Execute(registry, run))
}

// run works on a task queue until ctx ends, and then drains.
func run(ctx context.Context, temporal client.Client, taskQueue string, options connect.Options) error {
	defer runtime.KeepAlive(ballast())

	connector := connect.New(options)
	defer connector.Close()

	spreader := newSpreader()
	spreader.after = options.ActivitiesAfter
	tuner, err := spreader.tuner()
	if err != nil {
		return fmt.Errorf("set up the worker: %w", err)
	}
	fatal := make(chan error, 1)
	w := worker.New(temporal, taskQueue, worker.Options{
		Interceptors:                     []interceptor.WorkerInterceptor{workflows.Interceptor(), spreader, &failover{timeout: options.FailoverTimeout}},
		Tuner:                            tuner,
		MaxConcurrentActivityTaskPollers: 1,
		// Autoscaling keeps a poller on the normal task queue. By default, a burst draws every poller to the sticky queue,
		// where they stay. Tasks that timed out there then wait in the normal queue, and their windows open late.
		WorkflowTaskPollerBehavior: worker.NewPollerBehaviorAutoscaling(worker.PollerBehaviorAutoscalingOptions{
			InitialNumberOfPollers: 1, MinimumNumberOfPollers: 1, MaximumNumberOfPollers: 4,
		}),
		WorkerStopTimeout:            2 * config.LongestSend, // stop gives up sooner.
		StickyScheduleToStartTimeout: stickyTimeout(options),
		OnFatalError:                 func(err error) { fatal <- err },
	})
	w.RegisterWorkflowWithOptions(workflows.Run, workflow.RegisterOptions{Name: workflows.Type})
	activities.Register(w, connector)

	if err := w.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	defer func() { stop(w, connector.DrainTime()) }()
	options.Log.Info("worker started", "task_queue", taskQueue)
	select {
	case <-ctx.Done():
		return nil
	case err := <-fatal:
		return fmt.Errorf("the worker cannot go on: %w", err)
	}
}

// stop waits for the lanes to drain, but not for longer than the targets that they have had can take.
func stop(w worker.Worker, patience time.Duration) {
	stopped := make(chan struct{})
	go func() {
		w.Stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(patience):
	}
}

// stickyTimeout is how long a workflow waits for its last worker, which may have died, before it takes any. When many
// windows open at once, each such timeout costs a write and a replay. With no other worker it gains nothing.
func stickyTimeout(options connect.Options) time.Duration {
	if options.Embedded {
		return 10 * time.Second
	}
	return time.Second
}

// ballast makes the garbage collector run less often, unless the user has tuned it. A worker has a small live heap and
// allocates fast, so the collector would otherwise run many times a second.
// The bytes are never touched, and take no memory.
func ballast() []byte {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	return make([]byte, 24<<20)
}
