package window

import "time"

// Terms are all that one message says about when it may leave. A field that is zero sets no condition.
type Terms struct {
	// Due is its time of delivery, and Expires is when it becomes too old.
	Due, Expires time.Time
	// Hours are its local hours. They must open again and again.
	Hours *Schedule
}

// Span is the time from NotBefore up to, but not including, NotAfter. A zero NotAfter never comes.
type Span struct{ NotBefore, NotAfter time.Time }

// Next returns the first span, from now on, in which the message may leave. It is empty if the message expires first.
func (t Terms) Next(now time.Time) Span {
	span := Span{NotBefore: Later(now, t.Due), NotAfter: t.Expires}
	if t.Hours == nil {
		return span
	}
	for o := range t.Hours.Openings(span.NotBefore) {
		span.NotBefore = Later(span.NotBefore, o.Opens)
		if span.NotAfter.IsZero() || o.Closes.Before(span.NotAfter) {
			span.NotAfter = o.Closes
		}
		break
	}
	return span
}

// Contains reports whether the message may leave at a time.
func (s Span) Contains(t time.Time) bool {
	return !t.Before(s.NotBefore) && (s.NotAfter.IsZero() || t.Before(s.NotAfter))
}

// IsEmpty reports whether the span contains no time.
func (s Span) IsEmpty() bool { return !s.Contains(s.NotBefore) }

// Meets reports whether the schedule is ever open within some hours, in the year after a time.
func (s Schedule) Meets(hours Schedule, from time.Time) bool {
	for o := range s.UsualOpenings(from) {
		if o.Opens.After(from.AddDate(1, 0, 0)) {
			break
		}
		if !(Terms{Due: o.Opens, Expires: o.Closes, Hours: &hours}).Next(from).IsEmpty() {
			return true
		}
	}
	return false
}
