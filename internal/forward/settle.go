package forward

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// outcome says how a message leaves the lane without being sent.
type outcome struct {
	way way
	// expired is set if it leaves because it is too old. It then holds up neither its order nor a send meanwhile.
	expired bool
	// topic and explanation are for a message that is diverted: where it goes, and the reason that it carries.
	topic, explanation string
	// until is when the broker is to redeliver a message that is given back.
	until time.Time
}

type way int

const (
	deadLettered way = iota
	diverted
	dropped
	givenBack
)

// settle takes a message out of the waiting list, and begins to carry out its outcome.
func (l *loop) settle(m *heldMessage, o outcome) {
	if o.expired {
		l.queue.setAside(m)
	} else {
		l.queue.activate(m)
	}
	switch o.way {
	case deadLettered:
		l.deadLetter(m, o)
	case diverted:
		l.divert(m, o)
	case dropped:
		l.ackUnsent(m, o)
	case givenBack:
		l.giveBack(m, o)
	}
}

// clearExpired settles the waiting messages that are too old to send.
func (l *loop) clearExpired(now time.Time) {
	for _, m := range l.expiry.due(l.queue.waiting, l.timing, now) {
		l.settle(m, l.expiry.outcomeFor(m))
	}
}

// acks collects the messages for the next call to Ack.
type acks struct {
	// unacked has the messages that were sent, diverted or dropped.
	unacked []*broker.Delivery
	// arrived has those of them that were sent, for Gate.Arrived. It is empty if there is no gate.
	arrived []*broker.Delivery
	// inProgress counts the calls to Ack.
	inProgress int
}

const (
	// maxAcks limits the concurrent calls to Ack.
	maxAcks           = 2
	leasesCheckPeriod = 250 * time.Millisecond
)

// queueAck adds an active message to the next ack. The next message of its order may be sent at once.
func (l *loop) queueAck(m *heldMessage, outcome broker.State) {
	m.Outcome = outcome
	l.queue.finish(m)
	l.acks.unacked = append(l.acks.unacked, m.Delivery)
}

// ackUnsent counts an active message that was diverted or dropped, and adds it to the next ack.
func (l *loop) ackUnsent(m *heldMessage, o outcome) {
	switch {
	case o.expired:
		l.meter.Add(report.Counts{Expired: 1})
	case o.way == diverted:
		l.meter.Add(report.Counts{Diverted: 1})
	default:
		l.meter.Add(report.Counts{Dropped: 1})
	}
	if o.way == diverted {
		l.queueAck(m, broker.Diverted)
	} else {
		l.queueAck(m, broker.Dropped)
	}
}

// ack acknowledges, in one call, all the messages that were queued since the last call began. So the batches grow with
// the load.
func (l *loop) ack() {
	due := l.acks
	if len(due.unacked) == 0 || due.inProgress == maxAcks {
		return
	}
	l.acks = acks{inProgress: due.inProgress + 1}
	l.calls.startTimed(func(ctx context.Context) func() {
		if len(due.arrived) > 0 {
			l.rules.gate.Arrived(ctx, due.arrived)
		}
		results := l.source.Ack(ctx, due.unacked)
		return func() {
			l.acks.inProgress--
			for _, d := range due.unacked {
				l.queue.forget(d)
			}
			for _, err := range results {
				if err != nil {
					l.meter.Add(report.Counts{AckFailures: 1})
					l.reportError("cannot acknowledge a forwarded message, so it will be forwarded again", err)
				}
			}
		}
	})
}

// releaseLapsed gives back the waiting messages whose leases have lapsed, wherever they wait. A Kafka partition cannot
// move to another lane while this one holds a message of it.
func (l *loop) releaseLapsed(now time.Time) {
	if l.can.Lender == nil || len(l.queue.waiting) == 0 || !l.timing.dueOrWake(l.leasesCheckAt, now) {
		return
	}
	l.leasesCheckAt = now.Add(leasesCheckPeriod)
	l.timing.wakeAt(l.leasesCheckAt)
	var lapsed []*heldMessage
	for _, m := range l.queue.waiting {
		if l.can.Lender.Expired(m.Delivery) {
			lapsed = append(lapsed, m)
		}
	}
	if len(lapsed) == 0 {
		return
	}
	l.queue.activate(lapsed...)
	for _, m := range lapsed {
		l.abandon(m)
	}
}

// abandon gives back an active message whose lease has lapsed. Sending it would make a duplicate.
func (l *loop) abandon(m *heldMessage) {
	l.queue.remove(m)
	l.calls.startTimed(func(ctx context.Context) func() {
		_ = l.source.Defer(ctx, m.Delivery, time.Now()) // The broker redelivers the message even if this fails.
		return func() {}
	})
}

// callFor starts the call that carries out an active message's outcome. The work gets a timeout. It counts as a send to
// the message's part, unless the message has expired.
func (l *loop) callFor(m *heldMessage, o outcome, work func(context.Context) (record func())) {
	if o.expired {
		l.expiry.leaving++
	} else {
		l.target.sendBegan(m.part, time.Now())
	}
	l.calls.startTimed(func(ctx context.Context) func() {
		record := work(ctx)
		return func() {
			if o.expired {
				l.expiry.leaving--
			} else {
				l.target.sendEnded(m.part, time.Now())
			}
			record()
		}
	})
}

// divert publishes an active message to another topic, and then acknowledges it.
func (l *loop) divert(m *heldMessage, o outcome) {
	l.callFor(m, o, func(ctx context.Context) func() {
		if !l.timing.isOpen(time.Now()) {
			return func() { l.putBack(m) }
		}
		err := l.can.Diverter.Divert(ctx, m.Delivery, o.topic, o.explanation)
		return func() {
			switch {
			case err == nil:
				l.ackUnsent(m, o)
			case errors.Is(err, broker.ErrRefused):
				m.defect = fmt.Errorf("it was to be diverted to %s: %w", o.topic, err)
				l.deadLetter(m, outcome{way: deadLettered, expired: o.expired})
			case o.expired:
				l.reportError("cannot divert an expired message", err)
				l.retryLater(m)
			default:
				l.reportError("cannot divert a message", err)
				l.putBack(m)
				l.postpone(m, checkAgainLater(time.Now()), time.Now())
			}
		}
	})
}

// giveBack returns an active message to the broker, to be redelivered later.
func (l *loop) giveBack(m *heldMessage, o outcome) {
	if m.Turn.Key == 0 { // Where messages take turns, the buffer tells what waits.
		l.meter.Add(report.Counts{DeferredUntil: o.until})
	}
	l.callFor(m, o, func(ctx context.Context) func() {
		err := l.source.Defer(ctx, m.Delivery, o.until)
		return func() {
			if err != nil {
				l.reportError("cannot defer a message, so it will be looked at again too soon", err)
			}
			// After an error, a movable message is still with the lane. The broker redelivers any other.
			if err != nil && m.Movable {
				l.retryLater(m)
				return
			}
			l.queue.remove(m)
		}
	})
}

// deadLetter moves an active message that has a defect to the dead letters. If that fails, the message is stuck: it
// stays in the lane, and this is tried again after a back-off.
func (l *loop) deadLetter(m *heldMessage, o outcome) {
	l.callFor(m, o, func(ctx context.Context) func() {
		replies, where, err := l.reject(ctx, m)
		if err == nil {
			l.callFailureHook(Failure{Message: m.Stamped(), Err: m.defect, DeadLetters: where})
		}
		return func() {
			if replies > 0 {
				m.response = nil
				l.meter.Add(report.Counts{Replies: replies})
			}
			switch {
			case err == nil && errors.Is(m.defect, errTooOld):
				l.meter.Add(report.Counts{Expired: 1, LastDeadLetter: report.NewFault(time.Now(), m.defect.Error())})
			case err == nil:
				l.meter.Add(report.Counts{DeadLettered: 1, LastDeadLetter: report.NewFault(time.Now(), m.defect.Error())})
				l.meter.Fail("dead-lettered "+m.SourceID()+" to "+where, m.defect)
				l.log.Warn("dead-lettered", "source_id", m.SourceID(), "to", where, "reason", m.defect)
			default:
				l.reportError("cannot dead-letter a message", err)
			}
			// After ErrExpired the broker has the message again, and will redeliver it.
			l.queue.setStuck(m, err != nil && !errors.Is(err, broker.ErrExpired))
			if !m.stuck {
				l.queue.remove(m)
				return
			}
			if m.givenUp && m.response == nil { // It has nowhere else to go, and the target may take it one day.
				m.givenUp = false
				m.defect = nil
			}
			l.retryLater(m)
		}
	})
}

// reject runs outside the loop's goroutine. If answers are kept, the one that has failed the message is written first.
func (l *loop) reject(ctx context.Context, m *heldMessage) (replies int64, where string, err error) {
	if m.response != nil {
		_, err = l.replies.write(ctx, newReply(&m.Message, m.response, broker.Dead))
		if err != nil {
			return 0, "", fmt.Errorf("cannot write its answer to %s: %w", l.replies.Topic, err)
		}
		replies = 1
	}
	where, err = l.source.Reject(ctx, m.Delivery, m.defect.Error())
	return replies, where, err
}

// retryLater makes an active message wait for a back-off, after it could not be dead-lettered or given back.
func (l *loop) retryLater(m *heldMessage) {
	m.failures++
	m.retryAt = time.Now().Add(l.timing.backoff(m.failures))
	l.putBack(m)
}

// settleUnsendable takes a waiting message that has a reply or a defect, whose refusal stands, whose hours have ended, or whose
// lease has lapsed.
func (l *loop) settleUnsendable(m *heldMessage, now time.Time) {
	l.queue.activate(m)
	switch {
	case m.reply != nil:
		l.writeReply(m)
	case m.defect != nil:
		l.deadLetter(m, outcome{way: deadLettered})
	case m.evidence.refusalStands(m.part, now):
		m.evidence.refusedAgain = false // If it cannot be dead-lettered, it is sent again.
		l.giveUp(m, m.evidence.err)
	case m.isEarly(now):
		l.giveBack(m, outcome{way: givenBack, until: m.span(now).NotBefore})
	default:
		l.abandon(m)
	}
}

// giveUp dead-letters an active message for the way in which its sends have failed.
func (l *loop) giveUp(m *heldMessage, reason error) {
	m.defect = reason
	m.givenUp = true
	next := l.queue.nextOfOrder(m)
	if next != nil {
		next.hurried = true // If a whole order is bad, a wait for each of its messages would never clear it.
	}
	l.deadLetter(m, outcome{way: deadLettered})
}

// putBack returns an active message to the waiting list.
func (l *loop) putBack(m *heldMessage) {
	l.queue.putBack(m)
	l.expiry.watch(m)
}
