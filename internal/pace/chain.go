// Package pace lowers a window's rate to what the downstream can bear.
//
// Each thing that can lower the rate is a link of one chain: the warm-up, a target that throttles, each backpressure
// entry, and spreading. Each link gives a Verdict, and the lowest rate wins. The window's rate stays the ceiling. A
// Budget then decides how much of that rate the scheduler gets. Every lane has its own Pacer, and the lanes of a scheduler agree through a Board.
//
// Start reading at Pacer.Allow. docs/pacing.md describes the behaviour.
package pace

import (
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// link is one thing that can lower the rate.
type link interface {
	// verdict does not block. It returns the zero Verdict if the link has nothing to say.
	verdict(now time.Time) report.Verdict
}

// stop returns a verdict that lets nothing through.
func stop(reason string) report.Verdict {
	return report.Verdict{Rate: new(0.0), Held: true, Reason: reason}
}

// loweredBurst is how much of a lowered rate may be sent at once. The window's own burst would undo the lowering.
const loweredBurst = 50 * time.Millisecond

// lower returns the limit that keeps a verdict's rate.
func lower(window limiter.Limit, v report.Verdict) limiter.Limit {
	burst := *v.Rate * loweredBurst.Seconds()
	if v.Kind == report.KindWarmUp {
		burst = window.Burst * *v.Rate / window.Rate
	}
	if window.Strict {
		burst = limiter.PerSecond(*v.Rate).Burst
	}
	if window.Rate > 0 {
		burst = min(burst, window.Burst)
	}
	return window.Lowered(*v.Rate, max(burst, 1))
}

// The warm-up starts again after nothing could be forwarded for longOutage. That is well over the time that it takes to
// restart a dead worker's lane on another worker.
const longOutage = 30 * time.Second

// WarmShare returns the fraction of its limit that a lane may use, when elapsed has passed of a warm-up. It rises
// linearly from a tenth to 1.
func WarmShare(elapsed, warmUp time.Duration) float64 {
	if elapsed >= warmUp || warmUp == 0 {
		return 1
	}
	return 0.1 + 0.9*max(elapsed, 0).Seconds()/warmUp.Seconds()
}

// warmUp is the link for a window's warm_up.
type warmUp struct {
	report.Warmth
	length     time.Duration
	windowRate float64
}

// advance records whether the lane can forward now.
func (w *warmUp) advance(now time.Time, canForward bool) {
	if w.Since.IsZero() || now.Sub(w.SeenAt) > longOutage {
		w.restart(now)
	}
	if canForward {
		w.SeenAt = now
	}
}

func (w *warmUp) restart(now time.Time) { w.Since = now }

func (w *warmUp) verdict(now time.Time) report.Verdict {
	share := WarmShare(now.Sub(w.Since), w.length)
	if share == 1 {
		return report.Verdict{}
	}
	return report.Verdict{Kind: report.KindWarmUp, Rate: new(w.windowRate * share), Reason: "the window is warming up"}
}
