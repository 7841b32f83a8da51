package config

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Holiday is a day that a calendar lists: a day off, or a working day in exchange for one.
type Holiday struct {
	Name string `json:"name"`
	Off  bool   `json:"off"`
}

// HolidayOn returns what the scheduler's calendars list for the date that a time has in its own zone.
func (s *Scheduler) HolidayOn(day time.Time) (_ Holiday, found bool) {
	for _, name := range slices.Sorted(maps.Keys(s.Calendars)) {
		if title, off := s.Calendars[name].DaysOff[window.DateOf(day)]; off {
			return Holiday{Name: title, Off: true}, true
		}
		if title, working := s.Calendars[name].WorkingDays[window.DateOf(day)]; working {
			return Holiday{Name: title}, true
		}
	}
	return Holiday{}, false
}

// CalendarEnd says when one of a scheduler's calendars runs out.
type CalendarEnd struct {
	Calendar string    `json:"calendar"`
	RunsOut  time.Time `json:"runs_out"`
	// Holds is true if its windows stay closed from then on.
	Holds bool `json:"holds,omitempty"`
	// Warning is set from CalendarNotice before that.
	Warning string `json:"warning,omitempty"`
}

// String says what follows from the end, and how to put it off.
func (e CalendarEnd) String() string {
	lack := fmt.Sprintf("calendar %s has no days in %d, or too few that are given by date", e.Calendar, e.RunsOut.Year())
	const cure = "add that year's holidays, or list the year in its `years` if none is missing"
	if e.Holds {
		return lack + ", so its windows stay closed in that year: " + cure + "; `when_unknown: weekdays` opens them without"
	}
	return lack + ", so its windows open on that year's holidays: " + cure
}

// CalendarNotice is how long before a calendar runs out the operator is warned.
const CalendarNotice = 30 * 24 * time.Hour

// CalendarEnds lists the scheduler's calendars that have holidays, by name.
func (s *Scheduler) CalendarEnds(now time.Time) (ends []CalendarEnd) {
	if zone, err := time.LoadLocation(s.Timezone); err == nil {
		now = now.In(zone)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Calendars)) {
		c := s.Calendars[name]
		if c.IsPlainWeek() {
			continue
		}
		end := CalendarEnd{Calendar: name, RunsOut: c.RunsOut(now), Holds: c.Holds()}
		if end.RunsOut.Sub(now) < CalendarNotice {
			end.Warning = end.String()
		}
		ends = append(ends, end)
	}
	return ends
}
