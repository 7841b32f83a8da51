package kafka

import (
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
)

type partitionKey struct {
	topic string
	id    int32
}

func (k partitionKey) set() map[string][]int32 { return map[string][]int32{k.topic: {k.id}} }

// partition is one that the source has been assigned. All but gone is guarded by the source's mu.
type partition struct {
	partitionKey
	name string

	queue  []*kgo.Record // fetched, and not yet received by the lane
	bytes  int           // of those
	paused bool
	// expected is the offset after the last that was fetched, or negative if that is not known.
	expected int64

	// loans are in order, from the first that is unfinished.
	loans []*loan
	// position is after the last record before which all are finished.
	position    kgo.EpochOffset
	uncommitted bool

	leaving bool        // It hands out no more.
	gone    atomic.Bool // Another member may have it.
}

func newPartition(key partitionKey) *partition {
	return &partition{partitionKey: key, name: fmt.Sprintf("%s/%d", key.topic, key.id), expected: -1}
}

// loan is a record that has left its partition's queue.
type loan struct {
	broker.Delivery
	from     *partition
	after    kgo.EpochOffset
	finished bool
	deferral *deferral // if it comes from the defer topic
}

// add returns how many records the broker had deleted ahead of these. Other gaps come of compaction and transactions.
func (p *partition) add(fetched kgo.FetchPartition) (lost int64) {
	if first := fetched.Records[0].Offset; p.expected >= 0 {
		lost = max(min(first, fetched.LogStartOffset)-p.expected, 0)
	}
	for _, r := range fetched.Records {
		p.bytes += sizeOf(r)
	}
	p.queue, p.expected = append(p.queue, fetched.Records...), fetched.Records[len(fetched.Records)-1].Offset+1
	return lost
}

// lend takes the first record of the queue.
func (p *partition) lend() (*loan, *kgo.Record) {
	r := p.queue[0]
	p.queue[0], p.queue, p.bytes = nil, p.queue[1:], p.bytes-sizeOf(r)
	l := &loan{from: p, after: kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}}
	p.loans = append(p.loans, l)
	return l, r
}

// finish moves the position up to the first unfinished record.
func (l *loan) finish() {
	l.finished = true
	for p := l.from; len(p.loans) > 0 && p.loans[0].finished; {
		p.position, p.uncommitted = p.loans[0].after, true
		p.loans[0], p.loans = nil, p.loans[1:]
	}
}
