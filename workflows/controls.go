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
}

// Override is an operator's rate, in place of the windows' own.
type Override struct {
	Rate float64 `json:"rate"`
	// Open tells that it also holds outside the windows.
	Open   bool      `json:"open,omitempty"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason,omitempty"`
}

// Overlay is the time that the override covers. It may be called on nil.
func (o *Override) Overlay() window.Overlay {
	if o == nil {
		return window.Overlay{}
	}
	return window.Overlay{Since: o.Since, Until: o.Until, Open: o.Open}
}

// Release lets a number of messages through while nothing else does.
type Release struct {
	Quota
	// Forwarded is how many the target has confirmed. Used also counts those whose sends have failed.
	Forwarded int64          `json:"forwarded"`
	Limit     *limiter.Limit `json:"limit,omitempty"`
	Since     time.Time      `json:"since"`
	// Until is when it gives up waiting for messages.
	Until  time.Time `json:"until"`
	Reason string    `json:"reason,omitempty"`
	Ended  bool      `json:"ended"`
}

// Redrive moves dead letters back to the buffer.
type Redrive struct {
	// Count is the most to move, or 0 for all that were there when it began.
	Count int64 `json:"count,omitempty"`
	broker.Redriven
	Since  time.Time `json:"since"`
	Reason string    `json:"reason,omitempty"`
	// Begun tells that a worker has reached the dead letters.
	Begun bool `json:"begun"`
	Ended bool `json:"ended"`
	// Failure is why it ended early.
	Failure string `json:"failure,omitempty"`
}

// Seek sets the position of the buffer's group.
type Seek struct {
	broker.Position
	Since  time.Time `json:"since"`
	Reason string    `json:"reason,omitempty"`
	Ended  bool      `json:"ended"`
	activities.SeekResult
}

// Quota is a number of messages that may be sent, and what became of it.
type Quota struct {
	Max  int64 `json:"max"`
	Used int64 `json:"used"`
	// Forfeited went to lanes that were lost, and that may have used it.
	Forfeited int64 `json:"forfeited,omitempty"`
}

// Account is the quota of one opening.
type Account struct {
	window.Opening
	Quota
}

// Left is how many more may be sent.
func (q Quota) Left() int64 { return max(q.Max-q.Used-q.Forfeited, 0) }

// Record is an operator's signal, as the workflow took it.
type Record struct {
	At     time.Time `json:"at"`
	Signal string    `json:"signal"`
	// ID is the one in the signal's input.
	ID     string `json:"id,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Refusal is why it was not obeyed.
	Refusal string `json:"refusal,omitempty"`
}
