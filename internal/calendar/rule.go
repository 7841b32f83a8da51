package calendar

import (
	"slices"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"
)

const ruleBytesMax = 300

var (
	ruleParts   = []string{"FREQ", "INTERVAL", "COUNT", "UNTIL", "BYDAY", "BYMONTHDAY", "BYMONTH", "BYSETPOS", "WKST"}
	frequencies = []ics.Frequency{ics.FrequencyDaily, ics.FrequencyWeekly, ics.FrequencyMonthly, ics.FrequencyYearly}
	// weekdays is indexed by time.Weekday.
	weekdays = [...]ics.Weekday{"SU", "MO", "TU", "WE", "TH", "FR", "SA"}
)

// rule is a checked RRULE that repeats whole days.
type rule struct {
	*ics.RecurrenceRule
	line int
	// first is the event's own date. last is the last date on which it may begin again, or zero if there is none.
	first, last time.Time
}

func parseRule(e *event, first time.Time, z *zones) (rule, error) {
	text := e.rule.word()
	refuse := func(reason string) error {
		return errorAt(e.rule.line, "the RRULE %.60q %s: mend it, list the days with RDATE, or add the title %.40q to exclude",
			text, reason, e.title)
	}
	if len(text) > ruleBytesMax {
		return rule{}, refuse("is too long")
	}
	// The library skips parts that it does not know, such as RSCALE=CHINESE, which would move every date.
	parts := map[string]string{}
	for part := range strings.SplitSeq(strings.TrimSuffix(text, ";"), ";") {
		key, value, _ := strings.Cut(part, "=")
		if !slices.Contains(ruleParts, key) {
			return rule{}, refuse("has a part other than " + strings.Join(ruleParts, ", "))
		}
		if value == "" || parts[key] != "" {
			return rule{}, refuse("must give " + key + " one value")
		}
		parts[key] = value
	}
	parsed, err := ics.ParseRecurrenceRule(text)
	if err != nil {
		return rule{}, refuse("cannot be read (" + cleanName(err.Error()) + ")")
	}
	r := rule{RecurrenceRule: parsed, line: e.rule.line, first: first}
	if !slices.Contains(frequencies, r.Freq) {
		return rule{}, refuse("repeats more often than daily")
	}
	if !r.inRange() || parts["COUNT"] != "" && r.Count < 1 {
		return rule{}, refuse("has a number that is out of range for it")
	}
	r.setDefaults()
	if parts["UNTIL"] != "" {
		r.last, err = lastDate(e, parts["UNTIL"], z)
	}
	return r, err
}

// hasLastingRule reports whether the event repeats for a year or more. A shorter rule is one holiday of several days.
func (e *event) hasLastingRule(first time.Time, z *zones) bool {
	if !e.rule.exists() {
		return false
	}
	r, _ := parseRule(e, first, z) // It has been expanded already.
	end := r.last
	if r.Count > 0 {
		end, _ = r.period((r.Count - 1) * r.Interval)
	}
	return end.IsZero() || r.Freq == ics.FrequencyYearly && end.Year() > first.Year() || !end.Before(first.AddDate(1, 0, 0))
}

func (r rule) inRange() bool {
	ordinalMax := 0
	switch {
	case r.Freq == ics.FrequencyYearly && len(r.ByMonth) == 0:
		ordinalMax = 53
	case r.Freq == ics.FrequencyYearly || r.Freq == ics.FrequencyMonthly:
		ordinalMax = 5
	}
	return r.Interval >= 1 && r.Interval <= 10_000 &&
		allWithin(r.ByMonth, 1, 12) && allWithin(r.ByMonthDay, -31, 31) && allWithin(r.BySetPos, -366, 366) &&
		!slices.ContainsFunc(r.ByDay, func(d ics.WeekdayNum) bool { return d.OrdWeek < -ordinalMax || d.OrdWeek > ordinalMax })
}

func allWithin(numbers []int, least, most int) bool {
	return !slices.ContainsFunc(numbers, func(n int) bool { return n == 0 || n < least || n > most })
}

// setDefaults takes from the first date what the rule leaves unsaid, as RFC 5545 asks.
func (r rule) setDefaults() {
	if r.Wkst == "" {
		r.Wkst = ics.WeekdayMonday
	}
	if len(r.ByDay)+len(r.ByMonthDay) > 0 {
		return
	}
	if r.Freq == ics.FrequencyWeekly {
		r.ByDay = []ics.WeekdayNum{{Day: weekdays[r.first.Weekday()]}}
	}
	if r.Freq == ics.FrequencyMonthly || r.Freq == ics.FrequencyYearly {
		r.ByMonthDay = []int{r.first.Day()}
	}
	if r.Freq == ics.FrequencyYearly && len(r.ByMonth) == 0 {
		r.ByMonth = []int{int(r.first.Month())}
	}
}

// lastDate reads UNTIL. Outlook gives it in UTC even for an all-day event, as the local midnight that begins the last
// day, so east of Greenwich the date as written is one day early. Google gives the second before the day's end.
func lastDate(e *event, text string, z *zones) (time.Time, error) {
	until, err := parseStamp(e.rule, text)
	if err != nil || !until.utc {
		return dateOf(until.time), err
	}
	name, err := e.start.parameter("TZID")
	if err != nil {
		return time.Time{}, err
	}
	if zone := z.find(name); zone != nil {
		return dateOf(until.time.In(zone)), nil
	}
	rounded := until.roundedUp()
	date, known := z.dateOfMidnight(rounded.time)
	switch {
	case !known:
		return time.Time{}, errorAt(e.rule.line, "the date of UNTIL=%s depends on the zone: write only the date, such as UNTIL=20270131", text)
	case rounded.time.After(until.time):
		return date.Add(-oneDay), nil
	default:
		return date, nil
	}
}
