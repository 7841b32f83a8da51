package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

var errNoDeadLetterTopic = errors.New("there is no dead_letter_topic")

// Reject implements broker.Source. Kafka has no built-in dead-letter queue, so Reject publishes to the DeadLetterTopic.
func (s *Source) Reject(ctx context.Context, delivery *broker.Delivery, reason string) (where string, err error) {
	sink := s.sinks[s.options.DeadLetterTopic]
	switch {
	case s.Expired(delivery):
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

// Divert implements broker.Diverter, for the options' DivertTopics.
func (s *Source) Divert(ctx context.Context, delivery *broker.Delivery, topic, explanation string) error {
	return letters.Divert(ctx, s.sinks, delivery, topic, explanation)
}

func (s *Source) owner() letters.Owner {
	return letters.Owner{Buffer: s.options.Topic, Group: s.options.Group}
}
