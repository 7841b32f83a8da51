package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/internal/logs"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// progress knows which records of a partition are finished. Kafka keeps one offset for a partition, so a record that
// waits for hours would have every later one repeated after a stop. A commit's metadata therefore lists the finished
// records past its offset.
//
// That list must fit, whichever records finish next. Finishing one record lengthens it by at most bitsPerRecord, so
// progress reserves that much for each unfinished record, and admits no more once the room is used up.
type progress struct {
	// open has the unfinished records before next.
	open logs.Unfinished[*inFlightRecord]
	// next is the position after the last record that was passed.
	next kgo.EpochOffset
	// inherited has the records from next on that earlier lanes finished.
	inherited kafkaapi.Spans
	// epoch is the latest leader epoch among the records that were passed or are inherited.
	epoch int32
	// reserved is the most bits that the list can take, up to the last record in open.
	reserved int
}

const (
	bitsPerRecord = 2
	// lastRunBits is enough for the finished records after the last unfinished one, however many they are.
	lastRunBits = 128
)

func newProgress(from kafkaapi.Bookmark) progress {
	g := progress{next: kgo.EpochOffset{Epoch: from.Epoch, Offset: max(from.Offset, 0)}, epoch: -1}
	if len(from.Finished) > 0 {
		g.inherited = slices.Clone(from.Finished)
		g.epoch = from.FinishedEpoch
	}
	return g
}

// admits reports whether the list would still fit in room bits if the record at an offset became unfinished.
func (g *progress) admits(offset int64, room int) bool {
	if len(g.inherited) > 0 && offset < g.inherited[len(g.inherited)-1].To {
		return true // It is in the list already, and only finishing it can make room.
	}
	return g.reserved+g.cost(offset)+lastRunBits <= room
}

// cost returns the bits to reserve for a new last record of open, and for the finished records just before it.
func (g *progress) cost(offset int64) int {
	if len(g.open) == 0 {
		return bitsPerRecord
	}
	return bitsPerRecord + kafkaapi.RunBits(offset-g.open[len(g.open)-1].at.Offset-1)
}

// pass moves past a record, which counts as finished unless it is then given to track. It reports whether an earlier
// lane finished the record.
func (g *progress) pass(r *kgo.Record) (inherited bool) {
	// Both of these show that Kafka has truncated the log, and that the offsets from here on belong to new records.
	rewound := r.Offset+1 < g.next.Offset
	if rewound || r.LeaderEpoch > g.epoch {
		g.inherited = nil
	}
	if rewound {
		g.open = slices.DeleteFunc(g.open, func(entry *inFlightRecord) bool { return entry.at.Offset > r.Offset })
	}
	inherited = g.inherited.Contains(r.Offset)
	g.epoch = max(g.epoch, r.LeaderEpoch)
	g.next = kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}
	for len(g.inherited) > 0 && g.inherited[0].To <= g.next.Offset {
		g.inherited = g.inherited[1:]
	}
	if len(g.inherited) > 0 {
		g.inherited[0].From = max(g.inherited[0].From, g.next.Offset)
	}
	return inherited
}

// track counts the record that was just passed as unfinished.
func (g *progress) track(entry *inFlightRecord) {
	g.reserved += g.cost(entry.at.Offset)
	g.open = append(g.open, entry)
}

// prune forgets the records that have finished, and frees the room that was reserved for them.
func (g *progress) prune() {
	g.open.Prune()
	all := g.open
	g.open = all[:0]
	g.reserved = 0
	for _, entry := range all {
		g.track(entry)
	}
}

// bookmark returns where another member would resume, and what it would skip.
func (g *progress) bookmark() kafkaapi.Bookmark {
	g.prune()
	var finished kafkaapi.Spans
	for i, entry := range g.open {
		span := kafkaapi.Span{From: entry.at.Offset + 1, To: g.next.Offset}
		if i+1 < len(g.open) {
			span.To = g.open[i+1].at.Offset
		}
		finished = finished.With(span)
	}
	for _, span := range g.inherited {
		finished = finished.With(span)
	}
	at := g.next
	switch {
	case len(g.open) > 0:
		at = g.open[0].at
	case len(finished) > 0 && finished[0].From == at.Offset:
		at = kgo.EpochOffset{Epoch: g.epoch, Offset: finished[0].To}
		finished = finished[1:]
	}
	return kafkaapi.Bookmark{Offset: at.Offset, Epoch: at.Epoch, Finished: finished, FinishedEpoch: g.epoch}
}
