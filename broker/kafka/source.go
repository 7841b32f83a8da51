package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/internal/logs"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// Source reads a buffer topic as one member of a consumer group. It must be opened before use, and closed after.
type Source struct {
	options SourceOptions
	sinks   letters.Sinks[*Sink] // for the dead-letter, defer and divert topics

	// deferTopics are read for deferred records, which are written to deferTo. Open adds those of earlier configs.
	deferTopics []string
	deferTo     string

	// seekable is true if the topic is a buffer, whose offsets `seek` can move. It is false in a redrive.
	seekable bool

	// admin makes the metadata and offset requests. It is a separate client because a request that times out closes
	// its connection, and that must not be one of the group's connections.
	admin        *kgo.Client
	keepsOffsets bool // The cluster accepts a retention with each commit.

	client       *kgo.Client // nil unless the group is joined; written with mu held
	disconnect   context.CancelFunc
	stopFetching context.CancelFunc // nil unless the source is fetching
	stopIdling   context.CancelFunc // to be called, with mu held, when the assigned partitions change
	commitWanted chan struct{}
	life         context.Context // cancelled by Close, through end
	end          context.CancelFunc
	background   sync.WaitGroup
	committing   sync.Mutex
	anyLeaving   atomic.Bool // Some partition began to leave while it had records in flight.
	longIdle     atomic.Bool // The last long fetch ended with no record and no fault.

	mu              logs.Monitor
	partitions      map[partitionKey]*partition
	held            map[*broker.Delivery]*inFlightRecord // the deliveries that the lane holds
	pendingRewrites []*inFlightRecord                    // deferred records that must move to another tier
	maxRequested    int                                  // the most messages that one call of Receive has asked for
	served          int64                                // counts the deliveries
	finishedBits    int                                  // a commit's room for finished records
	fault           error                                // returned once, by the next Receive
	outage          error                                // returned by every Receive that has nothing else to return
	lost            *broker.LostError
	// repeats counts the records that will be redelivered: they were finished, but their partition was dropped before
	// their offsets were committed.
	repeats int64

	// layouts has each topic as this member first saw it.
	layouts map[string]kafkaapi.Layout
	// outdated makes the next Receive leave the group and join it with a new client. It is set when a topic was deleted
	// and created again, or when a partition never got its position.
	outdated bool
	// unknownIDs has the topics for which a fetch failed because the cluster does not know the topic id.
	unknownIDs map[string]bool
	topicErrs  map[string]error

	commitFailures, rewriteFailures failureStreak
}

// NewSource returns a source for a topic.
func NewSource(options SourceOptions) *Source {
	options.Ordering = cmp.Or(options.Ordering, ByPartition)
	options.CommitInterval = cmp.Or(options.CommitInterval, defaultCommitInterval)
	options.HandoverWait = cmp.Or(options.HandoverWait, handoverWait)
	options.Log = cmp.Or(options.Log, slog.Default())
	s := &Source{
		options:      options,
		seekable:     true,
		finishedBits: kafkaapi.FinishedBits,
		stopIdling:   func() {},
		commitWanted: make(chan struct{}, 1),
		partitions:   make(map[partitionKey]*partition),
		held:         make(map[*broker.Delivery]*inFlightRecord),
		layouts:      make(map[string]kafkaapi.Layout),
		unknownIDs:   make(map[string]bool),
		topicErrs:    make(map[string]error),
	}
	if options.DeferTopic != "" {
		s.deferTo = options.DeferTopic
		s.deferTopics = []string{options.DeferTopic}
	}
	s.life, s.end = context.WithCancel(context.Background())
	topics := append([]string{options.DeadLetterTopic, options.DeferTopic, options.ReplyTopic}, options.DivertTopics...)
	s.sinks = letters.NewSinks(topics, func(topic string) *Sink {
		sink := NewSink(options.Endpoint, topic)
		sink.preassigned = topic == options.DeferTopic
		return sink
	})
	return s
}

// Open implements broker.Opener. It fails unless the topics exist.
func (s *Source) Open(ctx context.Context) error {
	o := s.options
	err := s.connect(ctx)
	if err != nil {
		return err
	}
	var opening errgroup.Group
	keys := map[string]string{o.DeadLetterTopic: "dead_letter_topic", o.DeferTopic: "defer_topic"}
	for topic, sink := range s.sinks {
		opening.Go(func() error {
			if err := sink.Open(ctx); err != nil {
				return fmt.Errorf("%s: %w", cmp.Or(keys[topic], "divert_topic"), err)
			}
			return nil
		})
	}
	if err := opening.Wait(); err != nil {
		return err
	}
	deferSink := s.sinks[o.DeferTopic]
	if deferSink != nil && deferSink.partitions() < kafkaapi.MinDeferPartitions {
		return fmt.Errorf("give the defer_topic, %q, at least %d partitions: each holds waits of one length",
			o.DeferTopic, kafkaapi.MinDeferPartitions)
	}
	s.adoptFormerDeferTopics(ctx)
	if o.JoinEarly && !groupIsActive(ctx, s.admin, o.Group) {
		return s.join()
	}
	return nil
}

// connect creates the admin client, checks that the buffer exists, and finds out whether commits can carry a retention.
func (s *Source) connect(ctx context.Context) (err error) {
	if s.admin == nil {
		s.admin, err = s.options.Endpoint.NewClient()
		if err != nil {
			return err
		}
	}
	_, err = kafkaapi.Describe(ctx, s.admin, s.options.Topic)
	if err != nil {
		return err
	}
	keepsOffsets, err := kafkaapi.TakesOffsetRetention(ctx, s.admin)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepsOffsets = keepsOffsets
	return nil
}

// Ack implements broker.Source. The offsets are committed later.
func (s *Source) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := make([]error, len(deliveries))
	for i, d := range deliveries {
		entry := s.held[d]
		entry.finish()
		if entry.from.gone.Load() {
			errs[i] = entry.from.errGone()
		}
		delete(s.held, d)
	}
	s.mu.Notify()
	return errs
}

// Expired implements broker.Lender. A delivery has expired once the group wants its partition for another member. The
// handover waits for it, so the Ack of a send that has begun still counts.
func (s *Source) Expired(delivery *broker.Delivery) bool {
	return s.anyLeaving.Load() && s.inFlightOf(delivery).from.leaving.Load()
}

// release takes back a delivery that has expired, and leaves it to the partition's next member. It returns an error
// that wraps broker.ErrExpired.
func (s *Source) release(delivery *broker.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.held[delivery].from
	p.lent--
	delete(s.held, delivery)
	s.mu.Notify()
	return p.errGone()
}

func (p *partition) errGone() error {
	return fmt.Errorf("partition %s has gone to another lane: %w", p.name, broker.ErrExpired)
}

func (s *Source) inFlightOf(delivery *broker.Delivery) *inFlightRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[delivery]
}

// Close implements broker.Source. It commits the offsets and leaves the group. It returns an error if finished messages
// could not be committed, and so will be redelivered.
func (s *Source) Close() (err error) {
	if s.life.Err() != nil {
		return nil //nolint:nilerr // It has been closed before.
	}
	s.end()
	if s.client != nil {
		err = s.leave()
	}
	if s.admin != nil {
		s.admin.Close()
	}
	return errors.Join(err, s.sinks.Close())
}
