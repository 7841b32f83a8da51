package chain

import (
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka"
	"github.com/bufferbridge/bufferbridge/broker/nsq"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

type kind string

const (
	kafkaKind    kind = "Kafka"
	rocketMQKind kind = "RocketMQ"
	classicKind  kind = "RocketMQ classic"
	nsqKind      kind = "NSQ"
)

// topic is one link of a chain. It has its broker's default limits, and its dead-letter topic takes more.
type topic struct {
	kind   kind
	name   string
	sink   broker.Sink
	source broker.Source
	// letters reads the dead letters. It is not yet open.
	letters broker.Source
}

var quiet = slog.New(slog.DiscardHandler)

// open opens a source or a sink until the test ends.
func open[End any](t *testing.T, end End) End {
	t.Helper()
	t.Cleanup(func() { _ = any(end).(io.Closer).Close() })
	require.NoError(t, any(end).(broker.Opener).Open(t.Context()))
	return end
}

// newTopic creates a topic. grouped matters to RocketMQ, where either all of a topic's messages have a group or none.
func newTopic(t *testing.T, k kind, grouped bool) topic {
	t.Helper()
	var made topic
	switch k {
	case kafkaKind:
		made = newKafkaTopic(t)
	case rocketMQKind:
		made = newRocketMQTopic(t, grouped)
	case classicKind:
		made = newClassicTopic(t)
	case nsqKind:
		made = newNSQTopic(t)
	}
	made.kind = k
	open(t, made.sink)
	open(t, made.source)
	return made
}

func newKafkaTopic(t *testing.T) topic {
	t.Helper()
	cluster := testenv.Kafka(t)
	endpoint := kafka.Endpoint{Address: cluster.Address}
	name, dead := cluster.TopicWith(t, 2), cluster.TopicWith(t, 1, "max.message.bytes", "16000000")
	return topic{
		name: name, sink: kafka.NewSink(endpoint, name),
		source:  kafka.NewSource(kafka.SourceOptions{Endpoint: endpoint, Topic: name, Group: testenv.Unique("group"), DeadLetterTopic: dead, Log: quiet}),
		letters: kafka.NewSource(kafka.SourceOptions{Endpoint: endpoint, Topic: dead, Group: testenv.Unique("group"), Log: quiet}),
	}
}

func newRocketMQTopic(t *testing.T, fifo bool) topic {
	t.Helper()
	cluster, pool := testenv.RocketMQ(t), rocketmq.NewPool(quiet)
	t.Cleanup(pool.Close)
	options := rocketmq.SourceOptions{
		Endpoint: rocketmq.Endpoint{Address: cluster.Proxy}, Topic: cluster.Topic(t, fifo), Group: cluster.Group(t, fifo),
		DeadLetterTopic: cluster.Topic(t, false), Invisible: time.Minute, BatchSize: 32, Polls: 2,
	}
	dead := options
	dead.Topic = options.DeadLetterTopic
	dead.DeadLetterTopic = ""
	cluster.Pin(t, options.Topic, options.Group)
	cluster.Pin(t, dead.Topic, dead.Group)
	return topic{name: options.Topic, sink: pool.Sink(options.Endpoint, options.Topic), source: pool.Source(options), letters: pool.Source(dead)}
}

func newClassicTopic(t *testing.T) topic {
	t.Helper()
	cluster, pool := testenv.RocketMQ(t), rocketmq.NewPool(quiet)
	t.Cleanup(pool.Close)
	options := rocketmq.SourceOptions{
		Endpoint: rocketmq.Endpoint{Protocol: rocketmq.Classic, Address: cluster.NameServer},
		Topic:    cluster.Topic(t, false), Group: cluster.Group(t, false), DeadLetterTopic: cluster.Topic(t, false),
	}
	dead := rocketmq.SourceOptions{Endpoint: options.Endpoint, Topic: options.DeadLetterTopic, Group: options.Group}
	return topic{
		name: options.Topic, sink: pool.ClassicSink(options.Endpoint, options.Topic), source: pool.ClassicSource(options), letters: pool.ClassicSource(dead),
	}
}

func newNSQTopic(t *testing.T) topic {
	t.Helper()
	cluster := testenv.StartNSQ(t, 1, "--max-msg-size", "16000000")
	endpoint := nsq.Endpoint{Address: cluster.Nodes[0].TCP}
	options := nsq.SourceOptions{Endpoint: endpoint, Topic: "dead", Channel: "chain", Envelope: true, MaxMessageBytes: 16_000_000, Log: quiet}
	letters := nsq.NewSource(options)
	options.Topic = "buffer"
	options.DeadLetterTopic = "dead"
	return topic{
		name: options.Topic, sink: nsq.NewSink(nsq.SinkOptions{Endpoint: endpoint, Topic: options.Topic, Envelope: true}),
		source: nsq.NewSource(options), letters: letters,
	}
}
