package nsq

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const typeName = "nsq"

// Driver returns the driver of the type nsq.
func Driver() driver.Driver {
	return driver.Driver{
		Type: typeName, Source: &bufferType, Target: &targetType,
		Abilities: new(broker.AbilitiesOf((*Source)(nil), (*Sink)(nil))),
		NewClient: func(env driver.Environment) driver.Client { return client{env, new(nsqhttp.Roster)} },
	}
}

type client struct {
	driver.Environment
	roster *nsqhttp.Roster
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

func endpointOf(end *settings, secrets secret.Resolver) (Endpoint, error) {
	credentials, err := secret.ResolveCredentials(secrets, end.AuthSecret, end.TLS)
	return Endpoint{Address: end.Address, Lookupd: end.Lookupd, TLS: credentials.TLS, AuthSecret: credentials.Password}, err
}

// adminOf returns the HTTP ports of an end's servers, which need no secret.
func adminOf(end *settings) nsqhttp.Cluster {
	return nsqhttp.Cluster{Address: end.Address, Lookupd: end.Lookupd, HTTPAddress: end.HTTPAddress}
}

func (c client) NewSource(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	s, buffer := lane.Config, settingsOf(lane.Config.Source)
	endpoint, err := endpointOf(buffer, secrets)
	if err != nil {
		return nil, err
	}
	return NewSource(SourceOptions{
		Endpoint: endpoint, Topic: buffer.Topic, Channel: buffer.Channel, Envelope: buffer.hasEnvelope(),
		MaxMessageBytes: buffer.MaxMessageBytes, MessageTimeout: time.Duration(buffer.MessageTimeout),
		DeadLetterTopic: s.DeadLetterTopic, DivertTopics: s.DivertTopics(), ReplyTopic: s.ReplyTopic, HTTPAddress: buffer.HTTPAddress,
		SendTime: c.Catalog.Target(s).Timeout, Log: c.Log.With("scheduler", s.Name),
	}), nil
}

func (client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return sinkTo(settingsOf(lane.Config.Target), secrets)
}

func (client) NewPublisher(buffer *config.End, secrets secret.Resolver) (broker.Sink, error) {
	return sinkTo(settingsOf(buffer), secrets)
}

func sinkTo(end *settings, secrets secret.Resolver) (broker.Sink, error) {
	endpoint, err := endpointOf(end, secrets)
	if err != nil {
		return nil, err
	}
	return NewSink(SinkOptions{Endpoint: endpoint, Topic: end.Topic, Envelope: end.hasEnvelope(), MaxMessageBytes: end.MaxMessageBytes}), nil
}

// tailChannel is ephemeral, since a durable channel would collect messages for ever.
const tailChannel = "bufferbridge_tail#ephemeral"

func (c client) NewTail(ctx context.Context, s *config.Scheduler, channel string) (driver.Tail, error) {
	target := settingsOf(s.Target)
	endpoint, err := endpointOf(target, c.Secrets)
	if err == nil && channel == "" {
		channel = tailChannel
		err = requireChannel(ctx, target)
	}
	if err != nil {
		return driver.Tail{}, err
	}
	source := NewSource(SourceOptions{Endpoint: endpoint, Topic: target.Topic, Channel: channel, Envelope: target.hasEnvelope(), Log: c.Log})
	return driver.Tail{Source: source, Group: channel, SentAt: source.SentAt}, nil
}

// requireChannel fails unless the target has a channel on every nsqd. A topic gives all that it holds to its first
// channel.
func requireChannel(ctx context.Context, target *settings) error {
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
