package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/mqadmin"
)

// deadLetterSource returns a source for a topic of dead letters. It reads as the buffer's own group, so no other group
// has to be set up.
func (s *Source) deadLetterSource(topic string) *Source {
	options := s.options
	options.Topic = topic
	options.TagFilter = ""
	options.DeadLetterTopic = ""
	options.DivertTopics = nil
	options.IgnoreOrder = false
	options.Defers = false
	options.Await = 0
	options.BatchSize = maxBatchSize
	options.Polls = 1
	if topic == s.groupQueue() {
		options.Pinning = PinOrHold
		options.Prepared = false
	} else if options.AdminAddress == "" {
		options.Pinning = PinIfPossible // Where that fails, PrepareRedrive has stored the offsets with a poll.
	}
	return s.pool.Source(options)
}

// PrepareRedrive implements broker.Redriver. With an AdminAddress it does nothing, because Redrive then pins the group.
func (s *Source) PrepareRedrive(ctx context.Context) error {
	if s.options.DeadLetterTopic == "" || s.options.AdminAddress != "" {
		return nil
	}
	dead := s.deadLetterSource(s.options.DeadLetterTopic)
	defer dead.Close()
	if err := dead.Open(ctx); err != nil {
		return err
	}
	return dead.Prepare(ctx)
}

// Redrive implements broker.Redriver. It reads the dead-letter topic, and then the group's own dead-letter queue.
func (s *Source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) error {
	o := s.options
	buffer := s.bufferPublisher()
	defer buffer.Close()
	var progress broker.Redriven
	r := letters.NewRedrive(broker.SinkFunc(buffer.publish), s.owner(), n, func(latest broker.Redriven) {
		progress = latest
		report(latest)
	})
	r.Restore = restored
	r.Keep = keepLetter
	if err := buffer.Open(ctx); err != nil {
		return err
	}
	var sources []broker.Source
	queue := &groupQueueReader{ignoreOrder: o.IgnoreOrder}
	for _, topic := range s.deadLetterTopics() {
		dead := s.deadLetterSource(topic)
		defer dead.Close()
		err := dead.Open(ctx)
		switch {
		case topic == s.groupQueue() && errors.Is(err, errNoTopic):
			// The broker creates this topic with the first dead letter, so there has been none.
		case topic == s.groupQueue() && errors.Is(err, mqadmin.ErrNoAccess):
			// Without pinning, the first receive could permanently skip all but the last message.
			r.Note = topic + " was not read: that needs admin_address, or the proxy's remoting port"
		case err != nil:
			return err
		default:
			waiting, err := dead.Waiting(ctx)
			if err != nil && (o.AdminAddress != "" || topic == s.groupQueue()) {
				return err
			}
			r.Total += waiting
			if topic == s.groupQueue() {
				queue.Source = dead
				queue.unseen = waiting
				sources = append(sources, queue)
			} else {
				sources = append(sources, dead)
			}
		}
	}
	if err := r.Run(ctx, sources...); err != nil {
		return err
	}
	// A message in the group's dead-letter queue keeps its count of delivery attempts, and the proxy withholds one that
	// has none left.
	if queue.unseen > 0 && (n == 0 || progress.Moved < n) {
		note := fmt.Sprintf("%d in %s did not come, most likely because they have used up their delivery attempts: "+
			"raise the group's retryMaxTimes (mqadmin updateSubGroup -r 1000000), and redrive again", queue.unseen, s.groupQueue())
		progress.Note = strings.TrimPrefix(progress.Note+"; "+note, "; ")
		report(progress)
	}
	return nil
}

// keepLetter is a letters.Redrive's Keep.
func keepLetter(ctx context.Context, from broker.Source, deadLetter *broker.Delivery, copied *broker.Message) (err error) {
	switch source := from.(type) {
	case *groupQueueReader: // The broker makes the copy, since the proxy would refuse some of the messages that it holds.
		err = source.leaseOf(deadLetter).sendToGroupQueue(ctx)
	case *Source:
		_, err = source.publish(ctx, copied)
	}
	return err
}

// bufferPublisher returns a source that only publishes to the buffer, so it needs no pinning and no orderly group.
func (s *Source) bufferPublisher() *Source {
	o := s.options
	return s.pool.Source(SourceOptions{Endpoint: o.Endpoint, Topic: o.Topic, Group: o.Group, TagFilter: o.TagFilter, IgnoreOrder: true, Pinning: PinNever})
}

// publish sends a redriven message to the buffer. Unlike Sink.Send, it keeps the message's id and timestamp, and works
// for a buffer of any type.
func (s *Source) publish(ctx context.Context, message *broker.Message) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return message.ID, s.consumer.publish(ctx, s.options.Endpoint.Address, message, 0)
}

// groupQueueReader reads a group's own dead-letter queue, where the broker keeps messages unchanged. It converts them
// to the form that they would have in a dead-letter topic.
type groupQueueReader struct {
	*Source
	// ignoreOrder is the buffer's option, on which a message's dedup id depends.
	ignoreOrder bool
	// unseen is how many dead letters were waiting at the start, minus those received since.
	unseen int64
}

func (q *groupQueueReader) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	deliveries, err := q.Source.Receive(ctx, n)
	q.unseen -= int64(len(deliveries))
	for _, d := range deliveries {
		annotateFromGroupQueue(d, q.ignoreOrder, q.leaseOf(d).storedAt)
	}
	return deliveries, err
}

// annotateFromGroupQueue gives a message of the group's dead-letter queue the form that it would have in a dead-letter
// topic. ignoreOrder is the buffer's option.
func annotateFromGroupQueue(d *broker.Delivery, ignoreOrder bool, deadAt time.Time) {
	group := d.OrderKey
	if ignoreOrder {
		d.OrderKey = ""
	}
	d.Message = *annotatedCopy(&d.Message, group, nil)
	d.Timestamp = deadAt
}
