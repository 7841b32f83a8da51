package rocketmq

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func newPool(t *testing.T) *Pool {
	t.Helper()
	pool := NewPool(slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(pool.Close)
	return pool
}

// newBuffer makes a topic, and a group that starts at its earliest message.
func newBuffer(t *testing.T, b testenv.Broker, fifo bool) SourceOptions {
	t.Helper()
	options := SourceOptions{
		Endpoint: Endpoint{Address: b.Address()}, Topic: b.Topic(t, fifo), Group: b.Group(t, fifo),
		Invisible: 11 * time.Second, BatchSize: 32, Polls: 2,
	}
	b.Pin(t, options.Topic, options.Group)
	return options
}

// newBufferOf is newBuffer for any message.type and group.
func newBufferOf(t *testing.T, cluster testenv.Cluster, kind, group string) SourceOptions {
	t.Helper()
	options := SourceOptions{
		Endpoint: Endpoint{Address: cluster.Address()}, Topic: cluster.TopicOf(t, kind, testenv.ReadWrite), Group: group,
		Invisible: 11 * time.Second, BatchSize: 32, Polls: 2,
	}
	cluster.Pin(t, options.Topic, options.Group)
	return options
}

func openSource(t *testing.T, pool *Pool, options SourceOptions) *Source {
	t.Helper()
	source := pool.Source(options)
	t.Cleanup(func() { _ = source.Close() })
	require.NoError(t, source.Open(t.Context()))
	return source
}

func openSink(t *testing.T, endpoint Endpoint, topic string) *Sink {
	t.Helper()
	sink := newPool(t).Sink(endpoint, topic)
	t.Cleanup(func() { _ = sink.Close() })
	require.NoError(t, sink.Open(t.Context()))
	return sink
}

func numbered(n int) []testenv.Stored {
	messages := make([]testenv.Stored, n)
	for i := range messages {
		messages[i] = testenv.Stored{ID: testenv.Unique("ID"), Body: fmt.Append(nil, i)}
	}
	return messages
}

func TestConformance(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		conformance.Run(t, func(t *testing.T, ordered bool) conformance.Topic {
			options := newBuffer(t, b, ordered)
			return conformance.Topic{
				Sink: openSink(t, options.Endpoint, options.Topic), Lease: options.Invisible, UnorderedLetters: true,
				DeadLetters: func() int { return len(b.Read(t, "%DLQ%"+options.Group)) },
				AddSideTopics: func() (string, string) {
					options.DeadLetterTopic, options.DivertTopics = b.Topic(t, false), []string{b.Topic(t, false)}
					b.Pin(t, options.DeadLetterTopic, options.Group)
					return options.DeadLetterTopic, options.DivertTopics[0]
				},
				OpenSideTopic: func(name string) broker.Source {
					reader := SourceOptions{Endpoint: options.Endpoint, Topic: name, Group: b.Group(t, false), Invisible: options.Invisible, BatchSize: 32, Polls: 1}
					b.Pin(t, name, reader.Group)
					return openSource(t, newPool(t), reader)
				},
				Open: func() (broker.Source, func()) {
					pool := newPool(t)
					source := openSource(t, pool, options)
					return source, sync.OnceFunc(func() {
						require.NoError(t, source.Close())
						pool.Close()
					})
				},
			}
		})
	})
}

func TestAGroupThatIsNotPinnedSkipsMessagesUnlessPrepared(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		prepared := newBuffer(t, b, false)
		prepared.Group = b.Group(t, false)
		prepared.Pinning = PinNever
		unprepared := prepared
		unprepared.Group = b.Group(t, false)
		source := openSource(t, newPool(t), prepared)
		require.NoError(t, source.Prepare(t.Context()))

		b.Store(t, prepared.Topic, numbered(40)...)
		require.Len(t, conformance.Receive(t, source, 40), 40)
		for _, d := range conformance.Receive(t, openSource(t, newPool(t), unprepared), 4) {
			require.Contains(t, []string{"36", "37", "38", "39"}, string(d.Body), "the broker is not set up for the harsh case")
		}
	})
}

// Its one poll is filled by the first queue. The others must get their offsets all the same.
func TestPrepareOnABacklogPinsEveryQueueAndLosesNothingItTook(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		options := newBuffer(t, b, false)
		options.Group = b.Group(t, false)
		options.Pinning = PinNever
		b.Store(t, options.Topic, numbered(4)...)
		pool := newPool(t)
		preparer := openSource(t, pool, options)
		require.NoError(t, preparer.Prepare(t.Context()))
		require.NoError(t, preparer.Close())
		pool.Close()

		b.Store(t, options.Topic, numbered(40)...)
		require.Len(t, conformance.Receive(t, openSource(t, newPool(t), options), 44), 44)
	})
}

func TestPreparingAgainPollsNoBrokerTwice(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options := newBuffer(t, b, false)
	b.Store(t, options.Topic, numbered(8)...)
	source := openSource(t, newPool(t), options)
	require.NoError(t, source.Prepare(t.Context()))
	b.Stop()
	require.NoError(t, source.Prepare(t.Context()))
}

func TestTagFilter(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		options := newBuffer(t, b, false)
		options.TagFilter = "a || c"
		messages := numbered(12)
		for i := range messages {
			messages[i].Tag = []string{"b", "a", "c"}[i/4]
		}
		b.Store(t, options.Topic, messages...)
		for _, d := range conformance.Receive(t, openSource(t, newPool(t), options), 8) {
			require.NotEqual(t, "b", d.Tag)
		}
	})
}

func TestCompressedBodiesAreDecoded(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		options := newBuffer(t, b, false)
		plain := bytes.Repeat([]byte("order "), 2000)
		bodies := map[string][]byte{
			"garbled": []byte("not compressed at all"),
			"bomb":    testenv.Compress(t, "zstd", make([]byte, maxInflated+1)),
			"a file":  testenv.Compress(t, "gzip", plain), // a user's own gzip, which is not marked
		}
		for _, codec := range testenv.Codecs {
			bodies[codec] = testenv.Compress(t, codec, plain)
		}
		for id, body := range bodies {
			b.Store(t, options.Topic, testenv.Stored{ID: id, Body: body, Compressed: id != "a file"})
		}
		for _, d := range conformance.Receive(t, openSource(t, newPool(t), options), len(bodies)) {
			want, defective := plain, d.ID == "garbled" || d.ID == "bomb"
			if defective || d.ID == "a file" {
				want = bodies[d.ID]
			}
			require.Equal(t, want, d.Body, d.ID)
			require.Equal(t, defective, d.Defect != nil, d.ID)
		}
	})
}

func TestSendTellsABadMessageFromABadTopic(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		topic := b.Topic(t, false)
		sink, body := openSink(t, Endpoint{Address: b.Address()}, topic), []byte("x")
		for name, message := range map[string]broker.Message{
			"oversize":           {Body: make([]byte, 4<<20+1)},
			"large property":     {Body: body, Headers: []broker.Header{{Name: "a", Value: bytes.Repeat(body, 17<<10)}}},
			"large once encoded": {Body: body, Headers: []broker.Header{{Name: "a", Value: bytes.Repeat([]byte{0xff}, 15<<10)}}},
		} {
			_, err := sink.Send(t.Context(), &message)
			require.ErrorIs(t, err, broker.ErrRefused, name)
		}

		_, err := sink.Send(t.Context(), &broker.Message{Body: body, OrderKey: "g"})
		require.ErrorContains(t, err, "must be FIFO")
		require.NotErrorIs(t, err, broker.ErrRefused)
		require.Empty(t, b.Read(t, topic))
	})
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		options := newBuffer(t, b, false)
		options.DeadLetterTopic = b.Topic(t, false)
		b.Store(t, options.Topic,
			testenv.Stored{ID: "plain", Body: []byte("1"), Tag: "t", Group: "g", Properties: map[string]string{"a": "1"}},
			testenv.Stored{ID: "illegal", Body: []byte("2"), Tag: "t|u", Properties: map[string]string{"a": "1\n2"}},
			testenv.Stored{ID: "huge", Body: []byte("3"), Properties: map[string]string{"a": strings.Repeat("x", 20<<10)}},
		)
		source := openSource(t, newPool(t), options)
		places := make(map[string]string)
		received := make(map[string]*broker.Delivery)
		for _, d := range conformance.Receive(t, source, 3) {
			where, err := source.Reject(t.Context(), d, "property \"a\"\nis bad")
			require.NoError(t, err)
			places[d.ID] = where
			received[d.ID] = d
		}
		queue := "%DLQ%" + options.Group
		require.Equal(t, map[string]string{"plain": options.DeadLetterTopic, "illegal": options.DeadLetterTopic, "huge": queue}, places)
		require.Equal(t, []byte("3"), b.Read(t, queue)[0].Body)

		letters := make(map[string]testenv.Stored)
		for _, letter := range b.Read(t, options.DeadLetterTopic) {
			letters[letter.Properties[broker.SourceIDHeader]] = letter
		}
		require.Equal(t, map[string]string{
			"a": "1", "bufferbridge_source_id": "plain", "bufferbridge_message_group": "g", "bufferbridge_reason": `property "a"\nis bad`,
			"bufferbridge_buffer": options.Topic, "bufferbridge_buffer_group": options.Group, "bufferbridge_dedup_id": received["plain"].DedupID(),
			"bufferbridge_timestamp": received["plain"].Timestamp.UTC().Format(time.RFC3339Nano),
		}, letters["plain"].Properties)
		require.Equal(t, "t", letters["plain"].Tag)

		encoded := strings.SplitN(letters["illegal"].Properties["bufferbridge_encoded"], ":", 3)
		require.JSONEq(t, `{"tag": "t|u", "headers": [["a", {"base64": "MQoy"}]]}`, encoded[2])
		require.Equal(t, []byte("2"), letters["illegal"].Body)
	})
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		open := func(options SourceOptions) error {
			source := newPool(t).Source(options)
			defer source.Close()
			return source.Open(t.Context())
		}
		good := newBuffer(t, b, true)

		options := good
		options.Topic = "MISSING"
		require.ErrorContains(t, open(options), `topic "MISSING" at `+b.Address()+": the topic does not exist")

		options = good
		options.Endpoint.Address = testenv.FreeAddress(t)
		require.ErrorContains(t, open(options), options.Endpoint.Address+": the proxy cannot be reached")

		options = good
		options.Group = b.Group(t, false)
		require.ErrorContains(t, open(options), "would read it out of order")
		options.IgnoreOrder = true
		require.NoError(t, open(options))
	})
}

func TestTLSAndAccessKeys(t *testing.T) {
	t.Parallel()
	cluster := testenv.SecureRocketMQ(t)
	options := newBuffer(t, cluster, false)
	good := Endpoint{Address: cluster.Proxy, AccessKey: cluster.AccessKey, SecretKey: cluster.SecretKey, UseTLS: true, TLS: secret.PEM{CA: cluster.CA}}

	// One pool, so that a good connection to the address cannot serve a bad endpoint.
	pool := newPool(t)
	// The proxy's first handshakes can outlast a call's timeout. A lane tries again too.
	requireOpenSays := func(endpoint Endpoint, want string) {
		testenv.Eventually(t, "Open says "+want, func() bool {
			sink := pool.Sink(endpoint, options.Topic)
			defer sink.Close()
			return strings.Contains(fmt.Sprint(sink.Open(t.Context())), want)
		})
	}
	requireOpenSays(good, "<nil>")
	options.Endpoint, options.AdminAddress = good, cluster.NameServer
	source := openSource(t, pool, options)
	for want, spoil := range map[string]func(*Endpoint){
		"unknown authority":    func(e *Endpoint) { e.TLS.CA = "" },
		"not elsewhere":        func(e *Endpoint) { e.TLS.ServerName = "elsewhere" },
		"check the access key": func(e *Endpoint) { e.SecretKey = "wrong" },
	} {
		endpoint := good
		spoil(&endpoint)
		requireOpenSays(endpoint, want)
	}

	_, err := openSink(t, good, options.Topic).Send(t.Context(), &broker.Message{Body: []byte("x")})
	require.NoError(t, err)
	require.Equal(t, []error{nil}, source.Ack(t.Context(), conformance.Receive(t, source, 1)))
}
