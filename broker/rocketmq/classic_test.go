package rocketmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func classicEndpoint(c testenv.Cluster) Endpoint {
	return Endpoint{Protocol: Classic, Address: c.NameServer, AccessKey: c.AccessKey, SecretKey: c.SecretKey}
}

// newClassicBuffer makes a topic, and a group that has no offsets and is not orderly.
func newClassicBuffer(t *testing.T, c testenv.Cluster) SourceOptions {
	t.Helper()
	return SourceOptions{Endpoint: classicEndpoint(c), Topic: c.Topic(t, false), Group: c.Group(t, false)}
}

func openClassicSource(t *testing.T, options SourceOptions) *ClassicSource {
	t.Helper()
	source := newPool(t).ClassicSource(options)
	t.Cleanup(func() { _ = source.Close() })
	require.NoError(t, source.Open(t.Context()))
	return source
}

func openClassicSink(t *testing.T, endpoint Endpoint, topic string) *ClassicSink {
	t.Helper()
	sink := newPool(t).ClassicSink(endpoint, topic)
	t.Cleanup(func() { _ = sink.Close() })
	require.NoError(t, sink.Open(t.Context()))
	return sink
}

func mustAck(t *testing.T, source broker.Source, deliveries ...*broker.Delivery) {
	t.Helper()
	require.NoError(t, errors.Join(source.Ack(t.Context(), deliveries)...))
}

// takeAll receives and acks n messages.
func takeAll(t *testing.T, source broker.Source, n int) (all []*broker.Delivery) {
	t.Helper()
	for range n {
		one := conformance.Receive(t, source, 1)
		mustAck(t, source, one...)
		all = append(all, one...)
	}
	return all
}

func requireNothingFor(t *testing.T, source broker.Source, d time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	for ctx.Err() == nil {
		deliveries, _ := source.Receive(ctx, 32)
		require.Empty(t, deliveries)
	}
}

func dedupIDsOf(deliveries []*broker.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.DedupID())
	}
	return ids
}

func awaitCount(t *testing.T, c testenv.Cluster, topic string, n int) {
	t.Helper()
	testenv.Eventually(t, "the messages are indexed", func() bool { return c.Count(t, topic) == n })
}

func TestClassicConformance(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		newTopic := func(t *testing.T, _ bool) conformance.Topic {
			options := newClassicBuffer(t, c)
			return conformance.Topic{
				Sink: openClassicSink(t, options.Endpoint, options.Topic), UnorderedLetters: true,
				DeadLetters: func() int { return len(c.Read(t, "%DLQ%"+options.Group)) },
				AddSideTopics: func() (string, string) {
					options.DeadLetterTopic, options.DivertTopics = c.Topic(t, false), []string{c.Topic(t, false)}
					return options.DeadLetterTopic, options.DivertTopics[0]
				},
				OpenSideTopic: func(name string) broker.Source {
					return openClassicSource(t, SourceOptions{Endpoint: options.Endpoint, Topic: name, Group: c.Group(t, false)})
				},
				Open: func() (broker.Source, func()) {
					source := openClassicSource(t, options)
					source.maxRequested = 100 // as after a lane's first Receive
					return source, func() { require.NoError(t, source.Close()) }
				},
			}
		}
		conformance.Run(t, newTopic)
		conformance.RunSource(t, newTopic, conformance.SourceTraits{})
		conformance.RunSink(t, func(t *testing.T) conformance.Target {
			topic := c.Topic(t, false)
			return conformance.Target{Sink: openClassicSink(t, classicEndpoint(c), topic), Stored: func() (all []broker.Message) {
				for _, m := range c.Read(t, topic) {
					all = append(all, storedMessage{body: m.Body, tag: m.Tag, group: m.Group, keys: m.Keys, properties: m.Properties}.decode())
				}
				return all
			}}
		}, conformance.SinkTraits{})
	})
}

func TestEachMessageOfABatchHasItsOwnID(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		topic := c.Topic(t, false)
		messages := slices.Repeat([]*broker.Message{{Body: []byte("same"), OrderKey: "one queue"}}, 32)
		ids := make(map[string]bool)
		for _, receipt := range openClassicSink(t, classicEndpoint(c), topic).SendBatch(t.Context(), messages) {
			require.NoError(t, receipt.Err)
			ids[receipt.ID] = true
		}
		awaitCount(t, c, topic, 32)
		for _, m := range c.Read(t, topic) {
			require.True(t, ids[m.ID], m.ID)
			delete(ids, m.ID)
		}
	})
}

func TestAGroupLandsInTheQueueThatTheProxyChooses(t *testing.T) {
	t.Parallel()
	c := testenv.RocketMQ(t)
	var messages []*broker.Message
	for i := range 200 {
		messages = append(messages, &broker.Message{Body: fmt.Append(nil, i), OrderKey: fmt.Sprint(strings.Repeat("客", i%30), i)})
	}
	byProxy, byClassic := c.Topic(t, true), c.Topic(t, true)
	proxy := openSink(t, Endpoint{Address: c.Proxy}, byProxy)
	for _, m := range messages {
		_, err := proxy.Send(t.Context(), m)
		require.NoError(t, err)
	}
	openClassicSink(t, classicEndpoint(c), byClassic).SendBatch(t.Context(), messages)
	groupsIn := func(topic string) (groups [4][]string) {
		awaitCount(t, c, topic, len(messages))
		for queue := range groups {
			for _, m := range c.ReadQueue(t, topic, queue) {
				groups[queue] = append(groups[queue], m.Group)
			}
		}
		return groups
	}
	require.Equal(t, groupsIn(byProxy), groupsIn(byClassic))
}

func TestLanesShareTheQueuesAndAStopRepeatsNothing(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		options := newClassicBuffer(t, c)
		c.Store(t, options.Topic, numbered(400)...)
		var ids []string
		for round := range 50 {
			for index := range 2 {
				options.Lane = Lane{Index: index, Count: 2}
				lane := openClassicSource(t, options)
				ids = append(ids, dedupIDsOf(takeAll(t, lane, 4))...)
				require.NoError(t, lane.Close(), "round %d", round)
			}
		}
		slices.Sort(ids)
		require.Len(t, slices.Compact(ids), 400)
		require.Equal(t, []int{100, 100, 100, 100}, c.Offsets(t, options.Topic, options.Group))
	})
}

func TestASuccessorBreaksOnlyTheLockOfAnAbandonedLane(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		options := newClassicBuffer(t, c)
		c.Store(t, options.Topic, numbered(8)...)
		options.Lane = Lane{ID: "first"}
		first := openClassicSource(t, options)
		held := conformance.Receive(t, first, 8)

		options.Lane = Lane{ID: "second", Abandoned: []string{"another"}}
		second := openClassicSource(t, options)
		requireNothingFor(t, second, time.Second)
		require.NoError(t, second.Close())

		options.Lane = Lane{ID: "third", Abandoned: []string{"another", "first"}}
		require.ElementsMatch(t, dedupIDsOf(held), dedupIDsOf(takeAll(t, openClassicSource(t, options), 8)))
		testenv.Eventually(t, "the first lane has noticed", func() bool {
			return !slices.ContainsFunc(held, func(d *broker.Delivery) bool { return !first.Expired(d) })
		})
		require.ErrorIs(t, first.Ack(t.Context(), held[:1])[0], broker.ErrExpired)
		require.NoError(t, first.Close())
		testenv.Eventually(t, "the offsets are the third lane's", func() bool { return c.Fetched(t, options.Topic, options.Group) == 8 })
	})
}

func TestClassicTagFilterAndCompression(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		options := newClassicBuffer(t, c)
		options.TagFilter = "a || c"
		plain := bytes.Repeat([]byte("order "), 200_000) // A few of these fill what a queue may have ready.
		messages := numbered(48)
		for i := range messages {
			messages[i].Tag, messages[i].Body, messages[i].Compressed = []string{"a", "c", "b"}[i/16], testenv.Compress(t, "zstd", plain), true
		}
		c.Store(t, options.Topic, messages...)
		source := openClassicSource(t, options)
		for _, d := range takeAll(t, source, 32) {
			require.NotEqual(t, "b", d.Tag)
			require.True(t, bytes.Equal(plain, d.Body))
		}
		testenv.Eventually(t, "the group has passed the other tag", func() bool { return c.Fetched(t, options.Topic, options.Group) == 48 })
	})
}

func TestAnOffsetPastTheEndGoesBackToWhatMayBeNew(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		options := newClassicBuffer(t, c)
		c.Store(t, options.Topic, numbered(8)...)
		for queue := range 4 {
			c.SetOffset(t, options.Topic, options.Group, queue, 1000)
		}
		require.Len(t, takeAll(t, openClassicSource(t, options), 8), 8)
	})
}

func TestAnOperatorsResetIsObeyed(t *testing.T) {
	t.Parallel()
	c := testenv.RocketMQ(t)
	options := newClassicBuffer(t, c)
	c.Store(t, options.Topic, numbered(8)...)
	source := openClassicSource(t, options)
	first := takeAll(t, source, 8)
	c.ResetOffsets(t, options.Topic, options.Group, time.UnixMilli(0))
	require.ElementsMatch(t, dedupIDsOf(first), dedupIDsOf(takeAll(t, source, 8)))
	require.NoError(t, source.Close())
	require.Equal(t, []int{2, 2, 2, 2}, c.Offsets(t, options.Topic, options.Group))
}

func TestADeferralIsHiddenFromOtherGroups(t *testing.T) {
	t.Parallel()
	testenv.EachClassicCluster(t, func(t *testing.T, c testenv.Cluster) {
		options := newClassicBuffer(t, c)
		c.Store(t, options.Topic, numbered(1)...)
		source := openClassicSource(t, options)
		first := conformance.Receive(t, source, 1)[0]
		until := time.Now().Add(7500 * time.Millisecond) // No one delay level is near that.
		require.NoError(t, source.Defer(t.Context(), first, until))
		again := conformance.Receive(t, source, 1)[0]
		require.False(t, time.Now().Before(until))
		require.Equal(t, first.DedupID(), again.DedupID())
		require.Equal(t, 1, c.Count(t, options.Topic))
	})
}

func TestAChangeOfProtocolLosesNothing(t *testing.T) {
	t.Parallel()
	c := testenv.RocketMQ(t)
	open := func(t *testing.T, protocol Protocol, options SourceOptions) (source broker.Source, leave func()) {
		if protocol == Classic {
			options.Endpoint = classicEndpoint(c)
			source = openClassicSource(t, options)
			return source, func() { require.NoError(t, source.Close()) }
		}
		pool := newPool(t)
		source = openSource(t, pool, options)
		return source, sync.OnceFunc(func() {
			require.NoError(t, source.Close())
			pool.Close()
		})
	}
	for name, trial := range map[string]struct {
		from, to Protocol
		group    func(testing.TB) string
	}{
		"to classic":                       {GRPC, Classic, func(tb testing.TB) string { return c.Group(tb, false) }},
		"to classic, with deferred copies": {GRPC, Classic, func(tb testing.TB) string { return c.GroupOfRetries(tb, 0) }},
		"to gRPC":                          {Classic, GRPC, func(tb testing.TB) string { return c.Group(tb, false) }},
		"to gRPC, in an orderly group":     {Classic, GRPC, func(tb testing.TB) string { return c.Group(tb, true) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := newBufferOf(t, c, "NORMAL", trial.group(t))
			messages := numbered(24)
			for i := range messages {
				messages[i].Properties = map[string]string{"BUYER_ID": "b-1", "tenant": "acme"}
			}
			c.Store(t, options.Topic, messages...)
			before, leave := open(t, trial.from, options)
			received := conformance.Receive(t, before, 24)
			mustAck(t, before, received[:4]...)
			until := time.Now().Add(12 * time.Second)
			for _, d := range received[4:8] {
				require.NoError(t, before.Defer(t.Context(), d, until))
			}
			leave()

			after, _ := open(t, trial.to, options)
			missing := dedupIDsOf(received[4:])
			for len(missing) > 0 {
				id := takeAll(t, after, 1)[0].DedupID()
				require.Contains(t, dedupIDsOf(received[4:]), id, "it was acked, or its dedup id has changed")
				if slices.Contains(dedupIDsOf(received[4:8]), id) {
					require.False(t, time.Now().Before(until.Add(-time.Second)), "a deferred message came early")
				}
				missing = slices.DeleteFunc(missing, func(other string) bool { return other == id })
			}
		})
	}
}

func TestClassicTLSAndAccessKeys(t *testing.T) {
	t.Parallel()
	c := testenv.RocketMQ4(t)
	options := newClassicBuffer(t, c)
	options.Endpoint.UseTLS, options.Endpoint.TLS = true, secret.PEM{CA: c.CA}
	send := func(endpoint Endpoint) error {
		sink := newPool(t).ClassicSink(endpoint, options.Topic)
		defer sink.Close()
		err := sink.Open(t.Context())
		if err == nil {
			_, err = sink.Send(t.Context(), &broker.Message{Body: []byte("x")})
		}
		return err
	}
	// On a busy machine a handshake can outlast its timeout. A lane tries again too.
	testenv.Eventually(t, "a message is sent", func() bool { return send(options.Endpoint) == nil })
	require.Len(t, takeAll(t, openClassicSource(t, options), 1), 1)

	for want, spoil := range map[string]func(*Endpoint){
		"unknown authority":       func(e *Endpoint) { e.TLS.CA = "" },
		"not elsewhere":           func(e *Endpoint) { e.TLS.ServerName = "elsewhere" },
		"Check signature failed":  func(e *Endpoint) { e.SecretKey = "wrong" },
		"No accessKey":            func(e *Endpoint) { e.AccessKey = "" },
		"check the access key an": func(e *Endpoint) { e.AccessKey = "consumer" },
	} {
		endpoint := options.Endpoint
		spoil(&endpoint)
		testenv.Eventually(t, "the error says "+want, func() bool {
			err := send(endpoint)
			require.Error(t, err, want)
			require.NotErrorIs(t, err, broker.ErrRefused)
			t.Log(err)
			return strings.Contains(err.Error(), want)
		})
	}
}

func TestClassicOpenNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := testenv.RocketMQ(t)
	open := func(address, topic string) error {
		source := newPool(t).ClassicSource(SourceOptions{Endpoint: Endpoint{Protocol: Classic, Address: address}, Topic: topic, Group: "g"})
		defer source.Close()
		return source.Open(t.Context())
	}
	require.ErrorContains(t, open(c.NameServer, "MISSING"), "the topic does not exist")
	require.ErrorContains(t, open(c.NameServer, c.TopicOf(t, "NORMAL", testenv.WriteOnly)), "no readable queue")
	require.ErrorContains(t, open(c.Broker, "any"), "a name server's")
}

func TestQueuesAreSpreadEvenly(t *testing.T) {
	for n := 1; n <= 8; n++ {
		counts := make([]int, n)
		for id := range 8 * n {
			counts[spread(fmt.Sprint("ORDERS/broker-a/", id), n)]++
		}
		require.Equal(t, slices.Repeat([]int{8}, n), counts)
	}
}

func TestTheReservedPropertiesAreSorted(t *testing.T) {
	require.True(t, slices.IsSorted(reservedProperties))
}

func TestOneBusyMomentKeepsAQueuesOrder(t *testing.T) {
	brokers := []remoting.Broker{{Name: "a", IsMaster: true, WriteQueues: 1}, {Name: "b", IsMaster: true, WriteQueues: 1}}
	sick := sickList{log: slog.New(slog.DiscardHandler), brokers: make(map[string]*avoidance)}
	sick.endSend("a", io.EOF, time.Now())
	avoided, givenUp := sick.avoided(brokers, time.Now())
	require.Equal(t, []string{"a"}, avoided)
	require.Empty(t, givenUp)

	sick.endSend("a", nil, time.Now())
	sick.endSend("b", io.EOF, time.Now().Add(-orderPatience))
	_, givenUp = sick.avoided(brokers, time.Now())
	require.Equal(t, []string{"b"}, givenUp)
}
