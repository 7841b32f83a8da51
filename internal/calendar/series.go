package calendar

import (
	"strings"
	"time"
)

// series is the events that share a UID: a recurring event, and the changes to single occurrences of it.
type series struct {
	main    *event
	changes []*event
	// cancelled says that the whole series is cancelled, changes included.
	cancelled bool
	// replaced holds the dates of the changed occurrences, once they have been read.
	replaced map[time.Time]bool
}

// groupSeries returns the series of each event. An event with no UID is a series of its own.
func groupSeries(events []*event) map[*event]*series {
	byUID := map[string]*series{}
	byEvent := map[*event]*series{}
	for _, e := range events {
		uid := e.uid.text()
		s := byUID[uid]
		if s == nil || uid == "" {
			s = &series{}
			byUID[uid] = s
		}
		byEvent[e] = s
		if e.recurrenceID.exists() {
			s.changes = append(s.changes, e)
		} else if s.main == nil {
			s.main = e
			s.cancelled = e.cancelled()
		}
	}
	for _, s := range byUID {
		s.inheritTexts()
	}
	return byEvent
}

// inheritTexts names the changes after their series, because Outlook leaves out the texts that did not change.
func (s *series) inheritTexts() {
	if s.main == nil {
		return
	}
	// The texts are cut so that many changes cannot make the filters read one huge title over and over.
	const inheritedBytesMax = 1000
	title := s.main.title[:min(len(s.main.title), inheritedBytesMax)]
	label := s.main.label[:min(len(s.main.label), inheritedBytesMax)]
	for _, change := range s.changes {
		if !change.summary.exists() {
			change.title = title
		}
		if !change.description.exists() {
			change.label = label
		}
	}
}

// replacedDates returns the dates on which a change takes the place of the recurring event. A change that is cancelled
// or filtered out still frees its date.
func (s *series) replacedDates(z *zones) (map[time.Time]bool, error) {
	if s.replaced != nil {
		return s.replaced, nil
	}
	var ids []property
	for _, change := range s.changes {
		ids = append(ids, change.recurrenceID)
	}
	dates, err := occurrenceDates(ids, z)
	s.replaced = setOf(dates)
	return s.replaced, err
}

// occurrenceDates reads RDATE, EXDATE or RECURRENCE-ID lines of an all-day series.
func occurrenceDates(properties []property, z *zones) ([]time.Time, error) {
	var dates []time.Time
	for _, p := range properties {
		if err := checkNoRange(p); err != nil {
			return nil, err
		}
		for text := range strings.SplitSeq(p.word(), ",") {
			s, err := parseStamp(p, strings.TrimSpace(text))
			if err != nil {
				return nil, err
			}
			date, whole := s.date(z, true)
			if !whole {
				return nil, errorAt(p.line, "%s has %.30q, but its series covers whole days: write only the date, such as 20270131", p.name, text)
			}
			dates = append(dates, date)
		}
	}
	return dates, nil
}

func checkNoRange(p property) error {
	reach, err := p.parameter("RANGE")
	if reach != "" {
		return errorAt(p.line, "RANGE=%.30q is not supported: end the series before this date, and start a new one", reach)
	}
	return err
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
