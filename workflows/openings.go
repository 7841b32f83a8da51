package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// leadTime is how long before an opening its lanes start, so that they are connected when it opens.
const leadTime = 5 * time.Second

// isDue reports whether it is time to start the lanes of an opening.
func isDue(o window.Opening, now time.Time) bool { return !now.Before(o.Opens.Add(-leadTime)) }

// staggeredStart returns when the lanes of the first send period start. The stagger keeps the lanes of many schedulers
// from all starting at once. Later periods get only leadTime, because on Kafka their waiting lanes could take
// partitions from the first period's lanes.
func (s *scheduler) staggeredStart(first sendPeriod) time.Time {
	return first.Opens.Add(-leadTime - s.stagger)
}

// dueAmong returns the periods whose lanes should be running by now.
func (s *scheduler) dueAmong(periods []sendPeriod, now time.Time) (due []sendPeriod) {
	for i, p := range periods {
		if isDue(p.Opening, now) || i == 0 && !now.Before(s.staggeredStart(p)) {
			due = append(due, p)
		}
	}
	return due
}

// opensWithoutTimer reports whether the workflow sets no timer for an opening. That is so when there is a stagger and
// the lanes have started, because the timers of all schedulers would otherwise fire together. The lanes open by their
// own clocks.
func (s *scheduler) opensWithoutTimer(opens time.Time) bool {
	return s.stagger > 0 && slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Opens.Equal(opens) })
}

// queryTime returns the time for which a query is answered. That is normally the workflow's time, which stands still
// while the workflow sleeps. If an opening without a timer has come since, by this worker's clock, it is the time of
// that opening.
func (s *scheduler) queryTime(ctx workflow.Context) time.Time {
	now := workflow.Now(ctx)
	clock := time.Now() //workflowcheck:ignore A query is not replayed.
	for _, o := range s.openings {
		if s.opensWithoutTimer(o.Opens) && o.Opens.After(now) && !o.Opens.After(clock) {
			now = o.Opens
		}
	}
	return now
}

// plan runs the Plan activity, which checks a config and lists its next openings.
func (s *scheduler) plan(ctx workflow.Context, in activities.PlanInput) activities.Plan {
	in.Name = s.name
	if s.config != nil {
		in.Timezone = s.config.Timezone
	}
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		ScheduleToCloseTimeout: time.Minute, Summary: "check the config and find the next openings",
	})
	var plan activities.Plan
	if err := workflow.ExecuteLocalActivity(ctx, activities.PlanName, in).Get(ctx, &plan); err != nil {
		return activities.Plan{Refusal: fmt.Sprintf("the check itself failed: %v", err)}
	}
	return plan
}

func (s *scheduler) adopt(plan activities.Plan) {
	s.openings = append(s.openings, plan.Openings...)
	s.stagger = plan.Stagger
	s.warnings = plan.Warnings
	s.noWindows = len(plan.Openings) == 0
	s.replanAt = time.Time{}
}

// planAhead drops the openings that have closed, and plans more until the last known opening is not yet due.
func (s *scheduler) planAhead(ctx workflow.Context) {
	// An earlier release planned openings past the end of a calendar, so each run plans them anew, once.
	if len(s.config.Calendars) > 0 && !s.replanned && s.knows(ctx, calendarEnds) {
		s.replanned = true
		s.openings = nil
	}
	for {
		now := workflow.Now(ctx)
		s.openings = slices.DeleteFunc(s.openings, func(o window.Opening) bool { return !now.Before(o.Closes) })
		if s.noWindows {
			return
		}
		from := now
		if len(s.openings) > 0 {
			last := s.openings[len(s.openings)-1]
			if !isDue(last, now) {
				return
			}
			from = last.Closes
		}
		if now.Before(s.replanAt) {
			return
		}
		plan := s.plan(ctx, activities.PlanInput{Config: encode(s.config), From: from})
		if plan.Refusal != "" {
			// Another worker accepted this config. This one may lack a plug-in.
			s.fail(ctx, "a worker cannot plan the next openings: %s", plan.Refusal)
			s.replanAt = now.Add(s.config.MaxBackoff())
			return
		}
		s.adopt(plan)
	}
}

// wakeUp is the workflow's only timer.
type wakeUp struct {
	at     time.Time
	timer  workflow.Future
	cancel workflow.CancelFunc
}

// setWakeUp sets the timer for the next moment at which the workflow has something to do.
func (s *scheduler) setWakeUp(ctx workflow.Context) {
	var (
		now     = workflow.Now(ctx)
		at      time.Time
		summary string
	)
	consider := func(t time.Time, what string) {
		if t.After(now) && (at.IsZero() || t.Before(at)) {
			at, summary = t, what
		}
	}
	for i, o := range s.openings {
		opens := fmt.Sprintf("window %s opens at %s", o.Window, o.Opens.Format(time.RFC3339))
		needsTimer := !s.opensWithoutTimer(o.Opens)
		if needsTimer || i == len(s.openings)-1 { // More openings are planned when the last is due.
			consider(o.Opens.Add(-leadTime), opens+": start its lanes")
		}
		if needsTimer {
			consider(o.Opens, opens)
		}
		consider(o.Closes, fmt.Sprintf("window %s closes at %s", o.Window, o.Closes.Format(time.RFC3339)))
	}
	periods := s.sendPeriods(now)
	if s.stagger > 0 && len(periods) > 0 {
		consider(s.staggeredStart(periods[0]), "start the lanes of "+periods[0].title())
	}
	if next, closed := s.periodToCheck(ctx); closed {
		for _, lead := range checkLeads {
			consider(next.Opens.Add(-lead), "check that "+next.title()+" can open")
		}
	}
	consider(s.Pause.Until, "the pause ends")
	if s.Override != nil {
		for _, p := range s.scheduled(now) {
			consider(p.Opens.Add(-leadTime), "start the lanes of "+p.title())
		}
		consider(s.Override.Until, "the override ends")
	}
	if s.Release != nil && !s.Release.Ended {
		consider(s.Release.Until, "the release stops waiting for messages")
	}
	for _, l := range s.lanes {
		consider(l.restartAt, fmt.Sprintf("restart lane %d", l.index))
	}
	consider(s.replanAt, "plan again")

	if at.Equal(s.wakeUp.at) {
		return
	}
	if s.wakeUp.timer != nil {
		s.wakeUp.cancel()
	}
	s.wakeUp = wakeUp{at: at}
	if !at.IsZero() {
		ctx, s.wakeUp.cancel = workflow.WithCancel(ctx)
		s.wakeUp.timer = workflow.NewTimerWithOptions(ctx, at.Sub(now), workflow.TimerOptions{Summary: summary})
	}
}
