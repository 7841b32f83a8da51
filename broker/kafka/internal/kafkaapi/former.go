package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DeferralHeader is the last header of each record in a defer topic.
const DeferralHeader = "bufferbridge_deferral"

// FormerDeferTopics returns the topics in which deferred records wait for a group, other than those that it still
// reads. It goes by the first waiting record, since a former buffer has offsets too. An error leaves out only its topic.
func FormerDeferTopics(ctx context.Context, client *kgo.Client, group string, stillRead ...string) (topics []string, err error) {
	committed, err := committedBy(ctx, kadm.NewClient(client), group)
	for _, topic := range slices.Sorted(maps.Keys(committed)) {
		if slices.Contains(stillRead, topic) {
			continue
		}
		found, failure := hasDeferred(ctx, client, topic, group)
		if found {
			topics = append(topics, topic)
		} else if failure != nil && !errors.Is(failure, ErrNoTopic) {
			err = errors.Join(err, fmt.Errorf("topic %q: %w", topic, failure))
		}
	}
	return topics, err
}

func hasDeferred(ctx context.Context, client *kgo.Client, topic, group string) (bool, error) {
	layout, err := LayoutOf(ctx, client, topic)
	if err != nil {
		return false, err
	}
	extents, err := layout.Extents(ctx, client, group)
	for id, e := range extents {
		err = cmp.Or(err, e.Err)
		if e.Waiting() == 0 {
			continue
		}
		r, err := recordAt(ctx, client, layout, id, e.Next())
		if r == nil || len(r.Headers) == 0 {
			return false, err
		}
		return r.Headers[len(r.Headers)-1].Key == DeferralHeader, nil
	}
	return false, err
}

// recordAt fetches the batch that has an offset, and returns its first record from there on. That is nil if compaction
// has left the batch empty.
func recordAt(ctx context.Context, client *kgo.Client, topic Layout, id int32, offset int64) (*kgo.Record, error) {
	request := newPeek(0)
	addToPeek(request, topic, id, offset)
	answer, err := ask[*kmsg.FetchResponse](ctx, client.Broker(int(topic.Leaders[id])), request)
	if err != nil {
		return nil, err
	}
	for _, t := range answer.Topics {
		for _, p := range t.Partitions {
			options := kgo.ProcessFetchPartitionOpts{Offset: offset, KeepControlRecords: true}
			fetched, _ := kgo.ProcessFetchPartition(options, &p, kgo.DefaultDecompressor(), nil)
			if len(fetched.Records) > 0 {
				return fetched.Records[0], nil
			}
			err = fetched.Err
		}
	}
	return nil, cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode))
}
