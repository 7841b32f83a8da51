package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

// groupProperty holds the message group of a dead letter or a diverted message. The copy then has no group of its own,
// so one NORMAL topic can serve a buffer of any type.
const groupProperty = "bufferbridge_message_group"

// Reject implements broker.Source.
func (s *Source) Reject(ctx context.Context, delivery *broker.Delivery, reason string) (string, error) {
	l := s.leaseOf(delivery)
	where, err := s.writeLetter(ctx, delivery, l.OrderKey, reason, l.sendToGroupQueue)
	if errors.Is(err, broker.ErrExpired) {
		s.settle(delivery)[0].finish()
	}
	if err != nil {
		return "", err
	}
	if err := s.Ack(ctx, []*broker.Delivery{delivery})[0]; err != nil {
		s.pool.log.Warn("a dead letter is still in the buffer, and will be tried again", "topic", s.options.Topic, "error", err)
	}
	return where, nil
}

// writeLetter tries the dead-letter topic, and then the group's own dead-letter queue, which accepts any message. The
// group is as for annotatedCopy.
func (s *buffer) writeLetter(
	ctx context.Context, delivery *broker.Delivery, group, reason string, sendToGroupQueue func(context.Context) error,
) (where string, err error) {
	if deadLetters := s.sinks[s.options.DeadLetterTopic]; deadLetters != nil {
		err = s.owner().Publish(delivery, reason, func(notes []broker.Header) error {
			_, err := deadLetters.Send(ctx, annotatedCopy(&delivery.Message, group, notes))
			return err
		})
		if !errors.Is(err, broker.ErrRefused) {
			return s.options.DeadLetterTopic, err
		}
	}
	return s.groupQueue(), sendToGroupQueue(ctx)
}

func (s *buffer) owner() letters.Owner {
	return letters.Owner{Buffer: s.options.Topic, Group: s.options.Group}
}

// Divert implements broker.Diverter, for the options' DivertTopics. The copy has the same form as a dead letter.
func (s *buffer) Divert(ctx context.Context, delivery *broker.Delivery, topic, explanation string) error {
	return s.sinks.Send(ctx, topic, annotatedCopy(&delivery.Message, delivery.OrderKey, letters.DivertNotes(explanation)))
}

// Reply implements broker.Replier, for the options' ReplyTopic. That is a NORMAL topic, so the group goes in a property.
func (s *buffer) Reply(ctx context.Context, topic string, reply *broker.Message) error {
	return s.sinks.Send(ctx, topic, annotatedCopy(reply, reply.OrderKey, nil))
}

// annotatedCopy returns the copy of a message to publish to a dead-letter or divert topic. Pass it the message as the lane
// received it, because the dedup id is computed from that. The group is passed separately, because IgnoreOrder removes
// it from the lane's message.
func annotatedCopy(message *broker.Message, group string, notes []broker.Header) *broker.Message {
	annotated := letters.Dated(message, notes)
	annotated.OrderKey = ""
	// Our header goes first, even if it is empty. Otherwise a message's own header of that name would be read as its
	// group.
	if group != "" || slices.ContainsFunc(annotated.Headers, isGroup) {
		annotated.Headers = slices.Insert(annotated.Headers, 0, broker.Header{Name: groupProperty, Value: []byte(group)})
	}
	return annotated
}

func isGroup(h broker.Header) bool { return h.Name == groupProperty }

// restored undoes annotatedCopy. It returns nil for a dead letter that cannot be published in its original form.
func restored(deadLetter *broker.Delivery) *broker.Message {
	message := letters.Restored(unpacked(deadLetter))
	if message == nil {
		return nil
	}
	if i := slices.IndexFunc(message.Headers, isGroup); i >= 0 {
		message.OrderKey = string(message.Headers[i].Value)
		message.Headers = slices.Delete(message.Headers, i, i+1)
	}
	if id := message.SourceID(); isText(id) && !isBlank(id) {
		message.ID = id
	}
	return message
}

// sendToGroupQueue moves the message to the group's dead-letter queue. It uses the gRPC stub because the SimpleConsumer
// has no such call.
func (l *lease) sendToGroupQueue(ctx context.Context) error {
	c := l.consumer
	p, err := c.peerAt(l.address)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err = outcome(p.stub.ForwardMessageToDeadLetterQueue(c.sign(ctx), &v2.ForwardMessageToDeadLetterQueueRequest{
		Group: c.resource(c.key.group), Topic: c.resource(c.topic), MessageId: l.ID, ReceiptHandle: l.handle,
	}))
	if err != nil {
		return fmt.Errorf("dead-letter queue of group %q: %w", c.key.group, err)
	}
	return nil
}

// groupQueue is the topic in which the broker keeps the group's dead letters.
func (s *buffer) groupQueue() string { return "%DLQ%" + s.options.Group }
