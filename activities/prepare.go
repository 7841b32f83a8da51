package activities

import (
	"context"

	"go.temporal.io/sdk/temporal"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
)

// PrepareInput names the buffer and the target to make ready.
type PrepareInput struct {
	// Config has no windows, or only the one that Window names.
	Config *config.Scheduler `json:"config"`
	// Window, if set, is the next to open. Each Redis that it needs is checked too.
	Window string `json:"window,omitempty"`
	// NewBuffer is false if this buffer has been prepared before, so that it needs only a check.
	NewBuffer bool `json:"new_buffer"`
}

// prepare keeps a new buffer from skipping messages. It also checks both ends, so that a missing topic is reported now
// and not at the opening. It retries until both ends are ready.
func (a activities) prepare(ctx context.Context, in PrepareInput) error {
	run := a.newRun(ctx, driver.Lane{Config: in.Config, Prepared: !in.NewBuffer}, 0)
	var ready bool
	run.supervise(ctx, func(ctx context.Context) {
		run.withEnds(ctx, a.connector, func(ctx context.Context, ends connect.Ends) {
			openSource := func(ctx context.Context) error {
				if err := ends.OpenSource(ctx); err != nil {
					return err
				}
				if ends.Preparer != nil && in.NewBuffer {
					return ends.Preparer.Prepare(ctx)
				}
				return nil
			}
			ready = run.open(ctx, openSource, ends.OpenSink)
			switch {
			case !ready:
			case in.Window != "":
				// The run's own lane names no window, or its source would join the consumer group as one that forwards.
				next := driver.Lane{Config: in.Config, Window: in.Window}
				ready = run.retry(ctx, "cannot use Redis", func(ctx context.Context) error { return a.connector.CheckRedis(ctx, next) })
			default:
				run.prepareRedrive(ctx, ends.Redriver)
			}
		})
	})
	if !ready {
		return temporal.NewApplicationErrorWithOptions("stopped before the buffer and the target were ready", "Interrupted",
			temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
	}
	run.log.Info("prepared", "next_window", in.Window)
	return nil
}
