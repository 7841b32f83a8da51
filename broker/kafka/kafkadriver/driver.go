// Package kafkadriver connects package kafka to the bufferbridge command: its config keys, its backlog and its checks
// for doctor. It is of no use to other programs.
package kafkadriver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaadmin"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// New returns the driver of the type kafka.
func New() driver.Driver {
	return driver.Driver{
		Type: config.BrokerKafka,
		Source: &config.EndType{
			Read: readSource, ReadTopic: readTopic, Keys: sourceKeys, Example: sourceExample,
			SetDefaults: setDefaultOrdering, Check: checkSourceKeys,
			DefaultDeadLetterTopic: warnOfNoDeadLetterTopic, NeedsDeadLetterTopic: true,
			UsualRetention: func(*config.End) time.Duration { return kafkaadmin.DefaultRetention },
		},
		Target: &config.EndType{
			Read: readTarget, ReadTopic: readTopic, Keys: targetKeys, Example: targetExample,
			Check: checkTargetKeys, ReadLagGroup: readLagGroup,
		},
		NewClient: func(env driver.Environment) driver.Client { return newClient(env) },
	}
}

type client struct {
	driver.Environment
	adminClients clientPool
	placeholders kafka.Placeholders

	// These serve one run of doctor.
	topics      check.Cache[topicKey, kafkaadmin.Topic]
	unreachable check.Unreachable[*config.End]
}

var _ interface {
	driver.SourceClient
	driver.TargetClient
	driver.Publisher
	driver.Tailer
	driver.LagReader
	driver.DeadLetterCounter
	driver.TargetSearcher
} = (*client)(nil)

func newClient(env driver.Environment) *client {
	c := &client{Environment: env}
	c.unreachable.Means = func(err error) bool { return errors.Is(err, context.DeadlineExceeded) }
	return c
}

// Close need not close the rest: each source and sink has its own connections, and the pool closes those that are idle.
func (c *client) Close() { c.placeholders.Close() }

func (c *client) endpoint(end *config.End, secrets secret.Resolver) (kafka.Endpoint, error) {
	var login config.SASL
	if end.SASL != nil {
		login = *end.SASL
	}
	credentials, err := secret.ResolveCredentials(secrets, login.Password, end.TLS)
	if err != nil {
		return kafka.Endpoint{}, err
	}
	endpoint := kafka.Endpoint{
		Address: end.Address, TLS: credentials.TLS, Compression: kafka.Compression(end.Compression),
		Mechanism: kafka.Mechanism(login.Mechanism), Username: login.Username, Password: credentials.Password,
	}
	if end.Bearer != nil {
		// It reads from the store and not through secrets, so that a new token does not restart the lane.
		endpoint.Tokens, err = newTokenSource(end.Bearer, c.Environment)
	}
	return endpoint, err
}

// handoverWait outlasts a slow API's answer. A lane gives back at once whatever it is not sending, so only that waits.
const handoverWait = 45 * time.Second

func (c *client) NewSource(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	s := lane.Config
	endpoint, err := c.endpoint(s.Source, secrets)
	if err != nil {
		return nil, err
	}
	return kafka.NewSource(kafka.SourceOptions{
		Endpoint: endpoint, Topic: s.Source.Topic, Group: s.Source.Group, Ordering: kafka.Ordering(s.Source.Ordering),
		CommitInterval: time.Duration(s.Source.CommitInterval), PollPeriod: time.Duration(s.Source.PollPeriod),
		JoinEarly: lane.Window != "", Alone: s.Lanes == 1, Placeholders: &c.placeholders,
		HandoverWait: handoverWait, MaxPerKey: maxPerKey(s.Target),
		DeadLetterTopic: s.DeadLetterTopic, DeferTopic: s.Source.DeferTopic, DivertTopics: s.DivertTopics(),
		Log: c.Log.With("scheduler", s.Name),
	}), nil
}

// maxPerKey is small for a target that takes one message of a key at a time. It is enough that the next is at hand.
func maxPerKey(target *config.End) int {
	if target.Type == httpTarget || target.Type == config.BrokerRocketMQ {
		return 8
	}
	return 0
}

func (c *client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return c.sinkTo(lane.Config.Target, secrets)
}

func (c *client) NewPublisher(buffer *config.End) (broker.Sink, error) {
	return c.sinkTo(buffer, c.Secrets)
}

func (c *client) sinkTo(end *config.End, secrets secret.Resolver) (broker.Sink, error) {
	endpoint, err := c.endpoint(end, secrets)
	if err != nil {
		return nil, err
	}
	return kafka.NewSinkWith(kafka.SinkOptions{
		Endpoint: endpoint, Topic: end.Topic, Timestamp: kafka.Timestamp(end.Timestamp), Partitioner: kafka.Partitioner(end.Partitioner),
	}), nil
}

func (c *client) NewTail(_ context.Context, s *config.Scheduler, group string) (driver.Tail, error) {
	endpoint, err := c.endpoint(s.Target, c.Secrets)
	if err != nil {
		return driver.Tail{}, err
	}
	group = cmp.Or(group, driver.TailGroup(s))
	source := kafka.NewSource(kafka.SourceOptions{Endpoint: endpoint, Topic: s.Target.Topic, Group: group, Log: c.Log})
	return driver.Tail{Source: source, Group: group}, nil
}

// sideTopics returns the topics beside the buffer to which the scheduler moves messages.
func sideTopics(s *config.Scheduler) (uses []kafkaadmin.Use) {
	add := func(role kafkaadmin.Role, topic string) {
		if topic != "" {
			uses = append(uses, kafkaadmin.Use{Role: role, Topic: topic})
		}
	}
	add(kafkaadmin.Defer, s.Source.DeferTopic)
	add(kafkaadmin.DeadLetter, s.DeadLetterTopic)
	for _, topic := range s.DivertTopics() {
		add(kafkaadmin.Divert, topic)
	}
	return uses
}
