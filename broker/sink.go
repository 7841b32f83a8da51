package broker

import (
	"context"
	"errors"
	"time"
)

// Sink writes to the target. If a Sink is also an io.Closer, its lane closes it.
type Sink interface {
	// Send makes one attempt to send a message, and succeeds only once the target has confirmed it. It returns the
	// message's id at the target. Send is called concurrently, but never for two messages of the same Order.
	//
	// If the error wraps ErrRefused, the message is dead-lettered. After any other error it is retried, and holds up only
	// its own Order. A message that keeps failing while others succeed is dead-lettered in the end, unless the error
	// wraps ErrUnavailable.
	Send(ctx context.Context, message *Message) (id string, err error)
}

// BatchSink is a Sink that can send many messages in one call. A batch may hold several messages of the same Order.
type BatchSink interface {
	Sink
	// SendBatch sends each message as Send would, and returns one Receipt for each, at the same index. If a message
	// fails with an error other than ErrRefused, no later message of its Order may overtake it. That applies only where
	// the target keeps the two messages in order.
	SendBatch(ctx context.Context, messages []*Message) []Receipt
}

// Router is a Sink whose target has parts that can fail separately, such as brokers or partitions. While sends to
// one part fail, the lane holds that part's messages and forwards the others.
type Router interface {
	// Route names the part that Send would write the message to. The name is shown to operators, so it should read like
	// "partition 3". Route returns "" if the message could go to any part, or if the target has only one. It must not
	// block.
	Route(message *Message) (part string)
}

// Receipt is the result of sending one message: its id at the target, or the error.
type Receipt struct {
	ID  string
	Err error
	// Response is nil unless a Requester has had an answer about this message.
	Response *Response
}

// SinkFunc adapts a function to the Sink interface.
type SinkFunc func(ctx context.Context, message *Message) (id string, err error)

// Send calls f.
func (f SinkFunc) Send(ctx context.Context, message *Message) (string, error) { return f(ctx, message) }

// ErrRefused marks a fault in one message that no retry can fix, so the message is dead-lettered. Do not use it for a
// fault of the whole topic, such as a missing permission.
var ErrRefused = errors.New("refused for good")

// ErrUnavailable marks a failure that is not the message's fault, such as flow control or a timeout. A message is never
// dead-lettered for this error, however often it occurs.
var ErrUnavailable = errors.New("the target is unavailable")

// MaxAnswerBytes is how much of a target's answer a dead letter keeps.
const MaxAnswerBytes = 1 << 10

// Answer is what a target last said about a message that it did not take. It may repeat the message, so it belongs in
// a dead letter, and never in a log or in Temporal.
type Answer struct {
	// Body has at most MaxAnswerBytes.
	Body []byte
	// Refused means that the target refused the message, and that no earlier attempt is known to have perhaps arrived.
	// A target may store its refusal under the message's dedup id, so such a letter needs a new id when it is redriven.
	Refused bool
}

// AnswerError is an error of Sink.Send that comes with the target's own words. Its text leaves those words out.
type AnswerError struct {
	Err error
	// Body is the start of the answer. The lane keeps MaxAnswerBytes of it.
	Body []byte
}

func (e *AnswerError) Error() string { return e.Err.Error() }

// Unwrap returns Err, which says what the failure means.
func (e *AnswerError) Unwrap() error { return e.Err }

// ErrUnconfirmed marks an answer that neither confirms a message nor rules out that it has arrived, such as a 200 whose
// body reports a failure. Each retry may make a duplicate, so the lane retries slowly.
var ErrUnconfirmed = errors.New("the message may have arrived")

// LimitedSink is a Sink whose target has limits or habits that the lane must allow for. It may also ask the whole
// scheduler to slow down, with a ThrottledError.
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
	// MaxRetryAfter caps the RetryAfter of a ThrottledError. 0 stands for an hour.
	MaxRetryAfter time.Duration
	// DoubtRefusals says that the target refuses good messages too while it is broken, as after a bad deploy. The lane
	// then believes an ErrRefused only while the target takes other messages.
	DoubtRefusals bool
	// Batch is for a Requester. MaxInFlight then counts requests.
	Batch Batch
}

// IsZero reports whether no limit is set, as for a sink that is not a LimitedSink.
func (l SinkLimits) IsZero() bool { return l == SinkLimits{} }

// ThrottledError is the error of a LimitedSink whose target asks for fewer messages. All of the scheduler's lanes wait
// for RetryAfter, and then resume at a lower rate. It matches ErrUnavailable, so the message uses no attempt. If the
// target throttles one message and takes the others, only that message waits.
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
