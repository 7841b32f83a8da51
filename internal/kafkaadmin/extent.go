package kafkaadmin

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
	Start, End int64
	// Committed is negative if the group has none.
	Committed int64
}

// Next is where the group would go on.
func (e Extent) Next() int64 { return min(max(e.Committed, e.Start), e.End) }

// Extents returns those of each partition.
func Extents(ctx context.Context, admin *kadm.Client, topic, group string) (map[int32]Extent, error) {
	committed, errGroup := committedBy(ctx, admin, group)
	starts, errStarts := admin.ListStartOffsets(ctx, topic)
	ends, errEnds := admin.ListEndOffsets(ctx, topic)
	if err := cmp.Or(errGroup, errStarts, errEnds, committed.Error(), starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("the offsets of topic %q and group %q: %w", topic, group, err)
	}
	extents := make(map[int32]Extent)
	for id, start := range starts[topic] {
		e := Extent{Start: start.Offset, End: ends[topic][id].Offset, Committed: -1}
		if c, found := committed.Lookup(topic, id); found {
			e.Committed = c.At
		}
		extents[id] = e
	}
	return extents, nil
}

// LeftBehind counts, by topic, the records that a group has yet to read in the topics that it once read.
func LeftBehind(ctx context.Context, client *kgo.Client, group string, stillRead ...string) (map[string]int64, error) {
	admin := kadm.NewClient(client)
	committed, err := committedBy(ctx, admin, group)
	if err != nil {
		return nil, err
	}
	left := make(map[string]int64)
	for topic := range committed {
		if slices.Contains(stillRead, topic) {
			continue
		}
		extents, err := Extents(ctx, admin, topic, group)
		if err != nil {
			return nil, err
		}
		for _, e := range extents {
			if e.Next() < e.End {
				left[topic] += e.End - e.Next()
			}
		}
	}
	return left, nil
}
