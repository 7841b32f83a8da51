package calendar

import (
	"cmp"
	"slices"
	"time"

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
