package window

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// Calendar says which days are working days.
type Calendar struct {
	// Weekend is never empty, and never the whole week.
	Weekend Days `json:"weekend"`
	// DaysOff and WorkingDays are the exceptions to the week, with their names.
	DaysOff     map[Date]string `json:"days_off,omitempty"`
	WorkingDays map[Date]string `json:"working_days,omitempty"`
	// Years are those whose holidays the calendar has, sorted. If it is nil, its dates tell: see KnownYears.
	Years []int `json:"years,omitzero"`
	// WhenUnknown says what its windows do in any other year. It is empty for Hold.
	WhenUnknown string `json:"when_unknown,omitempty"`
}

// The values of WhenUnknown.
const (
	// Hold keeps the windows closed, since any day may be a holiday.
	Hold = "hold"
	// Weekdays goes by the weekend, and by such days as are listed.
	Weekdays = "weekdays"
)

// DayKind chooses days by a calendar.
type DayKind string

// The kinds of day.
const (
	Workdays DayKind = "workdays"
	Restdays DayKind = "restdays"
)

// KindOf returns what a day is.
func (c *Calendar) KindOf(day time.Time) DayKind {
	date := DateOf(day)
	_, off := c.DaysOff[date]
	_, working := c.WorkingDays[date]
	if off || !working && c.Weekend.Has(day.Weekday()) {
		return Restdays
	}
	return Workdays
}

// IsPlainWeek reports whether the calendar only names a weekend. It keeps no holidays, so it never runs out of them.
func (c *Calendar) IsPlainWeek() bool {
	return c.Years == nil && len(c.DaysOff)+len(c.WorkingDays) == 0
}

// Holds reports whether the calendar's windows stay closed in a year that it does not know.
func (c *Calendar) Holds() bool { return c.WhenUnknown != Weekdays && !c.IsPlainWeek() }

// Dates returns the days that the calendar lists, in no order.
func (c *Calendar) Dates() []Date {
	return slices.AppendSeq(slices.Collect(maps.Keys(c.DaysOff)), maps.Keys(c.WorkingDays))
}

// KnownYears returns the years whose holidays the calendar has, sorted.
func (c *Calendar) KnownYears() []int {
	if c.Years != nil {
		return c.Years
	}
	return YearsCovered(c.Dates(), 1)
}

// RunsOut returns the start of the first year, from that of now, whose holidays the calendar lacks.
func (c *Calendar) RunsOut(now time.Time) time.Time {
	known := c.KnownYears()
	year := now.Year()
	for slices.Contains(known, year) {
		year++
	}
	return time.Date(year, time.January, 1, 0, 0, 0, 0, now.Location())
}

// YearsCovered returns the years of which the dates seem to be the holidays, sorted, and never nil.
//
// A year is not covered if it has under a quarter of the days that are usual in the covered years before it, or fewer
// than least where those have as many. Such days are a company's own, or the few that are known far ahead.
func YearsCovered(dates []Date, least int) []int {
	counts := countByYear(dates)
	years := []int{}
	var earlier []int
	for _, year := range slices.Sorted(maps.Keys(counts)) {
		usual := 0
		if len(earlier) > 0 {
			slices.Sort(earlier)
			usual = earlier[(len(earlier)-1)/2] // The median, so that one year's long shutdown does not set the standard.
		}
		if 4*counts[year] >= usual && counts[year] >= min(least, usual) {
			years = append(years, year)
			earlier = append(earlier, counts[year])
		}
	}
	return years
}

// countByYear leaves out the days around New Year, because one year's list often has a few of the next or of the last.
// They count only if the dates have no others.
func countByYear(dates []Date) map[int]int {
	within, around := make(map[int]int), make(map[int]int)
	for _, date := range dates {
		if dayOfYear := date[len("2006-"):]; dayOfYear > "01-07" && dayOfYear < "12-29" {
			within[date.Year()]++
		} else {
			around[date.Year()]++
		}
	}
	if len(within) == 0 {
		return around
	}
	return within
}

// Year returns the date's year, at a fraction of the cost of Time.
func (d Date) Year() int {
	year, _ := strconv.Atoi(string(d[:len("2006")])) // A Date has been parsed before.
	return year
}
