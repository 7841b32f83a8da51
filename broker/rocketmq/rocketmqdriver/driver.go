// Package rocketmqdriver connects package rocketmq to the bufferbridge command: its config keys, its backlog and its
// checks for doctor. It is of no use to other programs.
package rocketmqdriver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/mqadmin"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// New returns the driver of the type rocketmq.
func New() driver.Driver {
	return driver.Driver{
		Type: config.BrokerRocketMQ,
		Source: &config.EndType{
			Read: readSource, ReadTopic: readTopic, Keys: sourceKeys, Example: sourceExample,
			ReadRocketMQBlock: readRocketMQBlock, RocketMQBlockKeys: rocketMQBlockKeys,
			Check: warnOfLongGap, NewBufferWarning: newGroupWarning, UsualRetention: (*config.End).AssumedRetention,
		},
		Target:    &config.EndType{Read: readTarget, ReadTopic: readTopic, Keys: targetKeys, Example: targetExample, ReadLagGroup: readLagGroup},
		NewClient: func(env driver.Environment) driver.Client { return newClient(env) },
	}
}

type client struct {
	driver.Environment
	pool  *rocketmq.Pool
	admin mqadmin.Client

	// These serve one run of doctor.
	topics             check.Cache[topicKey, rocketmq.Topic]
	groups             check.Cache[groupsKey, map[string]*mqadmin.Group]
	unreachableProxies check.Unreachable[rocketmq.Endpoint]
	unreachableServers check.Unreachable[string] // name servers and brokers, by address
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
	c := &client{Environment: env, pool: rocketmq.NewPool(env.Log)}
	c.unreachableProxies.Means = func(err error) bool { return errors.Is(err, broker.ErrUnavailable) }
	c.unreachableServers.Means = func(err error) bool { return errors.Is(err, mqadmin.ErrAway) }
	return c
}

// Close returns to the broker the messages that no lane has, and disconnects.
func (c *client) Close() {
	c.pool.Close()
	c.admin.Close()
}

// endpointOf also returns an endpoint if a secret cannot be read. Its calls are then unsigned, and never less encrypted.
func endpointOf(end *config.End, secrets secret.Resolver) (rocketmq.Endpoint, error) {
	secretKey, errKey := secrets.Resolve(end.SecretKey)
	proxy, errProxy := secret.ResolveCredentials(secrets, "", end.TLS)
	admin, errAdmin := secret.ResolveCredentials(secrets, "", end.AdminTLS)
	endpoint := rocketmq.Endpoint{
		Address: end.Address, Namespace: end.Namespace, UseTLS: end.TLS != nil, TLS: rocketmq.TLS(proxy.PEM),
		UseAdminTLS: end.AdminTLS != nil, AdminTLS: rocketmq.TLS(admin.PEM), AdminPlaintext: end.AdminPlaintext,
	}
	if errKey == nil {
		endpoint.AccessKey = end.AccessKey
		endpoint.SecretKey = secretKey
	}
	return endpoint, cmp.Or(errKey, errProxy, errAdmin)
}

// defaultPolls is enough to keep a lane's sends busy. A source opens so many only under a backlog.
const defaultPolls = 32

func (c *client) NewSource(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	s := lane.Config
	buffer, _ := s.Ends()
	endpoint, err := endpointOf(buffer, secrets)
	if err != nil {
		return nil, err
	}
	pinning := rocketmq.PinOrHold
	if buffer.AcceptSkippedBacklog {
		pinning = rocketmq.PinIfPossible
	}
	return c.pool.Source(rocketmq.SourceOptions{
		Endpoint: endpoint, Topic: buffer.Topic, Group: buffer.Group, TagFilter: buffer.TagFilter,
		Await: time.Duration(buffer.AwaitSeconds) * time.Second, Invisible: time.Duration(buffer.InvisibleSeconds) * time.Second,
		BatchSize: buffer.BatchSize, Polls: cmp.Or(s.WorkerThreads, defaultPolls), IgnoreOrder: buffer.IgnoreMessageGroup,
		DeadLetterTopic: s.DeadLetterTopic, DivertTopics: s.DivertTopics(), Defers: s.Defers(),
		AdminAddress: buffer.AdminAddress, Pinning: pinning, Prepared: lane.Prepared,
	}), nil
}

func (c *client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	_, target := lane.Config.Ends()
	endpoint, err := endpointOf(target, secrets)
	if err != nil {
		return nil, err
	}
	sink := c.pool.Sink(endpoint, target.Topic)
	sink.GroupByKey = target.GroupByKey
	sink.IgnoreGroup = target.IgnoreMessageGroup
	return sink, nil
}

func (c *client) NewPublisher(buffer *config.End) (broker.Sink, error) {
	endpoint, err := endpointOf(buffer, c.Secrets)
	if err != nil {
		return nil, err
	}
	return c.pool.Sink(endpoint, buffer.Topic), nil
}

func (c *client) NewTail(_ context.Context, s *config.Scheduler, group string) (driver.Tail, error) {
	_, target := s.Ends()
	endpoint, err := endpointOf(target, c.Secrets)
	if err != nil {
		return driver.Tail{}, err
	}
	group = cmp.Or(group, driver.TailGroup(s))
	source := c.pool.Source(rocketmq.SourceOptions{
		Endpoint: endpoint, Topic: target.Topic, Group: group, Invisible: 30 * time.Second, BatchSize: 32, Polls: 1, IgnoreOrder: true,
		Pinning: rocketmq.PinNever,
	})
	return driver.Tail{
		Source: source, Group: group, SentAt: source.SentAt,
		Note: "a new group may start at the last message of each queue, and then waits for more",
	}, nil
}
