package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// Expiry says when a message is too old to send, and what becomes of it then.
type Expiry struct {
	// At least one of MaxAge and Field is set.
	MaxAge      keys.Duration `json:"max_age,omitempty"`
	Field       string        `json:"field,omitempty"`
	Action      ExpiryAction  `json:"action"`
	DivertTopic string        `json:"divert_topic,omitempty"`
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

func (r *reader) expiryKeys(e *Expiry) keys.Set {
	return keys.Set{
		keys.Optional(&e.MaxAge, "max_age", keys.Length(time.Second, longestMaxAge), "The age, from its first publication, past which a message is not sent.").
			IfEmpty("no age is too old"),
		keys.Optional(&e.Field, "field", FieldType, "Where a message has its own time of expiry."),
		keys.Optional(&e.Action, "action", keys.Choice(ExpiryDeadLetter, ExpiryDrop, ExpiryDivert), "What becomes of an expired message.").IfEmpty(defaultAction),
		r.divertTopicKey(&e.DivertTopic),
		keys.Check(func(b *keys.Block) { r.checkExpiry(b, e) }),
	}
}

func (r *reader) checkExpiry(b *keys.Block, e *Expiry) {
	maxAge := b.Get("max_age")
	if maxAge.Absent() && e.Field == "" {
		b.Fail("give max_age, such as 6h, or the field in which a message has its own time of expiry")
	}
	if e.MaxAge > 0 && strings.HasSuffix(maxAge.OneLine(), "M") {
		maxAge.Fail("could mean minutes or months: write m for minutes, or days, such as 30d")
	}
	noDeadLetters := r.buffer.NeedsDeadLetterTopic && r.s.DeadLetterTopic == ""
	switch {
	case e.Action == ExpiryDivert && e.DivertTopic == "":
		b.Get("action").Fail(needsDivertTopic)
	case e.Action != ExpiryDivert && e.DivertTopic != "":
		b.Get("divert_topic").Fail("add action: divert, or remove this key")
	case e.Action == ExpiryDeadLetter && noDeadLetters:
		b.Fail("an expired message would hold up its partition: add a dead_letter_topic, or give another action")
	case e.MaxAge == 0 && noDeadLetters:
		b.Get("field").Warn("a message in which this is unreadable would hold up its order: add a dead_letter_topic, or a max_age to fall back on")
	}
	if e.MaxAge > 0 && !b.HasErrors() {
		r.checkMaxAge(maxAge, time.Duration(e.MaxAge))
	}
}

func (r *reader) checkMaxAge(v keys.Value, maxAge time.Duration) {
	switch buffer := r.buffer.facts(); {
	case r.buffer.settings == nil || buffer.MayLackAge:
		v.Warn("works only if the plug-in gives its messages a Timestamp; any other is counted, and does not expire")
	case buffer.BodyOnly:
		v.Warn("counts only from when the broker got the message, since without an envelope it has no age of its own; " +
			"a redrive or an earlier scheduler starts it again")
	}
	if gap := r.s.LongestGap(time.Now()); gap.Length() > maxAge {
		v.Warn(fmt.Sprintf("is shorter than a closed stretch, so messages will expire without having had a turn (%s): raise it, or add a window", gap))
	}
}
