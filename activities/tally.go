package activities

import (
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Tally is what one lane has done in a span of time, for the scheduler's history. The span never crosses from one day
// of an all-day window into the next.
type Tally struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	Outcomes
	// Held has the seconds in which nothing could be sent, by cause.
	Held map[HoldCause]float64 `json:"held_seconds,omitempty"`
	// EmptiedAt is when the lane first had nothing more to receive. It is zero if the lane has had a backlog throughout.
	EmptiedAt time.Time `json:"emptied_at,omitzero"`
	// BacklogLeft is how many messages were in the buffer at the end, if that is known.
	BacklogLeft *int64 `json:"backlog_left,omitempty"`
}

// Outcomes counts messages by what became of them. A message is counted each time that it is deferred.
type Outcomes struct {
	Forwarded    int64 `json:"forwarded"`
	DeadLettered int64 `json:"dead_lettered"`
	Expired      int64 `json:"expired"`
	Deferred     int64 `json:"deferred"`
	Diverted     int64 `json:"diverted"`
	Dropped      int64 `json:"dropped"`
}

// OutcomesOf returns that part of a lane's counts.
func OutcomesOf(c report.Counts) Outcomes {
	return Outcomes{
		Forwarded: c.Forwarded, DeadLettered: c.DeadLettered, Expired: c.Expired, Deferred: c.Deferred, Diverted: c.Diverted, Dropped: c.Dropped,
	}
}

// Plus returns the sum.
func (o Outcomes) Plus(other Outcomes) Outcomes { return o.plusTimes(1, other) }

func (o Outcomes) minus(other Outcomes) Outcomes { return o.plusTimes(-1, other) }

func (o Outcomes) plusTimes(factor int64, other Outcomes) Outcomes {
	o.Forwarded += factor * other.Forwarded
	o.DeadLettered += factor * other.DeadLettered
	o.Expired += factor * other.Expired
	o.Deferred += factor * other.Deferred
	o.Diverted += factor * other.Diverted
	o.Dropped += factor * other.Dropped
	return o
}

// HoldCause is why nothing could be sent while a window was open.
type HoldCause string

// The causes. Only the workflow knows of the first two.
const (
	HeldByPause        HoldCause = "pause"
	HeldByNoWorker     HoldCause = "no_worker"
	HeldByConnection   HoldCause = "connection"
	HeldByBuffer       HoldCause = "buffer"
	HeldByTarget       HoldCause = "target"
	HeldByThrottling   HoldCause = "throttling"
	HeldByLimiter      HoldCause = "limiter"
	HeldByBackpressure HoldCause = "backpressure"
	HeldByBudget       HoldCause = "budget"
	HeldByRules        HoldCause = "rules"
)

var causeOfState = map[report.State]HoldCause{
	report.CannotConnect:  HeldByConnection,
	report.BufferFailing:  HeldByBuffer,
	report.TargetFailing:  HeldByTarget,
	report.Stuck:          HeldByTarget,
	report.Throttled:      HeldByThrottling,
	report.LimiterHolding: HeldByLimiter,
	report.Held:           HeldByBackpressure,
	report.Deferring:      HeldByRules,
}

// holdCause is empty unless something holds the lane.
func holdCause(r report.Reading) HoldCause {
	if v := r.Pace.Holding(); r.State == report.Held && v != nil && v.Kind == report.KindBudget {
		return HeldByBudget
	}
	return causeOfState[r.State]
}
