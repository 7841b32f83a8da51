package forward

import (
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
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

// expirer finds the messages that have expired, and says how they leave.
type expirer struct {
	// policy is nil if messages never expire.
	policy *Expiry
	// next is no later than the deadline of any message in flight. It is zero if none has a deadline.
	next time.Time
	// ahead is how many more messages to fetch than the rate needs, because the last receive brought expired ones.
	ahead int
	// leaving counts the expired messages that are being dead-lettered or diverted. They hold up no send. If they did, then
	// at the head of a backlog that is as old as the limit, the next message would always expire meanwhile.
	leaving int
}

// maxExpiredAhead is small, because the receive that reaches fresh messages again brings that many too early.
const maxExpiredAhead = 256

// setDeadlines takes the messages that were just received. It counts those whose deadline cannot be read.
func (e *expirer) setDeadlines(received []*heldMessage, now time.Time) (counts report.Counts) {
	if e.policy == nil || len(received) == 0 {
		return counts
	}
	expired := 0
	for _, m := range received {
		if m.defect != nil || m.reply != nil {
			continue // It is dead-lettered for its defect, or has been sent already.
		}
		var err error
		m.deadline, err = e.policy.Deadline(&m.Message)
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
		e.watch(m)
	}
	e.ahead = min(2*expired, maxExpiredAhead)
	return counts
}

// watch must be called for each message that joins the waiting list.
func (e *expirer) watch(m *heldMessage) {
	if !m.deadline.IsZero() && (e.next.IsZero() || m.deadline.Before(e.next)) {
		e.next = m.deadline
	}
}

// due returns the waiting messages that have expired, and that the caller must settle. They need no token, so they go as
// fast as the broker takes them, and many of one partition go at once. But none overtakes a message of its partition or
// order that stays: after a stop, the broker would deliver both again.
func (e *expirer) due(waiting []*heldMessage, clock *timing, now time.Time) []*heldMessage {
	if e.next.IsZero() || !clock.dueOrWake(e.next.Add(-tokenLife), now) {
		return nil
	}
	var expired []*heldMessage
	staying := newSequenceSet()
	e.next = time.Time{}
	for _, m := range waiting {
		hasRoom := e.leaving+len(expired) < maxSends
		if hasRoom && m.expiresBy(now) && !staying.contains(m) && clock.dueOrWake(m.retryAt, now) {
			expired = append(expired, m)
		} else {
			staying.add(m)
			e.watch(m)
		}
	}
	return expired
}

// errTooOld begins the reason of a dead letter that has expired.
var errTooOld = errors.New("expired")

// outcomeFor says how an expired message leaves. One that has a defect is dead-lettered for that, whatever the policy.
func (e *expirer) outcomeFor(m *heldMessage) outcome {
	deadline := m.deadline.UTC().Format(time.RFC3339)
	switch {
	case m.defect != nil:
	case e.policy.DivertTopic != "":
		explanation := fmt.Sprintf(`{"rule":"expiry","expired_at":%q}`, deadline)
		return outcome{way: diverted, expired: true, topic: e.policy.DivertTopic, explanation: explanation}
	case e.policy.Drop:
		return outcome{way: dropped, expired: true}
	default:
		m.defect = fmt.Errorf("%w at %s", errTooOld, deadline)
	}
	return outcome{way: deadLettered, expired: true}
}
