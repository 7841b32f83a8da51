package forward

import (
	"strings"
	"sync"
	"time"
)

// State is what a lane is doing.
type State string

// The states of a lane.
const (
	Connecting     State = "connecting"
	CannotConnect  State = "cannot_connect"
	Waiting        State = "waiting" // for the window to open
	Forwarding     State = "forwarding"
	Idle           State = "idle"      // the buffer gives nothing
	Deferring      State = "deferring" // all that it has in hand waits for a rule
	BufferFailing  State = "buffer_failing"
	TargetFailing  State = "target_failing"
	Stuck          State = "stuck"           // it has a message that can be neither sent nor dead-lettered
	LimiterFailing State = "limiter_failing" // or the rules' store is; and its fallback lets messages go
	LimiterHolding State = "limiter_holding" // failing, and nothing goes
	Draining       State = "draining"
	Silent         State = "silent" // said of it by a reader, when its heartbeats have stopped
)

// Fault is an error as the operator reads it.
type Fault struct {
	At      time.Time `json:"at"`
	Message string    `json:"message"`
}

// NewFault shortens the message if need be, since faults travel in heartbeats and history.
func NewFault(at time.Time, message string) *Fault {
	const longest = 2000
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "…"
	}
	return &Fault{At: at, Message: message}
}

// Later returns the more recent of two faults, either of which may be nil.
func Later(a, b *Fault) *Fault {
	if a == nil || b != nil && b.At.After(a.At) {
		return b
	}
	return a
}

// Seconds is a length of time as JSON has it.
type Seconds float64

// Reading is a Meter's content at one moment.
type Reading struct {
	State  State  `json:"state"`
	Counts Counts `json:"counts"`
	// Rate is messages forwarded per second, over the last few seconds.
	Rate float64 `json:"rate"`
	// Saturated tells that for as long, the lane has had a backlog and no limit has held it back.
	Saturated bool `json:"saturated"`
	// Throttled is how long, in all, the lane has had messages in hand and no token for them.
	Throttled Seconds `json:"throttled_seconds"`
	// WarmRate is what the window allows for now, or 0 unless it is warming up.
	WarmRate float64 `json:"warm_rate,omitempty"`
	// Spent is how much of its budget the lane has used, if it has one.
	Spent     int64  `json:"spent,omitempty"`
	LastError *Fault `json:"last_error,omitempty"`
	Warmth    Warmth `json:"-"`
}

// Meter shows a lane's progress to other goroutines. The zero value is ready.
type Meter struct {
	mu      sync.Mutex
	reading Reading
	samples []sample // one for each recent Read
}

type sample struct {
	at        time.Time
	forwarded int64
}

const ratePeriod = 3 * time.Second

// Read returns the progress so far. The rate is measured between calls, so they should be regular.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := sample{time.Now(), m.reading.Counts.Forwarded}
	m.samples = append(m.samples, now)
	for len(m.samples) > 2 && now.at.Sub(m.samples[1].at) >= ratePeriod {
		m.samples = m.samples[1:]
	}
	if oldest := m.samples[0]; now.at.After(oldest.at) {
		m.reading.Rate = float64(now.forwarded-oldest.forwarded) / now.at.Sub(oldest.at).Seconds()
	}
	return m.reading
}

// SetState records what the lane is doing.
func (m *Meter) SetState(state State) {
	m.update(func(r *Reading) { r.State, r.Saturated = state, false })
}

// Fail records the latest error.
func (m *Meter) Fail(what string, err error) {
	m.update(func(r *Reading) { r.LastError = NewFault(time.Now(), what+": "+err.Error()) })
}

// Add counts more.
func (m *Meter) Add(counts Counts) { m.update(func(r *Reading) { r.Counts.Add(counts) }) }

func (m *Meter) update(change func(*Reading)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.reading)
}
