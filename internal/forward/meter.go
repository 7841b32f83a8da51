package forward

import (
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Meter shows a lane's progress to other goroutines. The zero value is ready to use.
type Meter struct {
	mu      sync.Mutex
	reading report.Reading
	samples []sample // one for each recent Read
}

type sample struct {
	at        time.Time
	forwarded int64
}

// ratePeriod is the time over which Reading.Rate and Reading.Saturated are measured.
const ratePeriod = 3 * time.Second

// Read returns the progress so far. The rate is measured between calls, so call it regularly.
func (m *Meter) Read() report.Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := sample{time.Now(), m.reading.Counts.Forwarded}
	m.samples = append(m.samples, now)
	for len(m.samples) > 2 && now.at.Sub(m.samples[1].at) >= ratePeriod {
		m.samples = m.samples[1:]
	}
	oldest := m.samples[0]
	if now.at.After(oldest.at) {
		m.reading.Rate = float64(now.forwarded-oldest.forwarded) / now.at.Sub(oldest.at).Seconds()
	}
	return m.reading
}

// SetState records what the lane is doing.
func (m *Meter) SetState(state report.State) {
	m.update(func(r *report.Reading) {
		r.State = state
		r.Saturated = false
		r.AtMaxInFlight = false
		r.AtOrder = false
		r.Blocking = nil
		r.Pace = nil // So readings stay out of the lane's result, which goes into Temporal's history.
	})
}

func (m *Meter) begin() { m.update(func(r *report.Reading) { r.BeganAt = time.Now() }) }

// ForgetEmptied lets EmptiedAt be set anew, for another day.
func (m *Meter) ForgetEmptied() { m.update(func(r *report.Reading) { r.EmptiedAt = time.Time{} }) }

// Fail records the latest error.
func (m *Meter) Fail(what string, err error) {
	m.update(func(r *report.Reading) { r.LastError = report.NewFault(time.Now(), what+": "+err.Error()) })
}

// Add adds to the lane's counts.
func (m *Meter) Add(counts report.Counts) { m.update(func(r *report.Reading) { r.Counts.Add(counts) }) }

func (m *Meter) update(change func(*report.Reading)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.reading)
}
