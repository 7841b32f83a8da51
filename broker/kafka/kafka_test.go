package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// buffer is a new topic of four partitions, and a group.
type buffer struct {
	testenv.KafkaCluster
	SourceOptions
	t *testing.T
}

func newBuffer(t *testing.T) *buffer {
	t.Helper()
	k := testenv.Kafka(t)
	return &buffer{t: t, KafkaCluster: k, SourceOptions: SourceOptions{
		Endpoint: Endpoint{Address: k.Address}, Topic: k.TopicWith(t, 4), Group: testenv.Unique("group"), Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}}
}

func (b *buffer) topic() string { return b.SourceOptions.Topic }

func (b *buffer) open() *Source {
	source := NewSource(b.SourceOptions)
	b.t.Cleanup(func() { _ = source.Close() })
	require.NoError(b.t, source.Open(b.t.Context()))
	return source
}

func (b *buffer) sink(topic string) *Sink {
	sink := NewSink(b.Endpoint, topic)
	b.t.Cleanup(func() { _ = sink.Close() })
	require.NoError(b.t, sink.Open(b.t.Context()))
	return sink
}

// fill writes n records to each of some partitions.
func (b *buffer) fill(n, size int, partitions ...int32) {
	var records []*kgo.Record
	for _, p := range partitions {
		for range n {
			records = append(records, &kgo.Record{Topic: b.topic(), Partition: p, Value: make([]byte, size)})
		}
	}
	b.Produce(b.t, records...)
}

// committed is of the first partition.
func (b *buffer) committed() int64 {
	extents, err := kafkaapi.Extents(b.t.Context(), b.Client, b.topic(), b.SourceOptions.Group)
	require.NoError(b.t, err)
	return extents[0].Committed.Offset
}

func (b *buffer) deleteBefore(topic string, offset int64) {
	_, err := b.Admin.DeleteRecords(b.t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: offset}}})
	require.NoError(b.t, err)
}

func requireLoss(t *testing.T, source *Source, messages int64) {
	t.Helper()
	var err error
	testenv.Eventually(t, "it tells", func() bool {
		var deliveries []*broker.Delivery
		deliveries, err = source.Receive(t.Context(), 1)
		require.Empty(t, deliveries)
		return err != nil
	})
	require.Equal(t, &broker.LostError{Messages: messages, Where: "topic " + source.options.Topic}, err)
}

func ack(t *testing.T, source *Source, deliveries ...*broker.Delivery) {
	t.Helper()
	require.NoError(t, errors.Join(source.Ack(t.Context(), deliveries)...))
}

func TestConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T, _ bool) conformance.Topic {
		b := newBuffer(t)
		b.DeadLetterTopic, b.DeferTopic = b.TopicWith(t, 1), b.TopicWith(t, 4)
		// A partition that is wanted elsewhere is held for this long. It outlasts the suite's waits on a busy machine too.
		b.HandoverWait = 30 * time.Second
		return conformance.Topic{
			Sink: b.sink(b.topic()), Lease: 2 * time.Second, DeadLetters: func() int { return b.Count(t, b.DeadLetterTopic) },
			AddSideTopics: func() (string, string) {
				b.DivertTopics = []string{b.TopicWith(t, 1)}
				return b.DeadLetterTopic, b.DivertTopics[0]
			},
			OpenSideTopic: func(name string) broker.Source {
				reader := buffer{t: t, SourceOptions: SourceOptions{Endpoint: b.Endpoint, Topic: name, Group: testenv.Unique("group"), Log: b.Log}}
				return reader.open()
			},
			Open: func() (broker.Source, func()) {
				source := b.open()
				source.maxRequested = 100 // as after a lane's first Receive
				return source, func() { require.NoError(t, source.Close()) }
			},
		}
	})
}

func TestARecordSurvivesWhole(t *testing.T) {
	t.Parallel()
	b, born := newBuffer(t), time.UnixMilli(1_700_000_000_123)
	headers := []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "b"}, {Key: "a", Value: []byte("\xff")}, {Key: "", Value: []byte{}}}
	b.SourceOptions.Topic = b.TopicWith(t, 1, "retention.ms", "-1")
	b.Produce(t,
		&kgo.Record{Topic: b.topic(), Key: []byte("\x00\xff"), Value: nil, Headers: headers, Timestamp: born},
		&kgo.Record{Topic: b.topic(), Key: []byte{}, Value: []byte{}, Timestamp: born},
		&kgo.Record{Topic: b.topic(), Key: nil, Value: []byte("x"), Timestamp: born})
	target := b.TopicWith(t, 1, "retention.ms", "-1")
	sink := b.sink(target)
	for i, d := range conformance.Receive(t, b.open(), 3) {
		require.Equal(t, fmt.Sprintf("%s/0/%d", b.topic(), i), d.ID)
		_, err := sink.Send(t.Context(), &d.Message)
		require.NoError(t, err)
	}
	copies := b.Records(t, target)
	for i, r := range b.Records(t, b.topic()) {
		require.Equal(t, []any{r.Key, r.Value, r.Headers, r.Timestamp}, []any{copies[i].Key, copies[i].Value, copies[i].Headers, copies[i].Timestamp})
	}
	require.Equal(t, []any{[]byte(nil), []byte{}, []byte{}, []byte(nil)}, []any{copies[0].Value, copies[1].Value, copies[1].Key, copies[2].Key})
}

func TestACommitStopsAtTheFirstUnfinishedRecord(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.CommitInterval = 50 * time.Millisecond
	b.fill(5, 1, 0)
	source := b.open()
	source.maxRequested = 100
	deliveries := conformance.Receive(t, source, 5)
	ack(t, source, deliveries[0], deliveries[2], deliveries[3])
	testenv.Eventually(t, "the first is committed, with no more traffic", func() bool { return b.committed() == 1 })
	ack(t, source, deliveries[1])
	require.NoError(t, source.Close())
	require.EqualValues(t, 4, b.committed())
}

func TestAStuckPartitionHoldsUpNoOtherAndIsNotFetchedForEver(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(4000, 10<<10, 0, 1)
	source := b.open()
	for done, stuck := 0, 0; done < 4000; {
		deliveries, err := source.Receive(t.Context(), 100-stuck)
		require.NoError(t, err)
		for _, d := range deliveries {
			if d.Partition == b.topic()+"/0" {
				stuck++
			} else {
				done++
				ack(t, source, d)
			}
		}
		require.LessOrEqual(t, stuck, 50)
	}
	source.mu.Lock()
	defer source.mu.Unlock()
	require.True(t, source.partitions[partitionKey{b.topic(), 0}].paused)
}

func TestMembersComeAndGoAndNothingIsLostOrRepeated(t *testing.T) {
	t.Parallel()
	const each = 1500
	b := newBuffer(t)
	b.fill(each, 1, 0, 1, 2, 3)
	var (
		mu      sync.Mutex
		seen    = make(map[string]int)
		members sync.WaitGroup
	)
	work := func(ctx context.Context, source *Source) (n int) {
		for ctx.Err() == nil {
			deliveries, _ := source.Receive(ctx, 8)
			time.Sleep(20 * time.Millisecond)
			mu.Lock()
			for _, d := range deliveries {
				seen[d.ID]++
			}
			mu.Unlock()
			source.Ack(ctx, deliveries)
			n += len(deliveries)
		}
		return n
	}
	ctx, stop := context.WithCancel(t.Context())
	first := b.open()
	members.Go(func() { work(ctx, first) })
	for range 2 {
		visitor := b.open()
		for n := 0; n == 0; {
			turn, cancel := context.WithTimeout(ctx, time.Second)
			n = work(turn, visitor)
			cancel()
			mu.Lock()
			require.Less(t, len(seen), 4*each, "the backlog ran out first")
			mu.Unlock()
		}
		require.NoError(t, visitor.Close())
	}
	testenv.Eventually(t, "all have come", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(seen) == 4*each
	})
	stop()
	members.Wait()
	for id, n := range seen {
		require.Equal(t, 1, n, id)
	}
}

func TestWhatIsHeldPastAHandoverExpires(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(1, 1, 0, 1, 2, 3)
	holder := b.open()
	held := conformance.Receive(t, holder, 4)
	taken := conformance.Receive(t, b.open(), 2)
	for _, d := range held {
		require.Equal(t, d.ID == taken[0].ID || d.ID == taken[1].ID, holder.Expired(d))
	}
}

func TestAHandoverCountsASendThatHadBegunAndPassesOnTheRest(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(3, 1, 0, 1, 2, 3)
	holder := b.open()
	holder.maxRequested = 100
	held := conformance.Receive(t, holder, 12)
	taker := b.open()
	require.NoError(t, taker.join())
	var leaving []*broker.Delivery
	testenv.Eventually(t, "two partitions are leaving", func() bool {
		leaving = slices.DeleteFunc(slices.Clone(held), func(d *broker.Delivery) bool { return !holder.Expired(d) })
		return len(leaving) == 6
	})
	var unsent []*broker.Delivery
	for _, d := range leaving {
		if strings.HasSuffix(d.ID, "/1") {
			ack(t, holder, d)
		} else {
			unsent = append(unsent, d)
			require.NoError(t, holder.Defer(t.Context(), d, time.Now()))
		}
	}
	require.Equal(t, placesOf(unsent), placesOf(drain(t, taker, 4)))
}

func TestALaneThatAsksForNothingStaysAMember(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(2, 1, 0)
	source := b.open()
	first := conformance.Receive(t, source, 1)[0]
	_, generation := source.client.GroupMetadata()
	time.Sleep(sessionTimeout * 3 / 2)
	ack(t, source, first)
	require.Equal(t, b.topic()+"/0/1", conformance.Receive(t, source, 1)[0].ID)
	_, later := source.client.GroupMetadata()
	require.Equal(t, generation, later)
}

func TestPollPeriod(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.PollPeriod = 2 * time.Second
	source := b.open()
	require.NoError(t, source.awaitAssignment(t.Context()))
	began := time.Now()
	for range 3 {
		b.fill(1, 1, 0)
		ack(t, source, conformance.Receive(t, source, 1)...)
	}
	require.Greater(t, time.Since(began), 2*b.PollPeriod)
}

func TestRecordsThatWereDeletedUnreadAreReported(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(10, 1, 0)
	source := b.open()
	ack(t, source, conformance.Receive(t, source, 1)...)
	require.NoError(t, source.Close())
	b.deleteBefore(b.topic(), 7)

	standing, err := kafkaapi.Measure(t.Context(), b.Client, b.topic(), b.SourceOptions.Group, 0)
	require.NoError(t, err)
	require.Equal(t, []int64{6, 3}, []int64{standing.Lost, standing.Messages()})
	require.WithinDuration(t, time.Now(), standing.Oldest(), testenv.Patience)
	require.Equal(t, 7*24*time.Hour, standing.Retention)

	source = b.open()
	requireLoss(t, source, 6)
	require.Equal(t, b.topic()+"/0/7", conformance.Receive(t, source, 1)[0].ID)
}

func TestALossInMidLaneSkipsNoSurvivorAndIsReportedOnce(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.SourceOptions.Topic = b.TopicWith(t, 1, "retention.ms", "-1")
	b.fill(2, 1, 0)
	source := b.open()
	require.NoError(t, source.awaitAssignment(t.Context()))
	testenv.Eventually(t, "it has a position", func() bool { return len(source.client.CommittedOffsets()) > 0 })
	b.deleteBefore(b.topic(), 1)
	requireLoss(t, source, 1) // ahead of the first commit
	ack(t, source, conformance.Receive(t, source, 1)...)

	// Those that are left are dated before the last that was read.
	loseSome := func(before int64) {
		source.client.PauseFetchTopics(b.topic())
		time.Sleep(time.Second) // A fetch may be under way.
		for range 3 {
			b.Produce(t, &kgo.Record{Topic: b.topic(), Timestamp: time.Now().Add(-time.Hour)})
		}
		b.deleteBefore(b.topic(), before)
		source.client.ResumeFetchTopics(b.topic())
	}
	loseSome(4)
	requireLoss(t, source, 2)
	survivor := conformance.Receive(t, source, 1)[0]
	require.Equal(t, b.topic()+"/0/4", survivor.ID)
	ack(t, source, survivor)

	loseSome(8)
	requireLoss(t, source, 3)
	_, err := source.Receive(t.Context(), 1)
	require.NoError(t, errors.Join(err, source.Close()))
	require.EqualValues(t, 8, b.committed())
}

func TestARedriveContinuesPastDeletedRecordsAndSetsNewTimestamps(t *testing.T) {
	t.Parallel()
	b, born := newBuffer(t), time.UnixMilli(1_700_000_000_123)
	b.SourceOptions.Topic, b.DeadLetterTopic = b.TopicWith(t, 1, "retention.ms", "-1"), b.TopicWith(t, 1)
	source := b.open()
	for range 3 {
		b.Produce(t, &kgo.Record{Topic: b.topic(), Value: []byte("x"), Timestamp: born})
		_, err := source.Reject(t.Context(), conformance.Receive(t, source, 1)[0], "a reason")
		require.NoError(t, err)
	}
	redrive := func() (done broker.Redriven) {
		require.NoError(t, source.Redrive(t.Context(), 1, func(so broker.Redriven) { done = so }))
		return done
	}
	redrive()
	b.deleteBefore(b.DeadLetterTopic, 2)
	require.Equal(t, broker.Redriven{Moved: 1, Note: "the broker had deleted up to 1, most likely for its retention"}, redrive())

	require.WithinDuration(t, time.Now(), b.Records(t, b.topic())[3].Timestamp, time.Hour)
	again := conformance.Receive(t, source, 1)[0]
	require.Equal(t, born, again.Timestamp)
	first := broker.Message{ID: b.topic() + "/0/0", Body: []byte("x"), Timestamp: born}
	require.Equal(t, []broker.Header{
		{Name: broker.SourceIDHeader, Value: []byte(first.ID)}, {Name: broker.DedupIDHeader, Value: []byte(first.DedupID())},
	}, again.Headers)
}

func TestOnePartitionWithTheBacklogIsNotHeldToItsShare(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.SourceOptions.Topic = b.TopicWith(t, 20)
	b.fill(100, 1, 7)
	source := b.open()
	testenv.Eventually(t, "it delivers", func() bool {
		deliveries, err := source.Receive(t.Context(), 100)
		require.NoError(t, err)
		require.Contains(t, []int{0, 50}, len(deliveries))
		return len(deliveries) > 0
	})
}

func TestAPartitionThatIsRevokedDuringACloseIsCommitted(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.CommitInterval = time.Hour
	b.fill(1, 1, 0)
	source := b.open()
	ack(t, source, conformance.Receive(t, source, 1)...)
	source.end()
	source.client.LeaveGroup()
	defer source.client.Close()
	require.EqualValues(t, 1, b.committed())
}

func TestHeadersThatWereCopiedFromAnotherRecordReplaceNoKey(t *testing.T) {
	for _, m := range []broker.Message{{Keys: []string{"a", "b"}}, {Keys: []string{"a"}, OrderKey: "g"}} {
		var copied, forwarded kgo.Record
		fill(&copied, &m)
		require.Equal(t, m.Keys, messageOf(&copied).Keys)
		for _, copied.Key = range [][]byte{[]byte("other"), nil} {
			fill(&forwarded, new(messageOf(&copied)))
			require.Equal(t, copied, forwarded)
			forwarded = kgo.Record{}
		}
	}
}

func TestAnAbortedTransactionIsNotForwardedAndLeavesNoBacklog(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	writer, err := kgo.NewClient(kgo.SeedBrokers(b.Address), kgo.TransactionalID(b.topic()), kgo.DefaultProduceTopic(b.topic()))
	require.NoError(t, err)
	defer writer.Close()
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, writer.BeginTransaction())
		require.NoError(t, writer.ProduceSync(t.Context(), kgo.KeyStringRecord("k", fmt.Sprint(commit))).FirstErr())
		require.NoError(t, writer.EndTransaction(t.Context(), commit))
	}
	source := b.open()
	source.maxRequested = 100
	d := conformance.Receive(t, source, 1)[0]
	require.Equal(t, "true", string(d.Body))
	ack(t, source, d)
	testenv.Eventually(t, "nothing waits", func() bool {
		none, _ := source.Receive(t.Context(), 1)
		require.Empty(t, none)
		standing, err := kafkaapi.Measure(t.Context(), b.Client, b.topic(), b.SourceOptions.Group, 0)
		return err == nil && standing.Messages() == 0
	})
}

func TestABatchIsCompressedOnlyIfThatPays(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	for zeros, want := range map[int]kgo.CompressionCodecType{900: kgo.CodecSnappy, 100: kgo.CodecNone} {
		body := make([]byte, 1024)
		_, _ = rand.NewChaCha8([32]byte{}).Read(body[zeros:])
		topic := b.TopicWith(t, 1)
		_, err := b.sink(topic).Send(t.Context(), &broker.Message{Body: body})
		require.NoError(t, err)
		record := b.Records(t, topic)[0]
		require.Equal(t, body, record.Value)
		require.EqualValues(t, want, record.Attrs.CompressionType(), zeros)
	}
}

func TestOneBadRecordSpoilsNoOther(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	target := b.TopicWith(t, 1, "cleanup.policy", "compact", "max.message.bytes", "5000")
	good := &broker.Message{Keys: []string{"k"}, Body: []byte("x")}
	incompressible := make([]byte, 6000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(incompressible)
	receipts := b.sink(target).SendBatch(t.Context(), []*broker.Message{good, {Body: []byte("no key")}, good, {Keys: good.Keys, Body: incompressible}, good})
	for i, receipt := range receipts {
		if i%2 == 0 {
			require.NoError(t, receipt.Err)
		} else {
			require.ErrorIs(t, receipt.Err, broker.ErrRefused)
		}
	}
	require.Equal(t, 3, b.Count(t, target))
}

func TestALongDeferralHoldsUpNoShortOneAndOutlastsItsLane(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.DeferTopic = b.TopicWith(t, 4)
	b.fill(3, 1, 0)
	first := b.open()
	first.maxRequested = 100
	deliveries, began := conformance.Receive(t, first, 3), time.Now()
	for i, wait := range []time.Duration{72 * time.Hour, 11 * time.Second, 2 * time.Second} {
		require.NoError(t, first.Defer(t.Context(), deliveries[i], began.Add(wait)))
	}
	ack(t, first, conformance.Receive(t, first, 1)...)
	require.NoError(t, first.Close())
	require.EqualValues(t, 3, b.committed())

	second := conformance.Receive(t, b.open(), 1)[0]
	require.GreaterOrEqual(t, time.Since(began), 11*time.Second)
	require.Equal(t, deliveries[1].ID, second.ID)
	require.Equal(t, 2, second.Attempt)
}

func TestAWaitTakesFewRewritesAndEndsOnTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		partitions, wait, writes := kafkaapi.MinDeferPartitions+random.IntN(20), time.Duration(random.Int64N(int64(time.Hour))), 0
		for ; wait > 0; writes++ {
			tier, holds := tierFor(wait, partitions)
			require.True(t, tier < partitions && holds > 0 && holds <= wait)
			wait -= holds
		}
		require.LessOrEqual(t, writes, 29)
	}
}

func TestSeek(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(5, 1, 0, 1)
	time.Sleep(5 * time.Millisecond)
	between := time.Now()
	b.fill(5, 1, 0)
	seek := func(to broker.Position) string {
		moves, err := NewSource(b.SourceOptions).Seek(t.Context(), to)
		return fmt.Sprint(moves, err)
	}
	require.Equal(t, "[{0 0 5} {1 0 5} {2 0 0} {3 0 0}] <nil>", seek(broker.Position{Time: between}))
	require.Equal(t, "[{1 5 0}] <nil>", seek(broker.Position{Partition: new(int32(1)), Earliest: true}))
	require.Equal(t, "[{0 5 10}] <nil>", seek(broker.Position{Partition: new(int32), Offset: new(int64(10))}))
	require.Contains(t, seek(broker.Position{Partition: new(int32), Offset: new(int64(11))}), "from 0 to 10")
	require.Contains(t, seek(broker.Position{Partition: new(int32(4)), Earliest: true}), "partitions from 0 to 3")
	require.Equal(t, b.topic()+"/1/0", conformance.Receive(t, b.open(), 1)[0].ID)
	require.Contains(t, seek(broker.Position{Earliest: true}), "has a member")
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM([]byte(b.CA))
	for _, mechanism := range []Mechanism{Plain, ScramSHA256, ScramSHA512} {
		b.Endpoint = Endpoint{Address: b.SecureAddress, TLS: trust, Mechanism: mechanism, Username: b.Username, Password: b.Password}
		// The broker's first handshakes can outlast a call's timeout.
		testenv.Eventually(t, "the login works", func() bool {
			sink := NewSink(b.Endpoint, b.topic())
			defer sink.Close()
			return sink.Open(t.Context()) == nil
		})
		_, err := b.sink(b.topic()).Send(t.Context(), &broker.Message{Body: []byte("x")})
		require.NoError(t, err)
	}
	conformance.Receive(t, b.open(), 1)

	wrong := b.Endpoint
	wrong.Password = "hunter2"
	require.ErrorContains(t, NewSink(wrong, b.topic()).Open(t.Context()), "SASL_AUTHENTICATION_FAILED")
	b.Endpoint.TLS = new(tls.Config)
	require.ErrorContains(t, NewSink(b.Endpoint, b.topic()).Open(t.Context()), "certificate")
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	require.ErrorIs(t, NewSink(b.Endpoint, "missing").Open(t.Context()), kafkaapi.ErrNoTopic)
	b.DeferTopic = b.TopicWith(t, 1)
	source := NewSource(b.SourceOptions)
	defer source.Close()
	require.ErrorContains(t, source.Open(t.Context()), "at least 4 partitions")
	b.DeadLetterTopic = "missing"
	require.ErrorContains(t, NewSource(b.SourceOptions).Open(t.Context()), `dead_letter_topic: topic "missing" at `+b.Address)
}

// A broker takes a record for a repeat if it has the sequence number of one that it has written.
func TestAnUnansweredSendLosesNoOtherMessage(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	target, relay := b.TopicWith(t, 1), testenv.StartRelay(t, b.Address)
	sink := NewSink(b.Endpoint, target)
	sink.more = []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, relay.Address)
	})}
	defer sink.Close()
	require.NoError(t, sink.Open(t.Context()))
	send := func(ctx context.Context, body string) error {
		_, err := sink.Send(ctx, &broker.Message{Body: []byte(body)})
		return err
	}
	require.NoError(t, send(t.Context(), "first"))

	relay.Set(testenv.Fault{Delay: time.Hour})
	ctx, giveUp := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { failed <- send(ctx, "unanswered") }()
	testenv.Eventually(t, "it is written", func() bool { return b.Count(t, target) == 2 })
	giveUp()
	relay.Set(testenv.Fault{Cut: true})
	require.ErrorIs(t, <-failed, broker.ErrUnavailable)

	relay.Set(testenv.Fault{})
	require.NoError(t, send(t.Context(), "next"))
	records := b.Records(t, target)
	require.Equal(t, "next", string(records[len(records)-1].Value))
}
