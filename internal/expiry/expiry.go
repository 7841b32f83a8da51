// Package expiry works out when a message is too old to send.
package expiry

import (
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
)

// ExemptHeader marks a message that an operator has redriven in spite of its age. Its value is the scheduler's name, so
// that it can still expire in the next scheduler of a chain.
const ExemptHeader = "bufferbridge_expiry_ignored"

// Policy is one scheduler's expiry.
type Policy struct {
	scheduler string
	maxAge    time.Duration
	// field has one element, or none.
	field lookup.Set
}

// New returns the policy of a scheduler that has an expiry.
func New(s *config.Scheduler) (Policy, error) {
	p := Policy{scheduler: s.Name, maxAge: time.Duration(s.Expiry.MaxAge)}
	if s.Expiry.Field == "" {
		return p, nil
	}
	var err error
	p.field, err = lookup.NewSet(s.Expiry.Field)
	return p, err
}

// Deadline returns the earlier of the time in the message's field and the end of its max_age, or zero if it has neither.
// It is a forward.Expiry's Deadline.
func (p Policy) Deadline(m *broker.Message) (deadline time.Time, err error) {
	if p.isExempt(m) {
		return time.Time{}, nil
	}
	published := m.FirstPublished()
	switch {
	case published.UnixMilli() <= 0: // Kafka gives a record that has no timestamp the time -1.
		published = time.Now()
	case p.maxAge > 0:
		deadline = published.Add(p.maxAge)
	}
	if len(p.field) == 0 && deadline.IsZero() {
		return deadline, forward.ErrNoExpiry
	}
	if len(p.field) == 0 {
		return deadline, nil
	}
	name := p.field[0].Name
	text := strings.TrimSpace(p.field.Of(m)[name])
	if text == "" {
		return deadline, forward.ErrNoExpiry
	}
	own, err := parseInstant(text, published)
	if err != nil {
		return deadline, fmt.Errorf("the time of expiry in %s is unreadable: %w", name, err)
	}
	if deadline.IsZero() || own.Before(deadline) {
		deadline = own
	}
	return deadline, nil
}

// Exempt makes a message last for ever in this scheduler.
func (p Policy) Exempt(m *broker.Message) {
	if !p.isExempt(m) {
		m.Headers = append(m.Headers, broker.Header{Name: ExemptHeader, Value: []byte(p.scheduler)})
	}
}

func (p Policy) isExempt(m *broker.Message) bool {
	for _, h := range m.Headers {
		if h.Name == ExemptHeader && string(h.Value) == p.scheduler {
			return true
		}
	}
	return false
}
