package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// maxDates is ten years of days.
const maxDates = 3660

// dayKeys choose the days on which a window opens.
func (r *reader) dayKeys(w *Window) keys.Set {
	dates := keys.Several("dates, or ranges", readDates)
	return keys.Set{
		keys.ByHand("days", keys.Several("", readWeekdays), "Weekdays, such as `mon-fri`. With a calendar, `workdays` or `restdays`.").ByDefault("every day"),
		keys.ByHand("calendar", keys.Text, "One of the main file's calendars."),
		keys.ByHand("calendar_days", keys.Text, "").Unlisted(), // The JSON has days: workdays under this key.
		keys.Check(func(b *keys.Block) { r.readDays(b, w) }),
		keys.Optional(&w.DaysOfMonth, "days_of_month", keys.Several("", readDaysOfMonth), "Such as `1` and `10..15`. `-1` is the last day."),
		keys.Optional(&w.ExceptDates, "except_dates", dates, "It stays closed on these. A range is `2027-02-01..2027-02-07`.").IfEmpty("no date is left out"),
		keys.Optional(&w.AlsoDates, "also_dates", dates, "It opens on these in any case.").IfEmpty("no date is added"),
		keys.Check(w.checkDates),
	}
}

const emptyDays = "is empty: name the days, or remove the key for every day"

func (r *reader) readDays(b *keys.Block, w *Window) {
	before := b.Report().Errors()
	days, kind, calendar := b.Get("days"), b.Get("calendar_days"), b.Get("calendar")
	kinds := []window.DayKind{window.Workdays, window.Restdays}
	words := days.Words(100)
	if len(words) == 1 && slices.Contains(kinds, window.DayKind(strings.ToLower(words[0]))) {
		kind = days.Items(1)[0]
		days = keys.Value{}
	}
	switch {
	case calendar.Given() && days.Given():
		days.Fail("with a calendar, write workdays or restdays")
	case calendar.Given():
		w.Calendar = r.useCalendar(calendar)
		w.CalendarDays = keys.Choice(kinds...).Read(kind)
	case !kind.Absent():
		kind.Fail("needs a calendar beside it, such as calendar: cn; for plain weekdays write mon-fri")
	case days.Given() && len(words) == 0 && b.Report().Errors() == before:
		days.Fail(emptyDays)
	case days.Given():
		w.Days = readWeekdays(days)
	}
}

func (w *Window) checkDates(b *keys.Block) {
	if ofMonth := b.Get("days_of_month"); ofMonth.Given() && ofMonth.Absent() {
		ofMonth.Fail(emptyDays)
	}
	if i := slices.IndexFunc(w.AlsoDates, func(d window.Date) bool { return slices.Contains(w.ExceptDates, d) }); i >= 0 {
		b.Get("also_dates").Fail("%s is in except_dates too: keep one of the two", w.AlsoDates[i])
	} else if w.AlsoDates != nil && w.Days == 0 && w.Calendar == "" && w.DaysOfMonth == nil {
		b.Get("also_dates").Warn("has no effect, since the window opens every day")
	}
}

func readWeekdays(v keys.Value) window.Days {
	days, err := window.ParseDays(v.Words(100)...)
	if err != nil {
		v.Fail("%v", err)
	}
	return days
}

// readDates reads dates and ranges of them. It returns each date once, sorted.
func readDates(v keys.Value) (all []window.Date) {
	for _, text := range v.Words(maxDates) {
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

// readDaysOfMonth reads numbers and ranges of them, such as 1, 10..15 and -3..-1. It returns each number once, sorted.
func readDaysOfMonth(v keys.Value) (days []int) {
	words := v.Words(100)
	if len(words) == 0 {
		v.Fail(emptyDays)
	}
	for _, word := range words {
		first, last, ok := parseRange(word)
		if !ok || first < -31 || last > 31 || first*last <= 0 {
			v.Fail("%q is no day of a month: write 1 to 31, -1 for the last day and -2 for the one before, or a rising range with one sign, such as 1..5 or -3..-1", keys.Shorten(word))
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
