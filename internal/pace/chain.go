// Package pace lowers a window's rate to what the downstream can bear.
//
// Each thing that can lower the rate is a link of one chain: the warm-up, a target that throttles, each backpressure
// entry, and spreading. Each link gives a Verdict, and the lowest rate wins. The window's rate stays the ceiling. A
// Budget then decides how much of that rate the scheduler gets. Every lane has its own Pacer, and the lanes of a scheduler agree through a Board.
//
// Start reading at Pacer.Allow. docs/pacing.md describes the behaviour.
package pace

import (
	"cmp"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/limiter"
)

// Kind names a type of link.
type Kind string

// The kinds of link.
const (
	KindWarmUp     Kind = "warm_up"
	KindThrottling Kind = "throttling"
	KindLag        Kind = "lag"
	KindPrometheus Kind = "prometheus"
	KindHealth     Kind = "health"
	KindSpread     Kind = "spread"
	KindBudget     Kind = "budget"
)

// IsBackpressure reports whether links of this kind come from a scheduler's backpressure list.
func (k Kind) IsBackpressure() bool { return k == KindLag || k == KindPrometheus || k == KindHealth }

// link is one thing that can lower the rate.
type link interface {
	// verdict does not block. It returns the zero Verdict if the link has nothing to say.
	verdict(now time.Time) Verdict
}

// Verdict is what one link allows, and why.
type Verdict struct {
	Kind Kind `json:"kind"`
	// Entry is the link's place in the backpressure list, from 1. It is 0 for the other kinds.
	Entry int `json:"entry,omitempty"`
	// Rate is the most messages a second over all lanes, or nil if the link sets no limit.
	Rate *float64 `json:"rate,omitempty"`
	// Reason is a clause for an operator, such as "the lag of orders-db is 4,800 of 5,000".
	Reason string `json:"reason"`
	// Value is the reading that must stay under Max. It is nil if the link has no such reading.
	Value *float64 `json:"value,omitempty"`
	Max   float64  `json:"max,omitempty"`
	// Held is set if the link lets nothing through, or only a trickle.
	Held bool `json:"held,omitempty"`
	// Failed is set if the link has no usable reading. Reason then has the error.
	Failed bool `json:"failed,omitempty"`
	// Observed is set if the link is only being tried out, so that its Rate has no effect.
	Observed bool `json:"observed,omitempty"`
}

// stop returns a verdict that lets nothing through.
func stop(reason string) Verdict { return Verdict{Rate: new(0.0), Held: true, Reason: reason} }

func (v Verdict) stops() bool { return v.Rate != nil && *v.Rate == 0 }

// Lowest returns the verdict that sets the rate, or nil if none is below the window's. A windowRate of 0 stands for no
// limit.
func Lowest(verdicts []Verdict, windowRate float64) *Verdict {
	var winner *Verdict
	rate := cmp.Or(windowRate, math.Inf(1))
	for i, v := range verdicts {
		if v.Rate != nil && *v.Rate < rate && !v.Observed {
			winner = &verdicts[i]
			rate = *v.Rate
		}
	}
	return winner
}

// loweredBurst is how much of a lowered rate may be sent at once. The window's own burst would undo the lowering.
const loweredBurst = 50 * time.Millisecond

// lower returns the limit that keeps a verdict's rate.
func lower(window limiter.Limit, v Verdict) limiter.Limit {
	burst := *v.Rate * loweredBurst.Seconds()
	if v.Kind == KindWarmUp {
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
