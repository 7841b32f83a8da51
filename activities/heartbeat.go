package activities

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/time/rate"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// HeartbeatTimeout is the shortest time for which a worker must be silent before its lanes move to another worker. A
// worker's --failover-timeout raises it.
const HeartbeatTimeout = 5 * time.Second

// Each heartbeat is a write in Temporal, and Temporal Cloud bills it. So an activity sends only those that keep it
// alive, and extra ones when its progress has changed.
const (
	// checkPeriod is how often an activity checks whether a heartbeat is due.
	checkPeriod = 500 * time.Millisecond
	// countsPeriod is the least time between heartbeats that report only new counts.
	countsPeriod = time.Second
	// The most extra heartbeats that a worker sends each second, over all its activities, for new counts and for new
	// states.
	countsPerSecond, statesPerSecond = 10, 20
)

// heartbeatPeriodFor returns the longest time between heartbeats. It leaves two fifths of the timeout spare, in case a
// heartbeat is late.
func heartbeatPeriodFor(timeout time.Duration) time.Duration {
	return max(timeout, HeartbeatTimeout) * 3 / 5
}

// change is how an activity's progress differs from its last heartbeat.
type change int

const (
	noChange change = iota
	newCounts
	newState
)

func changeBetween(sent, current Progress) change {
	// The warm-up state is ignored, because its time advances even in an idle lane.
	sent.Warmth, current.Warmth = report.Warmth{}, report.Warmth{}
	sent.Reading.Warmth, current.Reading.Warmth = report.Warmth{}, report.Warmth{}
	// The tallies are ignored for the same reason. A new count still shows, since the reading has it too.
	sent.Tallies, current.Tallies = nil, nil
	// New readings of the downstream are ignored, unless they stop or start the flow.
	if sent.Pace.Resembles(current.Pace) {
		sent.Pace = current.Pace
	}
	switch {
	case reflect.DeepEqual(sent, current):
		return noChange
	case sent.State == current.State || isFlowing(sent.State) && isFlowing(current.State):
		return newCounts
	default:
		return newState
	}
}

// isFlowing reports whether a state is one of those that a healthy lane switches between all the time.
func isFlowing(state report.State) bool {
	return slices.Contains([]report.State{report.Forwarding, report.Idle, report.Deferring, report.Limited, report.Withheld}, state)
}

// heartbeatCeiling limits a worker's extra heartbeats. New states have a limit of their own, so that many busy lanes do
// not hide one that has begun to fail.
type heartbeatCeiling map[change]*rate.Limiter

func newHeartbeatCeiling() heartbeatCeiling {
	return heartbeatCeiling{
		newCounts: rate.NewLimiter(countsPerSecond, countsPerSecond),
		newState:  rate.NewLimiter(statesPerSecond, statesPerSecond),
	}
}

// reserve returns when an extra heartbeat may be sent. Activities are served in the order in which they ask. If the
// wait would go past latest, when a heartbeat is due anyway, it reserves nothing and returns latest.
func (c heartbeatCeiling) reserve(what change, now, latest time.Time) time.Time {
	reservation := c[what].ReserveN(now, 1)
	allowedAt := now.Add(reservation.DelayFrom(now))
	if allowedAt.After(latest) {
		reservation.CancelAt(now)
		return latest
	}
	return allowedAt
}

// heartbeatSchedule decides when one activity heartbeats.
type heartbeatSchedule struct {
	ceiling heartbeatCeiling
	period  time.Duration // the longest time between two heartbeats

	sent          Progress
	sentAt, dueAt time.Time
	reservedFor   change // the largest change for which a heartbeat has been reserved since the last was sent
}

func newHeartbeatSchedule(ceiling heartbeatCeiling, period time.Duration, now time.Time) *heartbeatSchedule {
	// Lanes that start together would otherwise heartbeat together for as long as they run.
	first := rand.N(period) //nolint:gosec // Jitter needs no secrecy.
	return &heartbeatSchedule{ceiling: ceiling, period: period, dueAt: now.Add(first)}
}

// isDue reports whether to heartbeat now, and reserves an extra heartbeat if the progress has changed. It rounds to the
// nearest check, since checks come a little early or late.
func (h *heartbeatSchedule) isDue(current Progress, now time.Time) bool {
	soon := now.Add(checkPeriod / 2)
	what := changeBetween(h.sent, current)
	tooSoon := what == newCounts && soon.Sub(h.sentAt) < countsPeriod
	if what > h.reservedFor && !tooSoon {
		h.reservedFor = what
		h.dueAt = h.ceiling.reserve(what, now, h.dueAt)
	}
	return soon.After(h.dueAt)
}

func (h *heartbeatSchedule) record(sent Progress, now time.Time) {
	h.sent = sent
	h.sentAt = now
	h.dueAt = now.Add(h.period)
	h.reservedFor = noChange
}

// keepAlive heartbeats until ctx ends. It calls stop if Temporal answers that the activity is no longer wanted.
func (run *activityRun) keepAlive(ctx context.Context, stop func()) {
	schedule := newHeartbeatSchedule(run.ceiling, run.heartbeatPeriod, time.Now())
	ticks := time.Tick(checkPeriod)
	for ctx.Err() == nil {
		progress := run.progress()
		now := time.Now()
		if schedule.isDue(progress, now) {
			err := run.heartbeat(ctx, progress)
			switch {
			case err == nil:
				schedule.record(progress, now)
			case isUnwanted(err):
				schedule.record(progress, now)
				stop()
			case ctx.Err() == nil:
				run.log.Warn("cannot heartbeat to Temporal; the work goes on, but may not react to a pause or a stop", "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// heartbeat sends one heartbeat through the client. It avoids activity.RecordHeartbeat, which can cancel the activity
// when Temporal is merely unreachable. A lane should keep forwarding through such an outage.
//
// A heartbeat that fails is sent again at once. If many lanes gave up quickly, their repeats would keep a slow Temporal
// from catching up. So the call's timeout grows with the heartbeat period. The SDK waits for half of that timeout, and for
// 10 seconds at most. That leaves time for a repeat before the activity times out.
func (run *activityRun) heartbeat(ctx context.Context, progress Progress) error {
	call, cancel := context.WithTimeout(ctx, max(run.heartbeatPeriod, HeartbeatTimeout))
	defer cancel()
	return activity.GetClient(ctx).RecordActivityHeartbeat(call, activity.GetInfo(ctx).TaskToken, progress)
}

// isUnwanted reports whether a heartbeat's error means that the activity should stop.
func isUnwanted(heartbeatErr error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](heartbeatErr)
	return gone || temporal.IsCanceledError(heartbeatErr) ||
		errors.Is(heartbeatErr, activity.ErrActivityPaused) || errors.Is(heartbeatErr, activity.ErrActivityReset)
}

// healthyPoll is how long a poll must have lasted for its failure to reset the back-off.
const healthyPoll = 2 * time.Minute

// awaitCancellation returns when the workflow no longer wants the activity, or when ctx ends.
//
// Temporal reports a cancellation only in the response to a heartbeat, and heartbeats are too rare for a prompt pause.
// A long poll on the workflow's history shows the cancellation at once, and writes nothing. While the poll fails, the
// activity still learns of a cancellation from its heartbeats.
func (run *activityRun) awaitCancellation(ctx context.Context) {
	info := activity.GetInfo(ctx)
	waits := backoff.NewExponentialBackOff()
	waits.MaxInterval = 10 * time.Second
	follow := func() (struct{}, error) {
		const longPoll = true
		began := time.Now()
		events := activity.GetClient(ctx).GetWorkflowHistory(ctx, info.WorkflowExecution.ID, info.WorkflowExecution.RunID,
			longPoll, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		err := readUntilEnd(events, info.ActivityID)
		if time.Since(began) > healthyPoll {
			waits.Reset()
		}
		return struct{}{}, err
	}
	_, _ = backoff.Retry(ctx, follow, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			run.log.Warn("cannot follow the workflow's history, so a pause waits for the next heartbeat", "error", err)
		}))
}

// readUntilEnd returns nil once the activity has been cancelled or has timed out, or the workflow has ended.
func readUntilEnd(events client.HistoryEventIterator, activityID string) error {
	var scheduled *historypb.HistoryEvent
	for events.HasNext() {
		event, err := events.Next()
		switch {
		case err != nil:
			return err
		case event.GetActivityTaskScheduledEventAttributes().GetActivityId() == activityID:
			scheduled = event
		case scheduled != nil && endsActivity(event, scheduled.GetEventId()):
			return nil
		}
	}
	return nil
}

// endsActivity reports whether an event cancels or times out the activity that was scheduled by event scheduledID.
func endsActivity(event *historypb.HistoryEvent, scheduledID int64) bool {
	return event.GetActivityTaskCancelRequestedEventAttributes().GetScheduledEventId() == scheduledID ||
		event.GetActivityTaskTimedOutEventAttributes().GetScheduledEventId() == scheduledID
}
