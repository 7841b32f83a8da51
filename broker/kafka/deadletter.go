package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

var errNoDeadLetterTopic = errors.New("there is no dead_letter_topic")

// Reject implements broker.Source. Kafka has no built-in dead-letter queue, so Reject publishes to the DeadLetterTopic.
func (s *Source) Reject(ctx context.Context, delivery *broker.Delivery, reason string) (where string, err error) {
	sink := s.sinks[s.options.DeadLetterTopic]
	switch {
	case s.inFlightOf(delivery).from.gone.Load(): // Until then, a handover waits for this as it does for a send.
		return "", s.release(delivery)
	case sink == nil:
		err = fmt.Errorf("there is no dead_letter_topic, so %s holds up those behind it: %s", delivery.ID, reason)
	default:
		err = s.owner().Publish(delivery, reason, func(notes []broker.Header) error {
			_, err := sink.Send(ctx, letters.Dated(&delivery.Message, notes))
			return err
		})
	}
	if err != nil {
		return "", err
	}
	s.Ack(ctx, []*broker.Delivery{delivery})
	return s.options.DeadLetterTopic, nil
}

// Reply implements broker.Replier, for the options' ReplyTopic.
func (s *Source) Reply(ctx context.Context, topic string, reply *broker.Message) error {
	return s.sinks.Send(ctx, topic, reply)
}

// Divert implements broker.Diverter, for the options' DivertTopics.
func (s *Source) Divert(ctx context.Context, delivery *broker.Delivery, topic, explanation string) error {
	return letters.Divert(ctx, s.sinks, delivery, topic, explanation)
}

func (s *Source) owner() letters.Owner {
	return letters.Owner{Buffer: s.options.Topic, Group: s.options.Group}
}

// Redrive implements broker.Redriver. It reads the dead letters in a separate group, so that the lanes are not
// rebalanced. That group's name is the buffer's group followed by ".redrive".
func (s *Source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) (err error) {
	o := s.options
	if o.DeadLetterTopic == "" {
		return errNoDeadLetterTopic
	}
	buffer := NewSink(o.Endpoint, o.Topic)
	defer buffer.Close()
	dead := NewSource(SourceOptions{
		Endpoint: o.Endpoint, Topic: o.DeadLetterTopic, Group: kafkaapi.RedriveGroup(o.Group), Log: o.Log,
	})
	defer func() { err = errors.Join(err, dead.Close()) }()
	dead.seekable = false
	var moved int64
	redrive := letters.NewRedrive(datedNow(buffer), s.owner(), n, func(progress broker.Redriven) {
		moved = progress.Moved
		report(progress)
	})
	copies := NewSink(o.Endpoint, o.DeadLetterTopic)
	defer copies.Close()
	redrive.Keep = func(ctx context.Context, copied *broker.Message) error {
		_, err := copies.Send(ctx, copied)
		return err
	}
	if err := errors.Join(buffer.Open(ctx), dead.Open(ctx)); err != nil {
		return err
	}
	if err := copies.Open(ctx); err != nil {
		return err
	}
	if err := dead.awaitAssignment(ctx); err != nil {
		return err
	}
	err = redrive.Run(ctx, dead)
	if err != nil || n > 0 && moved == n {
		return err
	}
	// A redrive ends when no more dead letters arrive. An outage looks the same, so check for one.
	return dead.unreadable(ctx)
}

// datedNow sends each message with the current time as its timestamp, so that the buffer's retention does not delete an
// old message at once. The original timestamp goes in a header, from which the source restores it.
func datedNow(buffer *Sink) broker.SinkFunc {
	return func(ctx context.Context, m *broker.Message) (string, error) {
		m.Headers = append(m.Headers, broker.Header{Name: bornHeader, Value: strconv.AppendInt(nil, m.Timestamp.UnixMilli(), 10)})
		m.Timestamp = time.Now()
		return buffer.Send(ctx, m)
	}
}

// PrepareRedrive implements broker.Redriver. A new group starts at the earliest record anyway. Its offsets are stored so
// that records which were deleted before the scheduler began are not taken for lost letters.
func (s *Source) PrepareRedrive(ctx context.Context) error {
	o := s.options
	if o.DeadLetterTopic == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	position, err := newSeeker(ctx, o.Endpoint, o.DeadLetterTopic, kafkaapi.RedriveGroup(o.Group))
	if err != nil {
		return err
	}
	defer position.client.Close()
	layout, err := kafkaapi.LayoutOf(ctx, position.client, o.DeadLetterTopic)
	if err != nil {
		return err
	}
	extents, err := layout.Extents(ctx, position.client, position.group)
	if err != nil {
		return err
	}
	var moves []broker.Move
	for id, e := range extents {
		if e.Err == nil && e.Committed.Offset < 0 {
			moves = append(moves, broker.Move{Partition: id, To: e.Start})
		}
	}
	if len(moves) == 0 {
		return nil
	}
	return position.commit(ctx, layout, moves)
}
