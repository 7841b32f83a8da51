package broker

import (
	"context"
	"time"
)

// LimitedSink is a Sink whose target has limits or habits that the lane must allow for.
type LimitedSink interface {
	Limits() SinkLimits
}

// SinkLimits must not change while a lane runs. Each field stands alone, and its zero value suits a message broker.
type SinkLimits struct {
	// MaxInFlight is the most sends at once, over all of the scheduler's lanes. It must be at least their number.
	// With 0, each lane finds how many the target answers promptly.
	MaxInFlight int
	// Timeout is the longest that one send takes.
	Timeout time.Duration
	// Slow says that sends can take long even when all is well. The lane then keeps fetching while it has room for a send,
	// because it needs many orders under way at once to reach its rate.
	Slow bool
	// RunsCode says that the target runs code of its own for each message, as an HTTP endpoint does. One message can then
	// cause any error, and the target can fail at random. So the lane needs more evidence to blame either.
	RunsCode bool
	// Throttles says that the target may ask the whole scheduler to slow down, with a ThrottledError.
	Throttles bool
	// MaxRetryAfter caps the RetryAfter of a ThrottledError. 0 stands for an hour.
	MaxRetryAfter time.Duration
	// DoubtRefusals says that the target refuses good messages too while it is broken, as after a bad deploy. The lane
	// then believes an ErrRefused only while the target takes other messages.
	DoubtRefusals bool
}

// ThrottledError is the error of a sink whose target asks for fewer messages. With SinkLimits.Throttles, all of the
// scheduler's lanes wait for RetryAfter, and then resume at a lower rate. It matches ErrUnavailable, so the message uses
// no attempt. If the target throttles one message and takes the others, only that message waits.
type ThrottledError struct {
	// RetryAfter is 0 if the target names no time.
	RetryAfter time.Duration
	// Reason is what the target answered, in words for an operator.
	Reason string
}

func (e *ThrottledError) Error() string { return e.Reason }

// Unwrap returns ErrUnavailable.
func (e *ThrottledError) Unwrap() error { return ErrUnavailable }

type attemptKey struct{}

// WithAttempt returns a context for Sink.Send that carries the number of the attempt.
func WithAttempt(ctx context.Context, attempt int) context.Context {
	return context.WithValue(ctx, attemptKey{}, attempt)
}

// AttemptOf returns which attempt at a message a call of Sink.Send is, from 1. It counts the buffer's deliveries and
// the current lane's failed sends. So it can be too low after a restart, and cannot show that a message is new.
func AttemptOf(ctx context.Context) int {
	attempt, _ := ctx.Value(attemptKey{}).(int)
	return max(attempt, 1)
}
