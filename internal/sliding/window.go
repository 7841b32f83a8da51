package sliding

import "time"

// Window admits Threshold events in any stretch of Length, or else in each Unit of the calendar.
type Window struct {
	Threshold int
	Length    time.Duration
	Unit      Unit
	Zone      *time.Location
}

// Unit is a part of the calendar.
type Unit int

// The units. A week begins on Monday.
const (
	Day Unit = iota + 1
	Week
	Month
)

// micros is a time in Unix microseconds, which the numbers of Redis's Lua hold exactly.
type micros = int64

// span returns the earliest time that counts at now, and when an entry made now stops counting.
func (w Window) span(now micros) (since, until micros) {
	if w.Unit == 0 {
		return now - w.Length.Microseconds() + 1, now + w.Length.Microseconds()
	}
	return w.boundary(now, 0), w.boundary(now, 1)
}

// boundary is the beginning of the unit that comes n after the one with now in it.
func (w Window) boundary(now micros, n int) micros {
	local := time.UnixMicro(now).In(w.Zone)
	year, month, day := local.Date()
	switch w.Unit {
	case Day:
		day += n
	case Week:
		day += 7*n - int(local.Weekday()+6)%7
	case Month:
		month, day = month+time.Month(n), 1
	}
	return startOfDay(year, month, day, w.Zone).UnixMicro()
}

// startOfDay is midnight, but for the zones whose clocks change then.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, zone)
	begins, ends := midnight.ZoneBounds()
	if midnight.Hour() == 23 { // It was skipped.
		return ends
	}
	if before := begins.Add(-time.Second); !begins.IsZero() && before.YearDay() == midnight.YearDay() && before.Year() == midnight.Year() {
		_, then := before.Zone() // It came twice, and this is the second.
		_, now := midnight.Zone()
		return midnight.Add(time.Duration(now-then) * time.Second)
	}
	return midnight
}
