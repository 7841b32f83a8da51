package forward

import (
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Expiry says when a message is too old to send, and what becomes of it then.
type Expiry struct {
	// Deadline returns when a message expires, or zero if it never does. With an error, the deadline comes from what else
	// is known of the message. If nothing is, the message is dead-lettered with that error, unless it is ErrNoExpiry.
	Deadline func(*broker.Message) (time.Time, error)
	// An expired message is dead-lettered, unless Drop is set or there is a DivertTopic.
	Drop        bool
	DivertTopic string
}

// ErrNoExpiry says that a message lacks what its deadline should come from, as one does that is meant to last.
var ErrNoExpiry = errors.New("the message has no time of expiry")

// expiryState is the loop's state for clearing expired messages.
type expiryState struct {
	// nextExpiry is no later than the deadline of any message in flight. It is zero if none has a deadline.
	nextExpiry time.Time
	// expiredAhead is how many more messages to fetch than the rate needs, because the last receive brought expired ones.
	expiredAhead int
	// expiring counts the expired messages that are being dead-lettered or diverted. They hold up no send. If they did, then
	// at the head of a backlog that is as old as the limit, the next message would always expire meanwhile.
	expiring int
}

// maxExpiredAhead is small, because the receive that reaches fresh messages again brings that many too early.
const maxExpiredAhead = 256

// expiresBy reports whether a message is too old to be given a token at that time. It must last as long as the token.
// Otherwise, at the head of a backlog that is about as old as the limit, most tokens would go to messages that expire
// before their send.
func (m *heldMessage) expiresBy(t time.Time) bool {
	return !m.deadline.IsZero() && m.deadline.Before(t.Add(tokenLife))
}

// setDeadlines takes the messages that were just received.
func (l *loop) setDeadlines(received []*heldMessage) {
	if l.Expiry == nil || len(received) == 0 {
		return
	}
	var (
		now     = time.Now()
		expired int
		counts  report.Counts
	)
	for _, m := range received {
		if m.defect != nil {
			continue // It is dead-lettered for its defect, and its fields mean nothing.
		}
		var err error
		m.deadline, err = l.Expiry.Deadline(&m.Message)
		if err != nil {
			counts.ExpiryUnreadable++
		}
		if err != nil && !errors.Is(err, ErrNoExpiry) {
			counts.ExpiryUnreadableAt = now
			if m.deadline.IsZero() {
				m.defect = err // It may have expired, so it is not sent. It may not, so it is not dropped.
			}
		}
		if m.expiresBy(now) {
			expired++
		}
		l.noteDeadline(m)
	}
	l.Meter.Add(counts)
	l.expiredAhead = min(2*expired, maxExpiredAhead)
}

func (l *loop) noteDeadline(m *heldMessage) {
	switch {
	case m.deadline.IsZero():
	case l.nextExpiry.IsZero():
		l.nextExpiry = m.deadline
	default:
		l.nextExpiry = window.Earlier(l.nextExpiry, m.deadline)
	}
}

// clearExpired settles the waiting messages that have expired. They need no token, so they go as fast as the broker
// takes them, and many of one partition go at once. But none overtakes a message of its partition or order that stays:
// after a stop, the broker would deliver both again.
func (l *loop) clearExpired(now time.Time) {
	if l.nextExpiry.IsZero() || !l.dueOrWake(l.nextExpiry.Add(-tokenLife), now) {
		return
	}
	var expired []*heldMessage
	staying := newSequenceSet()
	l.nextExpiry = time.Time{}
	for _, m := range l.inFlight.waiting {
		hasRoom := l.expiring+len(expired) < maxSends
		if hasRoom && m.expiresBy(now) && !staying.contains(m) && l.dueOrWake(m.retryAt, now) {
			expired = append(expired, m)
		} else {
			staying.add(m)
			l.noteDeadline(m)
		}
	}
	for _, m := range expired {
		l.expire(m)
	}
}

// errExpired begins the reason of a dead letter that has expired.
var errExpired = errors.New("expired")

func (l *loop) expire(m *heldMessage) {
	m.expired = true
	deadline := m.deadline.UTC().Format(time.RFC3339)
	if l.Expiry.DivertTopic != "" && m.defect == nil {
		l.divert(m, Ruling{Topic: l.Expiry.DivertTopic, Explanation: fmt.Sprintf(`{"rule":"expiry","expired_at":%q}`, deadline)})
		return
	}
	l.inFlight.activate(m)
	if l.Expiry.Drop && m.defect == nil {
		l.Meter.Add(report.Counts{Expired: 1})
		l.queueAck(m)
		return
	}
	if m.defect == nil {
		m.defect = fmt.Errorf("%w at %s", errExpired, deadline)
	}
	l.deadLetter(m)
}

// putBack returns an active message to the waiting list.
func (l *loop) putBack(m *heldMessage) {
	l.inFlight.putBack(m)
	l.noteDeadline(m)
}
