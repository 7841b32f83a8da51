// Package nsqdriver connects package nsq to the bufferbridge command: its config keys, its backlog and its checks for
// doctor. It is of no use to other programs.
package nsqdriver

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/nsq"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqadmin"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// New returns the driver of the type nsq.
func New() driver.Driver {
	return driver.Driver{
		Type: config.BrokerNSQ,
		Source: &config.EndType{
			Read: readSource, ReadTopic: readName, Keys: sourceKeys, Example: sourceExample,
			BodyOnly: bodyOnly, DefaultDeadLetterTopic: defaultDeadLetterTopic,
		},
		Target: &config.EndType{
			Read: readConnection, ReadTopic: readName, Keys: connectionKeys, Example: targetExample,
			BodyOnly: bodyOnly, Check: warnOfNoEnvelope, ReadLagGroup: readLagChannel,
		},
		NewClient: func(env driver.Environment) driver.Client { return client{env, new(nsqadmin.Roster)} },
	}
}

type client struct {
	driver.Environment
	roster *nsqadmin.Roster
}

var _ interface {
	driver.SourceClient
	driver.TargetClient
	driver.Publisher
	driver.Tailer
	driver.LagReader
	driver.DeadLetterCounter
	driver.TargetWatcher
} = client{}

// Close has nothing to do. Each source and sink has its own connections.
func (client) Close() {}

func endpointOf(end *config.End, secrets secret.Resolver) (nsq.Endpoint, error) {
	credentials, err := secret.ResolveCredentials(secrets, end.AuthSecret, end.TLS)
	return nsq.Endpoint{Address: end.Address, Lookupd: end.Lookupd, TLS: credentials.TLS, AuthSecret: credentials.Password}, err
}

// adminOf returns the HTTP ports of an end's servers, which need no secret.
func adminOf(end *config.End) nsqadmin.Cluster {
	return nsqadmin.Cluster{Address: end.Address, Lookupd: end.Lookupd, HTTPAddress: end.HTTPAddress}
}

func (c client) NewSource(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	s := lane.Config
	endpoint, err := endpointOf(s.Source, secrets)
	if err != nil {
		return nil, err
	}
	return nsq.NewSource(nsq.SourceOptions{
		Endpoint: endpoint, Topic: s.Source.Topic, Channel: s.Source.Group, Envelope: !bodyOnly(s.Source),
		MaxMessageBytes: s.Source.MaxMessageBytes, MessageTimeout: time.Duration(s.Source.MessageTimeout),
		DeadLetterTopic: s.DeadLetterTopic, DivertTopics: s.DivertTopics(), HTTPAddress: s.Source.HTTPAddress,
		Log: c.Log.With("scheduler", s.Name),
	}), nil
}

func (client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return sinkTo(lane.Config.Target, secrets)
}

func (c client) NewPublisher(buffer *config.End) (broker.Sink, error) {
	return sinkTo(buffer, c.Secrets)
}

func sinkTo(end *config.End, secrets secret.Resolver) (broker.Sink, error) {
	endpoint, err := endpointOf(end, secrets)
	if err != nil {
		return nil, err
	}
	return nsq.NewSink(nsq.SinkOptions{Endpoint: endpoint, Topic: end.Topic, Envelope: !bodyOnly(end), MaxMessageBytes: end.MaxMessageBytes}), nil
}

// tailChannel is ephemeral, since a durable channel would collect messages for ever.
const tailChannel = "bufferbridge_tail#ephemeral"

func (c client) NewTail(ctx context.Context, s *config.Scheduler, channel string) (driver.Tail, error) {
	endpoint, err := endpointOf(s.Target, c.Secrets)
	if err == nil && channel == "" {
		channel = tailChannel
		err = requireChannel(ctx, s.Target)
	}
	if err != nil {
		return driver.Tail{}, err
	}
	source := nsq.NewSource(nsq.SourceOptions{Endpoint: endpoint, Topic: s.Target.Topic, Channel: channel, Envelope: !bodyOnly(s.Target), Log: c.Log})
	return driver.Tail{Source: source, Group: channel, SentAt: source.SentAt}, nil
}

// requireChannel fails unless the target has a channel on every nsqd. A topic gives all that it holds to its first
// channel.
func requireChannel(ctx context.Context, target *config.End) error {
	stats, err := adminOf(target).Inspect(ctx, target.Topic, "")
	switch {
	case err != nil:
		return err
	case len(stats.Outages) > 0: // That server may have the topic and no channel.
		return stats.Outages[0].Err
	case stats.Nodes == 0 || stats.Unread > 0:
		return fmt.Errorf("%s has no channel yet, so reading it would take its messages from their consumer: create that one's channel first", target.Topic)
	default:
		return nil
	}
}
