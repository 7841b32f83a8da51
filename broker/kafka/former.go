package kafka

import (
	"context"
	"errors"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// adoptFormerDeferTopics makes the source read the topics in which its group still has deferred records, although the
// options no longer name them. Removing a rule with its defer_topic would otherwise leave those records to Kafka's
// retention. A failure is only logged, so that a topic which is no longer in the config cannot halt the buffer.
func (s *Source) adoptFormerDeferTopics(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	former, err := kafkaapi.FormerDeferTopics(ctx, s.admin, s.options.Group, s.topics()...)
	if err != nil {
		s.options.Log.Warn("cannot look for deferred messages in a former defer_topic", "error", err)
	}
	for _, topic := range former {
		if s.deferTo == "" {
			err := s.deferToFormer(ctx, topic)
			if err != nil {
				s.options.Log.Warn("deferred messages cannot leave a former defer_topic", "topic", topic, "error", err)
				continue
			}
		}
		s.deferTopics = append(s.deferTopics, topic)
	}
}

// deferToFormer lets records that must wait longer be written back to the topic that they came from.
func (s *Source) deferToFormer(ctx context.Context, topic string) error {
	if s.sinks[topic] != nil {
		return errors.New("it has another use now")
	}
	sink := NewSink(s.options.Endpoint, topic)
	sink.preassigned = true
	err := sink.Open(ctx)
	if err != nil {
		return errors.Join(err, sink.Close())
	}
	s.sinks[topic] = sink
	s.deferTo = topic
	return nil
}
