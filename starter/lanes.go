package starter

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// silenceMargin is how overdue a heartbeat must be for its lane to count as silent. It allows for a busy Temporal, and
// for a little clock skew.
const silenceMargin = activities.HeartbeatTimeout / 2

// merge adds the progress in the running activities' latest heartbeats to the status.
func (s *Status) merge(pending []*workflowpb.PendingActivityInfo, now time.Time) {
	for _, activity := range pending {
		var progress activities.Progress
		if details := activity.GetHeartbeatDetails(); details != nil {
			_ = converter.GetDefaultDataConverter().FromPayloads(details, &progress) // On an error, the activity counts as not begun.
		}
		if activity.GetActivityType().GetName() == activities.PrepareName {
			s.mergePreparation(activity, progress)
		}
		redrives := slices.Contains([]string{activities.RedriveName, activities.TakeDeadLettersName}, activity.GetActivityType().GetName())
		if r := s.Redrive; redrives && r != nil && !r.Ended {
			r.Redriven = progress.Redrive
			r.Begun = progress.State == report.Forwarding
		}
		i := slices.IndexFunc(s.Lanes, func(l workflows.LaneStatus) bool { return l.ActivityID == activity.GetActivityId() })
		if i < 0 || progress.State == "" {
			continue
		}
		lane := &s.Lanes[i]
		lane.Worker = workerName(activity.GetLastWorkerIdentity())
		lane.LastHeartbeat = activity.GetLastHeartbeatTime().AsTime()
		lane.Reading = &progress.Reading
		lane.HeartbeatSeconds = progress.HeartbeatPeriod
		if s.LastOpening != nil {
			s.LastOpening.NoteBegan(progress.Began(s.LastOpening.Opens))
		}
		if now.Sub(lane.LastHeartbeat) > lane.HeartbeatPeriod()+silenceMargin {
			progress.State = report.Silent
			progress.Rate = 0
			progress.Saturated = false
			progress.AtMaxInFlight = false
			progress.AtOrder = false
			progress.Blocking = nil
			progress.Pace = nil
		}
		if lane.Released {
			s.Release.Used += progress.Spent
			s.Release.Forwarded += progress.Counts.Forwarded
		} else if s.Quota != nil && !lane.Ahead {
			s.Quota.Used += progress.Spent
		}
		s.Counts.Add(progress.Counts)
		s.Rate += progress.Rate
		s.LastError = report.LaterFault(s.LastError, progress.LastError)
	}
}

// mergePreparation adds the error of a Prepare activity, which retries until all that it checks is ready.
func (s *Status) mergePreparation(activity *workflowpb.PendingActivityInfo, progress activities.Progress) {
	if !s.Prepared {
		s.LastError = report.LaterFault(s.LastError, progress.LastError)
	}
	if s.State == workflows.StateClosed && activity.GetState() != enums.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED {
		s.NextWindowError = report.LaterFault(s.NextWindowError, progress.LastError)
	}
}

// assess completes the status of an open window: what its lanes are doing, what limits the rate, and which workers are
// idle.
func (s *Status) assess(workers []string) {
	lanes := slices.DeleteFunc(slices.Clone(s.Lanes), func(l workflows.LaneStatus) bool {
		return l.Window != s.Window || l.Ahead || l.Reading == nil
	})
	s.Pace = latestPace(lanes)
	s.Reason = cmp.Or(describeLanes(lanes, s.Pace), s.Reason)
	if s.Reason == nothingToForward && s.Counts.DeferredUntil.After(time.Now()) {
		s.Reason = waitingForRule
	}
	belowLimit := s.Limit == nil || s.Rate < nearLimit*s.Limit.Rate
	for _, lane := range lanes {
		s.WarmRate = cmp.Or(s.WarmRate, lane.WarmRate)
		s.SlowedRate = cmp.Or(s.SlowedRate, lane.SlowedRate)
		s.ThrottledUntil = cmp.Or(s.ThrottledUntil, lane.ThrottledUntil)
		s.CappedByLanes = s.CappedByLanes || belowLimit && lane.Saturated
		s.CappedByMaxInFlight = s.CappedByMaxInFlight || belowLimit && lane.AtMaxInFlight
		s.CappedByOrder = s.CappedByOrder || belowLimit && lane.AtOrder
	}
	for _, worker := range workers {
		hasLane := slices.ContainsFunc(lanes, func(l workflows.LaneStatus) bool { return l.Worker == worker })
		if len(lanes) > 0 && !lanes[0].Released && !hasLane {
			s.IdleWorkers = append(s.IdleWorkers, worker)
		}
	}
}

// latestPace returns the report of the lane that was heard from last. A lane that is held goes first, since under a
// budget only a lane that has a message can tell that it is held.
func latestPace(lanes []workflows.LaneStatus) *report.Pace {
	lanes = slices.DeleteFunc(slices.Clone(lanes), func(l workflows.LaneStatus) bool { return l.Pace == nil })
	if len(lanes) == 0 {
		return nil
	}
	latest := slices.MaxFunc(lanes, func(a, b workflows.LaneStatus) int { return a.LastHeartbeat.Compare(b.LastHeartbeat) })
	if i := slices.IndexFunc(lanes, func(l workflows.LaneStatus) bool { return l.State == report.Held }); i >= 0 && latest.State == report.Idle {
		return lanes[i].Pace
	}
	return latest.Pace
}

// nearLimit is the fraction of the limit at which the limit counts as reached. It is below 1 because the rate is
// averaged over only a short time.
const nearLimit = 0.95

const (
	nothingToForward = "the buffer has nothing to forward"
	waitingForRule   = "messages wait for a rule"
)

// describeLanes says what the lanes are doing. If their states differ, it describes the worst.
func describeLanes(lanes []workflows.LaneStatus, paced *report.Pace) string {
	states := make(map[report.State]bool)
	for _, lane := range lanes {
		states[lane.State] = true
	}
	switch {
	case states[report.TargetFailing]:
		return "the target is failing, so messages wait in the buffer"
	case states[report.Stuck]:
		return "a message can be neither sent nor dead-lettered, and holds up those behind it; see the last error"
	case states[report.CannotConnect]:
		return "a lane cannot connect, so messages wait in the buffer; see the last error"
	case paced.Holding() != nil:
		return "messages wait in the buffer: " + paced.Holding().Reason
	case states[report.LimiterFailing]:
		return "the rate limiter or the rules' store is failing, and messages go on as on_error says"
	case states[report.LimiterHolding]:
		return "the rate limiter or the rules' store is failing, so messages wait in the buffer"
	case states[report.BufferFailing]:
		return "the buffer cannot be read"
	case states[report.Degraded]:
		return "a part of the buffer or the target is failing; its messages wait, and the others go on"
	case states[report.Silent]:
		return "a lane's worker has gone silent; another will take the lane over"
	case states[report.Throttled]:
		return "the target has asked for a pause, so messages wait in the buffer"
	case states[report.Connecting]:
		return "connecting to the buffer and the target"
	case states[report.Forwarding] || states[report.Held]:
		return "forwarding"
	case states[report.Deferring]:
		return waitingForRule
	case states[report.Idle]:
		return nothingToForward
	case len(states) == 0:
		return "waiting for a worker to take the lanes"
	default:
		return ""
	}
}
