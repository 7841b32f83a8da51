package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// lane is one of an opening's parallel activities, over all its restarts.
type lane struct {
	opening    window.Opening
	index      int
	generation int

	activityID string
	result     workflow.Future // nil unless it is running
	cancel     workflow.CancelFunc
	startedAt  time.Time
	dismissed  bool

	failures  int
	restartAt time.Time
}

// over reports whether the lane has ended, and is not to be started again.
func (l *lane) over(now time.Time) bool {
	return l.result == nil && (l.dismissed || !now.Before(l.opening.Closes))
}

// steerLanes makes the running lanes those that the config and the clock call for.
func (s *scheduler) steerLanes(ctx workflow.Context) {
	now := workflow.Now(ctx)
	wanted := !s.Paused && s.stopReason == "" && !s.renewing
	for _, l := range s.lanes {
		if !l.dismissed && (!wanted || l.generation != s.Generation) {
			if l.dismissed = true; l.result != nil {
				l.cancel()
			}
		}
	}
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool { return l.over(now) })
	// Old lanes drain first, so that two configs are never in force together.
	if !wanted || slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.dismissed }) {
		return
	}
	for _, o := range s.openings {
		if isDue(o, now) && !slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.opening.Opens.Equal(o.Opens) }) {
			for i := range s.config.Lanes {
				s.lanes = append(s.lanes, &lane{opening: o, index: i, generation: s.Generation})
			}
		}
	}
	for _, l := range s.lanes {
		if l.result == nil && !now.Before(l.restartAt) {
			s.startLane(ctx, l)
		}
	}
}

func (s *scheduler) startLane(ctx workflow.Context, l *lane) {
	w := s.config.Window(l.opening.Window)
	narrowed := *s.config
	narrowed.Windows = []config.Window{*w}
	rate := "no limit"
	if w.Limiter != nil {
		rate = fmt.Sprintf("%g msg/s", w.Limiter.Rate)
	}

	s.lanesBegun++
	l.activityID, l.startedAt = fmt.Sprintf("lane-%d-start-%d", l.index, s.lanesBegun), workflow.Now(ctx)
	ctx, l.cancel = workflow.WithCancel(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: l.activityID,
		Summary:    fmt.Sprintf("window %s, lane %d, %s", w.ID, l.index, rate),
		// The lane closes by its own clock. The margin is for draining, and for clocks that differ.
		ScheduleToCloseTimeout: l.opening.Closes.Sub(l.startedAt) + time.Minute,
		HeartbeatTimeout:       activities.HeartbeatTimeout,
		WaitForCancellation:    true,
		// The workflow restarts a lane itself, so that it learns what each attempt did.
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}))
	l.result = workflow.ExecuteActivity(ctx, activities.ForwardName,
		activities.ForwardInput{Opening: l.opening, Lane: l.index, Generation: l.generation, Config: &narrowed})
}

func (s *scheduler) laneEnded(ctx workflow.Context, l *lane) {
	var result activities.ForwardResult
	err := l.result.Get(ctx, &result)
	l.result = nil
	now := workflow.Now(ctx)

	var timeout *temporal.TimeoutError
	if errors.As(err, &timeout) && timeout.HasLastHeartbeatDetails() {
		_ = timeout.LastHeartbeatDetails(&result.Progress) // The counts are a best effort after a crash.
	}
	s.Counts.Add(result.Counts)
	s.LastError = forward.Later(s.LastError, result.LastError)

	if now.Sub(l.startedAt) > time.Minute {
		l.failures = 0
	}
	switch {
	case result.Closed:
		l.restartAt = l.opening.Closes // Its worker's clock may be ahead of Temporal's.
	case err != nil && !temporal.IsCanceledError(err):
		s.fail(ctx, "lane %d of window %s ended: %s", l.index, l.opening.Window, causeOf(err))
		// A first failure is most likely a worker that died, and another can take over at once.
		l.restartAt = now.Add(min(time.Duration(l.failures*l.failures)*time.Second/2, s.config.MaxBackoff()))
		l.failures = min(l.failures+1, 1000)
	}
}

func causeOf(err error) string {
	if temporal.IsTimeoutError(err) {
		return "no worker took it, or its worker stopped answering"
	}
	if cause := errors.Unwrap(err); cause != nil {
		return cause.Error()
	}
	return err.Error()
}
