package poll

import (
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	// stallAfter is well above the time that lanes need to start or to fail over.
	stallAfter          = 30 * time.Second
	deadLettersShownFor = 5 * time.Minute
)

// concernsOf returns the scheduler's own concerns, and those that show only over several reads.
func concernsOf(s status.Scheduler, t trend, now time.Time) []status.Concern {
	concerns := slices.Clone(s.Concerns)
	if stalled(s, t, now) && !explained(s) {
		concerns = append(concerns, status.Concern{
			Level: status.Trouble, Title: "Nothing moving", Advice: status.AskDoctor,
			Detail: fmt.Sprintf("the window is open, but no message has left for %s", now.Sub(t.stalledSince).Round(time.Second)),
		})
	}
	if now.Sub(t.lastDeadLetter) < deadLettersShownFor {
		concern := status.Concern{
			Level: status.Warning, Title: "New dead letters",
			Advice: "Once the cause is mended, `bufferbridge redrive` moves them back to the buffer.",
		}
		if s.LastError != nil {
			concern.Detail = s.LastError.Message
		}
		concerns = append(concerns, concern)
	}
	status.SortConcerns(concerns)
	return concerns
}

// explained reports whether the cause of a stall is known, and so has a concern of its own.
func explained(s status.Scheduler) bool {
	return s.Failing() || s.AnyLane(report.LimiterFailing, report.Throttled, report.Silent) || !s.Prepared && s.LastError != nil
}

// stalled reports whether sending has been allowed for a long time and nothing has left. That counts as a stall only if
// no lane is running, or if messages are known to have waited all that time.
func stalled(s status.Scheduler, t trend, now time.Time) bool {
	if t.stalledSince.IsZero() || s.Deferring() || s.Pace.Holding() != nil {
		return false
	}
	threshold := stallAfter.Seconds() + 2/Allowed(s) // At a low rate, long gaps between messages are normal.
	if !slices.ContainsFunc(s.Lanes, func(l workflows.LaneStatus) bool { return l.Reading != nil }) {
		return now.Sub(t.stalledSince).Seconds() > threshold
	}
	b := s.Backlog.Known
	return b != nil && b.Messages > 0 &&
		b.ReadAt.Sub(t.stalledSince).Seconds() > threshold && b.ReadAt.Sub(b.Oldest).Seconds() > threshold
}
