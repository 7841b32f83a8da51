package calendar

import (
	"slices"
	"time"

	ics "github.com/arran4/golang-ical"
)

// expand returns the dates on which the rule begins an occurrence, from one date to another. It takes what it examines
// off the budget. The usual library, rrule-go, cannot be stopped: for a rule that never matches it searches to the year 9999.
func (r rule) expand(from, to time.Time, budget *Budget) ([]time.Time, error) {
	if r.first.After(to) {
		return nil, nil
	}
	if !r.last.IsZero() && r.last.Before(to) {
		to = r.last
	}
	// Programs disagree on whether DTSTART counts when the rule does not give it.
	firstMatters := r.Count > 0 || !r.first.Before(from)
	if firstMatters && (r.first.After(to) || !slices.ContainsFunc(r.datesIn(r.period(0)), r.first.Equal)) {
		return nil, errorAt(r.line, "the RRULE does not give the event's own date, %s: move DTSTART to the first day of the series",
			r.first.Format(time.DateOnly))
	}
	var dates []time.Time
	count := 0
	for n := 0; ; n += r.Interval {
		begin, end := r.period(n)
		if begin.After(to) {
			return dates, nil
		}
		if err := budget.Spend(1); err != nil {
			return nil, errorAt(r.line, "%v", err)
		}
		if r.Count == 0 && !end.After(from) {
			continue
		}
		budget.steps += int(end.Sub(begin) / oneDay)
		for _, date := range r.datesIn(begin, end) {
			if date.Before(r.first) {
				continue
			}
			if !date.Before(from) && !date.After(to) {
				dates = append(dates, date)
			}
			count++
			if count == r.Count {
				return dates, nil
			}
		}
	}
}

// period returns the first date of the nth day, week, month or year of the rule, and the date after its last.
func (r rule) period(n int) (begin, end time.Time) {
	switch r.Freq {
	case ics.FrequencyYearly:
		begin = time.Date(r.first.Year()+n, time.January, 1, 0, 0, 0, 0, time.UTC)
		return begin, begin.AddDate(1, 0, 0)
	case ics.FrequencyMonthly:
		begin = time.Date(r.first.Year(), r.first.Month()+time.Month(n), 1, 0, 0, 0, 0, time.UTC)
		return begin, begin.AddDate(0, 1, 0)
	case ics.FrequencyWeekly:
		intoWeek := (int(r.first.Weekday()) - slices.Index(weekdays[:], r.Wkst) + 7) % 7
		begin = r.first.AddDate(0, 0, 7*n-intoWeek)
		return begin, begin.Add(7 * oneDay)
	default:
		begin = r.first.AddDate(0, 0, n)
		return begin, begin.Add(oneDay)
	}
}

func (r rule) datesIn(begin, end time.Time) []time.Time {
	var dates []time.Time
	for date := begin; date.Before(end); date = date.Add(oneDay) {
		if r.matches(date) {
			dates = append(dates, date)
		}
	}
	if len(r.BySetPos) == 0 {
		return dates
	}
	var chosen []time.Time
	for i, date := range dates {
		if hasPosition(r.BySetPos, i+1, len(dates)) {
			chosen = append(chosen, date)
		}
	}
	return chosen
}

func (r rule) matches(date time.Time) bool {
	year, month, day := date.Date()
	if len(r.ByMonth) > 0 && !slices.Contains(r.ByMonth, int(month)) {
		return false
	}
	length := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
	if len(r.ByMonthDay) > 0 && !hasPosition(r.ByMonthDay, day, length) {
		return false
	}
	// A weekday's ordinal, as in 2MO, counts within the month, unless the rule is yearly and names no month.
	if r.Freq == ics.FrequencyYearly && len(r.ByMonth) == 0 {
		day = date.YearDay()
		length = time.Date(year, time.December, 31, 0, 0, 0, 0, time.UTC).YearDay()
	}
	weekday := weekdays[date.Weekday()]
	fromStart, fromEnd := (day-1)/7+1, -((length-day)/7 + 1)
	return len(r.ByDay) == 0 || slices.ContainsFunc(r.ByDay, func(d ics.WeekdayNum) bool {
		return d.Day == weekday && (d.OrdWeek == 0 || d.OrdWeek == fromStart || d.OrdWeek == fromEnd)
	})
}

// hasPosition reports whether the positions name the nth of so many things. Negative positions count from the end.
func hasPosition(positions []int, n, length int) bool {
	return slices.Contains(positions, n) || slices.Contains(positions, n-length-1)
}
