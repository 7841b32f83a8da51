package config

import (
	"cmp"
	"fmt"
	"time"
)

// DefaultRetention is RocketMQ's own.
const DefaultRetention = 72 * time.Hour

// AssumedRetention is how long the broker is taken to keep a message when it cannot be asked.
func (c *RocketMQEnd) AssumedRetention() time.Duration {
	return cmp.Or(time.Duration(c.Retention), DefaultRetention)
}

// retention returns 0 for the default, however it is written.
func (v value) retention() Duration {
	if d := v.duration(time.Minute, 10*365*24*time.Hour); d != Duration(DefaultRetention) {
		return d
	}
	return 0
}

// LongGap returns the length of the longest closed stretch, with a warning if that is four fifths of the
// retention or more. The last fifth is left for a message's turn to come, or for a fault to be mended.
func (s *Scheduler) LongGap(retention time.Duration, now time.Time) (length time.Duration, warning string) {
	schedule, err := s.Schedule()
	if err != nil {
		return 0, ""
	}
	start, end := schedule.LongestGap(now)
	if length = end.Sub(start); length < retention/5*4 {
		return length, ""
	}
	const layout = "Mon 2006-01-02 15:04"
	return length, fmt.Sprintf("no window is open for %.4g hours, from %s to %s, and the broker deletes a message after %.4g, read or not",
		length.Hours(), start.Format(layout), end.Format(layout), retention.Hours())
}

func warnOfLongGap(windows value, s *Scheduler, now time.Time) {
	// Windows with errors may overlap, or never open.
	source, _ := s.Ends()
	if source == nil || source.Type != BrokerRocketMQ || windows.report.errors > 0 {
		return
	}
	if _, warning := s.LongGap(source.AssumedRetention(), now); warning != "" {
		windows.warn(warning + ": add a window in between, or raise the broker's fileReservedTime and give the same as the buffer's retention")
	}
}
