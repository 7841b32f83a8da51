package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// reportState is the loop's state for what it shows to the operator.
type reportState struct {
	// unsaturatedAt is when the lane was last seen waiting for messages, for tokens, or for a fault to end.
	unsaturatedAt time.Time
	reportedAt    time.Time
	// inspectAt is when to look next for slow parts of the target and for faults of the buffer.
	inspectAt    time.Time
	bufferFaults []report.PartFault
}

// maxFaults bounds the faults of each side in a Reading, because readings are sent in heartbeats.
const maxFaults = 8

// reportError logs an error, and shows it as the lane's last error.
func (l *loop) reportError(what string, err error) {
	l.Log.Warn(what, "error", err)
	l.Meter.Fail(what, err)
}

// report updates the meter at the end of a step. wasThrottled is whether the lane waited for tokens before this step.
func (l *loop) report(now time.Time, wasThrottled bool) {
	state := l.state(now)
	// A lane that sends faster than it receives is idle between receives, although the buffer has a backlog.
	betweenReceives := state == report.Idle && now.Sub(l.receivedAt) < time.Second
	onlyRetrying := l.heldByFailures > 0 && l.inFlight.size == l.heldUp
	if (state != report.Forwarding && !betweenReceives) || onlyRetrying {
		l.unsaturatedAt = now
	}
	if l.freeSlots(now) == 0 {
		l.slotsFullAt = now
	}
	saturated := now.Sub(l.unsaturatedAt) >= ratePeriod
	faults := slices.Concat(l.targetFaults(), l.bufferFaults)
	l.Meter.update(func(r *report.Reading) {
		r.State = state
		r.AtMaxInFlight = saturated && now.Sub(l.slotsFullAt) < ratePeriod
		r.AtOrder = saturated && !r.AtMaxInFlight && now.Sub(l.orderBoundAt) < ratePeriod
		r.Saturated = saturated && !r.AtMaxInFlight && !r.AtOrder
		r.Blocking = l.blockers
		r.Faults = faults
		r.Warmth = l.allowed.Warmth
		r.ThrottledUntil = l.throttledUntil(now)
		r.Pace = l.paceReport
		r.WarmRate = l.rateIfLoweredBy(report.KindWarmUp)
		r.SlowedRate = l.rateIfLoweredBy(report.KindThrottling)
		if wasThrottled && (state == report.Forwarding || state == report.Degraded) {
			r.TokenWait += report.Seconds(now.Sub(l.reportedAt).Seconds())
		}
	})
	l.reportedAt = now
	l.reportSpent()
}

func (l *loop) rateIfLoweredBy(kind report.LinkKind) float64 {
	if l.allowed.LoweredBy != kind {
		return 0
	}
	return l.allowed.Limit.Rate
}

// state returns what the lane is doing. If several states apply, the first case below wins.
func (l *loop) state(now time.Time) report.State {
	idle := l.inFlight.size == 0
	switch {
	case l.waitsForThrottle(now):
		return report.Throttled
	case l.target.failing():
		return report.TargetFailing
	case l.stuck > 0:
		return report.Stuck
	case l.limiterHolding || (l.gateHolding && !idle) || l.paceHolding():
		return report.LimiterHolding
	case l.paceReport.Holding() != nil:
		return report.Held
	case l.allowed.BoardErr != nil:
		return report.LimiterFailing
	case (l.limiterFailing || l.gateFailing) && (!idle || now.Sub(l.askAt) < ratePeriod):
		// An idle lane calls neither of them and would not see a recovery, so it soon stops reporting the failure.
		return report.LimiterFailing
	case l.receiveFailures > 0:
		return report.BufferFailing
	case len(l.bufferFaults) > 0 || len(l.target.failingParts()) > 0:
		return report.Degraded
	case idle:
		return report.Idle
	case l.inFlight.size == l.heldUp && l.heldByFailures == 0:
		return report.Deferring
	default:
		return report.Forwarding
	}
}

// targetFaults lists the failing parts that hold up the most messages.
func (l *loop) targetFaults() []report.PartFault {
	var faults []report.PartFault
	for _, p := range l.target.failingParts() {
		faults = append(faults, report.NewPartFault(report.SideTarget, p.name, p.held+p.sends, p.lastFailure.err))
	}
	slices.SortFunc(faults, func(a, b report.PartFault) int {
		return cmp.Or(cmp.Compare(b.Held, a.Held), cmp.Compare(a.Part, b.Part))
	})
	return faults[:min(len(faults), maxFaults)]
}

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
