package workflows

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// The history has two sources. The workflow records the passing of time, so that an opening has its row even if no lane
// ran. Lanes bring their tallies when they end, and at the end of each day of an all-day window. Neither source adds a
// command to the workflow.

// HistoryRequest is the input of QueryHistory, and may be left out.
type HistoryRequest struct {
	// Lanes has the tallies in the running lanes' heartbeats, by activity id. A workflow cannot see heartbeats, so without
	// them a row that is in progress lacks what those lanes have done.
	Lanes map[string][]activities.Tally `json:"lanes,omitempty"`
}

// outlook has the send periods as they stood when the workflow last went to sleep. On waking, the workflow adds the
// time that it slept to their rows.
type outlook struct {
	since   time.Time
	periods []expectedPeriod
}

type expectedPeriod struct {
	sendPeriod
	// schedule divides an all-day window into days.
	schedule window.Schedule
	// heldBy is empty if the period has lanes.
	heldBy activities.HoldCause
}

// noteOutlook is called before the workflow sleeps.
func (s *scheduler) noteOutlook(now time.Time) {
	s.outlook = outlook{since: now}
	periods := s.sendPeriods(now)
	if s.Paused {
		periods = append(periods, s.scheduled(now)...)
	}
	schedule, err := s.config.Schedule() //workflowcheck:ignore Zone data may differ between workers, but no command depends on this.
	if err != nil {
		return
	}
	for _, p := range periods {
		expected := expectedPeriod{sendPeriod: p, schedule: schedule}
		hasLane := slices.ContainsFunc(s.lanes, func(l *lane) bool {
			return l.result != nil && l.Opens.Before(p.Closes) && p.Opens.Before(l.Closes)
		})
		switch {
		case s.Paused && p.release == nil:
			expected.heldBy = activities.HeldByPause
		case !hasLane:
			expected.heldBy = activities.HeldByNoWorker // With a worker, the workflow would wake in time to start lanes.
		}
		s.outlook.periods = append(s.outlook.periods, expected)
	}
}

// recordTime brings the history up to now.
func (s *scheduler) recordTime(now time.Time) {
	s.History.addTime(s.outlook, now)
	s.outlook.since = window.Later(s.outlook.since, now)
}

//workflowcheck:ignore As in noteOutlook.
func (h *History) addTime(o outlook, now time.Time) {
	for _, p := range o.periods {
		from, until := window.Later(p.Opens, o.since), window.Earlier(p.Closes, now)
		add := func(opening window.Opening) {
			seconds := window.Earlier(until, opening.Closes).Sub(window.Later(from, opening.Opens)).Seconds()
			row := h.rowFor(opening, p.by)
			row.OpenSeconds += seconds
			if p.heldBy != "" {
				row.hold(p.heldBy, seconds)
				row.goUnwatched(seconds)
			}
		}
		switch {
		case !from.Before(until):
		case p.by != "":
			add(window.Opening{Window: p.by, Opens: from.In(p.schedule.Zone), Closes: until.In(p.schedule.Zone)})
		default:
			for day := range p.schedule.Openings(from) {
				if !day.Opens.Before(until) {
					break
				}
				add(day)
			}
		}
	}
}

// addTallies adds those of a lane's tallies that it has not reported before. It returns the time up to which the lane
// has now reported.
func (h History) addTallies(l *lane, tallies []activities.Tally) time.Time {
	talliedUntil := l.talliedUntil
	for _, t := range tallies {
		if t.Since.Before(talliedUntil) {
			continue
		}
		if row := h.rowAt(l, t.Since); row != nil && t.Until.After(l.Opens) {
			row.add(t, l.lanes)
			if talliedUntil.IsZero() {
				waited := t.Since.Sub(window.Later(l.startedAt, window.Later(l.Opens, row.Opens)))
				row.hold(activities.HeldByNoWorker, waited.Seconds()/float64(l.lanes))
			}
		}
		talliedUntil = t.Until
	}
	return talliedUntil
}

// recordLane adds what a lane has done to the history. If the lane was lost, progress is from its last heartbeat.
func (s *scheduler) recordLane(l *lane, progress activities.Progress, lost bool, now time.Time) {
	ended := window.Earlier(now, l.Closes)
	tallies := progress.Tallies
	if outcomes := activities.OutcomesOf(progress.Counts); tallies == nil && outcomes != (activities.Outcomes{}) {
		tallies = []activities.Tally{{Since: l.startedAt, Until: ended, Outcomes: outcomes}} // An older worker keeps no tallies.
	}
	heardAt := window.Later(s.History.addTallies(l, tallies), window.Later(l.startedAt, l.Opens))
	l.talliedUntil = time.Time{}
	if row := s.History.rowAt(l, heardAt); row != nil && lost && heardAt.Before(ended) {
		row.Approximate = row.Approximate || progress.State != ""
		row.hold(activities.HeldByNoWorker, window.Earlier(ended, row.Closes).Sub(heardAt).Seconds()/float64(l.lanes))
	}
}

//workflowcheck:ignore As in noteOutlook.
func (s *scheduler) recordCancelled(now time.Time, count int64) {
	if schedule, err := s.config.Schedule(); err == nil {
		now = now.In(schedule.Zone)
	}
	s.Counts.Cancelled += count
	s.History.addCancelled(now, count)
}

// acceptDayReports registers the update by which running lanes report the days of an all-day window.
func (s *scheduler) acceptDayReports(ctx workflow.Context) error {
	record := func(ctx workflow.Context, r activities.DayReport) (bool, error) {
		l := s.runningLane(r.ActivityID)
		if l == nil {
			return false, errors.New("no such lane is running")
		}
		s.recordTime(workflow.Now(ctx))
		l.talliedUntil = s.History.addTallies(l, []activities.Tally{r.Tally})
		s.noteUpdate(ctx)
		return true, nil
	}
	return workflow.SetUpdateHandler(ctx, activities.RecordDayName, record)
}

// runningLane returns nil if no lane runs under that id.
func (s *scheduler) runningLane(activityID string) *lane {
	i := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.activityID == activityID && l.result != nil })
	if i < 0 {
		return nil
	}
	return s.lanes[i]
}

// historyAt answers QueryHistory. It changes nothing.
func (s *scheduler) historyAt(now time.Time, request HistoryRequest) History {
	h := slices.Clone(s.History)
	if s.stopped {
		return h.forDisplay()
	}
	h.addTime(s.outlook, now)
	for i := range h {
		h[i].InProgress = !h[i].Closes.Before(now)
	}
	for _, l := range s.lanes {
		if l.result == nil {
			continue
		}
		h.addTallies(l, request.Lanes[l.activityID])
		for i, row := range h {
			unreported := row.Closes.After(window.Later(l.talliedUntil, window.Later(l.Opens, l.startedAt))) && row.Opens.Before(l.Closes)
			h[i].InProgress = row.InProgress || unreported && row.Window == l.name()
		}
	}
	return h.forDisplay()
}
