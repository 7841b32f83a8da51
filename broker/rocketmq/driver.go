package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const typeName = "rocketmq"

// Driver returns the driver of the type rocketmq.
func Driver() driver.Driver {
	return driver.Driver{
		Type: typeName, Source: &bufferType, Target: &targetType,
		Abilities: new(broker.AbilitiesOf((*Source)(nil), (*Sink)(nil))),
		NewClient: func(env driver.Environment) driver.Client { return newClient(env) },
	}
}

type client struct {
	driver.Environment
	pool  *Pool
	admin remoting.Client

	// These serve one run of doctor.
	topics             check.Cache[topicKey, Topic]
	groups             check.Cache[groupsKey, map[string]*remoting.Group]
	unreachableProxies check.Unreachable[Endpoint]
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
	c := &client{Environment: env, pool: NewPool(env.Log)}
	c.unreachableProxies.Means = func(err error) bool { return errors.Is(err, broker.ErrUnavailable) }
	c.unreachableServers.Means = func(err error) bool { return errors.Is(err, remoting.ErrAway) }
	return c
}

// Close returns to the broker the messages that no lane has, and disconnects.
func (c *client) Close() {
	c.pool.Close()
	c.admin.Close()
}

// endpointOf also returns an endpoint if a secret cannot be read. Its calls are then unsigned, and never less encrypted.
func endpointOf(end *settings, secrets secret.Resolver) (Endpoint, error) {
	secretKey, errKey := secrets.Resolve(end.SecretKey)
	proxy, errProxy := secret.ResolveCredentials(secrets, "", end.TLS)
	admin, errAdmin := secret.ResolveCredentials(secrets, "", end.AdminTLS)
	endpoint := Endpoint{
		Protocol: end.Protocol, Address: end.Address, Namespace: end.Namespace, UseTLS: end.TLS != nil, TLS: proxy.PEM,
		UseAdminTLS: end.AdminTLS != nil, AdminTLS: admin.PEM, AdminPlaintext: end.AdminPlaintext,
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
	buffer := settingsOf(s.Source)
	endpoint, err := endpointOf(buffer, secrets)
	if err != nil {
		return nil, err
	}
	pinning := PinOrHold
	if buffer.AcceptSkippedBacklog {
		pinning = PinIfPossible
	}
	return c.pool.sourceFor(SourceOptions{
		Endpoint: endpoint, Topic: buffer.Topic, Group: buffer.Group, TagFilter: buffer.TagFilter,
		Lane:  Lane{Index: lane.Index, Count: s.Lanes, ID: lane.ID, Abandoned: lane.Abandoned},
		Await: time.Duration(buffer.AwaitSeconds) * time.Second, Invisible: time.Duration(buffer.InvisibleSeconds) * time.Second,
		BatchSize: buffer.BatchSize, Polls: cmp.Or(s.WorkerThreads, defaultPolls), IgnoreOrder: buffer.IgnoreMessageGroup,
		DeadLetterTopic: s.DeadLetterTopic, DivertTopics: s.DivertTopics(), ReplyTopic: s.ReplyTopic, Defers: s.Defers(),
		AdminAddress: buffer.AdminAddress, Pinning: pinning, Prepared: lane.Prepared,
	}), nil
}

func (c *client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	target := settingsOf(lane.Config.Target)
	endpoint, err := endpointOf(target, secrets)
	if err != nil {
		return nil, err
	}
	return c.pool.sinkFor(endpoint, target.Topic, Grouping{GroupByKey: target.GroupByKey, IgnoreGroup: target.IgnoreMessageGroup}), nil
}

func (c *client) NewPublisher(end *config.End, secrets secret.Resolver) (broker.Sink, error) {
	buffer := settingsOf(end)
	endpoint, err := endpointOf(buffer, secrets)
	if err != nil {
		return nil, err
	}
	return c.pool.sinkFor(endpoint, buffer.Topic, Grouping{}), nil
}

func (c *client) NewTail(_ context.Context, s *config.Scheduler, group string) (driver.Tail, error) {
	target := settingsOf(s.Target)
	endpoint, err := endpointOf(target, c.Secrets)
	if err != nil {
		return driver.Tail{}, err
	}
	group = cmp.Or(group, c.TailGroup(s))
	source := c.pool.sourceFor(SourceOptions{
		Endpoint: endpoint, Topic: target.Topic, Group: group, Invisible: 30 * time.Second, BatchSize: 32, Polls: 1, IgnoreOrder: true,
		Pinning: PinNever,
	})
	return driver.Tail{
		Source: source, Group: group, SentAt: source.SentAt,
		Note: "a new group may start at the last message of each queue, and then waits for more",
	}, nil
}
