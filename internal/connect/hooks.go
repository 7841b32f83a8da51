package connect

import (
	"context"
	"runtime/debug"

	"github.com/bufferbridge/bufferbridge/internal/forward"
)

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
				hook(ctx, scheduler, failure)
			}()
		}
	}
}
