package nsq

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

// Source reads a channel of a buffer topic, from every nsqd that has the topic. It must be opened before use, and
// closed after.
type Source struct {
	options SourceOptions
	sinks   letters.Sinks[*Sink] // for the dead-letter and divert topics

	life       context.Context // cancelled by Close, through end
	end        context.CancelFunc
	background sync.WaitGroup
	changed    chan struct{} // wakes Open or Receive

	mu            sync.Mutex
	subscriptions map[string]*subscription // by address
	servers       map[string]*server       // by address
	outages       []nsqhttp.Outage         // the nsqlookupds that do not answer
	lookupErr     error
	queue         []*lease                    // pushed by nsqd, and not yet received by the lane
	held          map[*broker.Delivery]*lease // the deliveries that the lane holds
	largest       int                         // the size of the largest recent body; halved by each Receive that returns messages
	extraReady    int                         // the argument of the last setReady
}

// NewSource returns a source for a channel. NSQ creates the channel if it is missing. It also creates a missing topic,
// unless the Endpoint has a Lookupd.
func NewSource(options SourceOptions) *Source {
	options.MessageTimeout = cmp.Or(options.MessageTimeout, defaultMessageTimeout)
	options.Log = cmp.Or(options.Log, slog.Default())
	s := &Source{
		options:       options,
		changed:       make(chan struct{}, 1),
		subscriptions: make(map[string]*subscription),
		servers:       make(map[string]*server),
		held:          make(map[*broker.Delivery]*lease),
		largest:       1 << 20,
	}
	s.life, s.end = context.WithCancel(context.Background())
	topics := append([]string{options.DeadLetterTopic, options.ReplyTopic}, options.DivertTopics...)
	s.sinks = letters.NewSinks(topics, func(topic string) *Sink {
		return NewSink(SinkOptions{Endpoint: options.Endpoint, Topic: topic, Envelope: true, MaxMessageBytes: options.MaxMessageBytes})
	})
	return s
}

// Open implements broker.Opener. It subscribes with RDY 0, so nothing is delivered yet. From then on the channel
// exists, and gets a copy of each new message.
func (s *Source) Open(ctx context.Context) error {
	s.discover(ctx)
	err := s.awaitDials(ctx)
	if err != nil {
		return err
	}
	s.background.Go(s.stayConnected)
	s.background.Go(s.touch)
	return nil
}

func (s *Source) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Close implements broker.Source. It requeues every message that is still in flight.
func (s *Source) Close() error {
	if s.life.Err() != nil {
		return nil //nolint:nilerr // It has been closed.
	}
	s.end()
	s.background.Wait()
	s.mu.Lock()
	s.setReady(0)
	leases := slices.AppendSeq(s.queue, maps.Values(s.held))
	subscriptions := slices.Collect(maps.Values(s.subscriptions))
	s.queue = nil
	s.held = nil
	s.mu.Unlock()

	for _, l := range leases {
		l.message.RequeueWithoutBackoff(0)
	}
	var closing errgroup.Group
	for _, sub := range subscriptions {
		closing.Go(sub.close)
	}
	closing.Go(s.sinks.Close)
	return closing.Wait()
}
