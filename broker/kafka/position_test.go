package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// commitAs commits for the group as another program would.
func (b *buffer) commitAs(offset kadm.Offset) {
	var offsets kadm.Offsets
	offset.Topic = b.topic()
	offsets.Add(offset)
	testenv.Eventually(b.t, "the commit is taken", func() bool {
		b.Client.PurgeTopicsFromClient(b.topic()) // The client may know the id of a topic that is gone.
		return b.Admin.CommitAllOffsets(b.t.Context(), b.SourceOptions.Group, offsets) == nil
	})
}

// stored is the group's commit in the first partition.
func (b *buffer) stored() kadm.Offset {
	committed, err := b.Admin.FetchOffsets(b.t.Context(), b.SourceOptions.Group)
	require.NoError(b.t, err)
	return committed[b.topic()][0].Offset
}

func (b *buffer) measure() kafkaapi.Standing {
	standing, err := kafkaapi.Measure(b.t.Context(), b.Client, b.topic(), b.SourceOptions.Group, 0)
	require.NoError(b.t, err)
	return standing
}

// recreate must change the number of partitions, by which it tells the new topic from the old.
func (b *buffer) recreate(topic string, partitions int32) {
	_, err := b.Admin.DeleteTopic(b.t.Context(), topic)
	require.NoError(b.t, err)
	_, err = b.Admin.CreateTopic(b.t.Context(), partitions, 1, nil, topic)
	require.NoError(b.t, err)
	b.awaitPartitions(topic, int(partitions))
}

// awaitPartitions waits for the broker to serve a topic with so many, since the controller confirms a change before that.
func (b *buffer) awaitPartitions(topic string, n int) {
	testenv.Eventually(b.t, "the broker serves the partitions", func() bool {
		extents, err := kafkaapi.Extents(b.t.Context(), b.Client, topic, b.SourceOptions.Group)
		for _, e := range extents {
			err = cmp.Or(err, e.Err)
		}
		return err == nil && len(extents) == n
	})
	b.Client.PurgeTopicsFromClient(topic)
}

// drain receives and acks n records, and fails on any error.
func drain(t *testing.T, source *Source, n int) (all []*broker.Delivery) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(n, " records have come"), func() bool {
		deliveries, err := source.Receive(t.Context(), 100)
		require.NoError(t, err)
		source.Ack(t.Context(), deliveries)
		all = append(all, deliveries...)
		return len(all) >= n
	})
	require.Len(t, all, n)
	return all
}

// placesOf returns the ids without their topic, sorted.
func placesOf(deliveries []*broker.Delivery) (places []string) {
	for _, d := range deliveries {
		_, place, _ := strings.Cut(d.ID, "/")
		places = append(places, place)
	}
	slices.Sort(places)
	return places
}

// awaitFault waits until the source has a fault in a part.
func awaitFault(t *testing.T, source *Source, part string) (err error) {
	t.Helper()
	testenv.Eventually(t, part+" has a fault", func() bool {
		for _, fault := range source.Faults() {
			if fault.Part == part {
				err = fault.Err
			}
		}
		return err != nil
	})
	return err
}

// The chaos trial TestAKafkaPositionOutlastsTheRetentionOfOffsets waits for a broker to act on what this one reads.
func TestKafkaStoresEachCommitWithAnExpiryACenturyAway(t *testing.T) {
	t.Parallel()
	const log = "__consumer_offsets"
	b := newBuffer(t)
	b.fill(2, 1, 0)
	b.commitAs(kadm.Offset{At: 1, LeaderEpoch: 0, Metadata: "an older build's member id"})
	expiring := func() int {
		n, _, err := kafkaapi.Expiring(t.Context(), b.Client, b.SourceOptions.Group, b.topic())
		require.NoError(t, err)
		return n
	}
	require.Equal(t, 1, expiring())
	ends, err := b.Admin.ListEndOffsets(t.Context(), log)
	require.NoError(t, err)
	reader, err := kgo.NewClient(kgo.SeedBrokers(b.Address), kgo.ConsumePartitions(ends.KOffsets()))
	require.NoError(t, err)
	defer reader.Close()

	source := b.open()
	require.Equal(t, b.topic()+"/0/1", conformance.Receive(t, source, 1)[0].ID)
	require.NoError(t, source.Close())
	require.Zero(t, expiring(), "a lane renews an offset that it does not move")
	extents, err := kafkaapi.Extents(t.Context(), b.Client, b.topic(), b.SourceOptions.Group)
	require.NoError(t, err)
	require.Equal(t, kafkaapi.Bookmark{Offset: 1, Epoch: 0, Kept: true}, extents[0].Committed)
	_, err = source.Seek(t.Context(), broker.Position{Partition: new(int32), Offset: new(int64(2))})
	require.NoError(t, err)
	require.Zero(t, expiring())

	for sought := false; !sought; {
		for r := range reader.PollFetches(t.Context()).RecordsAll() {
			var key kmsg.OffsetCommitKey
			var value kmsg.OffsetCommitValue
			if key.ReadFrom(r.Key) != nil || key.Version > 1 || key.Group != b.SourceOptions.Group {
				continue
			}
			require.NoError(t, value.ReadFrom(r.Value))
			require.Greater(t, time.UnixMilli(value.ExpireTimestamp), time.Now().AddDate(99, 0, 0))
			sought = value.Offset == 2
		}
	}
}

func TestAClusterThatTakesNoRetentionStillGetsCommits(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(1, 1, 0)
	source := b.open()
	source.keepsOffsets = false
	drain(t, source, 1)
	require.NoError(t, source.Close())
	require.EqualValues(t, 1, b.committed())
	expiring, _, err := kafkaapi.Expiring(t.Context(), b.Client, b.SourceOptions.Group, b.topic())
	require.NoError(t, err)
	require.Equal(t, 4, expiring)
}

func TestAnOffsetThatAnEarlierReleaseMarkedAsStuckIsRead(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(3, 1, 0)
	b.commitAs(kadm.Offset{At: 1, LeaderEpoch: -1, Metadata: "bufferbridge_stuck"})
	require.Equal(t, []string{"0/1", "0/2"}, placesOf(drain(t, b.open(), 2)))
}

func TestABufferThatIsCreatedAgainIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	kcat, seen := b.Kcat(t), make(map[string]bool)
	// Each topic gets the same records at the same offsets, and then one more.
	round := func(source *Source, n int) {
		kcat.Produce(t, b.topic(), slices.Repeat([]string{"key=value"}, n), "-p", "0")
		for i, d := range drain(t, source, n) {
			require.Equal(t, fmt.Sprintf("%s/0/%d", b.topic(), i), d.ID)
			require.False(t, seen[d.DedupID()], "a dedup id was used before")
			seen[d.DedupID()] = true
		}
	}
	running := b.open()
	round(running, 5)
	b.recreate(b.topic(), 2)
	round(running, 6)
	require.Empty(t, running.Faults())
	require.NoError(t, running.Close())

	// Kafka deletes the offsets with the topic, but a lane's last commit can come after that.
	stale := b.stored()
	require.EqualValues(t, 6, stale.At)
	b.recreate(b.topic(), 1)
	b.commitAs(kadm.Offset{At: stale.At, LeaderEpoch: -1, Metadata: stale.Metadata})
	require.Empty(t, b.measure().Hazards)
	round(b.open(), 7)
}

func TestADeferTopicThatIsDeletedHoldsUpNoFreshRecord(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.DeferTopic = b.TopicWith(t, 4)
	source := b.open()
	deferOne := func() {
		b.fill(1, 1, 0)
		d := conformance.Receive(t, source, 1)[0]
		testenv.Eventually(t, "it is deferred", func() bool { return source.Defer(t.Context(), d, time.Now()) == nil })
		require.Equal(t, d.ID, drain(t, source, 1)[0].ID)
	}
	deferOne()
	_, err := b.Admin.DeleteTopic(t.Context(), b.DeferTopic)
	require.NoError(t, err)
	require.ErrorIs(t, awaitFault(t, source, "topic "+b.DeferTopic), kafkaapi.ErrNoTopic)
	b.fill(1, 1, 1)
	drain(t, source, 1)

	_, err = b.Admin.CreateTopic(t.Context(), 4, 1, nil, b.DeferTopic)
	require.NoError(t, err)
	testenv.Eventually(t, "it has joined again", func() bool {
		first := source.client
		repeated, err := source.Receive(t.Context(), 1)
		require.NoError(t, err)
		require.Empty(t, repeated)
		return source.client != first
	})
	deferOne()
	require.Empty(t, source.Faults())
}

func TestADedupIDIsTheSameFreshRedeliveredDeferredAndRedriven(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.DeadLetterTopic, b.DeferTopic = b.TopicWith(t, 1), b.TopicWith(t, 4, "message.timestamp.type", "LogAppendTime")
	b.Kcat(t).Produce(t, b.topic(), []string{"key=value", "no key"}, "-p", "0", "-H", "a=1", "-H", "a=2", "-H", "null", "-H", "empty=")
	var source *Source
	receive := func() ([]*broker.Delivery, []string) {
		source.maxRequested = 100
		deliveries := conformance.Receive(t, source, 2)
		return deliveries, []string{deliveries[0].DedupID(), deliveries[1].DedupID()}
	}
	source = b.open()
	_, fresh := receive()
	require.NotEqual(t, fresh[0], fresh[1])
	require.NoError(t, source.Close())

	source = b.open()
	deliveries, redelivered := receive()
	require.Equal(t, fresh, redelivered)
	for _, d := range deliveries {
		require.NoError(t, source.Defer(t.Context(), d, time.Now().Add(1500*time.Millisecond))) // It is rewritten once.
	}
	deliveries, deferred := receive()
	require.ElementsMatch(t, fresh, deferred)
	for _, d := range deliveries {
		_, err := source.Reject(t.Context(), d, "a reason")
		require.NoError(t, err)
	}
	require.NoError(t, source.Redrive(t.Context(), 2, func(broker.Redriven) {}))
	_, redriven := receive()
	require.ElementsMatch(t, fresh, redriven)
}

func TestAnIdleSourcePausesItsFetchesAndWakesForARecord(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(1, 1, 0)
	source := b.open()
	drain(t, source, 1)
	for _, partition := range []int32{0, 3} {
		testenv.Eventually(t, "it idles", func() bool { return len(source.client.PauseFetchTopics()) > 0 })
		b.fill(1, 1, partition)
		require.Len(t, drain(t, source, 1), 1)
	}
}

func TestAddedPartitionsFlow(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.SourceOptions.Topic, b.DeferTopic = b.TopicWith(t, 2), b.TopicWith(t, 4)
	b.fill(1, 1, 0)
	source := b.open()
	first := drain(t, source, 1)[0]

	began := time.Now()
	grown, err := b.Admin.UpdatePartitions(t.Context(), 6, b.topic(), b.DeferTopic)
	require.NoError(t, err)
	require.NoError(t, grown.Error())
	b.awaitPartitions(b.topic(), 6)
	b.awaitPartitions(b.DeferTopic, 6)
	deferred := source.deferredRecord(first, 0, 2)
	deferred.Topic, deferred.Partition = b.DeferTopic, 5
	b.Produce(t, deferred)
	b.fill(1, 1, 2, 5)
	require.Equal(t, []string{"0/0", "2/0", "5/0"}, placesOf(drain(t, source, 3)))
	t.Log("they came after", time.Since(began))
}

func TestAnOffsetPastTheEndStopsItsPartitionUntilASeek(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(2, 1, 0, 1)
	b.commitAs(kadm.Offset{At: 4, LeaderEpoch: -1})
	const advice = "seek NAME --partition 0 --offset 2"
	require.Contains(t, strings.Join(report.Sentences(b.measure().Hazards), "\n"), advice)

	for _, flowing := range [][]string{{"1/0", "1/1"}, {"1/2", "1/3", "1/4"}} {
		source := b.open()
		require.Equal(t, flowing, placesOf(drain(t, source, len(flowing))))
		require.ErrorContains(t, awaitFault(t, source, "partition "+b.topic()+"/0"), advice)
		require.NoError(t, source.Close())
		// The partition grows past the offset, which must not hide the fault from the next lane.
		b.fill(3, 1, 0, 1)
	}
	standing := b.measure()
	require.Contains(t, strings.Join(report.Sentences(standing.Hazards), "\n"), advice)
	require.EqualValues(t, 6+3, standing.Messages())

	moves, err := NewSource(b.SourceOptions).Seek(t.Context(), broker.Position{Partition: new(int32), Offset: new(int64(2))})
	require.NoError(t, err)
	require.Equal(t, []broker.Move{{From: 4, To: 2}}, moves)
	require.Empty(t, b.measure().Hazards)
	source := b.open()
	require.Equal(t, []string{"0/2", "0/3", "0/4", "0/5", "0/6", "0/7", "1/5", "1/6", "1/7"}, placesOf(drain(t, source, 9)))
	require.Empty(t, source.Faults())
}

// A log that Kafka has cut short ends before the offset, in the epoch of the last record that was read.
func TestALeaderEpochShowsWhereATruncatedPartitionGoesOn(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(2, 1, 0)
	layout, err := kafkaapi.LayoutOf(t.Context(), b.Client, b.topic())
	require.NoError(t, err)
	b.commitAs(kadm.Offset{At: 4, LeaderEpoch: -1, Metadata: layout.Metadata(kafkaapi.Bookmark{Offset: 4, Epoch: 0})})
	source := b.open()
	testenv.Eventually(t, "the offset has gone back", func() bool {
		repeated, err := source.Receive(t.Context(), 1)
		require.NoError(t, err)
		require.Empty(t, repeated)
		return b.committed() == 2
	})
	b.fill(1, 1, 0)
	require.Equal(t, []string{"0/2"}, placesOf(drain(t, source, 1)))
}
