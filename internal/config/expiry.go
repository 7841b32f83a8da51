package config

import (
	"fmt"
	"strings"
	"time"
)

// Expiry says when a message is too old to send, and what becomes of it then.
type Expiry struct {
	// At least one of MaxAge and Field is set.
	MaxAge      Duration     `json:"max_age,omitempty"`
	Field       string       `json:"field,omitempty"`
	Action      ExpiryAction `json:"action"`
	DivertTopic string       `json:"divert_topic,omitempty"`
}

// ExpiryAction is what becomes of an expired message.
type ExpiryAction string

// The values of an expiry's action.
const (
	ExpiryDeadLetter ExpiryAction = "dead_letter"
	ExpiryDrop       ExpiryAction = "drop"
	ExpiryDivert     ExpiryAction = "divert"
)

// MaxAge returns the age at which the scheduler's messages expire, or 0 if there is none.
func (s *Scheduler) MaxAge() time.Duration {
	if s.Expiry == nil {
		return 0
	}
	return time.Duration(s.Expiry.MaxAge)
}

const longestMaxAge = 3660 * 24 * time.Hour

// readExpiry reads the expiry block. The ends and the windows must have been read already.
func (r schedulerReader) readExpiry(v Value, s *Scheduler) *Expiry {
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	maxAge, field, action, topic := b.Get("max_age"), b.Get("field"), b.Get("action"), b.Get("divert_topic")
	e := &Expiry{
		MaxAge:      maxAge.Duration(time.Second, longestMaxAge),
		Field:       field.fieldName(field.Text()),
		Action:      Choice(action, ExpiryDeadLetter, ExpiryDrop, ExpiryDivert),
		DivertTopic: r.readSideTopic(topic, s),
	}
	if maxAge.Absent() && e.Field == "" {
		v.Fail("give max_age, such as 6h, or the field in which a message has its own time of expiry")
	}
	if e.MaxAge > 0 && strings.HasSuffix(maxAge.oneLine(), "M") {
		maxAge.Fail("could mean minutes or months: write m for minutes, or days, such as 30d")
	}
	source, _ := s.Ends()
	noDeadLetters := source != nil && r.catalog.SourceTypes[source.Type].NeedsDeadLetterTopic && s.DeadLetterTopic == ""
	switch {
	case e.Action == ExpiryDivert && e.DivertTopic == "":
		action.Fail(needsDivertTopic)
	case e.Action != ExpiryDivert && e.DivertTopic != "":
		topic.Fail("add action: divert, or remove this key")
	case e.Action == ExpiryDeadLetter && noDeadLetters:
		v.Fail("an expired message would hold up its partition: add a dead_letter_topic, or give another action")
	case e.MaxAge == 0 && noDeadLetters:
		field.Warn("a message in which this is unreadable would hold up its order: add a dead_letter_topic, or a max_age to fall back on")
	}
	if e.MaxAge > 0 && !b.HasErrors() {
		r.checkMaxAge(maxAge, time.Duration(e.MaxAge), s)
	}
	return e
}

func (r schedulerReader) checkMaxAge(v Value, maxAge time.Duration, s *Scheduler) {
	source, _ := s.Ends()
	switch {
	case source == nil || source.Options != "":
		v.Warn("works only if the plug-in gives its messages a Timestamp; any other is counted, and does not expire")
	case r.catalog.SourceTypes[source.Type].CarriesOnlyBodies(source):
		v.Warn("counts only from when the broker got the message, since without an envelope it has no age of its own; " +
			"a redrive or an earlier scheduler starts it again")
	}
	if gap := s.LongestGap(time.Now()); gap.Length() > maxAge {
		v.Warn(fmt.Sprintf("is shorter than a closed stretch, so messages will expire without having had a turn (%s): raise it, or add a window", gap))
	}
}
