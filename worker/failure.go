package worker

import (
	"context"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
)

// Failure is a send that failed, or a message that was dead-lettered.
type Failure struct {
	Scheduler string
	// Message must not be changed.
	Message *broker.Message
	// Err wraps broker.ErrRefused if the target will never take the message.
	Err error
	// DeadLetters, unless empty, is where the message has been put. Until then it is still with its lane.
	DeadLetters string
}

// FailureHook has every scheduler's lanes call hear for each send that fails, and for each message once it is
// dead-lettered. It is called concurrently. The message's lane waits for it, for ctx's 5 seconds at most if it heeds
// those; a panic is logged.
func FailureHook(name string, hear func(ctx context.Context, failure Failure)) Plugin {
	return Plugin{name, func(r *plugin.Registry) bool {
		return enter(&r.FailureHooks, name, func(ctx context.Context, scheduler string, f forward.Failure) {
			hear(ctx, Failure{Scheduler: scheduler, Message: f.Message, Err: f.Err, DeadLetters: f.DeadLetters})
		})
	}}
}
