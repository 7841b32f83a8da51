package rocketmq

import (
	"context"
	"errors"
	"fmt"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/bufferbridge/bufferbridge/broker"
)

type producerKey struct {
	endpoint Endpoint
	topic    string
}

type producer struct {
	*link
	client rmq.Producer
}

func (k producerKey) start(ctx context.Context) (*producer, error) {
	l, err := newLink(k.endpoint, k.topic)
	if err != nil {
		return nil, err
	}
	client, err := rmq.NewProducer(l.config(""), rmq.WithClientFunc(l.newClient), rmq.WithTopics(k.topic), rmq.WithMaxAttempts(1))
	if err != nil {
		return nil, err
	}
	return &producer{l, client}, l.start(ctx, client)
}

// Sink sends to one topic. It must be opened before use, and closed after.
type Sink struct {
	// GroupByKey gives a message that has no group one that stands for its first key, or else for its Sequence, so
	// that a FIFO topic takes it.
	GroupByKey bool
	// IgnoreGroup drops a message's group, so that a NORMAL topic takes it.
	IgnoreGroup bool

	pool *Pool
	key  producerKey

	producer *producer
	release  func()
}

// Sink returns a sink for a topic.
func (p *Pool) Sink(endpoint Endpoint, topic string) *Sink {
	return &Sink{pool: p, key: producerKey{endpoint, topic}}
}

// Open implements broker.Opener. It fails unless the topic exists.
func (s *Sink) Open(ctx context.Context) (err error) {
	if s.producer == nil {
		var p *producer
		if p, s.release, err = s.pool.producers.acquire(ctx, s.key, s.key.start); err != nil {
			return err
		}
		s.producer = p
	}
	return s.producer.check(ctx)
}

// Send implements broker.Sink. Messages go one to a call: the proxy accepts a batch, but gives every
// message in it the first one's id, tag and keys.
func (s *Sink) Send(ctx context.Context, message *broker.Message) (string, error) {
	switch regrouped := *message; {
	case s.IgnoreGroup:
		regrouped.OrderKey, message = "", &regrouped
	case s.GroupByKey && message.OrderKey == "":
		regrouped.OrderKey, message = groupFor(message), &regrouped
	}
	outgoing, err := toRocketMQ(message, s.key.topic)
	if err != nil {
		return "", fmt.Errorf("%w: %w", broker.ErrRefused, err)
	}
	if largest := int(s.producer.settings.Load().GetPublishing().GetMaxBodySize()); len(message.Body) > largest {
		return "", fmt.Errorf("%w: the body has %d bytes, and the proxy takes %d", broker.ErrRefused, len(message.Body), largest)
	}
	if len(message.Body) > defaultMaxBody {
		<-s.producer.started // Until then the client does not know that this proxy takes more.
	}
	receipts, err := s.producer.client.Send(ctx, outgoing)
	if err == nil && len(receipts) == 0 {
		err = errors.New("the proxy gave no receipt")
	}
	if err != nil {
		return "", s.classify(explain(err), message)
	}
	return receipts[0].MessageID, nil
}

func (s *Sink) classify(err error, message *broker.Message) error {
	switch {
	case hasCode(err, v2.Code_ILLEGAL_MESSAGE_TAG, v2.Code_ILLEGAL_MESSAGE_KEY, v2.Code_ILLEGAL_MESSAGE_GROUP,
		v2.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, v2.Code_MESSAGE_PROPERTIES_TOO_LARGE,
		v2.Code_MESSAGE_BODY_EMPTY, v2.Code_MESSAGE_BODY_TOO_LARGE, v2.Code_PAYLOAD_TOO_LARGE):
		return fmt.Errorf("%w: %w", broker.ErrRefused, err)
	case hasCode(err, v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE):
		err = errors.New("the message has no message group, so the topic's message.type must be NORMAL; or give the target group_by_key")
		if message.OrderKey != "" {
			err = errors.New("the message has a message group, so the topic's message.type must be FIFO; or set ignore_message_group")
		}
	}
	return fmt.Errorf("topic %q at %s: %w", s.key.topic, s.key.endpoint.Address, err)
}

// Close returns the client to the pool.
func (s *Sink) Close() error {
	if s.release != nil {
		s.release()
	}
	return nil
}
