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
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// lane is one of a send period's parallel ForwardBatch activities. The same lane value lasts over all its restarts.
type lane struct {
	sendPeriod
	index      int
	lanes      int // how many the period has
	generation int
	quota      *Quota // nil if its messages are not counted
	portion    int64  // what it was given at its latest start, plus its extensions
	spent      int64  // how much of the portion it had used when it last asked for more

	activityID string
	result     workflow.Future // nil unless it is running
	cancel     workflow.CancelFunc
	startedAt  time.Time
	// skipRevision is that of the list of skipped messages that it got at its latest start.
	skipRevision int
	dismissed    bool // The workflow has asked it to end, and will not restart it.

	// talliedUntil is the end of the last day that the running lane has reported, or zero.
	talliedUntil time.Time

	failures  int
	restartAt time.Time
}

// over reports whether the lane has ended, and is not to be started again.
func (l *lane) over(now time.Time) bool {
	return l.result == nil && (l.dismissed || !now.Before(l.Closes))
}

// id is unique to the lane's latest start.
func (l *lane) id(ctx workflow.Context) string {
	return workflow.GetInfo(ctx).WorkflowExecution.RunID + "/" + l.activityID
}

// reconcileLanes starts and cancels lanes, so that those running match the config, the controls and the time.
func (s *scheduler) reconcileLanes(ctx workflow.Context) {
	now := workflow.Now(ctx)
	var periods []sendPeriod
	halted := s.stopReason != "" || s.continuingAsNew || s.seekWanted()
	if !halted {
		periods = s.sendPeriods(now)
	}
	halted = halted || s.Paused && len(periods) == 0
	periods = s.dueAmong(periods, now)
	for _, l := range s.lanes {
		// A lane whose period has closed is not cancelled, because it ends by its own clock.
		wanted := slices.ContainsFunc(periods, func(p sendPeriod) bool { return p.sameAs(l.sendPeriod, now) })
		revoked := now.Before(l.Closes) && !wanted
		outdated := l.generation != s.Generation || l.result != nil && l.skipRevision != s.skipRevision
		if !l.dismissed && (halted || revoked || outdated) {
			l.dismissed = true
			if l.result != nil {
				l.cancel()
			}
		}
	}
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool { return l.over(now) })
	// Old lanes drain first, so that two limits are never in force together.
	if slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.dismissed }) {
		return
	}
	for _, p := range periods {
		if !slices.ContainsFunc(s.lanes, func(l *lane) bool { return p.sameAs(l.sendPeriod, now) }) {
			quota := s.quotaFor(p)
			lanes := s.configFor(p).Lanes
			for index := range lanes {
				s.lanes = append(s.lanes, &lane{sendPeriod: p, index: index, lanes: lanes, generation: s.Generation, quota: quota})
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
	summary := fmt.Sprintf("%s, lane %d, no limit", l.title(), l.index)
	if l.limit != nil {
		summary = fmt.Sprintf("%s, lane %d, %g msg/s", l.title(), l.index, l.limit.Rate)
	}
	if l.quota != nil {
		l.portion = min(s.maxUnspentPortion(l), s.unallocated(l.quota))
		l.spent = 0
		if l.portion == 0 {
			return
		}
		summary += fmt.Sprintf(", %d messages at first", l.portion)
	}

	s.lanesBegun++
	l.activityID = fmt.Sprintf("lane-%d-start-%d", l.index, s.lanesBegun)
	l.startedAt = workflow.Now(ctx)
	l.skipRevision = s.skipRevision
	ctx, l.cancel = workflow.WithCancel(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: l.activityID,
		Summary:    summary,
		// The lane closes by its own clock. The extra time allows for its last sends and for clock skew.
		ScheduleToCloseTimeout: l.Closes.Sub(l.startedAt) + config.LongestSend + time.Minute,
		HeartbeatTimeout:       activities.HeartbeatTimeout, // The worker raises it to its --failover-timeout.
		WaitForCancellation:    true,
		// The workflow restarts a lane itself, so that it learns what each attempt did.
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
	}))
	input := activities.ForwardInput{
		Opening: l.Opening, By: l.by, Lane: l.index, Generation: l.generation, Prepared: s.PreparedBuffer == s.Buffer,
		ID: l.id(ctx), Abandoned: s.abandonedIDs(l.startedAt),
		Portion: l.portion, Warmth: s.warmthFor(l.sendPeriod), Skip: s.Skipped, Config: s.configFor(l.sendPeriod),
	}
	if l.quota != nil && input.Config.Windows[0].Spread {
		input.QuotaLeft = l.quota.Left()
	}
	l.result = workflow.ExecuteActivity(ctx, activities.ForwardName, input)
}

// warmthFor returns the warm-up state for a period's lanes. They continue the warm-up of the earlier lanes, unless the
// window has opened since those ran.
func (s *scheduler) warmthFor(p sendPeriod) report.Warmth {
	switch {
	case s.Warmth.SeenAt.After(p.Opens):
		return s.Warmth
	case p.Opens.After(p.whole.Opens):
		return report.Warmth{Since: p.whole.Opens, SeenAt: p.Opens} // The period follows an override in the same opening.
	default:
		return report.Warmth{}
	}
}

// laneEnded records a lane's result, and decides when the lane may restart.
func (s *scheduler) laneEnded(ctx workflow.Context, l *lane) {
	var result activities.ForwardResult
	err := l.result.Get(ctx, &result)
	l.result = nil
	now := workflow.Now(ctx)

	readLastHeartbeat(err, &result.Progress)
	// A lane is accounted for if its final counts are known. A cancellation error means that the lane never began: one
	// that is cancelled after it has begun returns a result and no error.
	accounted := err == nil || temporal.IsCanceledError(err)
	if !accounted {
		accounted = readFinalProgress(err, &result.Progress)
	}
	l.settlePortion(result.Spent, !accounted)
	if l.release != nil {
		l.release.Forwarded += result.Counts.Forwarded
		l.release.Refusals += result.Counts.DoubtedRefusals
	} else if result.Warmth.SeenAt.After(s.Warmth.SeenAt) {
		s.Warmth = result.Warmth
	}
	if result.Closed && l.by == "" {
		s.noteRates(l, result.Progress)
	}
	if temporal.IsTimeoutError(err) {
		s.abandon(l.id(ctx), now)
	}
	if l.dismissed && temporal.IsTimeoutError(err) && now.Before(l.Closes) {
		s.UnheardAt = now
	}
	s.LastOpening.noteLane(l, result.Progress, !accounted, now)
	s.nextOpening.noteLane(l, result.Progress, !accounted, now)
	s.recordTime(now)
	s.recordLane(l, result.Progress, !accounted, now)
	s.Counts.Add(result.Counts)
	s.LastError = report.LaterFault(s.LastError, result.LastError)
	if result.LastError != nil {
		s.laneFailedAt = now
	}

	if now.Sub(l.startedAt) > time.Minute {
		l.failures = 0
	}
	switch {
	case result.Closed:
		l.restartAt = l.Closes // Do not restart it, even if its worker's clock is ahead of Temporal's.
	case err != nil && !temporal.IsCanceledError(err):
		s.fail(ctx, "lane %d of %s ended: %s", l.index, l.title(), causeOf(err))
		// The back-off starts at zero. A first failure is most likely a worker that died, and another can take over at
		// once.
		l.restartAt = now.Add(min(time.Duration(l.failures*l.failures)*time.Second/2, s.config.MaxBackoff()))
		l.failures = min(l.failures+1, 1000)
	}
}

// readLastHeartbeat reads the progress in the last heartbeat of an activity that timed out. After any other error it
// does nothing.
func readLastHeartbeat(err error, into *activities.Progress) {
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok && timeout.HasLastHeartbeatDetails() {
		_ = timeout.LastHeartbeatDetails(into)
	}
}

// readFinalProgress reads the progress that a failed activity attached to its error, and reports whether there was any.
func readFinalProgress(err error, into *activities.Progress) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.HasDetails() && failure.Details(into) == nil
}

// causeOf describes an activity's error for an operator, without the SDK's wrapping.
func causeOf(err error) string {
	if temporal.IsTimeoutError(err) {
		return "no worker took it, or its worker stopped answering"
	}
	if cause := errors.Unwrap(err); cause != nil {
		return cause.Error()
	}
	return err.Error()
}
