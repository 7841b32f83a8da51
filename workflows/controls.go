package workflows

import (
	"time"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Pause holds messages in the buffer.
type Pause struct {
	Since time.Time `json:"since"`
	// Until is zero for a pause that only a resume ends.
	Until time.Time `json:"until,omitzero"`
	By    string    `json:"by,omitempty"`
}

// Override is an operator's rate, in place of the windows' own.
type Override struct {
	Rate float64 `json:"rate"`
	// Open makes the override apply outside the windows too.
	Open bool `json:"open,omitempty"`
	// IgnoreBackpressure makes the scheduler only observe its backpressure.
	IgnoreBackpressure bool      `json:"ignore_backpressure,omitempty"`
	Since              time.Time `json:"since"`
	Until              time.Time `json:"until"`
	Reason             string    `json:"reason,omitempty"`
	By                 string    `json:"by,omitempty"`
}

// Overlay returns the span of time that the override covers. It may be called on nil.
func (o *Override) Overlay() window.Overlay {
	if o == nil {
		return window.Overlay{}
	}
	return window.Overlay{Since: o.Since, Until: o.Until, Open: o.Open}
}

// Release lets a fixed number of messages through while the scheduler is paused or closed.
type Release struct {
	Quota
	// Forwarded is how many messages the target has confirmed. Used also counts those whose sends failed.
	Forwarded int64 `json:"forwarded"`
	// Refusals counts those of the target that were not believed at once. They use none of the Quota.
	Refusals int64          `json:"refusals,omitempty"`
	Limit    *limiter.Limit `json:"limit,omitempty"`
	Since    time.Time      `json:"since"`
	// Until is when the release stops waiting for messages.
	Until  time.Time `json:"until"`
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	Ended  bool      `json:"ended"`
}

// Redrive moves dead letters back to the buffer.
type Redrive struct {
	// Count is the most dead letters to move, or 0 for all that were there when the redrive began.
	Count int64 `json:"count,omitempty"`
	// Choose is set if only some letters are taken. With Discard they are dropped, and not moved.
	Choose  *broker.Choice `json:"choose,omitempty"`
	Discard bool           `json:"discard,omitempty"`
	// IgnoreExpiry is set if the letters are sent however old they are.
	IgnoreExpiry bool `json:"ignore_expiry,omitempty"`
	broker.Redriven
	Since  time.Time `json:"since"`
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	// Begun reports whether a worker has reached the dead letters.
	Begun bool `json:"begun"`
	Ended bool `json:"ended"`
	// Failure is why the redrive ended early, if it did.
	Failure string `json:"failure,omitempty"`
}

// Seek sets the position of the buffer's consumer group.
type Seek struct {
	broker.Position
	Since  time.Time `json:"since"`
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	Ended  bool      `json:"ended"`
	activities.SeekResult
}

// Quota is a number of messages that may be sent, and how much of that number is gone.
type Quota struct {
	Max  int64 `json:"max"`
	Used int64 `json:"used"`
	// Forfeited is the portions of lanes that were lost. It is not given out again, because they may have used it.
	Forfeited int64 `json:"forfeited,omitempty"`
}

// Account is the quota of one opening.
type Account struct {
	window.Opening
	Quota
}

// Left returns how many more messages may be sent.
func (q Quota) Left() int64 { return max(q.Max-q.Used-q.Forfeited, 0) }

// Record is an operator's signal that the workflow has handled, and its outcome.
type Record struct {
	At     time.Time `json:"at"`
	Signal string    `json:"signal"`
	// ID is the id from the signal's input.
	ID     string `json:"id,omitempty"`
	Reason string `json:"reason,omitempty"`
	// By is who sent the signal, or empty if the sender did not say.
	By string `json:"by,omitempty"`
	// Discard marks a redrive that drops its letters.
	Discard bool `json:"discard,omitempty"`
	// Refusal is why the signal was refused, or empty if it was accepted.
	Refusal string `json:"refusal,omitempty"`
}
