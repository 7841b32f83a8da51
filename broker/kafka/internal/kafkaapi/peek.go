package kafkaapi

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StaysIdle waits for a committed record at any of the offsets, which are keyed by topic and partition. It reports true
// if the wait ends with no record. It reports false as soon as a record arrives or anything fails.
func StaysIdle(ctx context.Context, client *kgo.Client, offsets map[string]map[int32]int64, wait time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, wait+brokerTimeout)
	defer cancel()
	layouts, err := Layouts(ctx, client, slices.Collect(maps.Keys(offsets))...)
	if err != nil {
		return false
	}
	requests := make(map[int32]*kmsg.FetchRequest) // by leader
	for topic, partitions := range offsets {
		for id, offset := range partitions {
			leader, exists := layouts[topic].Leaders[id]
			if !exists || leader < 0 {
				return false
			}
			if requests[leader] == nil {
				requests[leader] = newPeek(wait)
				requests[leader].IsolationLevel = AtStableEnd.isolation
			}
			addToPeek(requests[leader], layouts[topic], id, offset)
		}
	}

	idle := make(chan bool, len(requests))
	for leader, request := range requests {
		go func() {
			answer, err := request.RequestWith(ctx, client.Broker(int(leader)))
			idle <- err == nil && isEmpty(answer)
		}()
	}
	for range requests {
		select {
		case <-ctx.Done():
			return false
		case empty := <-idle:
			if !empty {
				return false
			}
		}
	}
	return true
}

// newPeek makes a fetch request that returns at most one batch.
func newPeek(wait time.Duration) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes = 1
	request.MaxBytes = 1
	request.MaxWaitMillis = int32(wait.Milliseconds()) //nolint:gosec // It is some seconds.
	request.SessionEpoch = -1
	return request
}

func addToPeek(request *kmsg.FetchRequest, topic Layout, id int32, offset int64) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition = id
	partition.FetchOffset = offset
	partition.PartitionMaxBytes = 1
	if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != topic.Topic {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: topic.Topic, TopicID: topic.ID})
	}
	last := &request.Topics[len(request.Topics)-1]
	last.Partitions = append(last.Partitions, partition)
}

func isEmpty(answer *kmsg.FetchResponse) bool {
	for _, topic := range answer.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 || len(p.RecordBatches) > 0 {
				return false
			}
		}
	}
	return answer.ErrorCode == 0
}
