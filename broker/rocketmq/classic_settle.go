package rocketmq

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

var errLockLost = fmt.Errorf("its queue has gone to another lane: %w", broker.ErrExpired)

func (s *ClassicSource) heldAs(delivery *broker.Delivery) *pulledMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[delivery]
}

// Ack implements broker.Source. The offsets are committed a moment later.
func (s *ClassicSource) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := make([]error, len(deliveries))
	for i, d := range deliveries {
		m := s.held[d]
		m.finished = true
		m.tenure.commitSoon()
		s.takeBack(m)
		if m.tenure.isTaken {
			errs[i] = errLockLost
		}
	}
	return errs
}

// takeBack ends the loan of a message. It must be called with s.mu held.
func (s *ClassicSource) takeBack(m *pulledMessage) {
	delete(s.held, m.Delivery)
	m.tenure.lent--
	s.mu.Notify()
}

// Expired implements broker.Lender. All the messages of a queue expire together, when its tenure ends.
func (s *ClassicSource) Expired(delivery *broker.Delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.held[delivery].tenure.isValid(time.Now())
}

// takeBackIfExpired leaves a message to the queue's next tenure if this one has ended, and reports whether it has.
func (s *ClassicSource) takeBackIfExpired(m *pulledMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	expired := !m.tenure.isValid(time.Now())
	if expired {
		s.takeBack(m)
	}
	return expired
}

// Defer implements broker.Source. It writes a delayed copy of the message, and then acks the original. Like a lease, a
// deferral lasts 12 hours at most, so that either protocol can obey it.
func (s *ClassicSource) Defer(ctx context.Context, delivery *broker.Delivery, until time.Time) error {
	m := s.heldAs(delivery)
	if s.takeBackIfExpired(m) {
		return nil
	}
	wait := min(time.Until(until), longestInvisible)
	err := m.tenure.puller.sendLater(ctx, m.record, time.Now().Add(wait+time.Millisecond))
	if err == nil {
		s.Ack(ctx, []*broker.Delivery{delivery})
	}
	return err
}

func (p *puller) sendLater(ctx context.Context, r remoting.Record, until time.Time) error {
	b, err := p.findBroker()
	if err != nil {
		return err
	}
	r = forRewriting(r)
	r.Properties[notBeforeProperty] = strconv.FormatInt(until.UnixMilli(), 10)
	return b.Queue(r.Queue).SendLater(ctx, p.reader.Group, r, time.Until(until))
}

// Reject implements broker.Source.
func (s *ClassicSource) Reject(ctx context.Context, delivery *broker.Delivery, reason string) (string, error) {
	m := s.heldAs(delivery)
	if s.takeBackIfExpired(m) {
		return "", errLockLost
	}
	where, err := s.writeLetter(ctx, delivery, m.group, reason, func(ctx context.Context) error {
		b, err := m.tenure.puller.findBroker()
		if err != nil {
			return err
		}
		r := forRewriting(m.record)
		r.Properties[originProperty] = s.options.Topic
		return b.SendDead(ctx, s.options.Group, r)
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", where, err)
	}
	s.Ack(ctx, []*broker.Delivery{delivery})
	return where, nil
}

// SentAt returns when the broker stored a message that the lane holds. The message's own Timestamp may be earlier.
func (s *ClassicSource) SentAt(delivery *broker.Delivery) time.Time {
	return s.heldAs(delivery).record.Stored
}

// PrepareRedrive implements broker.Redriver. With the group's offsets stored, it is known which letters the broker deletes
// while they wait.
func (s *ClassicSource) PrepareRedrive(ctx context.Context) error {
	if s.options.DeadLetterTopic == "" {
		return nil
	}
	return s.pin(ctx, s.options.DeadLetterTopic)
}

// Redrive implements broker.Redriver.
func (s *ClassicSource) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) error {
	return s.TakeDeadLetters(ctx, broker.Taking{Count: n}, report)
}
