package kafka

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
)

type partitionKey struct {
	topic string
	id    int32
}

func (k partitionKey) set() map[string][]int32 { return map[string][]int32{k.topic: {k.id}} }

// partition is the state of a partition that is assigned to the source. The source's mu guards all but its atomic fields.
type partition struct {
	partitionKey
	name       string
	assignedAt time.Time

	queue  []*kgo.Record // fetched, and not yet received by the lane
	bytes  int           // the size of the records in queue
	paused bool          // Fetching is paused because the queue is full.
	// expected is the offset after the last record that was fetched.
	expected int64

	progress progress
	parking  parking
	// lent counts the records that the lane holds, or that are being written back to the defer topic.
	lent int
	// servedAt is the source's count of deliveries when the partition last had one.
	servedAt int64

	// stored is the metadata of the last commit, which includes its offset.
	stored string
	// finished counts the messages that have finished here, and committed those that the last commit covers.
	finished, committed int64
	// positioned is true once the position is known.
	positioned bool
	// guessed is true if the position is 0 only because the partition's start offset could not be listed.
	guessed bool

	// endFound is set if the partition is stopped because its position is past the end of its log. See kafkaapi.Bookmark.
	endFound       *int64
	leaderFailures failureStreak
	fetchErr       error
	fetchFailedAt  time.Time

	leaving atomic.Bool // It is being revoked or has been dropped, so the lane must begin no more of its sends.
	gone    atomic.Bool // It has been dropped, and another member may own it.
}

func newPartition(key partitionKey) *partition {
	return &partition{partitionKey: key, name: fmt.Sprintf("%s/%d", key.topic, key.id), assignedAt: time.Now()}
}

// inFlightRecord is a message that has left its partition's queue.
type inFlightRecord struct {
	broker.Delivery
	from     *partition
	at       kgo.EpochOffset
	size     int
	finished bool
	deferral *deferral // nil unless the record comes from the defer topic
}

func (entry *inFlightRecord) IsFinished() bool { return entry.finished }

func (p *partition) add(records ...*kgo.Record) {
	for _, r := range records {
		p.bytes += sizeOf(r)
	}
	p.queue = append(p.queue, records...)
	p.expected = records[len(records)-1].Offset + 1
	p.guessed = false
	p.fetchErr = nil
}

// skipTo moves the position past records that will not be fetched. It queues a marker, so the position moves only after
// the records that are already queued.
func (p *partition) skipTo(offset int64) { p.add(&kgo.Record{Offset: offset - 1, LeaderEpoch: -1}) }

// isMessage reports false for a transaction marker, and for the marker that skipTo queues.
func isMessage(r *kgo.Record) bool { return r.Topic != "" && !r.Attrs.IsControl() }

// mayDequeue reports whether the queue has a record, and a commit with room bits for finished records could still
// describe the partition once that record is in flight.
func (p *partition) mayDequeue(room int) bool {
	return len(p.queue) > 0 && p.progress.admits(p.queue[0].Offset, room)
}

// skip takes the first record of the queue, and counts it as finished. It reports whether that is a message which no
// earlier lane has finished.
func (p *partition) skip() (r *kgo.Record, unfinished bool) {
	r = shift(&p.queue)
	p.bytes -= sizeOf(r)
	inherited := p.progress.pass(r)
	return r, !inherited && isMessage(r)
}

// dequeue takes the first record of the queue, and tracks it as unfinished. The entry is nil if the record is no
// message, or if an earlier lane finished it.
func (p *partition) dequeue() (*inFlightRecord, *kgo.Record) {
	r, unfinished := p.skip()
	if !unfinished {
		return nil, r
	}
	entry := &inFlightRecord{from: p, at: kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset}, size: sizeOf(r)}
	p.progress.track(entry)
	return entry, r
}

// finish ends the loan of a record that need never be read again.
func (entry *inFlightRecord) finish() {
	entry.finished = true
	entry.from.lent--
	entry.from.finished++
	entry.from.parking.finished(entry)
}
