package activities

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/sdk/activity"

	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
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
	HeldByLimits       HoldCause = "limits"
	HeldByKeys         HoldCause = "keys_or_hours"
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
	report.Limited:        HeldByLimits,
	report.ReplyFailing:   HeldByBuffer,
	report.Withheld:       HeldByKeys,
	report.Deferring:      HeldByRules,
}

// holdCause is empty unless something holds the lane.
func holdCause(r report.Reading) HoldCause {
	if v := r.Pace.Holding(); r.State == report.Held && v != nil && v.Kind == report.KindBudget {
		return HeldByBudget
	}
	return causeOfState[r.State]
}

// RecordDayName is the workflow update by which the lane of an all-day window reports a day that has ended. It takes a
// DayReport. Other lanes need no update, because they end with their opening.
const RecordDayName = "record-day"

// DayReport is a running lane's tally of one day.
type DayReport struct {
	ActivityID string `json:"activity_id"`
	Tally
}

const (
	// sampleInterval is how often the tallier looks at what holds its lane.
	sampleInterval = time.Second
	// backlogTimeout is short, because the lane's end waits for the reading.
	backlogTimeout = 3 * time.Second
	// joinTime is how long a new lane may receive nothing although messages wait, as it joins its consumer group.
	joinTime = 15 * time.Second
	// maxUnreportedDays bounds a heartbeat, if Temporal takes no updates.
	maxUnreportedDays = 31
)

// tallier keeps a lane's tallies.
type tallier struct {
	meter *forward.Meter
	// endOfDay returns when the tally that begins at a time must end, or zero if it lasts as long as the lane.
	endOfDay    func(time.Time) time.Time
	readBacklog func(context.Context) *int64
	record      func(context.Context, Tally) error

	mu sync.Mutex
	// unreported are the days that have ended, and that the workflow has not confirmed.
	unreported []Tally
	current    Tally
	// before counts the outcomes of the earlier days.
	before Outcomes
}

func (a activities) newTallier(run *activityRun, in ForwardInput) *tallier {
	schedule, _ := in.Config.Schedule() // The Plan activity has checked it.
	return &tallier{
		meter:   &run.meter,
		current: Tally{Since: window.Later(time.Now(), in.Opens)},
		endOfDay: func(since time.Time) time.Time {
			for o := range schedule.Openings(since) {
				if in.By == "" && o.Closes.Before(in.Closes) {
					return o.Closes
				}
				break
			}
			return time.Time{}
		},
		readBacklog: func(ctx context.Context) *int64 {
			ctx, cancel := context.WithTimeout(ctx, backlogTimeout)
			defer cancel()
			reader, err := a.connector.Clients.BacklogReader(in.Config)
			if err != nil {
				return nil
			}
			reading, err := reader.Read(ctx)
			if err != nil || len(reading.Unreadable) > 0 || reading.Hides(run.meter.Read().Counts.DeferredUntil, time.Now()) {
				return nil
			}
			return new(reading.Messages())
		},
		record: func(ctx context.Context, day Tally) error {
			return updateWorkflow(ctx, RecordDayName, DayReport{activity.GetInfo(ctx).ActivityID, day}, new(bool))
		},
	}
}

// run samples the lane and ends its days, until ctx ends.
func (t *tallier) run(ctx context.Context) {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	dayEnded := make(chan struct{}, 1)
	reporter.Go(func() { t.reportDays(ctx, dayEnded) })

	sampledAt := t.current.Since // No other goroutine changes it.
	dayEnds := t.endOfDay(sampledAt)
	for {
		next := sampledAt.Add(sampleInterval)
		if !dayEnds.IsZero() {
			next = window.Earlier(next, dayEnds)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
		}
		t.sample(next.Sub(sampledAt))
		sampledAt = next
		if next.Equal(dayEnds) {
			t.endDay(dayEnds)
			dayEnds = t.endOfDay(dayEnds)
			select {
			case dayEnded <- struct{}{}:
			default:
			}
		}
	}
}

func (t *tallier) sample(span time.Duration) {
	cause := holdCause(t.meter.Read())
	if cause == "" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current.Held == nil {
		t.current.Held = make(map[HoldCause]float64)
	}
	t.current.Held[cause] += span.Seconds()
}

func (t *tallier) endDay(at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	day := t.currentUntil(at)
	t.meter.ForgetEmptied()
	t.unreported = append(t.unreported[max(len(t.unreported)-maxUnreportedDays+1, 0):], day)
	t.before = t.before.Plus(day.Outcomes)
	t.current = Tally{Since: at}
}

// currentUntil needs the lock.
func (t *tallier) currentUntil(until time.Time) Tally {
	reading := t.meter.Read()
	tally := t.current
	tally.Until = window.Later(until, tally.Since)
	tally.Outcomes = OutcomesOf(reading.Counts).minus(t.before)
	tally.Held = maps.Clone(tally.Held)
	mayBeJoining := tally.Outcomes == Outcomes{} && until.Sub(reading.EmptiedAt) < joinTime
	deferredWait := reading.Counts.DeferredUntil.After(tally.Until)
	if !mayBeJoining && !deferredWait || tally.BacklogLeft != nil && *tally.BacklogLeft == 0 {
		tally.EmptiedAt = reading.EmptiedAt
	}
	return tally
}

// reportDays sends each day that has ended to the workflow, in order. While that fails, the day stays in the heartbeats.
func (t *tallier) reportDays(ctx context.Context, dayEnded <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-dayEnded:
		}
		left := t.readBacklog(ctx)
		t.mu.Lock()
		if n := len(t.unreported); n > 0 {
			t.unreported[n-1].BacklogLeft = left
		}
		days := slices.Clone(t.unreported)
		t.mu.Unlock()
		for _, day := range days {
			record := func() (struct{}, error) { return struct{}{}, t.record(ctx, day) }
			if _, err := backoff.Retry(ctx, record, backoff.WithMaxElapsedTime(time.Hour)); err != nil {
				break // The next day's end tries again.
			}
			t.mu.Lock()
			t.unreported = slices.DeleteFunc(t.unreported, func(other Tally) bool { return other.Since.Equal(day.Since) })
			t.mu.Unlock()
		}
	}
}

// noteBacklogLeft is called when the lane has finished its work, and has committed its offsets.
func (t *tallier) noteBacklogLeft(ctx context.Context) {
	left := t.readBacklog(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current.BacklogLeft = left
}

// tallies returns the unreported days, and then the tally up to now. It may be called on nil.
func (t *tallier) tallies() []Tally {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return append(slices.Clone(t.unreported), t.currentUntil(time.Now()))
}
