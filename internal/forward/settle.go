package forward

import (
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// settleState is the loop's state for acknowledging and dead-lettering.
type settleState struct {
	// unacked has the messages for the next call to Ack: those that were sent, diverted or dropped.
	unacked []*broker.Delivery
	// arrived has those of them that were sent, for Gate.Arrived. It is empty if there is no gate.
	arrived []*broker.Delivery
	// acks counts the calls to Ack that are in progress.
	acks int
	// stuck counts the messages that could not be dead-lettered, and are waiting for another attempt.
	stuck int
	// leasesCheckAt is when releaseLapsed looks next.
	leasesCheckAt time.Time
}

const (
	// maxAcks limits the concurrent calls to Ack.
	maxAcks           = 2
	leasesCheckPeriod = 250 * time.Millisecond
)

// queueAck adds an active message to the next ack. The next message of its order may be sent at once.
func (l *loop) queueAck(m *heldMessage) {
	l.setStuck(m, false)
	l.inFlight.finish(m)
	l.unacked = append(l.unacked, m.Delivery)
}

// ack acknowledges, in one call, all the messages that were queued since the last call began. So the batches grow with
// the load.
func (l *loop) ack() {
	if len(l.unacked) == 0 || l.acks == maxAcks {
		return
	}
	batch := l.unacked
	arrived := l.arrived
	l.unacked = nil
	l.arrived = nil
	l.acks++
	l.call(func() func() {
		ctx, cancel := context.WithTimeout(l.drainCtx, callTimeout)
		defer cancel()
		if len(arrived) > 0 {
			l.Gate.Arrived(ctx, arrived)
		}
		results := l.Source.Ack(ctx, batch)
		return func() {
			l.acks--
			for _, d := range batch {
				l.inFlight.forget(d)
			}
			for _, err := range results {
				if err != nil {
					l.Meter.Add(report.Counts{AckFailures: 1})
					l.reportError("cannot acknowledge a forwarded message, so it will be forwarded again", err)
				}
			}
		}
	})
}

// releaseLapsed gives back the waiting messages whose leases have expired, wherever they wait. A Kafka partition cannot
// move to another lane while this one holds a message of it.
func (l *loop) releaseLapsed(now time.Time) {
	if l.can.Lender == nil || len(l.inFlight.waiting) == 0 || !l.dueOrWake(l.leasesCheckAt, now) {
		return
	}
	l.leasesCheckAt = now.Add(leasesCheckPeriod)
	l.wakeBy(l.leasesCheckAt, now)
	var lapsed []*heldMessage
	for _, m := range l.inFlight.waiting {
		if l.can.Lender.Expired(m.Delivery) {
			lapsed = append(lapsed, m)
		}
	}
	if len(lapsed) == 0 {
		return
	}
	l.inFlight.activate(lapsed...)
	for _, m := range lapsed {
		l.releaseExpired(m)
	}
}

// releaseExpired gives back an active message whose lease has expired. Sending it would make a duplicate.
func (l *loop) releaseExpired(m *heldMessage) {
	l.setStuck(m, false)
	l.inFlight.remove(m)
	l.call(func() func() {
		ctx, cancel := context.WithTimeout(l.drainCtx, callTimeout)
		defer cancel()
		_ = l.Source.Defer(ctx, m.Delivery, time.Now()) // The broker redelivers the message even if this fails.
		return func() {}
	})
}

// callFor is like call, for work that dead-letters, diverts or gives back one active message. The work gets a timeout,
// and counts as a send to the message's part.
func (l *loop) callFor(m *heldMessage, work func(context.Context) (record func())) {
	l.callBegan(m, time.Now())
	l.call(func() func() {
		ctx, cancel := context.WithTimeout(l.drainCtx, callTimeout)
		defer cancel()
		record := work(ctx)
		return func() {
			l.callEnded(m, time.Now())
			record()
		}
	})
}

// deadLetter moves an active message that has a defect to the dead letters. If that fails, the message is stuck: it
// stays in the lane, and this is tried again after a back-off.
func (l *loop) deadLetter(m *heldMessage) {
	l.callFor(m, func(ctx context.Context) func() {
		where, err := l.Source.Reject(ctx, m.Delivery, m.defect.Error())
		if err == nil {
			l.callFailureHook(Failure{Message: m.Stamped(), Err: m.defect, DeadLetters: where})
		}
		return func() {
			switch {
			case err == nil && errors.Is(m.defect, errExpired):
				l.Meter.Add(report.Counts{Expired: 1})
			case err == nil:
				l.Meter.Add(report.Counts{DeadLettered: 1})
				l.Meter.Fail("dead-lettered "+m.SourceID()+" to "+where, m.defect)
				l.Log.Warn("dead-lettered", "source_id", m.SourceID(), "to", where, "reason", m.defect)
			default:
				l.reportError("cannot dead-letter a message", err)
			}
			// After ErrExpired the broker has the message again, and will redeliver it.
			l.setStuck(m, err != nil && !errors.Is(err, broker.ErrExpired))
			if !m.stuck {
				l.inFlight.remove(m)
				return
			}
			if m.givenUp { // It has nowhere else to go, and the target may take it one day.
				m.givenUp = false
				m.defect = nil
			}
			l.retryLater(m)
		}
	})
}

func (l *loop) setStuck(m *heldMessage, stuck bool) {
	switch {
	case stuck && !m.stuck:
		l.stuck++
	case !stuck && m.stuck:
		l.stuck--
	}
	m.stuck = stuck
}

// retryLater makes an active message wait for a back-off, after it could not be dead-lettered or given back.
func (l *loop) retryLater(m *heldMessage) {
	m.failures++
	m.retryAt = time.Now().Add(l.backoff(m.failures))
	l.putBack(m)
}
