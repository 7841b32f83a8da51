package config

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/calendar"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

const (
	maxCalendarFiles = 100
	// yearsAhead is how far recurring events are worked out.
	yearsAhead = 5
	// mostWeekdaysOff is more than any country has in a year.
	mostWeekdaysOff = 40
)

// calendarFiles is what a calendar's files tell beyond their days.
type calendarFiles struct {
	count  int
	failed bool
	// byRule has the days that only a lasting rule gives. hasDated is true if any entry is given by date.
	byRule   map[window.Date]bool
	hasDated bool
	// Rules were worked out for these years.
	firstYear, lastYear int
}

// readFiles adds the days of a calendar's files. Where two files differ on a date, the later file holds, as a later
// notice does.
func (r *calendarReader) readFiles(b *keys.Block, c *window.Calendar, options calendar.Options) calendarFiles {
	year := time.Now().Year()
	read := calendarFiles{byRule: make(map[window.Date]bool), firstYear: year - 1, lastYear: year + yearsAhead}
	own := &keys.Report{File: b.Report().File}
	encoding, err := calendar.ParseEncoding(b.Get("encoding").Text())
	if err != nil {
		b.Get("encoding").Fail("%v", err)
	}
	options.Encoding = encoding
	options.FirstYear, options.LastYear = read.firstYear, read.lastYear
	reader := calendar.NewReader(options, &r.budget)
	for _, key := range b.Get("files").Items(maxCalendarFiles) {
		if key.Text() == "" {
			continue
		}
		key = key.In(own)
		if err := r.budget.Check(); err != nil {
			key.Fail("%v", err)
			break
		}
		read.add(r.readFile(key, reader), c)
	}
	if own.Errors() == 0 {
		for _, unmatched := range reader.Unmatched() {
			b.Get(unmatched.Key).In(own).Fail("%q matches no event of the files, nor a row of a file that has several kinds: "+
				"write it as they do, or remove it", keys.Shorten(unmatched.Text))
		}
	}
	r.fileProblems = append(r.fileProblems, own.Problems...)
	read.failed = own.Errors() > 0
	return read
}

func (r *calendarReader) readFile(key keys.Value, reader *calendar.Reader) calendar.File {
	path, text, err := r.files.Find(key)
	if err != nil {
		key.Fail("%v", err)
		return calendar.File{}
	}
	file, err := reader.Read(path, text)
	if fault, located := errors.AsType[*calendar.Error](err); located {
		key.Report().Add(keys.Problem{File: path, Line: fault.Line, Message: fault.Message})
	}
	for _, doubt := range file.Doubts {
		key.Report().Add(keys.Problem{File: path, Line: doubt.Line, Message: doubt.Message, Warning: true})
	}
	return file
}

func (f *calendarFiles) add(file calendar.File, c *window.Calendar) {
	f.count++
	f.hasDated = f.hasDated || file.HasDated
	for _, day := range file.Days {
		_, off := c.DaysOff[day.Date]
		_, working := c.WorkingDays[day.Date]
		if !day.ByRule {
			delete(f.byRule, day.Date)
		} else if !off && !working {
			f.byRule[day.Date] = true
		}
		setDay(c, day.Date, day.Name, day.Off)
	}
}

// years returns the calendar's Years. Unless the user gave them, they are nil wherever its dates tell the same, which
// keeps its digest.
//
// Easter and the lunar holidays follow no rule, so files date them, up to some year. Their rules for the other holidays
// run on past that year, and prove nothing.
func (f *calendarFiles) years(c *window.Calendar) []int {
	notWorkedOut := func(year int) bool { return year < f.firstYear || year > f.lastYear }
	switch {
	case c.IsPlainWeek():
		return []int{} // The holidays are not announced yet, which does not mean that there are none.
	case c.Years != nil && len(f.byRule) > 0:
		return slices.DeleteFunc(c.Years, notWorkedOut)
	case len(f.byRule) == 0 || !f.hasDated:
		return c.Years
	}
	dated := slices.DeleteFunc(c.Dates(), func(date window.Date) bool { return f.byRule[date] })
	// Movable holidays are few, so a quarter of them may be one day. That could be a company's own.
	years := slices.DeleteFunc(window.YearsCovered(dated, 2), notWorkedOut)
	if slices.Equal(years, slices.DeleteFunc(c.KnownYears(), notWorkedOut)) {
		return nil
	}
	return years
}

// question warns of what is likely to be wrong with a calendar, unless the user vouches for it with years.
func (f *calendarFiles) question(files keys.Value, c *window.Calendar) {
	if len(f.byRule) > 0 && !f.hasDated && c.Years == nil {
		files.Warn(fmt.Sprintf("have only recurring events, which cannot give a movable holiday such as Easter: "+
			"add those, or if there is none say so with years: %d..%d", f.firstYear+1, f.lastYear))
	}
	weekdaysOff := make(map[int]int)
	for date := range c.DaysOff {
		if !c.Weekend.Has(date.Time().Weekday()) {
			weekdaysOff[date.Year()]++
		}
	}
	for year := f.firstYear + 1; year <= f.lastYear; year++ {
		if weekdaysOff[year] > mostWeekdaysOff && !slices.Contains(c.Years, year) {
			files.Warn(fmt.Sprintf("close %d weekdays in %d, which is more than any country has holidays: leave out observances "+
				"and other regions with include, exclude or description, or if it is right list the year in years", weekdaysOff[year], year))
			return
		}
	}
}
