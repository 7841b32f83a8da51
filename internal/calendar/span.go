package calendar

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// oneDay is exact here, because dates are held as their midnight in UTC.
const oneDay = 24 * time.Hour

// wholeDuration matches a DURATION with no minutes or seconds.
var wholeDuration = regexp.MustCompile(`^\+?P(?:(\d{1,5})W)?(?:(\d{1,5})D)?(?:T(?:(\d{1,5})H)?(?:0+M)?(?:0+S)?)?$`)

// stamp is a date or a time as a file has it. Its zone is left out unless that is UTC.
type stamp struct {
	time     time.Time
	hasClock bool
	utc      bool
}

func parseStamp(p property, text string) (stamp, error) {
	for _, layout := range []string{"20060102", "20060102T150405", "20060102T150405Z"} {
		t, err := time.Parse(layout, text)
		if err == nil {
			return stamp{time: t, hasClock: strings.Contains(layout, "T"), utc: strings.HasSuffix(layout, "Z")}, nil
		}
	}
	return stamp{}, errorAt(p.line, "%s has %.40q, which is no date: write year, month and day, such as 20270131", p.name, text)
}

// roundedUp turns 23:59 and 23:59:59, in any zone, into the midnight that they stand for.
func (s stamp) roundedUp() stamp {
	if s.time.Minute()%15 == 14 {
		s.time = s.time.Truncate(time.Minute).Add(time.Minute)
	}
	return s
}

// date returns the date that begins at the stamp, or false if it is not a midnight. allDay says that the stamp is known
// to be a midnight in some zone.
func (s stamp) date(z *zones, allDay bool) (time.Time, bool) {
	t := s.time
	if s.utc && allDay {
		return z.dateOfMidnight(t)
	}
	if s.utc {
		t = t.In(cmp.Or(z.find(z.home), time.UTC))
	}
	return dateOf(t), t.Hour() == 0 && t.Minute() == 0 && t.Second() == 0
}

func dateOf(t time.Time) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

// span returns the first date of an event and how many days it covers.
func (e *event) span(z *zones) (time.Time, int, error) {
	start, err := parseStamp(e.start, e.start.word())
	if err != nil {
		return time.Time{}, 0, err
	}
	allDay := e.markedAllDay || !start.hasClock
	first, whole := start.date(z, allDay)
	if !whole && e.working && !allDay {
		return e.spanOfShifts(start, z)
	}
	if !whole {
		return time.Time{}, 0, e.notWholeDays(e.start)
	}
	length, err := e.length(first, z, allDay)
	switch {
	case err != nil:
		return time.Time{}, 0, err
	case length == 0 && !allDay:
		return time.Time{}, 0, e.notWholeDays(e.start)
	case length > eventDaysMax:
		return time.Time{}, 0, errorAt(e.line, "%.40q is longer than the limit of %d days: mend its end, or add its title to exclude",
			e.title, eventDaysMax)
	}
	// An all-day event with no end lasts one day. So does one that ends on its own date, as many feeds write it.
	return first, max(length, 1), nil
}

// spanOfShifts is span for a make-up day that is written with its working hours. A part of a day off would be in doubt,
// but a day with work in it is a working day.
func (e *event) spanOfShifts(start stamp, z *zones) (time.Time, int, error) {
	first, _ := start.date(z, false)
	if !e.end.exists() {
		return first, 1, nil
	}
	end, err := parseStamp(e.end, e.end.word())
	if err != nil {
		return time.Time{}, 0, err
	}
	length := int(math.Ceil(float64(end.time.Sub(start.time)) / float64(oneDay)))
	dependsOnZone := start.utc && z.find(z.home) == nil && !dateOf(end.time).Equal(first)
	if length < 0 || length > eventDaysMax || dependsOnZone {
		return time.Time{}, 0, errorAt(e.start.line, "the days of %.40q cannot be told from its times: make it an all-day event", e.title)
	}
	return first, max(length, 1), nil
}

func (e *event) length(first time.Time, z *zones, allDay bool) (int, error) {
	switch {
	case e.end.exists() && e.duration.exists():
		return 0, errorAt(e.duration.line, "the event has both DTEND and DURATION: keep one")
	case e.duration.exists():
		return e.durationDays()
	case !e.end.exists():
		return 0, nil
	}
	end, err := parseStamp(e.end, e.end.word())
	if err != nil {
		return 0, err
	}
	after, whole := end.roundedUp().date(z, allDay)
	switch {
	case !whole:
		return 0, e.notWholeDays(e.end)
	case after.Before(first):
		return 0, errorAt(e.end.line, "%.40q ends before it begins: set DTEND to the day after its last day", e.title)
	}
	return int(after.Sub(first) / oneDay), nil
}

func (e *event) durationDays() (int, error) {
	match := wholeDuration.FindStringSubmatch(e.duration.word())
	hours := 0
	if match != nil {
		for i, unit := range []int{7 * 24, 24, 1} {
			count, _ := strconv.Atoi(match[i+1]) // A part that is left out is zero.
			hours += count * unit
		}
	}
	if match == nil || hours%24 != 0 {
		return 0, errorAt(e.duration.line, "DURATION is %.30q: write whole days, such as P1D, or add the title %.40q to exclude",
			e.duration.value, e.title)
	}
	return hours / 24, nil
}

func (e *event) notWholeDays(p property) error {
	return errorAt(p.line, "%.40q does not cover whole days (%s is %s): make it an all-day event, "+
		"or leave it out with include or exclude", e.title, p.name, p.word())
}
