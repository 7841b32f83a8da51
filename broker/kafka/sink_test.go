package kafka

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// target is a new topic, and a sink for it that is not yet open.
type target struct {
	testenv.KafkaCluster
	*Sink
	t    *testing.T
	name string
}

func newTarget(t *testing.T, options SinkOptions, partitions int32, settings ...string) *target {
	t.Helper()
	k := testenv.Kafka(t)
	options.Endpoint.Address = k.Address
	options.Topic = k.TopicWith(t, partitions, settings...)
	sink := NewSinkWith(options)
	t.Cleanup(func() { _ = sink.Close() })
	return &target{KafkaCluster: k, Sink: sink, t: t, name: options.Topic}
}

func (g *target) open() *target {
	require.NoError(g.t, g.Open(g.t.Context()))
	return g
}

// hideSettings has the sink see what a user without DescribeConfigs sees.
func (g *target) hideSettings() *target {
	describe := g.topic.describe
	g.topic.describe = func(ctx context.Context, client *kgo.Client) (kafkaapi.Topic, error) {
		topic, err := describe(ctx, client)
		return topic.WithSettingsOf(kafkaapi.Topic{ID: topic.ID, MaxMessageBytes: 1 << 20, MaxPast: kafkaapi.Unlimited, MaxFuture: time.Hour}), err
	}
	return g
}

// set changes a setting, and returns once the broker tells the new value.
func (g *target) set(name, value string) {
	_, err := g.Admin.AlterTopicConfigs(g.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, g.name)
	require.NoError(g.t, err)
	testenv.Eventually(g.t, "the setting holds", func() bool {
		described, err := g.Admin.DescribeTopicConfigs(g.t.Context(), g.name)
		require.NoError(g.t, err)
		return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == name && c.MaybeValue() == value })
	})
}

func (g *target) send(m *broker.Message) error {
	_, err := g.Send(g.t.Context(), m)
	return err
}

func (g *target) sendAll(messages ...*broker.Message) {
	g.t.Helper()
	for _, receipt := range g.SendBatch(g.t.Context(), messages) {
		require.NoError(g.t, receipt.Err)
	}
}

func (g *target) arrived() []testenv.KcatRecord { return g.Kcat(g.t).Consume(g.t, g.name) }

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestTimestamps(t *testing.T) {
	t.Parallel()
	const (
		day    = "86400000"
		hour   = "3600000"
		before = "message.timestamp.before.max.ms"
	)
	ages := []time.Duration{time.Second, 60 * time.Hour, 20 * time.Minute, 11 * time.Hour, -3 * time.Hour, 2 * time.Second}
	for name, c := range map[string]struct {
		choice   Timestamp
		settings []string
		hidden   bool
		// changed is a value of before.max.ms that is set once the sink is open.
		changed string
		// want has a letter for each age: kept, redated, or x for refused.
		want string
	}{
		"a week's retention":      {want: "kkkkrk"},
		"a day's retention":       {settings: []string{"retention.ms", day}, want: "krkkrk"},
		"a limit on age":          {settings: []string{before, hour}, want: "krkrrk"},
		"a limit that is new":     {changed: hour, want: "krkrrk"},
		"a hidden retention":      {settings: []string{"retention.ms", day}, hidden: true, want: "krkrrk"},
		"a hidden limit":          {settings: []string{before, "600000"}, hidden: true, want: "krrrrk"},
		"send":                    {choice: SendTimestamp, want: "rrrrrr"},
		"original":                {choice: OriginalTimestamp, settings: []string{"message.timestamp.after.max.ms", day}, want: "kkkkkk"},
		"original beyond a limit": {choice: OriginalTimestamp, settings: []string{before, hour}, want: "kxkxxk"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTarget(t, SinkOptions{Timestamp: c.choice}, 1, c.settings...)
			if c.hidden {
				g.hideSettings()
			}
			g.open()
			if c.changed != "" {
				g.set(before, c.changed)
				testenv.Eventually(t, "the log applies it", func() bool {
					probe := &kgo.Record{Topic: g.name, Timestamp: time.Now().Add(-2 * time.Hour), Key: []byte("probe")}
					return g.Client.ProduceSync(t.Context(), probe).FirstErr() != nil
				})
			}
			began := time.UnixMilli(time.Now().UnixMilli())
			var messages []*broker.Message
			for i, age := range ages {
				messages = append(messages, &broker.Message{Body: []byte(strconv.Itoa(i)), Timestamp: began.Add(-age)})
			}
			receipts := g.SendBatch(t.Context(), messages)
			arrived := slices.DeleteFunc(g.arrived(), func(r testenv.KcatRecord) bool { return r.Key != nil })
			for i, m := range messages {
				if c.want[i] == 'x' {
					require.ErrorIs(t, receipts[i].Err, broker.ErrRefused)
					require.ErrorContains(t, receipts[i].Err, "timestamp: auto")
					continue
				}
				require.NoError(t, receipts[i].Err)
				r := arrived[0]
				arrived = arrived[1:]
				require.Equal(t, string(m.Body), *r.Value, "in order, and once")
				if c.want[i] == 'k' {
					require.Equal(t, m.Timestamp, r.Timestamp(), i)
					require.Empty(t, r.Headers, i)
				} else {
					require.WithinRange(t, r.Timestamp(), began, time.Now(), i)
					require.Equal(t, fmt.Sprint(m.Timestamp.UnixMilli()), r.Header(bornHeader), i)
				}
			}
			require.Empty(t, arrived)
		})
	}
}

func TestTheNextBufferRestoresTheFirstTime(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{}, 1).open()
	sent := &broker.Message{ID: g.name + "/0/0", Body: []byte("x"), Timestamp: time.UnixMilli(1_700_000_000_123)}
	g.sendAll(sent)
	require.Equal(t, *sent, messageOf(g.Records(t, g.name)[0]))
}

// Callers share batches, and a broker refuses a whole batch for one record.
func TestRefusalsAmongConcurrentCallsKeepTheOrder(t *testing.T) {
	t.Parallel()
	const callers, calls, each = 4, 5, 40
	g := newTarget(t, SinkOptions{}, 1, "cleanup.policy", "compact", "max.message.bytes", "4000").open()
	var sending sync.WaitGroup
	for caller := range callers {
		sending.Go(func() {
			for call := range calls {
				var messages []*broker.Message
				for i := range each {
					messages = append(messages, &broker.Message{Keys: []string{fmt.Sprint(caller, " ", call*each+i)}, Body: noise(200)})
				}
				bad := (7*call + caller) % each
				messages = slices.Insert(messages, bad, &broker.Message{Body: []byte("no key")})
				for i, receipt := range g.SendBatch(t.Context(), messages) {
					if i == bad {
						assert.ErrorIs(t, receipt.Err, broker.ErrRefused)
						assert.ErrorContains(t, receipt.Err, "has no key, and the topic's cleanup.policy is compact")
					} else {
						assert.NoError(t, receipt.Err)
					}
				}
			}
		})
	}
	sending.Wait()
	var next [callers]int
	for _, r := range g.Records(t, g.name) {
		caller := r.Key[0] - '0'
		require.Equal(t, fmt.Sprint(caller, " ", next[caller]), string(r.Key))
		next[caller]++
	}
	require.Equal(t, slices.Repeat([]int{calls * each}, callers), next[:])
}

func TestWhatFitsCompressedIsSent(t *testing.T) {
	t.Parallel()
	var orders bytes.Buffer
	for id := range slices.Chunk(noise(700_000), 32) {
		fmt.Fprintf(&orders, `{"order":"%x","state":"paid","n":%d}`+"\n", id, id[0])
	}
	require.Greater(t, orders.Len(), 2_000_000)
	for name, body := range map[string][]byte{
		"JSON":             orders.Bytes(),
		"a distant repeat": bytes.Repeat([]byte(hex.EncodeToString(noise(400_000))), 4),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTarget(t, SinkOptions{}, 1).open()
			g.sendAll(&broker.Message{Body: []byte("before")}, (&broker.Message{Body: body}).Stamped(), &broker.Message{Body: []byte("after")})
			output := g.Kcat(t).Run(t, nil, "-C", "-t", g.name, "-e", "-q", "-D", "|")
			require.True(t, string(output) == "before|"+string(body)+"|after|", "%d bytes arrived", len(output))
		})
	}
}

func TestARecordThatIsTooLargeHasATrueReason(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{}, 1).open()
	snug := &broker.Message{ID: "orders-buffer/0/0", Body: noise(1_048_480)}
	err := g.send(snug.Stamped())
	require.ErrorIs(t, err, broker.ErrRefused)
	require.ErrorContains(t, err, "the message itself fits, but BufferBridge's headers make it")
	require.ErrorContains(t, g.send(&broker.Message{Body: noise(1_100_000)}), "even with compression, and max.message.bytes is 1048588")

	// Our measure is the broker's, to the byte.
	const largest = 1_048_588 - batchHeaderBytes - 11
	require.NoError(t, g.send(&broker.Message{Body: noise(largest)}))
	require.ErrorContains(t, g.send(&broker.Message{Body: noise(largest + 1)}), "takes 1048589 bytes")

	g.set("max.message.bytes", "2000000")
	testenv.Eventually(t, "the log applies it", func() bool { return g.send(snug.Stamped()) == nil })
	require.NoError(t, g.send(&broker.Message{Body: noise(1_100_000)}))

	plain := newTarget(t, SinkOptions{Endpoint: Endpoint{Compression: NoCompression}}, 1).open()
	require.ErrorContains(t, plain.send(&broker.Message{Body: make([]byte, 2<<20)}), "with compression: none")
}

func TestALimitThatCannotBeReadIsLeftToTheBroker(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{}, 1, "max.message.bytes", "1500000").hideSettings().open()
	require.NoError(t, g.send(&broker.Message{Body: noise(1_400_000)}))
	err := g.send(&broker.Message{Body: noise(1_600_000)})
	require.ErrorIs(t, err, broker.ErrRefused)
	require.ErrorContains(t, err, "max.message.bytes cannot be read")
}

func TestCompression(t *testing.T) {
	t.Parallel()
	for choice, want := range map[Compression]kgo.CompressionCodecType{
		NoCompression: kgo.CodecNone, Snappy: kgo.CodecSnappy, Gzip: kgo.CodecGzip, LZ4: kgo.CodecLz4, Zstd: kgo.CodecZstd,
	} {
		t.Run(string(choice), func(t *testing.T) {
			t.Parallel()
			g := newTarget(t, SinkOptions{Endpoint: Endpoint{Compression: choice}}, 1).open()
			body := bytes.Repeat([]byte("order "), 200)
			g.sendAll(&broker.Message{Body: body})
			require.EqualValues(t, want, g.Records(t, g.name)[0].Attrs.CompressionType())
			require.Equal(t, string(body), *g.arrived()[0].Value)
		})
	}
}

func TestNewPartitionsAreUsed(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{Partitioner: SourcePartition}, 2).open()
	m := &broker.Message{ID: "buffer/5/0", Body: []byte("x")}
	require.Equal(t, "partition 1", g.Route(m))
	g.sendAll(m)
	_, err := g.Admin.UpdatePartitions(t.Context(), 6, g.name)
	require.NoError(t, err)
	testenv.Eventually(t, "the sink has noticed", func() bool { return g.Route(m) == "partition 5" })
	id, err := g.Send(t.Context(), m)
	require.NoError(t, err)
	require.Equal(t, g.name+"/5/0", id)
}

func TestATopicThatIsMadeAgainIsWrittenTo(t *testing.T) {
	t.Parallel()
	for name, sendsMeanwhile := range map[string]bool{"at once": false, "after a failure": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTarget(t, SinkOptions{}, 2).open()
			m := &broker.Message{Body: []byte("x")}
			g.sendAll(m)
			_, err := g.Admin.DeleteTopic(t.Context(), g.name)
			require.NoError(t, err)
			if sendsMeanwhile {
				testenv.Eventually(t, "it says so", func() bool { return errors.Is(g.send(m), kafkaapi.ErrNoTopic) })
			}
			_, err = g.Admin.CreateTopic(t.Context(), 2, 1, nil, g.name)
			require.NoError(t, err)
			testenv.Eventually(t, "the new topic has a record", func() bool {
				err := g.send(m)
				require.True(t, err == nil || errors.Is(err, broker.ErrUnavailable), err)
				return err == nil && g.Count(t, g.name) > 0
			})
		})
	}
}

func TestACallThatGivesUpFailsNoOther(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{Partitioner: SourcePartition}, 2)
	relay := testenv.StartRelay(t, g.Address)
	g.more = []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, relay.Address)
	})}
	to := func(partition int, body string) *broker.Message {
		return &broker.Message{ID: fmt.Sprintf("buffer/%d/0", partition), Body: []byte(body)}
	}
	g.open().sendAll(to(0, "first"), to(1, "first"))

	relay.Set(testenv.Fault{Delay: time.Hour})
	ctx, giveUp := context.WithCancel(t.Context())
	impatient, patient := make(chan error), make(chan error)
	go func() {
		_, err := g.Send(ctx, to(0, "given up"))
		impatient <- err
	}()
	go func() { patient <- g.send(to(1, "awaited")) }()
	testenv.Eventually(t, "both are written", func() bool { return g.Count(t, g.name) == 4 })
	giveUp()
	require.ErrorIs(t, <-impatient, broker.ErrUnavailable)
	require.ErrorIs(t, g.send(to(0, "too early")), broker.ErrUnavailable, "the old client could still write behind it")

	relay.Set(testenv.Fault{Cut: true})
	relay.Set(testenv.Fault{})
	require.NoError(t, <-patient)
	g.sendAll(to(0, "last"), to(1, "last"))
	var bodies [2][]string
	for _, r := range g.arrived() {
		bodies[r.Partition] = append(bodies[r.Partition], *r.Value)
	}
	require.Equal(t, [2][]string{{"first", "given up", "last"}, {"first", "awaited", "last"}}, bodies)
}

func TestRouteNamesThePartitionThatSendUses(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{}, 4)
	keyed := &broker.Message{Keys: []string{"k"}}
	require.Empty(t, g.Route(keyed), "before Open")
	require.Error(t, g.send(keyed))
	g.open()
	for _, m := range []*broker.Message{keyed, {Keys: []string{""}}, {OrderKey: "g", Keys: []string{"k"}}, {Sequence: "buffer/1"}} {
		id, err := g.Send(t.Context(), m)
		require.NoError(t, err)
		_, partition, _ := parseID(id)
		require.Equal(t, fmt.Sprint("partition ", partition), g.Route(m))
	}
	require.Empty(t, g.Route(new(broker.Message)))
	require.Empty(t, newTarget(t, SinkOptions{}, 1).open().Route(keyed))
}

func partitionsByKey(records []testenv.KcatRecord) map[string]int32 {
	partitions := make(map[string]int32)
	for _, r := range records {
		partitions[*r.Key] = r.Partition
	}
	return partitions
}

func TestKeysStayInTheirPartitions(t *testing.T) {
	t.Parallel()
	const keys = 60
	for partitioner, librdkafkas := range map[Partitioner]string{CRC32: "consistent_random", Murmur2: "murmur2_random", SourcePartition: "fnv1a"} {
		t.Run(string(partitioner), func(t *testing.T) {
			t.Parallel()
			// With a number that is no power of two, the sign bit of a hash matters.
			g := newTarget(t, SinkOptions{Partitioner: partitioner}, 5).open()
			buffer := g.TopicWith(t, 5)
			var lines []string
			for i := range keys {
				lines = append(lines, fmt.Sprintf("user-%d=x", i))
			}
			g.Kcat(t).Produce(t, buffer, lines, "-X", "partitioner="+librdkafkas)
			for _, r := range g.Records(t, buffer) {
				g.sendAll(new(messageOf(r)).Stamped())
			}
			want := partitionsByKey(g.Kcat(t).Consume(t, buffer))
			require.Len(t, want, keys)
			require.Equal(t, want, partitionsByKey(g.arrived()))
		})
	}
}

func TestDeferredAndRedrivenRecordsKeepTheirPartition(t *testing.T) {
	t.Parallel()
	g := newTarget(t, SinkOptions{Partitioner: SourcePartition}, 4).open()
	options := SourceOptions{
		Endpoint: Endpoint{Address: g.Address, Compression: Gzip}, Topic: g.TopicWith(t, 4), Group: testenv.Unique("group"),
		DeferTopic: g.TopicWith(t, 4), DeadLetterTopic: g.TopicWith(t, 1),
	}
	source := NewSource(options)
	defer source.Close()
	require.NoError(t, source.Open(t.Context()))
	require.NotEqual(t, "partition 3", g.Route(&broker.Message{Keys: []string{"k"}}), "its hash would take it there anyway")
	g.Produce(t, &kgo.Record{Topic: options.Topic, Partition: 3, Key: []byte("k"), Value: make([]byte, 1000)})

	require.NoError(t, source.Defer(t.Context(), conformance.Receive(t, source, 1)[0], time.Now()))
	deferred := conformance.Receive(t, source, 1)[0]
	require.Equal(t, "partition 3", g.Route(deferred.Stamped()))

	_, err := source.Reject(t.Context(), deferred, "a reason")
	require.NoError(t, err)
	require.NoError(t, source.Redrive(t.Context(), 1, func(broker.Redriven) {}))
	require.Equal(t, "partition 3", g.Route(conformance.Receive(t, source, 1)[0].Stamped()))

	for _, topic := range []string{options.DeferTopic, options.DeadLetterTopic} {
		require.EqualValues(t, kgo.CodecGzip, g.Records(t, topic)[0].Attrs.CompressionType(), "the topics beside the buffer have its codec")
	}
}
