package pace

import (
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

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
