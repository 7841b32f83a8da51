package rocketmq

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// pollState is the state of a source's polls of one broker.
type pollState struct {
	open     int   // the number of open polls
	extra    int   // how many polls may be open beyond idlePolls
	asked    int   // how many messages the open polls have asked for
	err      error // the result of the last poll
	failedAt time.Time
}

// idlePolls is how many polls are kept open on a broker that has no backlog. Each poll that comes back full allows one
// more, and any other poll one fewer. The number is kept low because a poll that is still open when the window closes
// may yet take messages.
const idlePolls = 2

// largeBody is the body size above which more polls would use more memory without being faster.
const largeBody = 64 << 10

// failedBrokerBackoff keeps a broker that fails at once from being polled in a tight loop while the others are healthy.
const failedBrokerBackoff = time.Second

// Receive implements broker.Source. It keeps polls open on every broker, and returns when the first of them ends. The
// other polls serve the next call. It fails only if every broker is failing, or with a broker.LostError.
func (s *Source) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	c := s.consumer
	c.mu.Lock()
	defer c.mu.Unlock()

	s.startSurveys()
	if loss := c.takeLoss(); loss != nil {
		return nil, loss
	}
	brokers := c.route.Load().readable
	s.ready = append(s.ready, c.adopt()...)
	s.startPolls(brokers, n-len(s.ready))
	ended := s.pollsEnded
	for len(s.ready) == 0 {
		if s.pollsEnded != ended || len(brokers) == 0 {
			return nil, s.failure(brokers)
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-changed:
		}
		c.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if len(s.ready) == 0 {
			s.ready = c.adopt()
		}
	}
	return s.deliver(min(n, len(s.ready))), nil
}

// deliver moves the first n ready messages to the set in flight, and returns their deliveries.
func (s *Source) deliver(n int) []*broker.Delivery {
	deliveries := make([]*broker.Delivery, n)
	for i, l := range s.ready[:n] {
		d := l.Delivery // A copy: the lease keeps the original, in case another source adopts it.
		l.unordered = s.options.IgnoreOrder
		if l.unordered {
			d.OrderKey, d.Sequence = "", ""
		}
		s.serial++
		l.serial = s.serial
		deliveries[i] = &d
		s.inFlight[&d] = l
	}
	s.ready = slices.Delete(s.ready, 0, n)
	return deliveries
}

// startPolls asks each broker for all n messages, because it is not known which brokers have any.
func (s *Source) startPolls(brokers []brokerRoute, n int) {
	batch := min(max(s.options.BatchSize, 1), maxBatchSize)
	if s.options.Defers && s.consumer.orderly() {
		batch = min(batch, deferringBatchSize, max(s.consumer.allowedAttempts()/2, 1))
	}
	allFailing := s.failure(brokers) != nil
	for _, b := range brokers {
		if s.brokers[b.name] == nil {
			s.brokers[b.name] = new(pollState)
		}
		state := s.brokers[b.name]
		if state.err != nil && !allFailing && time.Since(state.failedAt) < failedBrokerBackoff {
			continue
		}
		for state.open < min(idlePolls+state.extra, max(s.options.Polls, 1)) && state.asked < n {
			size := min(batch, n-state.asked)
			if state.open > 0 && size < batch/2 {
				break // not worth a call of its own
			}
			state.open++
			state.asked += size
			s.consumer.background.Go(func() { s.poll(b, state, size) })
		}
	}
}

func (s *Source) poll(from brokerRoute, state *pollState, size int) {
	c := s.consumer
	leases, err := s.pinOrReceive(from, size)

	c.mu.Lock()
	defer c.mu.Unlock()
	if s.closed {
		c.strayPolls--
		c.abandon(leases)
		c.notify()
		return
	}
	state.open--
	state.asked -= size
	switch {
	case slices.ContainsFunc(leases, func(l *lease) bool { return len(l.Body) > largeBody }):
		state.extra = 0
	case len(leases) == size:
		state.extra = min(state.extra+1, s.options.Polls)
	default:
		state.extra = max(state.extra-1, 0)
	}
	state.err = err
	if err != nil {
		state.failedAt = time.Now()
		if s.failure(c.route.Load().readable) == nil {
			c.log.Warn("cannot receive from one of the buffer's brokers", "broker", from.name, "error", err)
		}
	}
	s.ready = append(s.ready, leases...)
	s.pollsEnded++
	c.notify()
}

// pinOrReceive pins the group on a broker that has joined or come back since the source was opened, and polls any other
// broker. It never does both in one call, because pinning can take long enough for the window to close.
func (s *Source) pinOrReceive(from brokerRoute, size int) ([]*lease, error) {
	if s.needsPin(from.name) {
		return nil, s.pin(s.consumer.life, from, s.mustPinNewcomer())
	}
	return s.consumer.receive(from, size, s.options.Invisible)
}

// failure returns an error if the last poll of every broker failed, or if there is no broker. Otherwise it returns nil.
func (s *Source) failure(brokers []brokerRoute) error {
	err := errors.New("the topic has no readable queue")
	for _, b := range brokers {
		state := s.brokers[b.name]
		if state == nil || state.err == nil {
			return nil
		}
		err = state.err
	}
	return err
}
