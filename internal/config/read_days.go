package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// maxDates is ten years of days.
const maxDates = 3660

// readDays reads the keys that choose the days on which a window opens, and reports whether they are valid.
func (r schedulerReader) readDays(b *Block, w *Window, s *Scheduler) bool {
	before := b.report.errors
	// The JSON has days: workdays under a key of its own, because an older worker would fail to decode it as weekdays.
	days, kind, calendar := b.Get("days"), b.Get("calendar_days"), b.Get("calendar")
	words := days.words(100)
	if len(words) == 1 && slices.Contains([]window.DayKind{window.Workdays, window.Restdays}, window.DayKind(strings.ToLower(words[0]))) {
		kind = days.items(1)[0]
		days = Value{}
	}
	switch {
	case calendar.node != nil && days.node != nil:
		days.Fail("with a calendar, write workdays or restdays")
	case calendar.node != nil:
		w.Calendar = r.useCalendar(calendar, s)
		w.CalendarDays = Choice(kind, window.Workdays, window.Restdays)
	case !kind.Absent():
		kind.Fail("needs a calendar beside it, such as calendar: cn; for plain weekdays write mon-fri")
	case days.node != nil && len(words) == 0 && b.report.errors == before:
		days.Fail("is empty: name the days, or remove the key for every day")
	case days.node != nil:
		w.Days = days.weekdays()
	}

	also := b.Get("also_dates")
	w.DaysOfMonth = b.Get("days_of_month").daysOfMonth()
	w.ExceptDates = b.Get("except_dates").dates()
	w.AlsoDates = also.dates()
	if i := slices.IndexFunc(w.AlsoDates, func(d window.Date) bool { return slices.Contains(w.ExceptDates, d) }); i >= 0 {
		also.Fail("%s is in except_dates too: keep one of the two", w.AlsoDates[i])
	} else if w.AlsoDates != nil && w.Days == 0 && w.Calendar == "" && w.DaysOfMonth == nil {
		also.Warn("has no effect, since the window opens every day")
	}
	return b.report.errors == before
}

func (v Value) weekdays() window.Days {
	days, err := window.ParseDays(v.words(100)...)
	if err != nil {
		v.Fail("%v", err)
	}
	return days
}

// dates reads dates and ranges of them. It returns each date once, sorted.
func (v Value) dates() (all []window.Date) {
	for _, text := range v.words(maxDates) {
		dates, err := window.ParseDates(text, maxDates)
		if err != nil {
			v.Fail("%v", err)
		}
		all = append(all, dates...)
		if len(all) > maxDates {
			v.Fail("has more than the limit of %d days", maxDates)
			return nil
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// daysOfMonth reads numbers and ranges of them, such as 1, 10..15 and -3..-1. It returns each number once, sorted.
func (v Value) daysOfMonth() (days []int) {
	words := v.words(100)
	if v.node != nil && len(words) == 0 {
		v.Fail("is empty: name the days, or remove the key for every day")
	}
	for _, word := range words {
		first, last, ok := parseRange(word)
		if !ok || first < -31 || last > 31 || first*last <= 0 {
			v.Fail("%q is no day of a month: write 1 to 31, -1 for the last day and -2 for the one before, or a rising range with one sign, such as 1..5 or -3..-1", shorten(word))
			return nil
		}
		for day := first; day <= last; day++ {
			days = append(days, day)
		}
	}
	slices.Sort(days)
	return slices.Compact(days)
}

// parseRange reads a whole number, or a rising range of them such as 1..5.
func parseRange(word string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(word, "..")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(strings.TrimSpace(from))
	last, errLast := strconv.Atoi(strings.TrimSpace(to))
	return first, last, errFirst == nil && errLast == nil && first <= last
}
