package report

import (
	"fmt"
	"strings"
	"time"
)

// Fault is an error to show to the operator, and when it happened.
type Fault struct {
	At      time.Time `json:"at"`
	Message string    `json:"message"`
}

// NewFault returns a Fault. It shortens a long message, because faults are stored in heartbeats and Temporal's history.
func NewFault(at time.Time, message string) *Fault {
	return &Fault{At: at, Message: Shorten(message, 2000)}
}

// Shorten cuts a text to at most longest bytes, and marks the cut.
func Shorten(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}

// Side is either the buffer or the target.
type Side string

// The sides.
const (
	SideBuffer Side = "buffer"
	SideTarget Side = "target"
)

// PartFault is a part of the buffer or of the target that is failing now, such as a broker or a partition.
type PartFault struct {
	Side Side   `json:"side"`
	Part string `json:"part"`
	// Held is how many messages the lane holds because of a part of the target. More may wait in the buffer.
	Held  int    `json:"held,omitempty"`
	Error string `json:"error"`
}

// NewPartFault returns a PartFault. Like NewFault, it shortens long texts.
func NewPartFault(side Side, part string, held int, err error) PartFault {
	return PartFault{Side: side, Part: Shorten(part, 300), Held: held, Error: Shorten(err.Error(), 600)}
}

// String describes the fault in one line, for an operator.
func (f PartFault) String() string {
	if f.Held == 0 {
		return fmt.Sprintf("%s, %s: %s", f.Side, f.Part, f.Error)
	}
	return fmt.Sprintf("%s, %s (%d held): %s", f.Side, f.Part, f.Held, f.Error)
}

// Blocker is a message that keeps failing, and that the lane has too little evidence to dead-letter. It holds up the
// later messages of its order until it arrives, or an operator skips it.
type Blocker struct {
	// ID is the message's source id.
	ID string `json:"id"`
	// Since is when it first failed in this lane.
	Since    time.Time `json:"since"`
	Failures int       `json:"failures"`
	// Behind is how many messages the lane holds behind it. More may wait in the buffer.
	Behind int    `json:"behind"`
	Error  string `json:"error"`
}

// String describes the message in one line, for an operator.
func (b Blocker) String() string {
	if b.Behind == 0 {
		return fmt.Sprintf("%s has failed %d times: %s", b.ID, b.Failures, b.Error)
	}
	return fmt.Sprintf("%s has failed %d times, with at least %d behind it: %s", b.ID, b.Failures, b.Behind, b.Error)
}

// LaterFault returns the more recent of two faults, either of which may be nil.
func LaterFault(a, b *Fault) *Fault {
	if a == nil || (b != nil && b.At.After(a.At)) {
		return b
	}
	return a
}
