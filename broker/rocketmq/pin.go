package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// The first poll of a queue in which the group has no offset can store one at the last message, and skip the rest for
// good. So a source pins its group first: in each such queue, it stores the offset of the earliest message.

// Pinning says whether a source makes its group start at the earliest message of each queue in which it has no offset.
// That needs a name server, or the proxy's remoting port.
type Pinning int

const (
	// PinOrHold receives nothing from a broker where the group cannot be pinned, unless the source is Prepared.
	PinOrHold Pinning = iota
	// PinIfPossible goes on where the group cannot be pinned. A new group may then skip what the topic already has.
	PinIfPossible
	// PinNever leaves it to the broker where a new group starts.
	PinNever
)

// optionalPinTimeout is the longest that a source tries to pin its group if it may go on without that.
const optionalPinTimeout = 2 * time.Second

// pinState is how far a source has come with one broker.
type pinState int

const (
	untried  pinState = iota
	unpinned          // Pinning has failed, and the source may poll all the same.
	polled            // Pinning has failed, and a poll has stored the offsets.
	pinned            // The group has an offset in every queue.
)

// pinAll pins the group on all the brokers concurrently, and returns an error for each broker that must not be polled.
func (s *Source) pinAll(ctx context.Context, brokers []brokerRoute) []error {
	errs := make([]error, len(brokers))
	required := s.mustPin()
	var all sync.WaitGroup
	for i, b := range brokers {
		all.Go(func() { errs[i] = s.pin(ctx, b, required) })
	}
	all.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func (s *Source) mustPin() bool { return s.options.Pinning == PinOrHold && !s.options.Prepared }

// mustPinNewcomer is mustPin for a broker that has joined the route since the source was opened. The group may well have
// no offsets there. So it must be pinned even by a source that is Prepared, if the others could be.
func (s *Source) mustPinNewcomer() bool {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	states := slices.Collect(maps.Values(s.pins))
	return s.mustPin() || !slices.Contains(states, unpinned) && !slices.Contains(states, polled)
}

func (s *Source) pinStateOf(broker string) pinState {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	return s.pins[broker]
}

func (s *Source) setPinState(broker string, state pinState) {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	s.pins[broker] = state
}

func (s *Source) needsPin(broker string) bool {
	return s.options.Pinning != PinNever && s.pinStateOf(broker) == untried
}

// pin must succeed before the first poll of a broker.
func (s *Source) pin(ctx context.Context, b brokerRoute, required bool) error {
	if !s.needsPin(b.name) {
		return nil
	}
	timeout := optionalPinTimeout
	if required {
		timeout = callTimeout
	}
	err := s.survey(ctx, b, timeout)
	switch {
	case err == nil:
		s.setPinState(b.name, pinned)
	case required || ctx.Err() != nil:
		return s.notPinned(err)
	default:
		s.consumer.log.Warn("cannot check the group's offsets, so a new queue's messages may be skipped, and deleted ones go unnoticed",
			"topic", s.options.Topic, "broker", b.name, "error", err)
		s.setPinState(b.name, unpinned)
	}
	return nil
}

// notPinned says why nothing is received, and what the user can choose.
func (s *Source) notPinned(cause error) error {
	o := s.options
	if o.AdminAddress != "" {
		return fmt.Errorf("pin group %q to the earliest message (correct admin_address, or remove it): %w", o.Group, cause)
	}
	return fmt.Errorf("nothing is received, since group %q could skip what %s already has: %w. "+
		"Or set accept_skipped_backlog: true, if the group has read the topic before or nothing waits", o.Group, o.Topic, cause)
}

// adminBroker finds a broker of the gRPC route in the route that the name server or the remoting port gives.
func (s *Source) adminBroker(ctx context.Context, want brokerRoute) (remoting.Broker, error) {
	cluster := s.admin()
	brokers, err := cluster.Brokers(ctx, s.options.Topic)
	if err != nil {
		return remoting.Broker{}, err
	}
	i := slices.IndexFunc(brokers, func(b remoting.Broker) bool { return b.Name == want.name && b.Queues >= want.queues })
	if i < 0 {
		return remoting.Broker{}, fmt.Errorf("the proxy has %d queues of topic %q on %s, and the remoting route from %s does not: "+
			"the broker is down, or the two belong to different clusters", want.queues, s.options.Topic, want.name, cluster.Address())
	}
	return brokers[i], nil
}

// Prepare implements broker.Preparer. It pins the group on every broker. Where that fails and need not succeed, it polls
// the broker once. That stores offsets for all its queues, so nothing published later is skipped.
func (s *Source) Prepare(ctx context.Context) error {
	c := s.consumer
	brokers := c.route.Load().readable
	err := errors.Join(s.pinAll(ctx, brokers)...)
	if err != nil {
		return err
	}
	// Each poll may use one of a message's delivery attempts, so a retry skips the brokers that have already answered.
	brokers = slices.DeleteFunc(slices.Clone(brokers), func(b brokerRoute) bool { return s.hasOffsetsOn(b.name) })
	results := make(chan error, len(brokers))
	for _, b := range brokers {
		c.background.Go(func() {
			leases, err := c.receive(b, 1, s.options.Invisible)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.abandon(leases)
			if err == nil {
				s.pins[b.name] = polled
			}
			results <- err
		})
	}
	var errs []error
	for range brokers {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-results:
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (s *Source) hasOffsetsOn(broker string) bool {
	state := s.pinStateOf(broker)
	return state == pinned || state == polled
}
