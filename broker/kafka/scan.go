package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/internal/scan"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

const (
	scanBatch = 500
	// scanTimeout is how long a partition may take to deliver records that it is known to have.
	scanTimeout = 15 * time.Second
)

// topicScan reads a topic without joining a group, so it moves no offset and rebalances nothing.
type topicScan struct {
	endpoint Endpoint
	layout   kafkaapi.Layout
	// spans are the partitions that can be read, and ids are their numbers. missed has a sentence for each other one.
	spans  []scan.Span
	ids    []int32
	missed []string
}

// newTopicScan reads a topic's offsets, and those of the group unless that is empty.
func newTopicScan(ctx context.Context, endpoint Endpoint, topic, group string) (*topicScan, error) {
	client, err := endpoint.NewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	layout, err := kafkaapi.LayoutOf(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	extents, err := extentsOf(ctx, client, layout, group)
	if err != nil {
		return nil, err
	}
	t := &topicScan{endpoint: endpoint, layout: layout}
	for _, id := range layout.Partitions() {
		e := extents[id]
		name := fmt.Sprintf("%s/%d", topic, id)
		if e.Err != nil {
			t.missed = append(t.missed, fmt.Sprintf("%s: %v", name, e.Err))
			continue
		}
		end := max(e.StableEnd, e.Start)
		t.spans = append(t.spans, scan.Span{Name: name, Start: e.Start, Next: min(e.Next(), end), End: end})
		t.ids = append(t.ids, id)
	}
	return t, nil
}

func extentsOf(ctx context.Context, client *kgo.Client, layout kafkaapi.Layout, group string) (map[int32]kafkaapi.Extent, error) {
	if group != "" {
		return layout.Extents(ctx, client, group)
	}
	starts := layout.List(ctx, client, kafkaapi.AtStart, layout.Partitions())
	extents := make(map[int32]kafkaapi.Extent)
	for id, end := range layout.List(ctx, client, kafkaapi.AtStableEnd, layout.Partitions()) {
		extents[id] = kafkaapi.Extent{Start: starts[id].Offset, StableEnd: end.Offset, End: end.Offset, Err: cmp.Or(starts[id].Err, end.Err)}
	}
	return extents, nil
}

// read calls visit with the committed records of spans[i], from an offset to the span's end. No batch is empty.
func (t *topicScan) read(ctx context.Context, i int, from int64, visit func([]*kgo.Record) error) error {
	end := t.spans[i].End
	client, err := t.endpoint.NewClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.layout.Topic: {t.ids[i]: kgo.NewOffset().At(from)}}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableFetchSessions(),
		kgo.KeepControlRecords(), // The last offset may be a transaction's marker.
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for from < end {
		polling, cancel := context.WithTimeout(ctx, scanTimeout)
		fetches := client.PollRecords(polling, scanBatch)
		cancel()
		err := fetches.Err()
		if err != nil {
			return fmt.Errorf("cannot read on from offset %d: %w", from, err)
		}
		records := fetches.Records()
		if len(records) > 0 {
			from = records[len(records)-1].Offset + 1
		}
		records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Attrs.IsControl() || r.Offset >= end })
		if len(records) == 0 {
			continue
		}
		err = visit(records)
		if err != nil {
			return err
		}
	}
	return nil
}
