package rocketmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

const (
	maxBatchBytes = 1 << 20
	// detourTime is how long after its start a call may still try another broker. Later, the messages' tokens are stale,
	// and their window may have closed.
	detourTime = 250 * time.Millisecond
)

// ClassicSink sends batches straight to the brokers of one topic. It must be opened before use, and closed after.
type ClassicSink struct {
	Grouping

	cluster remoting.Cluster
	topic   string
	route   *remoting.Route
	sick    sickList
	calls   atomic.Uint32
}

var _ interface {
	broker.BatchSink
	broker.Router
} = (*ClassicSink)(nil)

// ClassicSink returns a sink for a topic. The endpoint's Protocol must be Classic.
func (p *Pool) ClassicSink(endpoint Endpoint, topic string) *ClassicSink {
	return &ClassicSink{
		cluster: endpoint.cluster(&p.admin, ""), topic: topic,
		sick: sickList{log: p.log.With("topic", topic), brokers: make(map[string]*avoidance)},
	}
}

// Open implements broker.Opener. It fails unless the topic exists.
func (s *ClassicSink) Open(ctx context.Context) (err error) {
	if s.route == nil {
		s.route, err = s.cluster.Watch(ctx, s.topic)
	}
	return err
}

// Close implements io.Closer.
func (s *ClassicSink) Close() error {
	s.route.Close()
	return nil
}

// Route implements broker.Router. Only a message with a group is bound to one broker.
func (s *ClassicSink) Route(message *broker.Message) string {
	group := storedGroup(s.groupOf(message))
	if group == "" || s.route == nil || len(s.route.Brokers()) == 1 {
		return ""
	}
	queues := writableQueues(s.route.Brokers())
	if len(queues) == 0 {
		return ""
	}
	return "broker " + queues[queueIndex(group, len(queues))].Broker().Name
}

// outgoing is a message on its way to a broker.
type outgoing struct {
	record remoting.Record
	group  string
	// sourceQueue is set for a message that must follow the others from its queue of the buffer.
	sourceQueue string
	err         error
}

// Send implements broker.Sink.
func (s *ClassicSink) Send(ctx context.Context, message *broker.Message) (string, error) {
	receipt := s.SendBatch(ctx, []*broker.Message{message})[0]
	return receipt.ID, receipt.Err
}

// SendBatch implements broker.BatchSink.
func (s *ClassicSink) SendBatch(ctx context.Context, messages []*broker.Message) []broker.Receipt {
	now := time.Now()
	all := make([]*outgoing, len(messages))
	for i, m := range messages {
		regrouped := *m
		regrouped.OrderKey = s.groupOf(m)
		stored := classicDialect.encodeWithBorn(&regrouped)
		all[i] = &outgoing{record: stored.record(newMessageID(now), now), group: stored.group}
		if m.InQueueOrder() && !s.IgnoreGroup {
			all[i].sourceQueue = m.Sequence
		}
	}
	s.send(ctx, all)
	receipts := make([]broker.Receipt, len(all))
	for i, m := range all {
		receipts[i].Err = m.err
		if m.err == nil {
			receipts[i].ID = m.record.Properties[remoting.IDProperty]
		}
	}
	return receipts
}

// send sets each message's error. A message without a group goes to another broker if the first has surely not stored it.
func (s *ClassicSink) send(ctx context.Context, messages []*outgoing) {
	began := time.Now()
	for _, m := range messages {
		m.err = checkSize(m.record)
	}
	messages = slices.DeleteFunc(slices.Clone(messages), func(m *outgoing) bool { return m.err != nil })
	brokers := s.route.Brokers()
	queues := writableQueues(brokers)
	if len(queues) == 0 {
		s.route.Doubt()
		setErr(messages, targetError{fmt.Errorf("topic %q has no queue that may be written: a master is down, or the topic is read-only", s.topic)})
		return
	}
	avoided, givenUp := s.sick.avoided(brokers, began)
	for len(messages) > 0 {
		s.sendOnce(ctx, newPlacement(queues, avoided, givenUp, int(s.calls.Add(1)%(1<<16))), messages)
		avoided, givenUp = s.sick.avoided(brokers, time.Now())
		messages = slices.DeleteFunc(messages, func(m *outgoing) bool {
			mayMove := m.group == "" && (m.sourceQueue == "" || len(givenUp) > 0)
			return !mayMove || !errors.Is(m.err, broker.ErrUnavailable) || !remoting.StoredNothing(m.err)
		})
		if ctx.Err() != nil || time.Since(began) > detourTime || len(avoided) == 0 {
			return
		}
	}
}

func checkSize(r remoting.Record) error {
	switch size := r.PropertyBytes(); {
	case len(r.Body) > remoting.MaxBody:
		return fmt.Errorf("%w: the body has %d bytes, and no broker takes more than %d", broker.ErrRefused, len(r.Body), remoting.MaxBody)
	case size > remoting.MaxPropertyBytes:
		return fmt.Errorf("%w: the tag, keys and properties have %d bytes as stored, with BufferBridge's own, and a broker takes %d",
			broker.ErrRefused, size, remoting.MaxPropertyBytes)
	default:
		return nil
	}
}

// sendOnce sends to all queues at once, and to each in order.
func (s *ClassicSink) sendOnce(ctx context.Context, place placement, messages []*outgoing) {
	byQueue := make(map[int][]*outgoing)
	for _, m := range messages {
		i := place.indexFor(m)
		byQueue[i] = append(byQueue[i], m)
	}
	var sends sync.WaitGroup
	for i, own := range byQueue {
		sends.Go(func() { s.sendInOrder(ctx, place.queues[i], own) })
	}
	sends.Wait()
}

// sendInOrder stops at the first failure that is the broker's, so that no message overtakes another.
func (s *ClassicSink) sendInOrder(ctx context.Context, q remoting.Queue, messages []*outgoing) {
	name := q.Broker().Name
	most := len(messages)
	for len(messages) > 0 {
		records := firstBatch(messages, most)
		began := time.Now()
		if s.sick.beginSend(name, began) {
			records = records[:1] // A sick broker may store what it does not confirm, and each retry then adds a copy.
		}
		err := q.Send(ctx, records...)
		switch {
		case err == nil:
			s.sick.endSend(name, nil, began)
		case !remoting.IsIllegal(err):
			if !errors.Is(err, context.Canceled) {
				s.sick.endSend(name, err, began)
				s.route.Doubt()
			}
			setErr(messages, targetError{fmt.Errorf("topic %q: %w", s.topic, err)})
			return
		case len(records) > 1:
			most = len(records) / 2 // The broker's limit is below the batch's size, or one message is at fault.
			continue
		default:
			err = fmt.Errorf("%w: the broker will not store this message, whose body has %d bytes: %w", broker.ErrRefused, len(records[0].Body), err)
		}
		setErr(messages[:len(records)], err)
		messages = messages[len(records):]
	}
}

// firstBatch returns the records of as many of the first messages as fit one batch. That is at least one.
func firstBatch(messages []*outgoing, most int) (records []remoting.Record) {
	size := 0
	for _, m := range messages[:min(most, len(messages))] {
		size += m.record.Size()
		if size > maxBatchBytes && len(records) > 0 {
			break
		}
		records = append(records, m.record)
	}
	return records
}

func setErr(messages []*outgoing, err error) {
	for _, m := range messages {
		m.err = err
	}
}

var (
	// idPrefix stands where the Java client has its address, its process and its class loader.
	idPrefix = func() (prefix [10]byte) {
		_, _ = rand.Read(prefix[:]) // It never fails.
		return prefix
	}()
	idCount atomic.Uint32
)

// newMessageID returns an id in the Java client's form. RocketMQ's tools read the time in it when they look it up.
func newMessageID(now time.Time) string {
	month := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, now.Location())
	return fmt.Sprintf("%X%08X%04X", idPrefix[:], now.Sub(month).Milliseconds(), idCount.Add(1)%(1<<16))
}

// classicRepublisher sends redriven messages to a buffer, with their own ids and timestamps.
type classicRepublisher struct {
	*ClassicSink
	tagFilter string
}

func (r classicRepublisher) Send(ctx context.Context, message *broker.Message) (string, error) {
	stored := classicDialect.encode(message, storedGroup(message.OrderKey))
	if stored.tag != message.Tag && r.tagFilter != "" {
		return "", errTagWouldBeSkipped
	}
	m := &outgoing{record: stored.record(message.ID, message.Timestamp), group: stored.group}
	r.send(ctx, []*outgoing{m})
	return message.ID, m.err
}
