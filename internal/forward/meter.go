package forward

import (
	"slices"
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

// bottleneck works out what keeps a lane that has a backlog from going faster.
type bottleneck struct {
	// unsaturatedAt is when the lane was last seen waiting for messages, for tokens, or for a fault to end.
	unsaturatedAt time.Time
	// slotsFullAt is when the lane last had as many sends in flight as it may.
	slotsFullAt time.Time
	// orderBoundAt is when the lane last had room for a send, and every waiting message was behind one being sent.
	orderBoundAt time.Time
	reach        reach
}

func (b *bottleneck) show(r *report.Reading, now time.Time) {
	saturated := now.Sub(b.unsaturatedAt) >= ratePeriod
	r.AtMaxInFlight = saturated && now.Sub(b.slotsFullAt) < ratePeriod
	r.AtOrder = saturated && !r.AtMaxInFlight && now.Sub(b.orderBoundAt) < ratePeriod
	r.Saturated = saturated && !r.AtMaxInFlight && !r.AtOrder
}

// maxFaults bounds the faults of each side in a Reading, because readings are sent in heartbeats.
const maxFaults = 8

// reportError logs an error, and shows it as the lane's last error.
func (l *loop) reportError(what string, err error) {
	l.log.Warn(what, "error", err)
	l.meter.Fail(what, err)
}

// report updates the meter at the end of a step. wasShort is whether the lane waited for tokens before this step.
func (l *loop) report(now time.Time, wasShort bool) {
	state := l.state(now)
	// A lane that sends faster than it receives is idle between receives, although the buffer has a backlog.
	awaitsItsOrder := state == report.Withheld && l.bottleneck.orderBoundAt.Equal(l.intake.receivedAt)
	betweenReceives := (state == report.Idle || awaitsItsOrder) && now.Sub(l.intake.receivedAt) < time.Second
	onlyRetrying := l.queue.heldByFailures > 0 && l.queue.size == l.queue.heldUp
	if (state != report.Forwarding && !betweenReceives) || onlyRetrying {
		l.bottleneck.unsaturatedAt = now
	}
	if l.freeSlots(now) == 0 || l.keys.crowdedOut > 0 {
		l.bottleneck.slotsFullAt = now
	}
	faults := slices.Concat(l.target.faults(), l.bufferFaults)
	l.meter.update(func(r *report.Reading) {
		r.State = state
		r.Blocking = l.blockers
		r.Faults = faults
		l.bottleneck.show(r, now)
		l.pacing.show(r, now)
		l.portion.show(r)
		l.bottleneck.reach.add(r, wasShort, l.pacing.allowed.LoweredBy, now)
		if wasShort && (state == report.Forwarding || state == report.Degraded || state == report.Limited) {
			r.TokenWait += report.Seconds(now.Sub(l.reportedAt).Seconds())
		}
	})
	l.reportedAt = now
}

// state returns what the lane is doing. If several states apply, the first case below wins.
func (l *loop) state(now time.Time) report.State {
	idle := l.queue.size == 0
	switch {
	case l.target.waitsForThrottle(l.pacing.allowed.ResumeAt, now):
		return report.Throttled
	case l.target.failing():
		return report.TargetFailing
	case l.queue.stuck > 0:
		return report.Stuck
	case l.replies.failing > 0:
		return report.ReplyFailing
	case l.tokens.holding || (l.storeHolds() && !idle) || l.pacing.holding():
		return report.LimiterHolding
	case l.pacing.latest.Holding() != nil:
		return report.Held
	case l.pacing.allowed.BoardErr != nil:
		return report.LimiterFailing
	case (l.tokens.failing || l.rules.failing || l.limits.IsFailing()) && (!idle || now.Sub(l.tokens.askAt) < ratePeriod):
		// An idle lane calls none of them and would not see a recovery, so it soon stops reporting the failure.
		return report.LimiterFailing
	case l.intake.failures > 0:
		return report.BufferFailing
	case len(l.bufferFaults) > 0 || len(l.target.failingParts()) > 0:
		return report.Degraded
	case idle && l.withheld():
		return report.Withheld
	case idle:
		return report.Idle
	case l.limits.IsReached(now) && l.target.sends == 0:
		return report.Limited
	case l.queue.size == l.queue.heldUp && l.queue.heldByFailures == 0:
		return report.Deferring
	default:
		return report.Forwarding
	}
}

// storeHolds reports whether nothing can be sent, because the limiter, the limits or the rules cannot be asked.
func (l *loop) storeHolds() bool { return l.tokens.holding || l.limits.IsHolding() || l.rules.holding }

func (l *loop) readBufferFaults() {
	if l.can.FaultReporter == nil {
		return
	}
	faults := l.can.FaultReporter.Faults()
	l.bufferFaults = nil
	for _, f := range faults[:min(len(faults), maxFaults)] {
		l.bufferFaults = append(l.bufferFaults, report.NewPartFault(report.SideBuffer, f.Part, 0, f.Err))
	}
}
