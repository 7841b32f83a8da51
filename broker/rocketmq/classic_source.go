package rocketmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/logs"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// ClassicSource pulls from the brokers of a buffer topic. It must be opened before use, and closed after.
//
// A queue belongs to one lane, by its name alone, so lanes need not know of each other. Each queue has a puller
// (classic_puller.go), which reads it during a tenure (classic_tenure.go): the time for which it holds the queue's lock.
type ClassicSource struct {
	buffer
	tags  []string
	route *remoting.Route

	life       context.Context // cancelled by Close, through end
	end        context.CancelFunc
	background sync.WaitGroup

	mu      logs.Monitor
	pullers map[string]*puller // by the queue's name
	// assignedAt is when the pullers were last matched with the route.
	assignedAt time.Time
	held       map[*broker.Delivery]*pulledMessage // the deliveries that the lane holds
	// maxRequested is the most messages that one call of Receive has asked for.
	maxRequested int
	losses       []*broker.LostError
	// closeErrs has an error for each queue whose last offset could not be committed.
	closeErrs []error
}

var _ interface {
	broker.Lender
	broker.FaultReporter
	broker.Preparer
	broker.Redriver
	broker.DeadLetterStore
	broker.Searcher
	broker.Diverter
	broker.Replier
} = (*ClassicSource)(nil)

// ClassicSource returns a source for a topic. The endpoint's Protocol must be Classic.
func (p *Pool) ClassicSource(options SourceOptions) *ClassicSource {
	options.Lane.ID = cmp.Or(options.Lane.ID, rand.Text())
	options.Lane.Count = max(options.Lane.Count, 1)
	s := &ClassicSource{
		buffer: p.buffer(options), tags: tagsOf(options.TagFilter),
		pullers: make(map[string]*puller), held: make(map[*broker.Delivery]*pulledMessage),
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Open implements broker.Opener. It fails unless the topics exist. It takes no lock, since an earlier lane may still run.
func (s *ClassicSource) Open(ctx context.Context) error {
	return s.open(ctx, func(ctx context.Context) (err error) {
		if s.route == nil {
			s.route, err = s.admin().Watch(ctx, s.options.Topic)
		}
		if err == nil && len(readableQueues(s.route.Brokers())) == 0 {
			s.route.Doubt()
			return fmt.Errorf("topic %q at %s has no readable queue: give it read permission", s.options.Topic, s.options.Endpoint.Address)
		}
		return err
	})
}

// Prepare implements broker.Preparer.
func (s *ClassicSource) Prepare(ctx context.Context) error { return s.pin(ctx, s.options.Topic) }

func (s *ClassicSource) pin(ctx context.Context, topic string) error {
	brokers, err := s.admin().Brokers(ctx, topic)
	for _, b := range brokers {
		err = errors.Join(err, b.Pin(ctx, s.options.Group))
	}
	return err
}

const receiveWait = 3 * time.Second

// Receive implements broker.Source. It fails only if every queue of the lane is failing, or with a broker.LostError.
func (s *ClassicSource) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxRequested = max(s.maxRequested, n)
	waiting, cancel := context.WithTimeout(ctx, receiveWait)
	defer cancel()
	for waiting.Err() == nil {
		s.assignQueues()
		if len(s.losses) > 0 {
			loss := s.losses[0]
			s.losses = s.losses[1:]
			return nil, loss
		}
		if deliveries := s.take(n); len(deliveries) > 0 {
			return deliveries, nil
		}
		if err := s.outage(); err != nil {
			return nil, err
		}
		s.mu.Await(waiting)
	}
	return nil, ctx.Err()
}

// assignQueues starts a puller for each of the lane's queues that has none. It must be called with s.mu held.
func (s *ClassicSource) assignQueues() {
	if time.Since(s.assignedAt) < time.Second || s.life.Err() != nil {
		return
	}
	s.assignedAt = time.Now()
	isOurs := func(q remoting.Queue) bool { return spread(q.String(), s.options.Lane.Count) == s.options.Lane.Index }
	for _, b := range s.route.Brokers() {
		for id := range b.Queues {
			if b.IsReadable && isOurs(b.Queue(id)) {
				s.startPuller(b, queuePlace{broker: b.Name, id: id})
			}
		}
		if b.IsReadable && isOurs(b.Queue(0)) {
			for i := range b.RetryQueues(s.options.Group) {
				s.startPuller(b, queuePlace{broker: b.Name, id: i, isRetry: true})
			}
		}
	}
}

func (s *ClassicSource) startPuller(b remoting.Broker, place queuePlace) {
	name := place.on(b, s.options.Group).String()
	if s.pullers[name] != nil {
		return
	}
	p := &puller{source: s, queuePlace: place, name: name, reader: remoting.Reader{Group: s.options.Group}}
	s.pullers[name] = p
	s.background.Go(func() { p.run(s.life) })
}

// take lends up to n messages to the lane, first from the queues of which it holds the fewest. It must be called with
// s.mu held.
func (s *ClassicSource) take(n int) (deliveries []*broker.Delivery) {
	var tenures []*tenure
	now := time.Now()
	for _, p := range s.pullers { // The map's random order gives each queue its turn.
		if p.tenure != nil && p.tenure.isValid(now) {
			tenures = append(tenures, p.tenure)
		}
	}
	slices.SortStableFunc(tenures, func(a, b *tenure) int { return a.lent - b.lent })
	room := logs.NewRoom(s.maxRequested, len(tenures), len(s.held))
	bytes := 0
	for _, t := range tenures {
		for ; len(t.ready) > 0 && len(deliveries) < n && room.Admits(t.lent) && bytes < maxReadyBytes; room.Fill() {
			m := t.lend()
			s.held[m.Delivery] = m
			deliveries = append(deliveries, m.Delivery)
			bytes += len(m.Body)
		}
	}
	if len(deliveries) > 0 {
		s.mu.Notify()
	}
	return deliveries
}

// outage returns an error if none of the lane's queues can be read. It must be called with s.mu held.
func (s *ClassicSource) outage() (err error) {
	for _, p := range s.pullers {
		switch {
		case p.isRetry:
		case p.fault() == nil:
			return nil
		default:
			err = fmt.Errorf("queue %s: %w", p.name, p.fault())
		}
	}
	return err
}

// Faults implements broker.FaultReporter. It names each broker once. In an outage it names none, since Receive fails then.
func (s *ClassicSource) Faults() (faults []broker.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outage() != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.pullers)) {
		p := s.pullers[name]
		part := "broker " + p.broker
		if p.fault() != nil && !slices.ContainsFunc(faults, func(f broker.Fault) bool { return f.Part == part }) {
			faults = append(faults, broker.Fault{Part: part, Err: fmt.Errorf("queue %s: %w", name, p.fault())})
		}
	}
	return faults
}

// Close implements broker.Source. It commits the offsets, and releases the locks.
func (s *ClassicSource) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.background.Wait()
	s.route.Close()
	return errors.Join(errors.Join(s.closeErrs...), s.sinks.Close())
}
