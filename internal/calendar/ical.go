package calendar

import (
	"cmp"
	"slices"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

func (r *Reader) readICalendar(text string) error {
	feeds, err := parseFeeds(text)
	if err != nil {
		return err
	}
	for _, f := range feeds {
		if err := r.readFeed(f); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) readFeed(f *feed) error {
	seriesOf := groupSeries(f.events)
	kept, err := r.choose(f.events)
	if err != nil {
		return err
	}
	if err := checkVersions(f.events, kept); err != nil {
		return err
	}
	kept = slices.DeleteFunc(kept, func(e *event) bool {
		return f.cancelled || e.cancelled() || e.recurrenceID.exists() && seriesOf[e].cancelled
	})
	for _, e := range kept {
		if err := r.readEvent(e, seriesOf[e], &f.zones); err != nil {
			return err
		}
	}
	return nil
}

// checkVersions refuses an event beside a revision of itself, as when two exports were joined. A shared UID alone is
// allowed, since some feeds give one to all their events.
func checkVersions(events, kept []*event) error {
	type identity struct{ uid, occurrence string }
	type version struct {
		line     int
		sequence string
		kept     bool
	}
	isKept := setOf(kept)
	seen := map[identity]version{}
	for _, e := range events {
		id := identity{e.uid.text(), e.recurrenceID.word()}
		this := version{e.line, cmp.Or(e.sequence.word(), "0"), isKept[e]}
		earlier, found := seen[id]
		if found && id.uid != "" && earlier.sequence != this.sequence && (earlier.kept || this.kept) {
			return errorAt(e.line, "%.40q is another version of the event on line %d: keep the one with the higher SEQUENCE",
				e.title, earlier.line)
		}
		seen[id] = this
	}
	return nil
}

func (r *Reader) readEvent(e *event, s *series, z *zones) error {
	if err := cmp.Or(e.check(), checkNoRange(e.recurrenceID)); err != nil {
		return err
	}
	first, length, err := e.span(z)
	if err != nil {
		return err
	}
	starts, err := r.starts(e, first, length, s, z)
	if err != nil {
		return err
	}
	day := Day{Off: !e.working, Name: cleanName(e.title), Line: e.line, ByRule: e.recurrenceID.exists() || e.hasLastingRule(first, z)}
	r.file.HasDated = r.file.HasDated || !day.ByRule
	for _, start := range starts {
		for i := range length {
			date := start.AddDate(0, 0, i)
			if e.recurs() && (date.Year() < r.options.FirstYear || date.Year() > r.options.LastYear) {
				continue
			}
			day.Date = window.DateOf(date)
			if err := r.days.add(day); err != nil {
				return err
			}
		}
	}
	return nil
}

// starts returns the first date of each of the event's occurrences that may reach into the years wanted.
func (r *Reader) starts(e *event, first time.Time, length int, s *series, z *zones) ([]time.Time, error) {
	switch {
	case e.recurs() && e.recurrenceID.exists():
		return nil, errorAt(e.recurrenceID.line, "%.40q changes one occurrence, but also recurs: remove its RRULE and RDATE", e.title)
	case e.recurrenceID.exists():
		return []time.Time{first}, nil
	case e.recurs() && r.options.LastYear < max(r.options.FirstYear, 1):
		return nil, errorAt(e.line, "%.40q recurs, but no years were given to work it out for: list its dates one by one", e.title)
	}
	from := time.Date(r.options.FirstYear, time.January, 2-length, 0, 0, 0, 0, time.UTC)
	to := time.Date(r.options.LastYear, time.December, 31, 0, 0, 0, 0, time.UTC)
	starts := []time.Time{first}
	if e.rule.exists() {
		repeat, err := parseRule(e, first, z)
		if err != nil {
			return nil, err
		}
		starts, err = repeat.expand(from, to, r.budget)
		if err != nil {
			return nil, err
		}
	}
	extra, errExtra := occurrenceDates(e.extraDates, z)
	excludedDates, errExcluded := occurrenceDates(e.excludedDates, z)
	replaced, errReplaced := s.replacedDates(z)
	excluded := setOf(excludedDates)
	starts = slices.DeleteFunc(append(starts, extra...), func(date time.Time) bool {
		return excluded[date] || replaced[date] || e.recurs() && (date.Before(from) || date.After(to))
	})
	return starts, cmp.Or(errExtra, errExcluded, errReplaced)
}

// zones is what a feed says of time zones. It matters only for times in UTC: a local midnight is on the date written,
// whatever its zone is called, and so the names that Outlook invents do no harm.
type zones struct {
	// home names the calendar's own zone, if it has one.
	home string
	// farEast and farWest say whether the feed defines a zone at +12 or more, or at -10 or less.
	farEast, farWest bool
	// loaded keeps each zone that was looked up, since a look-up reads a file.
	loaded map[string]*time.Location
}

// addOffset notes an offset such as +1300.
func (z *zones) addOffset(offset string) {
	z.farEast = z.farEast || strings.HasPrefix(offset, "+") && offset >= "+12"
	z.farWest = z.farWest || strings.HasPrefix(offset, "-1")
}

// find returns the zone with an IANA or Windows name, or nil.
func (z *zones) find(name string) *time.Location {
	if name == "" || name == "Local" || len(name) > nameBytesMax {
		return nil
	}
	zone, found := z.loaded[name]
	if found {
		return zone
	}
	zone = ics.WindowsTimezoneToIANA(name)
	if zone == nil {
		zone, _ = time.LoadLocation(name) // An unknown name gives nil.
	}
	if z.loaded == nil {
		z.loaded = map[string]*time.Location{}
	}
	z.loaded[name] = zone
	return zone
}

// dateOfMidnight returns the date that begins at a UTC time which is known to be midnight somewhere. Outlook writes
// such times without saying where. Only those from 10:00 to 12:00 are midnight on both sides of the date line.
func (z *zones) dateOfMidnight(t time.Time) (time.Time, bool) {
	date := dateOf(t)
	clock := t.Sub(date)
	nearDateLine := clock >= 10*time.Hour && clock <= 12*time.Hour
	switch {
	case clock%(15*time.Minute) != 0 || nearDateLine && z.farEast == z.farWest:
		return time.Time{}, false
	case clock > 12*time.Hour || nearDateLine && z.farEast:
		return date.Add(oneDay), true
	default:
		return date, true
	}
}
