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

// Sink sends to one topic through the proxy. It must be opened before use, and closed after.
type Sink struct {
	Grouping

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
		p, s.release, err = s.pool.producers.acquire(ctx, s.key, s.key.start)
		if err != nil {
			return err
		}
		s.producer = p
	}
	return s.producer.check(ctx)
}

// Send implements broker.Sink. It sends one message per call. The proxy does accept a batch, but gives every message in
// it the id, tag and keys of the first.
func (s *Sink) Send(ctx context.Context, message *broker.Message) (string, error) {
	regrouped := *message
	regrouped.OrderKey = s.groupOf(message)
	largest := int(s.producer.settings.Load().GetPublishing().GetMaxBodySize())
	if len(message.Body) > largest {
		return "", fmt.Errorf("%w: the body has %d bytes, and the proxy takes %d", broker.ErrRefused, len(message.Body), largest)
	}
	if len(message.Body) > defaultMaxBody {
		<-s.producer.started // Until it has started, the client enforces the default limit.
	}
	receipts, err := s.producer.client.Send(ctx, toRocketMQ(&regrouped, s.key.topic))
	if err == nil && len(receipts) == 0 {
		err = errors.New("the proxy gave no receipt")
	}
	if err != nil {
		s.producer.refreshRoute() // The topic's brokers or its type may have changed.
		err = explain(err)
		if hasCode(err, v2.Code_MESSAGE_PROPERTIES_TOO_LARGE) {
			err = explainMetadataSize(&regrouped, err)
		}
		return "", s.classify(err, regrouped.OrderKey != "")
	}
	return receipts[0].MessageID, nil
}

// Close returns the client to the pool.
func (s *Sink) Close() error {
	if s.release != nil {
		s.release()
	}
	return nil
}
