package forward

import (
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// reach averages how fast a lane gets through its messages, over the time in which it has more than it can send. Between
// openings the forecast goes by this average.
type reach struct {
	messages int64
	busy     time.Duration
	// failing is how long the present fault has lasted. It counts only if the lane ends in it, since nothing then shows that
	// the fault is over, and only if it has taken much of the lane's time.
	failing, total time.Duration

	lastAt   time.Time
	lastDone int64
}

// add takes the reading at the end of a step. wasShort is whether the lane waited for tokens before that step.
func (a *reach) add(r *report.Reading, wasShort bool, loweredBy report.LinkKind, now time.Time) {
	done := r.Counts.Forwarded + r.Counts.DeadLettered + r.Counts.Diverted + r.Counts.Dropped
	span, messages := now.Sub(a.lastAt), done-a.lastDone
	isFirst := a.lastAt.IsZero()
	a.lastAt, a.lastDone = now, done
	if isFirst {
		return
	}
	a.total += span
	if r.State == report.TargetFailing || r.State == report.Stuck {
		a.failing += span
		return
	}
	if messages > 0 {
		a.failing = 0
	}
	// The forecast allows by itself for all else that lowers the rate.
	waitsForRate := wasShort && r.State == report.Forwarding && (loweredBy == "" || loweredBy == report.KindThrottling)
	if waitsForRate || r.State == report.Throttled || r.Saturated || r.AtMaxInFlight || r.AtOrder {
		a.messages += messages
		a.busy += span
	}
}

// mean is nil if the time is too short to tell. It adds one message, or a low rate would often come out as 0.
func (a *reach) mean() *float64 {
	span := a.busy
	if a.failing > a.total/4 {
		span += a.failing
	}
	if span < ratePeriod {
		return nil
	}
	return new(float64(a.messages+1) / span.Seconds())
}
