package kafka

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const typeName = "kafka"

// Driver returns the driver of the type kafka.
func Driver() driver.Driver {
	return driver.Driver{
		Type: typeName, Source: &bufferType, Target: &targetType,
		Abilities: new(broker.AbilitiesOf((*Source)(nil), (*Sink)(nil))),
		NewClient: func(env driver.Environment) driver.Client { return newClient(env) },
	}
}

type client struct {
	driver.Environment
	adminClients clientPool
	placeholders Placeholders

	// These serve one run of doctor.
	topics      check.Cache[topicKey, kafkaapi.Topic]
	unreachable check.Unreachable[string] // by settings.connection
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

func (c *client) endpoint(end settings, secrets secret.Resolver) (Endpoint, error) {
	var login saslSettings
	if end.SASL != nil {
		login = *end.SASL
	}
	credentials, err := secret.ResolveCredentials(secrets, login.Password, end.TLS)
	if err != nil {
		return Endpoint{}, err
	}
	endpoint := Endpoint{
		Address: end.Address, TLS: credentials.TLS, Compression: end.Compression,
		Mechanism: login.Mechanism, Username: login.Username, Password: credentials.Password,
	}
	if end.Bearer != nil {
		// It reads from the store and not through secrets, so that a new token does not restart the lane.
		endpoint.Tokens, err = newTokenSource(end.Bearer, c.Environment)
	}
	return endpoint, err
}

// laneHandoverWait outlasts a slow API's answer. A lane gives back at once whatever it is not sending, so only that waits.
func laneHandoverWait(target config.Facts) time.Duration {
	return max(target.Timeout, 30*time.Second) + 15*time.Second
}

func (c *client) NewSource(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	s, buffer := lane.Config, settingsOf(lane.Config.Source)
	endpoint, err := c.endpoint(buffer, secrets)
	if err != nil {
		return nil, err
	}
	return NewSource(SourceOptions{
		Endpoint: endpoint, Topic: buffer.Topic, Group: buffer.Group, Ordering: buffer.Ordering,
		CommitInterval: commitInterval(buffer, c.Catalog.Target(s)), PollPeriod: time.Duration(buffer.PollPeriod),
		JoinEarly: lane.Window != "", Alone: s.Lanes == 1, Placeholders: &c.placeholders,
		HandoverWait: laneHandoverWait(c.Catalog.Target(s)), MaxPerKey: maxPerKey(c.Catalog.TargetTypes[s.Target.Type]),
		DeadLetterTopic: s.DeadLetterTopic, DeferTopic: buffer.DeferTopic, DivertTopics: s.DivertTopics(), ReplyTopic: s.ReplyTopic,
		Log: c.Log.With("scheduler", s.Name),
	}), nil
}

// commitInterval is short by default for an API. A request that a crash repeats may be one more SMS or payment, and an
// API is slow enough that the commits cost little.
func commitInterval(buffer settings, target config.Facts) time.Duration {
	if buffer.CommitInterval == 0 && target.FailsSingly {
		return 50 * time.Millisecond
	}
	return time.Duration(buffer.CommitInterval)
}

// maxPerKey is small for a target that takes one message of a key at a time. It is enough that the next is at hand.
func maxPerKey(target config.EndType) int {
	if target.SendsSingly {
		return 8
	}
	return 0
}

func (c *client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return c.sinkTo(settingsOf(lane.Config.Target), secrets)
}

func (c *client) NewPublisher(buffer *config.End, secrets secret.Resolver) (broker.Sink, error) {
	return c.sinkTo(settingsOf(buffer), secrets)
}

func (c *client) sinkTo(end settings, secrets secret.Resolver) (broker.Sink, error) {
	endpoint, err := c.endpoint(end, secrets)
	if err != nil {
		return nil, err
	}
	return NewSinkWith(SinkOptions{
		Endpoint: endpoint, Topic: end.Topic, Timestamp: end.Timestamp, Partitioner: end.Partitioner,
	}), nil
}

func (c *client) NewTail(_ context.Context, s *config.Scheduler, group string) (driver.Tail, error) {
	target := settingsOf(s.Target)
	endpoint, err := c.endpoint(target, c.Secrets)
	if err != nil {
		return driver.Tail{}, err
	}
	group = cmp.Or(group, c.TailGroup(s))
	source := NewSource(SourceOptions{Endpoint: endpoint, Topic: target.Topic, Group: group, Log: c.Log})
	return driver.Tail{Source: source, Group: group}, nil
}

// sideTopics returns the topics beside the buffer to which the scheduler moves messages.
func sideTopics(s *config.Scheduler) (uses []kafkaapi.Use) {
	add := func(role kafkaapi.Role, topic string) {
		if topic != "" {
			uses = append(uses, kafkaapi.Use{Role: role, Topic: topic})
		}
	}
	add(kafkaapi.Defer, settingsOf(s.Source).DeferTopic)
	add(kafkaapi.DeadLetter, s.DeadLetterTopic)
	add(kafkaapi.Reply, s.ReplyTopic)
	for _, topic := range s.DivertTopics() {
		add(kafkaapi.Divert, topic)
	}
	return uses
}
