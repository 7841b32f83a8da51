package connect

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/forward"
)

const hookTimeout = 5 * time.Second

// OnFailure returns a function that calls the build's failure hooks for a scheduler.
func (c *Connector) OnFailure(scheduler string) func(context.Context, forward.Failure) {
	return func(ctx context.Context, failure forward.Failure) {
		for name, hook := range c.Plugins.FailureHooks {
			func() {
				defer func() {
					if recover() != nil { // Its value may quote the message.
						c.Log.Error("a failure hook panicked", "hook", name, "stack", string(debug.Stack()))
					}
				}()
				ctx, cancel := context.WithTimeout(ctx, hookTimeout)
				defer cancel()
				hook(ctx, scheduler, failure)
			}()
		}
	}
}
