package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// seekTimeout bounds a seek: the wait for a dead member's session to end, and one more attempt.
const seekTimeout = sessionTimeout + 4*callTimeout

// Seek implements broker.Seeker. Kafka accepts the new offsets only while the group has no member, so Seek retries for
// long enough that a dead member's session ends.
func (s *Source) Seek(ctx context.Context, to broker.Position) ([]broker.Move, error) {
	o := s.options
	ctx, cancel := context.WithTimeout(ctx, seekTimeout)
	defer cancel()
	position, err := newSeeker(ctx, o.Endpoint, o.Topic, o.Group, kgo.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer position.client.Close()
	return backoff.Retry(ctx, func() ([]broker.Move, error) {
		evictPlaceholders(ctx, position.client, o.Group)
		moves, err := position.seek(ctx, o.Topic, to)
		switch {
		case errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress):
			return nil, fmt.Errorf("group %q has a member that is not one of this scheduler's lanes: stop it first", o.Group)
		case kerr.IsRetriable(err): // A leader has just changed.
			return nil, err
		default:
			return moves, backoff.Permanent(err)
		}
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxElapsedTime(sessionTimeout+callTimeout))
}

// PlanSeek implements broker.SeekPlanner.
func (s *Source) PlanSeek(ctx context.Context, to broker.Position) ([]broker.Move, error) {
	o := s.options
	client, err := o.Endpoint.NewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	layout, err := kafkaapi.LayoutOf(ctx, client, o.Topic)
	if err != nil {
		return nil, err
	}
	return seeker{client: client, group: o.Group}.movesTo(ctx, layout, to)
}

// seeker moves the offsets of a group that has no member.
type seeker struct {
	client       *kgo.Client
	group        string
	keepsOffsets bool
}

// newSeeker returns a seeker whose client must be closed.
func newSeeker(ctx context.Context, endpoint Endpoint, topic, group string, more ...kgo.Opt) (seeker, error) {
	unopened := NewSource(SourceOptions{Endpoint: endpoint, Topic: topic})
	err := errors.Join(unopened.connect(ctx), unopened.Close())
	if err != nil {
		return seeker{}, err
	}
	client, err := endpoint.NewClient(append(commitOptions(unopened.keepsOffsets), more...)...)
	return seeker{client: client, group: group, keepsOffsets: unopened.keepsOffsets}, err
}

func (s seeker) seek(ctx context.Context, topic string, to broker.Position) ([]broker.Move, error) {
	layout, err := kafkaapi.LayoutOf(ctx, s.client, topic)
	if err != nil {
		return nil, err
	}
	moves, err := s.movesTo(ctx, layout, to)
	if err != nil {
		return nil, err
	}
	err = s.commit(ctx, layout, moves)
	if err != nil {
		return nil, err
	}
	return moves, nil
}

// movesTo works out the new offsets. It fails if any partition that is to move cannot be read, so that a seek never
// moves only some of them.
func (s seeker) movesTo(ctx context.Context, layout kafkaapi.Layout, to broker.Position) (moves []broker.Move, err error) {
	ids := layout.Partitions()
	if to.Partition != nil {
		if _, exists := layout.Leaders[*to.Partition]; !exists {
			return nil, fmt.Errorf("topic %q has the partitions from 0 to %d", layout.Topic, len(ids)-1)
		}
		ids = []int32{*to.Partition}
	}
	extents, err := layout.Extents(ctx, s.client, s.group)
	if err != nil {
		return nil, err
	}
	var byTime map[int32]kafkaapi.Listed
	if !to.Time.IsZero() {
		byTime = layout.List(ctx, s.client, kafkaapi.AtTime(to.Time), ids)
	}
	for _, id := range ids {
		e := extents[id]
		move := broker.Move{Partition: id, From: max(e.Committed.Offset, e.Start), To: e.Start}
		err := cmp.Or(e.Err, byTime[id].Err)
		switch {
		case err != nil:
			return nil, fmt.Errorf("nothing was moved, since partition %d cannot be read (--partition moves any other): %w", id, err)
		case to.Offset != nil && (*to.Offset < e.Start || *to.Offset > e.End):
			return nil, fmt.Errorf("partition %d has the offsets from %d to %d, which is its end", id, e.Start, e.End)
		case to.Offset != nil:
			move.To = *to.Offset
		case byTime[id].Offset < 0:
			move.To = e.End
		case byTime != nil:
			move.To = byTime[id].Offset
		}
		moves = append(moves, move)
	}
	return moves, nil
}

// commit builds its own request, since kadm's cannot carry a retention.
func (s seeker) commit(ctx context.Context, layout kafkaapi.Layout, moves []broker.Move) error {
	topic := kmsg.OffsetCommitRequestTopic{Topic: layout.Topic, TopicID: layout.ID}
	for _, move := range moves {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition = move.Partition
		p.Offset = move.To
		p.Metadata = new(layout.Metadata(kafkaapi.Bookmark{Offset: move.To, Epoch: -1, Kept: s.keepsOffsets}))
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = s.group
	request.RetentionTimeMillis = kafkaapi.OffsetRetention.Milliseconds()
	request.Topics = []kmsg.OffsetCommitRequestTopic{topic}
	answer, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	for _, t := range answer.Topics {
		for _, p := range t.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}
