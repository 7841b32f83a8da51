// Package retention tells whether a scheduler's windows, or a pause, would keep messages waiting until the broker deletes
// them.
package retention

import (
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Covered reports whether a config allows for the broker deleting messages of that age: it accepts the loss, or they
// have expired by then. A retention of 0 means for ever.
func Covered(c *config.Scheduler, retention time.Duration) bool {
	return retention == 0 || c.AcceptRetentionLoss || c.MaxAge() > 0 && c.MaxAge() <= retention
}

// Outlasted says which closed stretch outlasts the retention. It returns "" if none does, or if the config covers it.
// pausedUntil is zero unless the scheduler has a pause with an end.
func Outlasted(c *config.Scheduler, retention time.Duration, pausedUntil, now time.Time) string {
	if Covered(c, retention) {
		return ""
	}
	if wait := waitAfterPause(c, pausedUntil, now); wait >= retention {
		return describePause(wait, retention)
	}
	if gap := longestGap(c, now); gap.Length() >= retention {
		return gap.RetentionWarning(retention)
	}
	return ""
}

func describePause(wait, retention time.Duration) string {
	return fmt.Sprintf("with the pause, nothing is sent for %.4g hours, and the broker deletes a message after %.4g, read or not",
		wait.Hours(), retention.Hours())
}

// longestGap also counts what is left of the present closed stretch.
func longestGap(c *config.Scheduler, now time.Time) config.Gap {
	longest := c.LongestGap(now)
	if opens := nextOpen(c, now); opens.Sub(now) > longest.Length() {
		return config.Gap{Start: now.In(opens.Location()), End: opens}
	}
	return longest
}

// waitAfterPause returns how long a message that is published now waits, or 0 if the pause does not add to that.
func waitAfterPause(c *config.Scheduler, until, now time.Time) time.Duration {
	if !until.After(now) {
		return 0
	}
	opens := nextOpen(c, until)
	if !opens.After(nextOpen(c, now)) {
		return 0
	}
	return opens.Sub(now)
}

// nextOpen returns the first time from a given one at which a window is open, or the given time if there is no window. A
// calendar that has run out does not count, since it holds a window closed only until it is renewed.
func nextOpen(c *config.Scheduler, from time.Time) time.Time {
	schedule, err := c.Schedule()
	if err != nil {
		return from
	}
	for o := range schedule.UsualOpenings(from) {
		return window.Later(o.Opens, from)
	}
	return from
}
