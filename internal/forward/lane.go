// Package forward is the loop that moves messages from a source to a sink during one send period. It depends on
// neither Temporal nor any particular broker.
//
// The loop receives messages (fetch.go), picks those that may be sent (send.go), checks them against the rules
// (rules.go) unless they have expired (expiry.go), takes from the limits and a token for each (admit.go), sends them
// (call.go), keeps the answers (reply.go), and acknowledges or dead-letters them (settle.go).
// These stages overlap. Start reading at loop.step.
//
// A message is in flight from when it is received until it is settled, that is, acknowledged, dead-lettered or given
// back to the broker. docs/architecture.md has a diagram of its states in between.
package forward

import (
	"context"
	"log/slog"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Lane has the settings and the connections of one forwarding loop. Fill it in, and call Run.
type Lane struct {
	Source broker.Source
	Sink   broker.Sink

	// Receives and sends begin only at or after Opens, and before Closes.
	Opens, Closes time.Time

	// Limiter is nil for a window with no rate limit and no budget.
	Limiter limiter.Limiter
	// Settings have the window's limit, and all that can lower it.
	pace.Settings
	// Gate is nil if there are no rules. If a rule diverts messages, Source must be a broker.Diverter.
	Gate Gate
	// Limits is nil if the scheduler has none.
	Limits *limits.Set
	// Replies is nil unless answers are kept. Source must then be a broker.Replier, and Sink a broker.Requester.
	Replies *Replies
	// Expiry is nil if messages never expire. If it diverts them, Source must be a broker.Diverter.
	Expiry *Expiry
	// PerKey is set if keys take turns. Hours is nil unless messages have local hours. For either, Source must be a
	// broker.Sharer.
	PerKey bool
	Hours  Hours
	// Portion is how many messages of a quota the lane may send, or 0 for any number. The lane ends when it has sent that many.
	Portion int64
	// ExtendPortion may be nil. The lane calls it before the portion runs out, with the number spent so far. It returns
	// the new total portion. If that is no larger than the old one, the lane does not ask again.
	ExtendPortion func(ctx context.Context, spent int64) (portion int64)

	// MaxAttempts is how often a message may fail, while others succeed, before it is dead-lettered.
	MaxAttempts int
	// Skip has the source ids of messages that an operator has given up on. Each is dead-lettered at its next failure.
	Skip []string
	// MaxBackoff is the longest wait after an error.
	MaxBackoff time.Duration

	// OnSend watches the sends. Wrapping the Sink for that would hide its abilities.
	OnSend []SendHook
	// OnFailure may be nil. It is called concurrently. The failed message is not retried or settled until it returns.
	OnFailure func(context.Context, Failure)

	Meter *Meter
	Log   *slog.Logger
}

const (
	// Each part of the target starts with a limit of minSends concurrent sends. The limit grows towards maxSends while
	// the part answers within promptSend. A slower target is queueing the sends, so more of them would only time out,
	// be retried, and arrive twice.
	minSends   = 64
	maxSends   = 512
	promptSend = 2 * time.Second

	// No receive begins while this many messages, or bytes of their bodies, are in flight.
	maxInFlight      = 1024
	maxInFlightBytes = 32 << 20

	// For a sink that takes batches, maxBatched replaces both maxInFlight and maxSends.
	maxBatched = 16384
	// maxUnpartitionedBatches limits the concurrent batches, to one part, of messages that have no partition. It is
	// low so that batches grow with the load.
	maxUnpartitionedBatches = 4

	// The lane fetches as many messages as the rate limit allows in lookahead. That is enough to cover a slow receive,
	// and far shorter than any broker's lease.
	lookahead = time.Second
	// Where messages take turns, one that has just come may be the next. So the lane fetches less, and more often.
	turnsLookahead = 200 * time.Millisecond

	// tokenLife is how long a token stays valid before its send begins. Without it, a worker that was frozen after
	// taking tokens would use them on top of those that other workers have taken since, and exceed the rate.
	tokenLife = 250 * time.Millisecond

	firstBackoff = 100 * time.Millisecond
	callTimeout  = 15 * time.Second // for each call to the source, except Receive
	hookTimeout  = 5 * time.Second  // for OnFailure
)

// Run forwards messages until the lane closes, its portion is used or ctx ends. It then finishes the sends that have
// begun, and acknowledges them. Any other messages in flight are left for the source's Close to give back.
//
// Run returns an error only for a bug in the code that it calls, such as a plug-in's panic.
func (l Lane) Run(ctx context.Context) error {
	l.Meter.SetState(report.Waiting)
	if !sleepUntil(ctx, l.Opens) {
		return nil
	}
	l.Meter.update(func(r *report.Reading) { r.BeganAt = time.Now() })
	return newLoop(ctx, l).run(ctx)
}

// sleepUntil returns false if ctx ends first. It reads the clock every second, because a timer does not notice when
// the system clock is changed.
func sleepUntil(ctx context.Context, t time.Time) bool {
	for wait := time.Until(t); wait > 0; wait = time.Until(t) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(min(wait, time.Second)):
		}
	}
	return true
}

// Hours returns the local hours of a message, and whether those are in a zone that it names.
type Hours func(*broker.Message) (hours *window.Schedule, isOwn bool)

// Attempt is one attempt to send a message, with its result.
type Attempt struct {
	Message      *broker.Message
	Began, Ended time.Time
	broker.Receipt
}

// SendHook is called after each attempt to send a message. It is called concurrently, and must not block.
type SendHook func(context.Context, Attempt)

// Failure is a send that failed, or a message that was dead-lettered.
type Failure struct {
	Message *broker.Message
	Err     error
	// DeadLetters is where the message was dead-lettered to. It is empty for a failed send.
	DeadLetters string
}
