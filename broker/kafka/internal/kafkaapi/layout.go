package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoLeader means that no broker serves a partition.
var ErrNoLeader = errors.New("it has no leader: start a broker that has one of its replicas")

// Layout is where a topic's partitions are at one moment.
type Layout struct {
	Topic string
	// Err is why the cluster did not describe the topic, such as ErrNoTopic.
	Err error
	// Cluster and ID distinguish this topic from others of the same name. ID is zero before Kafka 2.8.
	Cluster string
	ID      kadm.TopicID
	// Leaders has the broker id of each partition's leader, or -1 if it has none.
	Leaders map[int32]int32
	// Replicas is the lowest replica count among the partitions. Brokers is how many brokers are running.
	Replicas, Brokers int
}

// Layouts fetches the topics' metadata, bypassing the client's cache. It fails only if the cluster does not answer.
func Layouts(ctx context.Context, client *kgo.Client, topics ...string) (map[string]Layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	again := *request
	answer, err := ask[*kmsg.MetadataResponse](ctx, client, request)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		// The client rotates through the brokers, so this request goes to a different one.
		answer, err = ask[*kmsg.MetadataResponse](ctx, client, &again)
	}
	if err != nil {
		return nil, err
	}

	layouts := make(map[string]Layout)
	for _, topic := range topics {
		layouts[topic] = Layout{Topic: topic, Err: ErrNoTopic}
	}
	for _, t := range answer.Topics {
		if t.Topic == nil || t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		l := Layout{
			Topic: *t.Topic, Err: kerr.ErrorForCode(t.ErrorCode), ID: t.TopicID,
			Leaders: make(map[int32]int32), Brokers: len(answer.Brokers),
		}
		if answer.ClusterID != nil {
			l.Cluster = *answer.ClusterID
		}
		for _, p := range t.Partitions {
			l.Leaders[p.Partition] = p.Leader
			l.Replicas = min(cmp.Or(l.Replicas, len(p.Replicas)), len(p.Replicas))
		}
		layouts[l.Topic] = l
	}
	return layouts, nil
}

// LayoutOf is Layouts for one topic, and also fails if the cluster does not describe that topic.
func LayoutOf(ctx context.Context, client *kgo.Client, topic string) (Layout, error) {
	layouts, err := Layouts(ctx, client, topic)
	err = cmp.Or(err, layouts[topic].Err)
	if err != nil {
		return Layout{}, fmt.Errorf("topic %q: %w", topic, err)
	}
	return layouts[topic], nil
}

// Partitions returns the partition numbers, in order.
func (l Layout) Partitions() []int32 { return slices.Sorted(maps.Keys(l.Leaders)) }

// Place says which offset of a partition to list: the start, the end, or the offset at some time.
type Place struct {
	timestamp int64
	isolation int8
}

// The places that need no time.
var (
	AtStart = Place{timestamp: -2}
	AtEnd   = Place{timestamp: -1}
	// AtStableEnd is the first record of the oldest open transaction, or else the end. Lanes read no further.
	AtStableEnd = Place{timestamp: -1, isolation: 1}
)

// AtTime is the first record that is no older than t. Its offset is -1 if there is none.
func AtTime(t time.Time) Place { return Place{timestamp: max(t.UnixMilli(), 0)} }

// Listed is one partition's offset, or why that could not be read.
type Listed struct {
	Offset int64
	Err    error
}

// List returns the offset at a place for each of the given partitions. It asks each leader once. kadm is not used
// because it retries a partition that has no leader until its deadline, which delays the results for the other
// partitions.
func (l Layout) List(ctx context.Context, client *kgo.Client, place Place, partitions []int32) map[int32]Listed {
	listed := make(map[int32]Listed)
	byLeader := make(map[int32][]int32)
	for _, id := range partitions {
		leader, exists := l.Leaders[id]
		switch {
		case !exists:
			listed[id] = Listed{Err: cmp.Or[error](l.Err, kerr.UnknownTopicOrPartition)}
		case leader < 0:
			listed[id] = Listed{Err: ErrNoLeader}
		default:
			byLeader[leader] = append(byLeader[leader], id)
		}
	}
	var (
		mu    sync.Mutex
		calls sync.WaitGroup
	)
	for leader, ids := range byLeader {
		calls.Go(func() {
			answers := l.listAt(ctx, client, leader, place, ids)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(listed, answers)
		})
	}
	calls.Wait()
	return listed
}

func (l Layout) listAt(ctx context.Context, client *kgo.Client, leader int32, place Place, partitions []int32) map[int32]Listed {
	topic := kmsg.ListOffsetsRequestTopic{Topic: l.Topic}
	for _, id := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition = id
		p.Timestamp = place.timestamp
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = place.isolation
	request.Topics = []kmsg.ListOffsetsRequestTopic{topic}
	answer, err := ask[*kmsg.ListOffsetsResponse](ctx, client.Broker(int(leader)), request)

	listed := make(map[int32]Listed)
	cause := cmp.Or[error](err, kerr.UnknownTopicOrPartition)
	for _, id := range partitions { // The response overwrites this error for each partition that it covers.
		listed[id] = Listed{Err: fmt.Errorf("its leader, broker %d, does not answer: %w", leader, cause)}
	}
	if err != nil {
		return listed
	}
	for _, t := range answer.Topics {
		for _, p := range t.Partitions {
			listed[p.Partition] = Listed{Offset: p.Offset, Err: kerr.ErrorForCode(p.ErrorCode)}
		}
	}
	return listed
}

// EndOfEpoch returns the offset after the last record that a partition has from a leader epoch or an earlier one.
func EndOfEpoch(ctx context.Context, client *kgo.Client, topic string, partition, epoch int32) (int64, error) {
	asked := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	asked.Partition = partition
	asked.LeaderEpoch = epoch
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{asked}},
	}
	answer, err := ask[*kmsg.OffsetForLeaderEpochResponse](ctx, client, request)
	if err != nil {
		return 0, err
	}
	if len(answer.Topics) == 0 || len(answer.Topics[0].Partitions) == 0 {
		return 0, kerr.UnknownTopicOrPartition
	}
	p := answer.Topics[0].Partitions[0]
	return p.EndOffset, kerr.ErrorForCode(p.ErrorCode)
}
