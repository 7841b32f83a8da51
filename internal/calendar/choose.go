package calendar

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// notForAll matches a kind that is no day off for everyone, even in a feed that has no other.
	notForAll = regexp.MustCompile(`(?i)^(\S+ )?observance$|^public holiday in\b`)
	// observanceHint matches the line that Google adds to an observance, on how to hide it. The words are translated,
	// but the product's name and the > of the menu path are not.
	observanceHint = regexp.MustCompile(`^[^\n<]{1,40}\n[^\n<]*Google[^\n<]*>[^\n<]*$`)
)

// listing takes the start of the description for the event's kind, as in "State Holiday - It is kept since 1890".
func (e *event) listing() listing {
	kind, _, _ := strings.Cut(e.label, " - ")
	return listing{line: e.line, title: e.title, kind: strings.TrimSpace(kind)}
}

func (e *event) isNotForAll() bool {
	return notForAll.MatchString(e.listing().kind) || observanceHint.MatchString(e.description.text())
}

// hasKinds reports whether a feed's descriptions sort its events, and are not mere remarks on them.
func hasKinds(events []*event) bool {
	// A longer text that several titles share is a notice on one holiday of several days.
	const kindBytesMax = 80
	var listings []listing
	for _, e := range events {
		if l := e.listing(); len(l.kind) <= kindBytesMax && !strings.ContainsAny(l.kind, "0123456789") {
			listings = append(listings, l)
		}
	}
	return countKinds(listings, 3) > 1 || slices.ContainsFunc(events, (*event).isNotForAll)
}

// choose returns the events that the feed's own marks and the filters keep, and notes which of them are working days.
func (r *Reader) choose(events []*event) ([]*event, error) {
	mixed := hasKinds(events)
	marked := slices.ContainsFunc(events, func(e *event) bool { return e.specialDay != "" })
	var kept, daysOff []*event
	droppedLine := 0
	for _, e := range events {
		l := e.listing()
		if !mixed {
			l.kind = ""
		}
		e.working = e.specialDay == "ALTERNATE-WORKDAY" || e.specialDay == "" && isWorkingTitle(e.title, r.options.Working)
		// Each filter sees each event, so that it is known which of their texts match one.
		included, excluded := r.includes(l), r.excludes(l)
		described := len(r.options.Description) == 0 || r.matches("description", r.options.Description, e.label)
		switch {
		case e.working:
			// Only exclude drops a working day. A filter for holidays would otherwise close a window on it, unnoticed.
			if !excluded {
				kept = append(kept, e)
			}
		case marked && e.specialDay == "" && len(r.options.Include) == 0: // A festival, on which people work.
		case included && described && !excluded:
			kept = append(kept, e)
			daysOff = append(daysOff, e)
		default:
			droppedLine = e.line
		}
	}
	if len(daysOff) == 0 && droppedLine > 0 {
		return nil, nothingKept(droppedLine)
	}
	if mixed && !marked && len(r.options.Include) == 0 {
		return kept, r.checkKinds(daysOff)
	}
	return kept, nil
}

// checkKinds takes the days off that the filters have kept of a feed with kinds.
func (r *Reader) checkKinds(daysOff []*event) error {
	daysOff = slices.DeleteFunc(daysOff, func(e *event) bool { return e.label == "" })
	if len(r.options.Description) > 0 {
		r.questionOtherKinds(daysOff)
		return nil
	}
	left := make([]listing, len(daysOff))
	for i, e := range daysOff {
		left[i] = e.listing()
	}
	if kindsAmong(left) > 1 || slices.ContainsFunc(daysOff, (*event).isNotForAll) {
		return refuseKinds(left)
	}
	return nil
}

// questionOtherKinds warns if a text that is the whole of one kind also keeps another, as "Public holiday" keeps "Public
// holiday in Bavaria". To drop those would open windows on the holidays of the user's own region.
func (r *Reader) questionOtherKinds(kept []*event) {
	isKindOf := func(e *event, text string) bool { return strings.EqualFold(e.listing().kind, text) }
	partial := slices.DeleteFunc(slices.Clone(r.options.Description), func(text string) bool {
		return slices.ContainsFunc(kept, func(e *event) bool { return isKindOf(e, text) })
	})
	for _, e := range kept {
		named := slices.ContainsFunc(r.options.Description, func(text string) bool { return isKindOf(e, text) })
		if !named && !containsAny(e.label, partial) {
			r.file.Doubts = append(r.file.Doubts, Error{Line: e.line, Message: fmt.Sprintf(
				"description also keeps %.40q, whose kind is %.60q: if it is a day off, name that kind too; "+
					"if not, put its title or a part of its kind under exclude", e.title, e.listing().kind)})
			return
		}
	}
}
