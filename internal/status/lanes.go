package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// silenceMargin is how overdue a heartbeat must be for its lane to count as silent. It allows for a busy Temporal, and
// for a little clock skew.
const silenceMargin = activities.HeartbeatTimeout / 2

// merge adds the progress in the running activities' latest heartbeats to the status.
func (s *Scheduler) merge(pending []*workflowpb.PendingActivityInfo, now time.Time) {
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
		i := slices.IndexFunc(s.Lanes, func(l Lane) bool { return l.ActivityID == activity.GetActivityId() })
		if i < 0 || progress.State == "" {
			continue
		}
		lane := &s.Lanes[i]
		lane.Worker = taskqueue.WorkerName(activity.GetLastWorkerIdentity())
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
			s.Release.Refusals += progress.Counts.DoubtedRefusals
		} else if s.Quota != nil && !lane.Ahead {
			s.Quota.Used += progress.Spent
		}
		s.Counts.Add(progress.Counts)
		s.Rate += progress.Rate
		s.LastError = report.LaterFault(s.LastError, progress.LastError)
	}
}

// mergePreparation adds the error of a Prepare activity, which retries until all that it checks is ready.
func (s *Scheduler) mergePreparation(activity *workflowpb.PendingActivityInfo, progress activities.Progress) {
	if !s.Prepared {
		s.LastError = report.LaterFault(s.LastError, progress.LastError)
	}
	if s.State == workflows.StateClosed && activity.GetState() != enums.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED {
		s.NextWindowError = report.LaterFault(s.NextWindowError, progress.LastError)
	}
}

// sumUpLanes completes the status of an open window: what its lanes are doing, what limits the rate, and which workers are
// idle.
func (s *Scheduler) sumUpLanes(workers []string) {
	lanes := slices.DeleteFunc(slices.Clone(s.Lanes), func(l Lane) bool {
		return l.Window != s.Window || l.Ahead || l.Reading == nil
	})
	s.Pace = latestPace(lanes)
	s.Reason = cmp.Or(s.describeLanes(lanes), s.Reason)
	s.isIdle = !slices.ContainsFunc(lanes, func(l Lane) bool { return l.State != report.Idle }) &&
		len(lanes) > 0 && s.Pace.Holding() == nil && !s.Counts.DeferredUntil.After(time.Now())
	belowLimit := s.Limit == nil || s.Rate < nearLimit*s.Limit.Rate
	for _, lane := range lanes {
		s.WarmRate = cmp.Or(s.WarmRate, lane.WarmRate)
		s.SlowedRate = cmp.Or(s.SlowedRate, lane.SlowedRate)
		s.ThrottledUntil = cmp.Or(s.ThrottledUntil, lane.ThrottledUntil)
		s.CappedByLanes = s.CappedByLanes || belowLimit && lane.Saturated
		s.CappedByMaxInFlight = s.CappedByMaxInFlight || belowLimit && lane.AtMaxInFlight
		s.CappedByOrder = s.CappedByOrder || belowLimit && lane.AtOrder
	}
	s.forgetIdleThrottling()
	for _, worker := range workers {
		hasLane := slices.ContainsFunc(lanes, func(l Lane) bool { return l.Worker == worker })
		if len(lanes) > 0 && !lanes[0].Released && !hasLane {
			s.IdleWorkers = append(s.IdleWorkers, worker)
		}
	}
}

// forgetIdleThrottling is for a window with no rate. After a throttling, the allowed rate there climbs without end. It is
// no limit once it is far above what is sent.
func (s *Scheduler) forgetIdleThrottling() {
	const farAbove = 10
	if s.Limit != nil || s.SlowedRate <= farAbove*max(s.Rate, 1) {
		return
	}
	s.SlowedRate = 0
	if s.Pace != nil {
		pace := *s.Pace
		pace.Verdicts = slices.DeleteFunc(slices.Clone(pace.Verdicts), func(v report.Verdict) bool { return v.Kind == report.KindThrottling })
		pace.InForce = report.Lowest(pace.Verdicts, 0)
		s.Pace = &pace
	}
}

// latestPace returns the report of the lane that was heard from last. A lane that is held goes first, since under a
// budget only a lane that has a message can tell that it is held.
func latestPace(lanes []Lane) *report.Pace {
	lanes = slices.DeleteFunc(slices.Clone(lanes), func(l Lane) bool { return l.Pace == nil })
	if len(lanes) == 0 {
		return nil
	}
	latest := slices.MaxFunc(lanes, func(a, b Lane) int { return a.LastHeartbeat.Compare(b.LastHeartbeat) })
	if i := slices.IndexFunc(lanes, func(l Lane) bool { return l.State == report.Held || l.State == report.Limited }); i >= 0 && latest.State == report.Idle {
		return lanes[i].Pace
	}
	return latest.Pace
}

// nearLimit is the fraction of the limit at which the limit counts as reached. It is below 1 because the rate is
// averaged over only a short time.
const nearLimit = 0.95

// describeLanes says what the lanes are doing. If their states differ, it describes the worst.
func (s *Scheduler) describeLanes(lanes []Lane) string {
	states := make(map[report.State]bool)
	for _, lane := range lanes {
		states[lane.State] = true
	}
	switch {
	case states[report.TargetFailing]:
		return "the target is failing, so messages wait in the buffer"
	case states[report.Stuck]:
		return "a message can be neither sent nor dead-lettered, and holds up those behind it; see the last error"
	case states[report.ReplyFailing]:
		return "an answer cannot be written to the reply topic, so messages wait in the buffer; see the last error"
	case states[report.CannotConnect]:
		return "a lane cannot start, so messages wait in the buffer; see the last error"
	case s.Pace.Holding() != nil:
		return "messages wait in the buffer: " + s.Pace.Holding().Reason
	case states[report.LimiterFailing]:
		return "the rate limiter or a store of counts is failing, and messages go on as on_error says"
	case states[report.LimiterHolding]:
		return "the rate limiter or a store of counts is failing, so messages wait in the buffer"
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
	case states[report.Limited] && s.Pace.Reached() != nil:
		return "messages wait for a limit: " + s.Pace.Reached().Reason
	case states[report.Limited]:
		return "messages wait for a limit"
	case states[report.Deferring] || states[report.Idle] && s.Counts.DeferredUntil.After(time.Now()):
		return "messages wait for a rule"
	case states[report.Withheld]:
		return "the messages that wait are not due, are outside their local hours, or have keys that must wait"
	case states[report.Idle]:
		return "the buffer has nothing to forward"
	case len(states) == 0:
		return "waiting for a worker to take the lanes"
	default:
		return ""
	}
}

// Late is an opening in which forwarding began late, or has not begun.
type Late struct {
	Window string    `json:"window"`
	Opens  time.Time `json:"opens"`
	// Seconds is the delay. It grows until forwarding begins or the window closes.
	Seconds float64 `json:"seconds"`
	Began   bool    `json:"began"`
	// Missed reports that the window closed before forwarding began.
	Missed bool `json:"missed"`
	// Uncertain reports that a lane may have forwarded on time while its heartbeats did not reach Temporal.
	Uncertain bool `json:"uncertain,omitempty"`
}

// String says what happened, for an operator.
func (l Late) String() string {
	delay := time.Duration(l.Seconds * float64(time.Second)).Round(time.Second)
	var doubt string
	if l.Uncertain {
		doubt = "; but if the worker ran while Temporal was down, it forwarded on time"
	}
	switch {
	case l.Began:
		return fmt.Sprintf("forwarding in window %s began %s late%s", l.Window, delay, doubt)
	case l.Missed:
		return fmt.Sprintf("window %s was missed: no lane ran in its %s%s", l.Window, delay, doubt)
	default:
		return fmt.Sprintf("window %s opened %s ago, and forwarding has not begun%s", l.Window, delay, doubt)
	}
}

const (
	// LateAfter is the delay from which an opening counts as late.
	LateAfter = 3 * time.Second
	// lateShownFor is how long a late opening is shown, unless the next opening comes sooner.
	lateShownFor = 24 * time.Hour
)

// lateness returns nil if the latest opening was on time, or if it is too early to tell.
func (s *Scheduler) lateness(now time.Time) *Late {
	// A lane's start becomes known only with its next heartbeat.
	unknownFor := activities.HeartbeatTimeout
	for _, lane := range s.Lanes {
		unknownFor = max(unknownFor, lane.HeartbeatPeriod())
	}
	start := s.LastOpening
	if s.State == workflows.StateClosed && !s.Opens.IsZero() && now.Sub(s.Opens) > LateAfter {
		// Temporal has not yet fired the timer that opens the window.
		start = &workflows.OpeningStart{Opening: window.Opening{Window: s.Window, Opens: s.Opens, Closes: cmp.Or(s.Closes, now)}}
		for _, lane := range s.Lanes {
			if lane.Reading != nil {
				start.NoteBegan(lane.BeganAt)
			}
		}
	}
	if start == nil {
		return nil
	}

	late := Late{Window: start.Window, Opens: start.Opens, Uncertain: start.Uncertain}
	until := now
	switch {
	case !start.BeganAt.IsZero():
		late.Began = true
		until = start.BeganAt
	case now.Sub(start.Opens) < LateAfter+unknownFor:
		return nil
	case now.After(start.Closes):
		late.Missed = true
		until = start.Closes
	}
	onTime := late.Began && until.Sub(start.Opens) <= LateAfter
	if onTime || now.Sub(window.Later(until, start.NoticedAt)) > lateShownFor {
		return nil
	}
	late.Seconds = until.Sub(start.Opens).Seconds()
	return &late
}
