package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// timingConcerns returns the ways in which a scheduler cannot tell whether it is time to send.
func timingConcerns(s Scheduler, now time.Time) []Concern {
	return slices.Concat(calendarConcerns(s.Calendars, now), expiryConcerns(s.Counts, now))
}

func calendarConcerns(ends []config.CalendarEnd, now time.Time) []Concern {
	concern := Concern{Level: Warning, Title: "Calendar runs out"}
	var warnings []string
	for _, end := range ends {
		if end.Warning != "" {
			warnings = append(warnings, end.Warning)
		}
		if end.Holds && !now.Before(end.RunsOut) {
			concern.Level = Trouble
		}
	}
	if len(warnings) == 0 {
		return nil
	}
	concern.Detail = strings.Join(warnings, ". ")
	return []Concern{concern}
}

const (
	// unreadableShownFor lets the morning see what a night's window met.
	unreadableShownFor = 24 * time.Hour
	// fewestWithoutExpiry is enough messages to suspect the config, and not a few messages that are meant to last.
	fewestWithoutExpiry = 20
)

func expiryConcerns(c report.Counts, now time.Time) []Concern {
	concern := Concern{Level: Warning, Title: "Expiry unreadable"}
	switch {
	case now.Sub(c.ExpiryUnreadableAt) < unreadableShownFor:
		concern.Detail = fmt.Sprintf("%d had no time of expiry that could be read", c.ExpiryUnreadable)
		concern.Advice = "Have the producer write a time with its offset from UTC. Until then `max_age` applies, or without it such a message is dead-lettered."
	case c.ExpiryUnreadableAt.IsZero() && c.Forwarded >= fewestWithoutExpiry && c.ExpiryUnreadable >= c.Forwarded+c.Expired:
		concern.Detail = fmt.Sprintf("none of %d messages has had a time of expiry", c.Forwarded+c.Expired)
		concern.Advice = "Compare the expiry's `field` with a message that `bufferbridge tail` shows."
	default:
		return nil
	}
	return []Concern{concern}
}
