// Package report has the figures that lanes and brokers give about themselves: counts, readings and faults. They travel
// in heartbeats, results and queries, so their JSON must stay readable. The package imports nothing of the project, so
// that whoever shows the figures need not import what produces them.
package report

import (
	"fmt"
	"strings"
	"time"
)

// State is what a lane is doing.
type State string

// The states of a lane.
const (
	Connecting     State = "connecting"
	CannotConnect  State = "cannot_connect"
	Waiting        State = "waiting" // for the send period to begin
	Forwarding     State = "forwarding"
	Idle           State = "idle"      // no message is in flight
	Deferring      State = "deferring" // every message in flight waits for a rule
	Withheld       State = "withheld"  // the buffer's messages wait for their keys or their time
	BufferFailing  State = "buffer_failing"
	TargetFailing  State = "target_failing"
	Throttled      State = "throttled"       // the target has asked for a pause
	Held           State = "held"            // backpressure or a budget lets nothing through, or only a trickle
	Limited        State = "limited"         // one of the limits is reached, or the target says that its own is
	Degraded       State = "degraded"        // a part of the buffer or of the target fails, and the rest works
	Stuck          State = "stuck"           // a message can be neither sent nor dead-lettered
	ReplyFailing   State = "reply_failing"   // an answer cannot be written to the reply topic, and nothing more is sent
	LimiterFailing State = "limiter_failing" // the limiter or the rules' store fails, and a fallback lets messages go
	LimiterHolding State = "limiter_holding" // the limiter or the rules' store fails, and nothing is sent
	Draining       State = "draining"        // the lane is ending, and finishes the sends that have begun
	Silent         State = "silent"          // its heartbeats have stopped; set by whoever reads them, not by the lane
)

// Seconds is a duration that JSON shows as a number of seconds.
type Seconds float64

// Reading is a lane's progress at one moment.
type Reading struct {
	State  State  `json:"state"`
	Counts Counts `json:"counts"`
	// BeganAt is when the lane was first connected and free to send.
	BeganAt time.Time `json:"began_at,omitzero"`
	// Rate is messages forwarded per second, over the last few seconds.
	Rate float64 `json:"rate"`
	// Saturated is set if the lane itself is the bottleneck: over the last few seconds it has had a backlog, and neither
	// a limit nor a fault has slowed it.
	Saturated bool `json:"saturated"`
	// AtMaxInFlight is set, in place of Saturated, if the target's limit on sends in flight is the bottleneck.
	AtMaxInFlight bool `json:"at_max_in_flight,omitempty"`
	// AtOrder is set, in place of Saturated, if the bottleneck is that each order has only one send in flight.
	AtOrder bool `json:"at_order,omitempty"`
	// TokenWait is the total time for which the lane has had messages ready and no tokens for them.
	TokenWait Seconds `json:"throttled_seconds"`
	// WarmRate is the rate that the warm-up allows now. It is 0 outside a warm-up.
	WarmRate float64 `json:"warm_rate,omitempty"`
	// SlowedRate is the rate that all lanes together may send since the target throttled them, or 0 if the target does
	// not hold them below the window's rate.
	SlowedRate float64 `json:"slowed_rate,omitempty"`
	// ThrottledUntil is when the pause that the target has asked for ends. It is zero outside such a pause.
	ThrottledUntil time.Time `json:"throttled_until,omitzero"`
	// Pace says what lowers the rate. It is nil if nothing can. Copies of a Reading share it, so it is never changed.
	Pace *Pace `json:"pace,omitempty"`
	// PacedRate is set when the lane ends, if backpressure or a budget has kept a backlog below the window's rate. It is
	// the mean rate that they allowed.
	PacedRate *float64 `json:"paced_rate,omitempty"`
	// ReachedRate is set when the lane ends, if it has had more messages than it could send. It is its mean rate in that time.
	ReachedRate *float64 `json:"reached_rate,omitempty"`
	// Spent is how much of its portion the lane has used, if it has one.
	Spent     int64  `json:"spent,omitempty"`
	LastError *Fault `json:"last_error,omitempty"`
	// Faults has the first few parts that are failing. Copies of a Reading share the slice, so it is never changed
	// in place.
	Faults []PartFault `json:"faults,omitempty"`
	// Blocking has the first few messages that block their orders. Like Faults, it is never changed in place.
	Blocking []Blocker `json:"blocking,omitempty"`
	Warmth   Warmth    `json:"-"`
	// EmptiedAt is when the lane first had nothing more to receive, or zero.
	EmptiedAt time.Time `json:"-"`
}

// Warmth is the progress of a warm-up. Each lane passes it on to the next, so that a restart neither skips the warm-up
// nor repeats it. With the zero value, the warm-up begins when the lane opens.
type Warmth struct {
	// Since is when the warm-up began.
	Since time.Time `json:"since"`
	// SeenAt is the last time at which the lane was able to forward.
	SeenAt time.Time `json:"seen_at"`
}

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

// Hazard is a setting or a state of a broker that can lose messages or hold them back.
type Hazard struct{ Problem, Fix string }

func (h Hazard) String() string { return h.Problem + ": " + h.Fix }

// Sentences returns each hazard with its fix.
func Sentences(hazards []Hazard) (sentences []string) {
	for _, hazard := range hazards {
		sentences = append(sentences, hazard.String())
	}
	return sentences
}
