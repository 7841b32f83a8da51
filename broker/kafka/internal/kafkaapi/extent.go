package kafkaapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Extent is a partition's offsets, as a group sees them.
type Extent struct {
	// Start, StableEnd and End are the offsets at AtStart, AtStableEnd and AtEnd. They are unknown if Err is set.
	Start, StableEnd, End int64
	Err                   error
	Committed             Bookmark
}

// Next returns the offset at which the group would resume.
func (e Extent) Next() int64 {
	next := e.Committed.Offset
	if e.Committed.EndFound != nil {
		next = min(next, *e.Committed.EndFound)
	}
	return min(max(next, e.Start), e.End)
}

// Waiting is how many records the group could read now.
func (e Extent) Waiting() int64 { return e.Committed.Finished.Missing(e.Next(), e.StableEnd) }

// Lost is how many records Kafka deleted before the group had finished them.
func (e Extent) Lost() int64 {
	if e.Committed.Offset < 0 {
		return 0
	}
	return e.Committed.Finished.Missing(e.Committed.Offset, e.Start)
}

// pastEnd reports whether the group's offset is past the end of the partition, or was when a lane last looked. end is
// where the partition ended at that time.
func (e Extent) pastEnd() (end int64, past bool) {
	if e.Committed.EndFound != nil {
		return *e.Committed.EndFound, true
	}
	return e.End, e.Err == nil && e.Committed.Offset > e.End
}

// Extents returns the Extent of each partition. A partition that cannot be read gets an Err, and does not fail the
// call.
func (l Layout) Extents(ctx context.Context, client *kgo.Client, group string) (map[int32]Extent, error) {
	// Read the committed offsets before the end offsets. Otherwise a running lane could seem to be past the end.
	committed, err := committedBy(ctx, kadm.NewClient(client), group)
	err = cmp.Or(err, committed.Error())
	if err != nil {
		return nil, fmt.Errorf("the offsets of topic %q and group %q: %w", l.Topic, group, err)
	}
	readable := l.Partitions()
	list := func(place Place) map[int32]Listed {
		listed := l.List(ctx, client, place, readable)
		// Leave failed partitions out of the next listing, so that an unresponsive broker costs only one timeout.
		readable = slices.DeleteFunc(readable, func(id int32) bool { return listed[id].Err != nil })
		return listed
	}
	starts := list(AtStart)
	stableEnds := list(AtStableEnd)
	ends := list(AtEnd)

	extents := make(map[int32]Extent)
	for id := range l.Leaders {
		e := Extent{Err: cmp.Or(starts[id].Err, stableEnds[id].Err, ends[id].Err), Committed: Bookmark{Offset: -1, Epoch: -1}}
		if e.Err == nil {
			e.Start = starts[id].Offset
			e.StableEnd = stableEnds[id].Offset
			e.End = ends[id].Offset
		}
		if c, found := committed.Lookup(l.Topic, id); found {
			e.Committed = l.Bookmark(c.At, c.LeaderEpoch, c.Metadata)
		}
		extents[id] = e
	}
	return extents, nil
}

// Extents is Layout.Extents for a topic of which only the name is known.
func Extents(ctx context.Context, client *kgo.Client, topic, group string) (map[int32]Extent, error) {
	layout, err := LayoutOf(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	return layout.Extents(ctx, client, group)
}

// LeftBehind counts, by topic, the unread records in topics that a group has offsets for but no longer reads. stillRead
// names the topics that it does read.
func LeftBehind(ctx context.Context, client *kgo.Client, group string, stillRead ...string) (map[string]int64, error) {
	committed, err := committedBy(ctx, kadm.NewClient(client), group)
	if err != nil {
		return nil, err
	}
	left := make(map[string]int64)
	for topic := range committed {
		if slices.Contains(stillRead, topic) {
			continue
		}
		extents, err := Extents(ctx, client, topic, group)
		if err != nil {
			return nil, err
		}
		for id, e := range extents {
			if e.Err != nil {
				return nil, fmt.Errorf("partition %s/%d: %w", topic, id, e.Err)
			}
			if e.Waiting() > 0 {
				left[topic] += e.Waiting()
			}
		}
	}
	return left, nil
}
