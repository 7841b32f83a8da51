package nsq

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"github.com/bufferbridge/bufferbridge/broker"
)

// lease is a message that is in flight to this source.
type lease struct {
	broker.Delivery
	message *gonsq.Message
	from    *subscription
	since   time.Time
}

// expired reports whether nsqd will redeliver the message: its connection is dead, or the source has already requeued
// it.
func (l *lease) expired() bool { return l.from.dead.Load() || l.message.HasResponded() }

const (
	receiveWait = 2 * time.Second
	// readyBytes bounds how many bytes one nsqd may push ahead of the lane. It is turned into an RDY count by the size
	// of recent bodies.
	readyBytes = 16 << 20
	// longestLease is a little under nsqd's default --max-msg-timeout. After that timeout, nsqd redelivers a message
	// however often it is touched.
	longestLease = 14 * time.Minute
)

// arrived queues a message that nsqd has pushed. It runs on the connection's read goroutine.
func (s *Source) arrived(from *subscription, m *gonsq.Message) {
	l := &lease{message: m, from: from, since: time.Now()}
	l.Delivery = broker.Delivery{
		Message: broker.Message{ID: string(m.ID[:]), Body: m.Body, Timestamp: time.Unix(0, m.Timestamp)},
		Attempt: int(m.Attempts),
		Movable: true,
		// The id alone does not identify a message. Two nsqds with the same --node-id can issue the same id, and so can
		// one nsqd whose clock was set back during a restart.
		Location: from.address + "/" + strconv.FormatInt(m.Timestamp, 10),
	}
	if s.options.Envelope {
		l.Defect = unseal(&l.Message)
	} else {
		unlabel(&l.Message)
	}
	s.mu.Lock()
	closed := s.life.Err() != nil
	if !closed {
		s.queue = append(s.queue, l)
		s.largest = max(s.largest, len(m.Body))
		if s.readyLimit() < s.extraReady {
			s.setReady(s.readyLimit())
		}
	}
	s.mu.Unlock()
	s.notify()
	if closed {
		m.RequeueWithoutBackoff(0)
	}
}

// Receive implements broker.Source.
func (s *Source) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	timeout := time.After(receiveWait)
	for ctx.Err() == nil {
		deliveries, err := s.take(n)
		if len(deliveries) > 0 || err != nil {
			return deliveries, err
		}
		select {
		case <-ctx.Done():
		case <-s.changed:
		case <-timeout:
			return nil, nil
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setReady(0)
	return nil, ctx.Err()
}

func (s *Source) take(n int) ([]*broker.Delivery, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setReady(min(n, s.readyLimit()))
	deliveries := make([]*broker.Delivery, min(n, len(s.queue)))
	if len(deliveries) == 0 {
		return nil, s.failure()
	}
	for i, l := range s.queue[:len(deliveries)] {
		deliveries[i] = &l.Delivery
		s.held[&l.Delivery] = l
		l.from.held++
	}
	s.queue = slices.Delete(s.queue, 0, len(deliveries))
	s.largest /= 2
	return deliveries, nil
}

// readyLimit returns how many messages of the largest recent size fit in readyBytes, plus one. It must be called with
// s.mu held.
func (s *Source) readyLimit() int { return 1 + readyBytes/max(s.largest, 1) }

// setReady sets each nsqd's RDY to the number of its messages that the lane holds, plus extraReady. Every nsqd gets the
// whole of extraReady, because the source cannot know which of them has messages. If extraReady is 0, every RDY is 0.
// It must be called with s.mu held.
func (s *Source) setReady(extraReady int) {
	s.extraReady = extraReady
	for _, sub := range s.subscriptions {
		count := 0
		if extraReady > 0 {
			count = min(sub.held+extraReady, int(sub.conn.MaxRDY()))
		}
		if count != sub.ready && !sub.dead.Load() {
			sub.ready = count
			_ = sub.conn.WriteCommand(gonsq.Ready(count)) // A write error also goes to the subscription's OnIOError.
		}
	}
}

// touch renews the leases of in-flight messages until the source is closed. A message that is close to
// --max-msg-timeout is requeued instead. It then counts as expired, so that this lane does not send it while nsqd
// redelivers it.
func (s *Source) touch() {
	ticks := time.Tick(min(s.options.MessageTimeout/4, 30*time.Second))
	for {
		select {
		case <-s.life.Done():
			return
		case <-ticks:
		}
		s.mu.Lock()
		leases := slices.AppendSeq(slices.Clone(s.queue), maps.Values(s.held))
		s.queue = slices.DeleteFunc(s.queue, (*lease).expired)
		s.mu.Unlock()
		for _, l := range leases {
			age := time.Since(l.since)
			switch {
			case age > longestLease || l.from.dead.Load():
				// go-nsq does not release a dead connection until each of its messages is finished or requeued.
				l.message.RequeueWithoutBackoff(0)
			case age > s.options.MessageTimeout/4:
				l.message.Touch()
			}
		}
	}
}
