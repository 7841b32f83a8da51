package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/calendar"
	"github.com/bufferbridge/bufferbridge/internal/keys"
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
	files        Files
	fileProblems keys.Problems
	budget       calendar.Budget
}

func (r *calendarReader) calendars() keys.Type[map[string]declaredCalendar] {
	return named("calendars", "{files: [holidays/2027.json]}", r.keys)
}

func (r *calendarReader) keys(declared *declaredCalendar, name string) keys.Set {
	var options calendar.Options
	c := &window.Calendar{Weekend: usualWeekend, DaysOff: make(map[window.Date]string), WorkingDays: make(map[window.Date]string)}
	titles, dates := keys.Several("texts", readTitles), keys.Anything("dates, or dates with names", readNamedDates)
	fileKeys := keys.Set{
		keys.ByHand("files", titles, "iCalendar, JSON or CSV files of holidays, or lists of dates. Where two differ, the later holds."),
		keys.Optional(&options.Include, "include", titles, "Keeps only the events whose title has one of these."),
		keys.Optional(&options.Exclude, "exclude", titles, "Leaves out the events whose title or kind has one of these."),
		keys.Optional(&options.Description, "description", titles, "Keeps only the events whose kind, or the first line of whose description, has one of these."),
		keys.Optional(&options.Working, "working", titles, "An event whose title has one of these is a working day.").ByDefault("holiday-cn's words"),
		keys.ByHand("encoding", keys.Text.Implying("utf-8"), "That of the files with no byte order mark, such as `shift_jis` or `gbk`."),
	}
	return append(fileKeys.When(func() bool { return r.files != nil }, nil),
		keys.Optional(&c.Weekend, "weekend", keys.Several("weekdays", readWeekend), "The usual rest days.").ByDefault("`[sat, sun]`"),
		keys.Optional(&c.Years, "years", keys.Several("", readYears), "The years whose holidays are complete, such as `2027..2030`.").ByDefault("what the dates tell"),
		keys.Optional(&c.WhenUnknown, "when_unknown", keys.ChoiceUnlessFirst(window.Hold, window.Weekdays),
			"In any other year, `hold` keeps the windows closed, and `weekdays` goes by the weekend."),
		keys.ByHand("days_off", dates, "They correct the files."),
		keys.ByHand("working_days", dates, "So do these."),
		keys.Check(func(b *keys.Block) { *declared = declaredCalendar{name, r.addDays(b, c, options)} }),
	)
}

func readTitles(v keys.Value) (titles []string) {
	for _, item := range v.Items(maxTitles) {
		if title := item.OneLine(); title != "" {
			titles = append(titles, title)
		}
	}
	return titles
}

func readWeekend(v keys.Value) window.Days {
	days := readWeekdays(v)
	if days == 0 && v.Report().Errors() == 0 {
		v.Fail("name from one to six days, such as [fri, sat]")
	}
	return days
}

// addDays returns c with its days, or nil if one of its files has an error.
func (r *calendarReader) addDays(b *keys.Block, c *window.Calendar, options calendar.Options) *window.Calendar {
	var read calendarFiles
	if r.files != nil {
		read = r.readFiles(b, c, options)
	}
	// These two come last, so that they can correct a file.
	for _, key := range []string{"days_off", "working_days"} {
		listed := b.Get(key)
		named := readNamedDates(listed)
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

// readYears reads years and ranges of them, such as 2027..2030. It returns each once, sorted.
func readYears(v keys.Value) []int {
	const earliest, latest = 1970, 2199
	years := []int{}
	for _, word := range v.Words(latest - earliest + 1) {
		first, last, ok := parseRange(word)
		if !ok || first < earliest || last > latest {
			v.Fail("%q is no year: write one such as 2027, or a range such as 2027..2030", keys.Shorten(word))
			return nil
		}
		for year := first; year <= last; year++ {
			years = append(years, year)
		}
	}
	slices.Sort(years)
	return slices.Compact(years)
}

// readNamedDates reads a block of dates with their names, or a list of dates. Either may have ranges.
func readNamedDates(v keys.Value) map[window.Date]string {
	named := make(map[window.Date]string)
	if !v.IsBlock() {
		for _, date := range readDates(v) {
			named[date] = ""
		}
		return named
	}
	b := v.BlockOfAtMost(maxDates)
	if b == nil {
		return nil
	}
	for key, name := range b.All() {
		dates, err := window.ParseDates(key, maxDates-len(named))
		if err != nil {
			name.Fail("%v", err)
		}
		for _, date := range dates {
			named[date] = name.OneLine()
		}
	}
	return named
}

// useCalendar reads the name of a window's calendar, and gives the scheduler a copy of that calendar.
func (r *reader) useCalendar(v keys.Value) string {
	declared, found := r.calendars[strings.ToLower(v.Text())]
	switch {
	case v.Text() == "":
		v.Fail("is empty: name a calendar, or remove the key")
	case !found && len(r.calendars) == 0:
		v.Fail("the main file has no calendars: add one there, such as calendars: {%s: {files: [holidays/2027.json]}}", keys.Shorten(v.Text()))
	case !found:
		v.Fail("the main file has no such calendar; it has: %s", keys.Shorten(strings.Join(slices.Sorted(maps.Keys(r.calendars)), ", ")))
	case declared.Calendar == nil:
		v.Fail("one of this calendar's files has an error")
	default:
		if r.s.Calendars == nil {
			r.s.Calendars = make(map[string]*window.Calendar)
		}
		r.s.Calendars[declared.name] = declared.Calendar
	}
	return declared.name
}

// warnOfCalendarEnds leaves a running scheduler's warnings to its status, which has the present time.
func (r *reader) warnOfCalendarEnds(windows keys.Value) {
	for _, end := range r.s.CalendarEnds(time.Now()) {
		if r.files != nil && end.Warning != "" {
			windows.Warn(end.Warning)
		}
	}
}
