package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/calendar"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

const (
	maxTitles = 100

	usualWeekend = window.Days(1<<time.Saturday | 1<<time.Sunday)
)

// declaredCalendar is a calendar of the main file, or of a config that has its own.
type declaredCalendar struct {
	name string
	// Calendar is nil if one of its files has an error.
	*window.Calendar
}

// calendarReader reads a block of calendars.
type calendarReader struct {
	// files is nil when the config comes from a workflow's input or a signal.
	files *files
	// fileProblems are those in the calendars' own files. They refuse only the schedulers that use such a calendar.
	fileProblems Problems
	budget       calendar.Budget
}

// read returns the calendars by their names in lower case.
func (r *calendarReader) read(v Value) map[string]declaredCalendar {
	calendars := make(map[string]declaredCalendar)
	for name, b := range v.namedBlocks("{files: [holidays/2027.json]}") {
		calendars[strings.ToLower(name)] = declaredCalendar{name, r.readCalendar(b)}
	}
	return calendars
}

func (r *calendarReader) readCalendar(b *Block) *window.Calendar {
	c := &window.Calendar{Weekend: usualWeekend, DaysOff: make(map[window.Date]string), WorkingDays: make(map[window.Date]string)}
	if weekend := b.Get("weekend"); !weekend.Absent() {
		c.Weekend = weekend.weekdays()
		if c.Weekend == 0 && !b.HasErrors() {
			weekend.Fail("name from one to six days, such as [fri, sat]")
		}
	}
	c.Years = b.Get("years").years()
	c.WhenUnknown = ChoiceUnlessDefault(b.Get("when_unknown"), window.Hold, window.Weekdays)
	var read calendarFiles
	if r.files != nil {
		read = r.readFiles(b, c)
	}
	// These two come last, so that they can correct a file.
	for _, key := range []string{"days_off", "working_days"} {
		listed := b.Get(key)
		named := listed.namedDates()
		if err := r.budget.Spend(len(named)); err != nil && len(named) > 0 {
			listed.Fail("%v", err)
			continue
		}
		for date, name := range named {
			setDay(c, date, name, key == "days_off")
			delete(read.byRule, date)
		}
	}
	if read.failed {
		return nil
	}
	if read.count > 0 {
		read.question(b.Get("files"), c)
		c.Years = read.years(c)
	}
	return c
}

func setDay(c *window.Calendar, date window.Date, name string, off bool) {
	from, to := c.DaysOff, c.WorkingDays
	if off {
		from, to = to, from
	}
	delete(from, date)
	to[date] = name
}

// years reads years and ranges of them, such as 2027..2030. It returns each once, sorted, or nil if the key is absent.
func (v Value) years() []int {
	if v.Absent() {
		return nil
	}
	const earliest, latest = 1970, 2199
	years := []int{}
	for _, word := range v.words(latest - earliest + 1) {
		first, last, ok := parseRange(word)
		if !ok || first < earliest || last > latest {
			v.Fail("%q is no year: write one such as 2027, or a range such as 2027..2030", shorten(word))
			return nil
		}
		for year := first; year <= last; year++ {
			years = append(years, year)
		}
	}
	slices.Sort(years)
	return slices.Compact(years)
}

// namedDates reads a block of dates with their names, or a list of dates. Either may have ranges.
func (v Value) namedDates() map[window.Date]string {
	named := make(map[window.Date]string)
	if !v.isBlock() {
		for _, date := range v.dates() {
			named[date] = ""
		}
		return named
	}
	b := v.blockOfAtMost(maxDates)
	if b == nil {
		return nil
	}
	for _, key := range b.Keys() {
		name := b.Get(strings.ToLower(key))
		dates, err := window.ParseDates(key, maxDates-len(named))
		if err != nil {
			name.Fail("%v", err)
		}
		for _, date := range dates {
			named[date] = name.oneLine()
		}
	}
	return named
}

// useCalendar reads the name of a window's calendar, and gives the scheduler a copy of that calendar.
func (r schedulerReader) useCalendar(v Value, s *Scheduler) string {
	declared, found := r.calendars[strings.ToLower(v.Text())]
	switch {
	case v.Text() == "":
		v.Fail("is empty: name a calendar, or remove the key")
	case !found && len(r.calendars) == 0:
		v.Fail("the main file has no calendars: add one there, such as calendars: {%s: {files: [holidays/2027.json]}}", shorten(v.Text()))
	case !found:
		v.Fail("the main file has no such calendar; it has: %s", shorten(strings.Join(slices.Sorted(maps.Keys(r.calendars)), ", ")))
	case declared.Calendar == nil:
		v.Fail("one of this calendar's files has an error")
	default:
		if s.Calendars == nil {
			s.Calendars = make(map[string]*window.Calendar)
		}
		s.Calendars[declared.name] = declared.Calendar
	}
	return declared.name
}

// warnOfCalendarEnds leaves a running scheduler's warnings to its status, which has the present time.
func (r schedulerReader) warnOfCalendarEnds(windows Value, s *Scheduler) {
	for _, end := range s.CalendarEnds(time.Now()) {
		if r.files != nil && end.Warning != "" {
			windows.Warn(end.Warning)
		}
	}
}
