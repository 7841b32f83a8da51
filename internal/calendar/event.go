package calendar

import (
	"cmp"
	"slices"
	"strings"
)

// ignoredProperties are the standard properties that do not say which days an event covers. They are listed so that a
// misspelled DTEND is refused, and does not shorten a holiday to one day.
var ignoredProperties = strings.Fields(`ACKNOWLEDGED ATTACH ATTENDEE CATEGORIES CLASS COLOR COMMENT CONCEPT CONFERENCE
	CONTACT CREATED DTSTAMP GEO IMAGE LAST-MODIFIED LINK LOCATION ORGANIZER PRIORITY REFID RELATED-TO REQUEST-STATUS
	RESOURCES STRUCTURED-DATA STYLED-DESCRIPTION TRANSP URL`)

// event is a VEVENT, with its values as the file has them.
type event struct {
	line                      int
	summary, description      property
	uid, sequence, status     property
	start, end, duration      property
	rule, recurrenceID        property
	extraDates, excludedDates []property
	// title and label are what filters see: the summary, and the first line of the description.
	title, label string
	// markedAllDay is Outlook's mark on an all-day event that it writes with times.
	markedAllDay bool
	// specialDay is Apple's mark on the days off and make-up days in a feed that also has festivals.
	specialDay string
	// working is set once the filters have found the event to be a make-up day.
	working bool
	// fault is the first thing that was not understood. It counts only if the filters keep the event.
	fault error
}

func newEvent(begin property) *event {
	e := &event{line: begin.line}
	if begin.word() != "VEVENT" {
		e.fault = errorAt(begin.line, "%.30q is not an event: remove it, or add its title to exclude", begin.word())
	}
	return e
}

func (e *event) set(p property) {
	if field := e.singleField(p.name); field != nil {
		if field.exists() {
			e.fault = cmp.Or(e.fault, errorAt(p.line, "the event already has %s on line %d: keep one", p.name, field.line))
			return
		}
		*field = p
	}
	switch p.name {
	case "SUMMARY":
		e.title = p.text()
	case "DESCRIPTION":
		e.label, _, _ = strings.Cut(p.text(), "\n")
	case "RDATE":
		e.extraDates = append(e.extraDates, p)
	case "EXDATE":
		e.excludedDates = append(e.excludedDates, p)
	case "X-MICROSOFT-CDO-ALLDAYEVENT", "X-MICROSOFT-MSNCALENDAR-ALLDAYEVENT":
		e.markedAllDay = p.word() == "TRUE"
	case "X-APPLE-SPECIAL-DAY":
		e.specialDay = p.word()
	case "X-MICROSOFT-RRULE":
		// Outlook writes this in place of RRULE for a series in a lunar or other calendar.
		e.refuse(p)
	default:
		if e.singleField(p.name) == nil && !strings.HasPrefix(p.name, "X-") && !slices.Contains(ignoredProperties, p.name) {
			e.refuse(p)
		}
	}
}

func (e *event) refuse(p property) {
	e.fault = cmp.Or(e.fault, errorAt(p.line, "the property %.30s is not understood: mend or remove it, "+
		"or add the event's title to exclude", p.name))
}

// singleField returns the field for a property that an event may have only once, or nil for any other.
func (e *event) singleField(name string) *property {
	switch name {
	case "SUMMARY":
		return &e.summary
	case "DESCRIPTION":
		return &e.description
	case "UID":
		return &e.uid
	case "SEQUENCE":
		return &e.sequence
	case "STATUS":
		return &e.status
	case "DTSTART":
		return &e.start
	case "DTEND":
		return &e.end
	case "DURATION":
		return &e.duration
	case "RRULE":
		return &e.rule
	case "RECURRENCE-ID":
		return &e.recurrenceID
	}
	return nil
}

func (e *event) cancelled() bool { return e.status.word() == "CANCELLED" }

func (e *event) recurs() bool { return e.rule.exists() || len(e.extraDates) > 0 }

// check refuses an event that cannot be read, whatever its dates are.
func (e *event) check() error {
	encoding, err := e.summary.parameter("ENCODING")
	switch {
	case e.fault != nil || err != nil:
		return cmp.Or(e.fault, err)
	case encoding != "" && !strings.EqualFold(encoding, "8BIT"):
		return errorAt(e.summary.line, "the title is encoded as %.30q: export the calendar as iCalendar 2.0", encoding)
	case !slices.Contains([]string{"", "CONFIRMED", "TENTATIVE"}, e.status.word()):
		return errorAt(e.status.line, "STATUS is %.30q: write CONFIRMED, TENTATIVE or CANCELLED", e.status.value)
	case !e.start.exists():
		return errorAt(e.line, "the event %.40q has no DTSTART: add one, such as DTSTART;VALUE=DATE:20270101", e.title)
	}
	return nil
}
