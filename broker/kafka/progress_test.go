package kafka

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Lanes come and go on a log with gaps, and finish records in any order. Each starts from the text that the last stored.
func TestNoSequenceOfAcksAndStopsRepeatsOrLosesARecord(t *testing.T) {
	const room = 600
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		var log []*kgo.Record
		for offset := int64(0); len(log) < 3000; offset += 1 + random.Int64N(20)/19*random.Int64N(1000) {
			log = append(log, &kgo.Record{Topic: "t", Offset: offset})
		}
		var (
			layout   kafkaapi.Layout
			bookmark kafkaapi.Bookmark
			finished = make(map[int64]bool)
		)
		for lanes := 0; len(finished) < len(log); lanes++ {
			require.Less(t, lanes, 10_000, "it has stalled")
			p := newPartition(partitionKey{"t", 0})
			p.setPosition(bookmark)
			p.queue = slices.DeleteFunc(slices.Clone(log), func(r *kgo.Record) bool { return r.Offset < bookmark.Offset })
			var held []*inFlightRecord
			for range random.IntN(8) {
				p.progress.prune()
				for n := random.IntN(400); n > 0 && p.mayDequeue(room); n-- {
					if entry, _ := p.dequeue(); entry != nil {
						require.False(t, finished[entry.at.Offset], "it is repeated")
						held = append(held, entry)
					}
				}
				share := random.Float64()
				held = slices.DeleteFunc(held, func(entry *inFlightRecord) bool {
					if random.Float64() < share {
						entry.finish()
						finished[entry.at.Offset] = true
					}
					return entry.finished
				})
			}
			b := p.progress.bookmark()
			require.Len(t, b.Finished.Fitting(b.Offset, room), len(b.Finished), "the commit does not fit")
			bookmark = layout.Bookmark(b.Offset, -1, layout.Metadata(b))
		}
	}
}

func TestOffsetsThatATruncationGaveToNewRecordsAreNotSkipped(t *testing.T) {
	dequeue := func(p *partition) (offsets []int64) {
		for len(p.queue) > 0 {
			if entry, _ := p.dequeue(); entry != nil {
				offsets = append(offsets, entry.at.Offset)
			}
		}
		return offsets
	}
	p := newPartition(partitionKey{"t", 0})
	p.setPosition(kafkaapi.Bookmark{Finished: kafkaapi.Spans{{From: 1, To: 9}}, FinishedEpoch: 1})
	for offset, epoch := range []int32{0, 1, 1, 2, 2} {
		p.add(&kgo.Record{Topic: "t", Offset: int64(offset), LeaderEpoch: epoch})
	}
	require.Equal(t, []int64{0, 3, 4}, dequeue(p), "between two lanes")

	p.skipTo(2)
	p.add(&kgo.Record{Topic: "t", Offset: 2, LeaderEpoch: 3})
	require.Equal(t, []int64{2}, dequeue(p), "during a lane")
	require.Equal(t, kafkaapi.Spans{{From: 1, To: 2}}, p.progress.bookmark().Finished)
}

// fillKeys writes n records to the first partition. Their keys go round from 0 up to keys.
func (b *buffer) fillKeys(n, keys int) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: b.topic(), Key: []byte(strconv.Itoa(i % keys)), Value: []byte(strconv.Itoa(i))}
	}
	b.Produce(b.t, records...)
}

// passHoles acks n records, and returns those that it leaves in flight. It asks for few at a time, as a slow window does.
func passHoles(t *testing.T, source *Source, n int, isHole func(*broker.Delivery) bool) (holes []*broker.Delivery) {
	t.Helper()
	testenv.Eventually(t, "the others have come", func() bool {
		for n > 0 {
			deliveries, err := source.Receive(t.Context(), min(n, 20))
			require.NoError(t, err)
			if len(deliveries) == 0 {
				return false
			}
			for _, d := range deliveries {
				if isHole(d) {
					holes = append(holes, d)
				} else {
					ack(t, source, d)
					n--
				}
			}
		}
		return true
	})
	return holes
}

func TestRecordsThatWaitHoldUpNoOtherKeyAndAStopRepeatsNone(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.Ordering = ByKey
	b.MaxPerKey = 8
	b.fillKeys(50_000, 100)
	source := b.open()
	holes := passHoles(t, source, 49_500, func(d *broker.Delivery) bool { return d.Keys[0] == "5" })
	require.Len(t, holes, 8, "the key's other records stay out of the lane")
	_, err := source.Reject(t.Context(), holes[0], "a reason")
	require.ErrorContains(t, err, "no dead_letter_topic")
	require.NoError(t, source.Close())
	require.EqualValues(t, 500, b.measure().Messages())

	source = b.open()
	passHoles(t, source, 500, func(d *broker.Delivery) bool {
		require.Equal(t, strconv.Itoa(5+100*(len(holes)-8)), string(d.Body))
		holes = append(holes, d)
		return false
	})
	require.NoError(t, source.Close())
	require.EqualValues(t, 50_000, b.committed())
}

func TestALaneLeapsOverWhatWasFinishedAndASeekForgetsIt(t *testing.T) {
	t.Parallel()
	const n = 20_000
	b := newBuffer(t)
	b.Ordering = Unordered
	random := rand.NewChaCha8([32]byte{})
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: b.topic(), Value: make([]byte, 500)}
		_, _ = random.Read(records[i].Value)
	}
	b.Produce(t, records...)
	source := b.open()
	holes := passHoles(t, source, n-2, func(d *broker.Delivery) bool {
		return d.ID == b.topic()+"/0/0" || d.ID == fmt.Sprint(b.topic(), "/0/", n-2)
	})
	require.NoError(t, source.Close())

	source = b.open()
	testenv.Eventually(t, "it has fetched to the end", func() bool {
		require.NoError(t, source.startFetching())
		source.mu.Lock()
		defer source.mu.Unlock()
		p := source.partitions[partitionKey{b.topic(), 0}]
		if p == nil {
			return false
		}
		require.Less(t, len(p.queue), n/2)
		return p.expected == n
	})
	require.Equal(t, placesOf(holes), placesOf(conformance.Receive(t, source, 2)))
	require.NoError(t, source.Close())

	_, err := source.Seek(t.Context(), broker.Position{Earliest: true})
	require.NoError(t, err)
	require.EqualValues(t, n, b.measure().Messages())
}

func TestOnlyUnfinishedRecordsCountAsLost(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.fill(10, 1, 0)
	layout, err := kafkaapi.LayoutOf(t.Context(), b.Client, b.topic())
	require.NoError(t, err)
	b.commitAs(kadm.Offset{LeaderEpoch: -1, Metadata: layout.Metadata(kafkaapi.Bookmark{Finished: kafkaapi.Spans{{From: 1, To: 9}}})})
	b.deleteBefore(b.topic(), 5)
	standing := b.measure()
	require.Equal(t, []int64{1, 1}, []int64{standing.Lost, standing.Messages()})
	source := b.open()
	requireLoss(t, source, 1)
	require.Equal(t, []string{"0/9"}, placesOf(drain(t, source, 1)))
}

// The source is given four times the room that this broker has, as if the broker's limit had been lowered.
func TestABrokerWithLessRoomForMetadataStillGetsCommits(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.Ordering = ByKey
	b.MaxPerKey = 8
	b.fillKeys(40_000, 2)
	source := b.open()
	source.finishedBits *= 4
	passHoles(t, source, 20_000, func(d *broker.Delivery) bool { return d.Keys[0] == "1" })
	_ = source.Close() // It may report the records that had finished before it learned of the limit, and do not fit.
	require.EqualValues(t, 1, b.committed())
	require.Greater(t, len(b.stored().Metadata), 3500)
}
