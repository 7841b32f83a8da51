package rocketmq

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Package chaos has the same check on two brokers.
func TestQueueIndexIsTheProxysChoice(t *testing.T) {
	t.Parallel()
	mq := testenv.RocketMQ(t)
	topic := mq.Topic(t, true)
	sink := openSink(t, Endpoint{Address: mq.Address()}, topic)
	const groups = 120
	for i := range groups {
		group := fmt.Sprint([]string{"", "customer-", "订单", "😀"}[i%4], i)
		_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x"), OrderKey: group})
		require.NoError(t, err)
	}
	testenv.Eventually(t, "the messages are indexed", func() bool { return mq.Count(t, topic) == groups })
	queues := len(sink.producer.route.Load().writeQueues)
	require.Equal(t, 4, queues)
	for queue := range queues {
		for _, m := range mq.ReadQueue(t, topic, queue) {
			require.Equal(t, queue, queueIndex(m.Group, queues), m.Group)
		}
	}
}

func TestWriteQueuesAreThoseOfMastersInOrderOfName(t *testing.T) {
	t.Parallel()
	queue := func(name string, id int32, permission v2.Permission) *v2.MessageQueue {
		return &v2.MessageQueue{Broker: &v2.Broker{Name: name, Id: id}, Permission: permission}
	}
	r := newRoute(&v2.QueryRouteResponse{MessageQueues: []*v2.MessageQueue{
		queue("b", 0, v2.Permission_WRITE), queue("b", 0, v2.Permission_READ_WRITE), queue("b", 1, v2.Permission_READ_WRITE),
		queue("c", 1, v2.Permission_READ_WRITE), queue("a", 0, v2.Permission_READ), queue("a", 0, v2.Permission_READ_WRITE),
	}})
	require.Equal(t, []string{"a", "b", "b"}, r.writeQueues)
}

func TestRoute(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	open := func(options fakerocketmq.TopicOptions) *Sink {
		topic := testenv.Unique("topic")
		b.CreateTopic(topic, options)
		return openSink(t, Endpoint{Address: b.Address()}, topic)
	}
	plain, grouped := &broker.Message{Keys: []string{"g"}}, &broker.Message{OrderKey: "g"}

	normal := open(fakerocketmq.TopicOptions{Brokers: 2})
	require.Empty(t, normal.Route(plain))
	require.Equal(t, "messages with a message group", normal.Route(grouped))
	normal.IgnoreGroup = true
	require.Empty(t, normal.Route(grouped))

	require.Empty(t, open(fakerocketmq.TopicOptions{FIFO: true}).Route(grouped))

	fifo := open(fakerocketmq.TopicOptions{FIFO: true, Brokers: 2})
	require.Equal(t, "messages without a message group", fifo.Route(plain))
	require.Regexp(t, "^broker broker-[01]$", fifo.Route(grouped))
	fifo.GroupByKey = true
	require.Equal(t, fifo.Route(grouped), fifo.Route(plain))
	for i := range 20 {
		tooLong := fmt.Sprint(strings.Repeat("g", 64), i)
		require.Equal(t, fifo.Route(&broker.Message{OrderKey: hashedGroup(tooLong)}), fifo.Route(&broker.Message{OrderKey: tooLong}))
	}
}

func TestRouteFollowsTheTopic(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	topic := b.Topic(t, true)
	sink := openSink(t, Endpoint{Address: b.Address()}, topic)
	message := &broker.Message{Body: []byte("x"), OrderKey: "g"}
	<-sink.producer.started

	b.CreateTopic(topic, fakerocketmq.TopicOptions{})
	stale := sink.producer.route.Load()
	_, err := sink.Send(t.Context(), message)
	require.ErrorIs(t, err, broker.ErrUnavailable)
	require.Eventually(t, func() bool { return sink.producer.route.Load() != stale }, 25*time.Second, 50*time.Millisecond,
		"after a failure it does not wait for the client's refresh")
	require.Equal(t, groupedPart, sink.Route(message))

	b.CreateTopic(topic, fakerocketmq.TopicOptions{FIFO: true, Brokers: 2})
	testenv.Eventually(t, "an idle sink has seen the new broker", func() bool { return strings.HasPrefix(sink.Route(message), "broker ") })
}
