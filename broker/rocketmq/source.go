package rocketmq

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Source reads a buffer topic through the proxy. It must be opened before use, and closed after.
type Source struct {
	buffer

	consumer *consumer
	release  func()

	// The rest is guarded by consumer.mu.
	brokers     map[string]*pollState
	pins        map[string]pinState // by broker
	stopSurveys context.CancelFunc  // set by the first Receive
	pollsEnded  int
	ready       []*lease                    // received from the broker, and not yet returned by Receive
	inFlight    map[*broker.Delivery]*lease // returned by Receive, and not yet settled
	serial      uint64
	closed      bool
}

// Source returns a source for a topic.
func (p *Pool) Source(options SourceOptions) *Source {
	return &Source{
		buffer:   p.buffer(options),
		brokers:  make(map[string]*pollState),
		pins:     make(map[string]pinState),
		inFlight: make(map[*broker.Delivery]*lease),
	}
}

// Open implements broker.Opener. It fails unless the topics exist and the group can keep the buffer's order. It makes
// the group start at the earliest message of each queue in which it has no offset: see Pinning.
func (s *Source) Open(ctx context.Context) error {
	return s.open(ctx, s.connect)
}

func (s *Source) connect(ctx context.Context) error {
	o := s.options
	if s.consumer == nil {
		key := consumerKey{
			endpoint: o.Endpoint, topic: o.Topic, group: o.Group, filter: cmp.Or(o.TagFilter, "*"),
			await: min(max(o.Await, 5*time.Second), 20*time.Second),
		}
		c, release, err := s.pool.consumers.acquire(ctx, key, func(ctx context.Context) (*consumer, error) {
			return key.start(ctx, s.pool.log)
		})
		if err != nil {
			return err
		}
		s.consumer, s.release = c, release
	}
	c := s.consumer
	if err := c.check(ctx); err != nil {
		return err
	}
	route := c.route.Load()
	if len(route.readable) == 0 {
		return fmt.Errorf("topic %q at %s has no readable queue: give it read permission", o.Topic, o.Endpoint.Address)
	}
	if route.fifo && !c.orderly() && !o.IgnoreOrder {
		if p, err := c.peerAt(route.readable[0].address); err == nil {
			c.sendSettings(p) // so that the next Open sees a group that has been made orderly
		}
		return fmt.Errorf("topic %q is FIFO, but group %q would read it out of order: "+
			"make the group orderly (mqadmin updateSubGroup -o true), or set ignore_message_group", o.Topic, o.Group)
	}
	// A broker that is down must not block the others. Pinning is tried again before that broker is polled.
	errs := s.pinAll(ctx, route.readable)
	if len(errs) == len(route.readable) {
		return errs[0]
	}
	return nil
}

// Expired implements broker.Lender. It reports false for an ordered message. Each lease expires separately, so if the
// lane skipped an expired message, the next one of its order could overtake it.
func (s *Source) Expired(delivery *broker.Delivery) bool {
	if delivery.OrderKey != "" || delivery.Partition != "" {
		return false
	}
	return s.leaseOf(delivery).expired()
}

func (s *Source) leaseOf(delivery *broker.Delivery) *lease {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	return s.inFlight[delivery]
}

// Ack implements broker.Source.
func (s *Source) Ack(ctx context.Context, deliveries []*broker.Delivery) []error {
	return s.consumer.ack(ctx, s.settle(deliveries...))
}

// Defer implements broker.Source. The broker hides a message for 12 hours at most.
func (s *Source) Defer(ctx context.Context, delivery *broker.Delivery, until time.Time) error {
	return s.settle(delivery)[0].giveBack(ctx, until)
}

// settle removes deliveries from the set in flight, so that Close does not give them back. It returns their leases.
func (s *Source) settle(deliveries ...*broker.Delivery) []*lease {
	s.consumer.mu.Lock()
	defer s.consumer.mu.Unlock()
	leases := make([]*lease, len(deliveries))
	for i, d := range deliveries {
		leases[i] = s.inFlight[d]
		delete(s.inFlight, d)
	}
	return leases
}

// Close implements broker.Source. It does not wait for polls that are still open: the pool does that.
func (s *Source) Close() error {
	if c := s.consumer; c != nil {
		c.mu.Lock()
		leases := slices.SortedFunc(maps.Values(s.inFlight), func(a, b *lease) int { return cmp.Compare(a.serial, b.serial) })
		s.abandonAll(append(leases, s.ready...))
		for _, state := range s.brokers {
			c.strayPolls += state.open
		}
		s.inFlight = nil
		s.ready = nil
		s.brokers = nil
		s.closed = true
		if s.stopSurveys != nil {
			s.stopSurveys()
		}
		c.mu.Unlock()
		s.release()
	}
	return s.sinks.Close()
}
