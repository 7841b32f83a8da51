package kafkaadmin

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// Standing is a group's place in a topic.
type Standing struct {
	backlog.Reading
	// New tells that the group has committed nothing.
	New bool
	// Lost is how many records were deleted beyond its offsets.
	Lost int64
}

// Measure reads a group's backlog, and neither joins the group nor commits.
func Measure(ctx context.Context, client *kgo.Client, name, group string) (Standing, error) {
	topic, err := Describe(ctx, client, name)
	if err != nil {
		return Standing{}, err
	}
	admin := kadm.NewClient(client)
	extents, err := Extents(ctx, admin, name, group)
	if err != nil {
		return Standing{}, err
	}

	standing, search := Standing{New: true}, searchByTime(admin, name)
	var partitions []backlog.Partition
	for id, e := range extents {
		if e.Committed >= 0 {
			standing.New, standing.Lost = false, standing.Lost+max(e.Start-e.Committed, 0)
		}
		p := backlog.Partition{Next: e.Next(), End: e.End, OffsetAt: func(ctx context.Context, t time.Time) (int64, error) { return search(ctx, id, t) }}
		if p.Next < p.End {
			if p.Oldest, err = timeAt(ctx, client, topic.detail, id, p.Next); err != nil {
				return Standing{}, fmt.Errorf("the oldest record of %s/%d: %w", name, id, err)
			}
		}
		partitions = append(partitions, p)
	}
	standing.Reading, err = backlog.Measure(ctx, partitions, cmp.Or(topic.Retention, 7*24*time.Hour), time.Now())
	standing.Retention, standing.RetentionAssumed = topic.Retention, !topic.Configured
	return standing, err
}

// searchByTime asks once for each instant, since an answer covers all partitions.
func searchByTime(admin *kadm.Client, topic string) func(context.Context, int32, time.Time) (int64, error) {
	var (
		mu      sync.Mutex
		answers = make(map[int64]kadm.ListedOffsets)
	)
	return func(ctx context.Context, id int32, t time.Time) (int64, error) {
		mu.Lock()
		defer mu.Unlock()
		millis := max(t.UnixMilli(), 0)
		if answers[millis] == nil {
			answer, err := admin.ListOffsetsAfterMilli(ctx, millis, topic)
			if err != nil {
				return 0, err
			}
			answers[millis] = answer
		}
		found := answers[millis][topic][id]
		return found.Offset, found.Err
	}
}

// timeAt fetches the one batch that has an offset: no other call tells a record's time.
func timeAt(ctx context.Context, client *kgo.Client, topic kadm.TopicDetail, id int32, offset int64) (time.Time, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = id, offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.SessionEpoch = 1, -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	answer, err := request.RequestWith(ctx, client.Broker(int(topic.Partitions[id].Leader)))
	if err != nil {
		return time.Time{}, err
	}
	for _, t := range answer.Topics {
		for _, p := range t.Partitions {
			fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, KeepControlRecords: true}, &p, kgo.DefaultDecompressor(), nil)
			if len(fetched.Records) > 0 {
				return fetched.Records[0].Timestamp, nil
			}
			err = fetched.Err
		}
	}
	return time.Now(), cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode)) // Compaction may have left the batch empty.
}
