package forward

import (
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// pacedRate averages what backpressure and a budget allow, over the time in which the lane has more messages than it
// may send. Between openings they are not read, so the forecast goes by this average.
type pacedRate struct {
	allowed, seconds float64
	lowered          bool
}

// shortestPacedTime is the least time that makes a useful average.
const shortestPacedTime = 10 * time.Second

// add records a span of time with one report. A windowRate of 0 stands for no limit.
func (p *pacedRate) add(paced *report.Pace, windowRate float64, span time.Duration) {
	rate := windowRate
	if v := paced.Lasting(windowRate); v != nil {
		rate = *v.Rate
		p.lowered = true
	} else if windowRate == 0 {
		return
	}
	p.allowed += rate * span.Seconds()
	p.seconds += span.Seconds()
}

// mean is nil if nothing has lowered the rate for long enough.
func (p *pacedRate) mean() *float64 {
	if !p.lowered || p.seconds < shortestPacedTime.Seconds() {
		return nil
	}
	return new(p.allowed / p.seconds)
}
