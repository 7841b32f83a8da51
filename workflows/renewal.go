package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"
)

// The history lengths, in events, above which the workflow continues as new. Doing so ends the lanes for a moment, so
// the workflow waits for a closed window if it can.
const (
	idleHistoryLimit = 200
	historyLimit     = 2000
)

// historyLength discounts the events that each start of a lane adds, or a scheduler with many lanes would fill a history
// just by starting them.
func (s *scheduler) historyLength(ctx workflow.Context) int {
	return workflow.GetInfo(ctx).GetCurrentHistoryLength() - 10*s.config.Lanes
}

// historyIsFull reports whether the workflow must continue as new, even in an open window.
func (s *scheduler) historyIsFull(ctx workflow.Context) bool {
	return workflow.GetInfo(ctx).GetContinueAsNewSuggested() || s.historyLength(ctx) > historyLimit
}

// historyIsLong reports whether it is time to continue as new.
func (s *scheduler) historyIsLong(ctx workflow.Context) bool {
	now := workflow.Now(ctx)
	soon := len(s.openings) > 0 && s.openings[0].Opens.Before(now.Add(2*leadTime+s.stagger))
	idle := !slices.ContainsFunc(s.lanes, func(l *lane) bool { return !l.over(now) }) && (s.Paused || !soon)
	switch {
	case s.historyIsFull(ctx):
		return true
	case !idle || s.historyLength(ctx) <= idleHistoryLimit:
		return false
	default:
		// Decide now, though ended lanes are still listed. The end of the last lane may be the only event until the
		// next opening is near, and the scheduler is then no longer idle.
		return len(s.lanes) == 0 || workflow.GetVersion(ctx, "renew-as-lanes-end", workflow.DefaultVersion, 1) == 1
	}
}

// noteUpdate wakes the main loop if updates have filled the history. In an all-day window nothing else wakes it for a
// year, and Temporal takes only 2,000 updates in a run. Each adds several events, so historyLimit comes long before that.
func (s *scheduler) noteUpdate(ctx workflow.Context) {
	if !s.continuingAsNew && s.historyIsFull(ctx) && s.knows(ctx, renewAfterUpdate) {
		s.historyFilled.SendAsync(struct{}{})
	}
}
