package forward

import (
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// settler is the loop's state for telling the source what became of its messages.
type settler struct {
	unacked []*broker.Delivery
	acks    int // calls under way
}

const maxAcks = 2

// ack acknowledges all that was sent since its last call began, so batches grow with the load.
func (l *loop) ack() {
	if len(l.unacked) == 0 || l.acks == maxAcks {
		return
	}
	batch := l.unacked
	l.unacked = nil
	l.acks++
	l.call(func() func() {
		ctx, cancel := context.WithTimeout(l.settling, callTimeout)
		defer cancel()
		results := l.Source.Ack(ctx, batch)
		return func() {
			l.acks--
			for _, d := range batch {
				l.hand.drop(d)
			}
			for _, err := range results {
				if err != nil {
					l.Meter.add(Counts{AckFailures: 1})
					l.fail("cannot acknowledge a forwarded message, so it will be forwarded again", err)
				}
			}
		}
	})
}

// letGo gives up a message that is under way and that the broker has taken back.
func (l *loop) letGo(m *held) {
	l.hand.drop(m.Delivery)
	l.call(func() func() {
		_ = l.Source.Defer(l.settling, m.Delivery, time.Now()) // It returns either way.
		return func() {}
	})
}

// reject dead-letters a message that is under way and has a defect.
func (l *loop) reject(m *held) {
	l.sends++
	l.call(func() func() {
		ctx, cancel := context.WithTimeout(l.settling, callTimeout)
		defer cancel()
		where, err := l.Source.Reject(ctx, m.Delivery, m.Defect.Error())
		return func() {
			l.sends--
			if err == nil {
				l.Meter.add(Counts{DeadLettered: 1})
				l.Meter.Fail("dead-lettered "+m.SourceID()+" to "+where, m.Defect)
				l.Log.Warn("dead-lettered", "source_id", m.SourceID(), "to", where, "reason", m.Defect)
			} else {
				l.fail("cannot dead-letter a message", err)
			}
			if err != nil && !errors.Is(err, broker.ErrExpired) {
				m.failures++
				m.notBefore = time.Now().Add(l.backoff(m.failures))
				l.hand.putBack(m)
				return
			}
			l.hand.pass(m)
			l.hand.drop(m.Delivery)
		}
	})
}
