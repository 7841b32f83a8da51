package window

import (
	"iter"
	"slices"
	"time"
)

// Window is a range of wall-clock times that repeats on chosen days. The end is excluded. An end at or before
// the start falls on the next day.
type Window struct {
	ID         string
	Start, End Clock
	// The rest choose the days on which the window opens, not those on which it closes. A day must be among Days and
	// DaysOfMonth, and be of the Calendar's DayKind; or else it must be in Also. It must never be in Except. What is
	// empty sets no condition. The dates must be sorted.
	Days Days
	// DaysOfMonth counts from 1, or from -1 for the last day.
	DaysOfMonth  []int
	Calendar     *Calendar
	DayKind      DayKind
	Also, Except []Date
}

// span gives the window's bounds counted from the midnight before it opens.
func (w Window) span() (start, end Clock) {
	if w.End <= w.Start {
		return w.Start, w.End + Day
	}
	return w.Start, w.End
}

// Length is how long the window is open on a day when clocks do not change.
func (w Window) Length() time.Duration {
	start, end := w.span()
	return time.Duration(end-start) * time.Second
}

func (w Window) opensOn(day time.Time) bool {
	switch {
	case has(w.Except, day):
		return false
	case has(w.Also, day):
		return true
	default:
		return w.Days.Has(day.Weekday()) && w.hasDayOfMonth(day) && (w.Calendar == nil || w.Calendar.KindOf(day) == w.DayKind)
	}
}

func has(sorted []Date, day time.Time) bool {
	if len(sorted) == 0 {
		return false // Formatting the date would be most of the cost of an opening.
	}
	_, found := slices.BinarySearch(sorted, DateOf(day))
	return found
}

func (w Window) hasDayOfMonth(day time.Time) bool {
	if len(w.DaysOfMonth) == 0 {
		return true
	}
	daysInMonth := time.Date(day.Year(), day.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return slices.Contains(w.DaysOfMonth, day.Day()) || slices.Contains(w.DaysOfMonth, day.Day()-daysInMonth-1)
}

// isWeekly reports whether the window opens on the same days in every week, apart from Except.
func (w Window) isWeekly() bool { return w.Calendar == nil && w.DaysOfMonth == nil && w.Also == nil }

// Overlaps reports whether two windows are ever open together. Windows that only touch do not overlap.
func (w Window) Overlaps(other Window) bool {
	start, end := w.span()
	otherStart, otherEnd := other.span()
	for later := -1; later <= 1; later++ {
		offset := Clock(later) * Day
		if start >= otherEnd+offset || otherStart+offset >= end {
			continue
		}
		for day := range tellingDays(w, other) {
			if w.opensOn(day) && other.opensOn(day.AddDate(0, 0, later)) {
				return true
			}
		}
	}
	return false
}

// tellingDays yields enough days to show every way in which two windows' days can meet. Those are the days around each
// date that they list, and a stretch that is later than any such date. In 28 years each day of each month, 29 February too,
// falls on each weekday.
func tellingDays(a, b Window) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		stretch := 7
		if a.DaysOfMonth != nil || b.DaysOfMonth != nil {
			stretch = 28 * 366
		}
		for i := range stretch {
			if !yield(time.Date(10_004, time.January, 1+i, 0, 0, 0, 0, time.UTC)) {
				return
			}
		}
		for _, date := range slices.Concat(a.listedDates(), b.listedDates()) {
			for later := -1; later <= 1; later++ {
				if !yield(date.Time().AddDate(0, 0, later)) {
					return
				}
			}
		}
	}
}

// listedDates returns the dates on which the window may open against its usual rule.
func (w Window) listedDates() []Date {
	if w.Calendar == nil {
		return w.Also
	}
	return slices.Concat(w.Also, w.Calendar.Dates())
}
