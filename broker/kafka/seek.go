package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/kafkaadmin"
)

// Seek implements broker.Seeker. Kafka lets it only while the group has no member, so it waits for a dead one's
// session to end.
func (s *Source) Seek(ctx context.Context, to broker.Position) ([]broker.Move, error) {
	o := s.options
	client, err := o.Endpoint.NewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if _, err := kafkaadmin.Describe(ctx, client, o.Topic); err != nil {
		return nil, err
	}
	admin := kadm.NewClient(client)
	return backoff.Retry(ctx, func() ([]broker.Move, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
		defer cancel()
		moves, err := s.movesTo(ctx, admin, to)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		var offsets kadm.Offsets
		for _, move := range moves {
			offsets.AddOffset(o.Topic, move.Partition, move.To, -1)
		}
		switch err := admin.CommitAllOffsets(ctx, o.Group, offsets); {
		case errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress):
			return nil, fmt.Errorf("group %q has a member that is not one of this scheduler's lanes: stop it first", o.Group)
		case err != nil:
			return nil, backoff.Permanent(err)
		default:
			return moves, nil
		}
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxElapsedTime(sessionTimeout+callTimeout))
}

func (s *Source) movesTo(ctx context.Context, admin *kadm.Client, to broker.Position) (moves []broker.Move, err error) {
	topic := s.options.Topic
	extents, err := kafkaadmin.Extents(ctx, admin, topic, s.options.Group)
	if err != nil {
		return nil, err
	}
	var byTime kadm.ListedOffsets
	if !to.Time.IsZero() {
		if byTime, err = admin.ListOffsetsAfterMilli(ctx, max(to.Time.UnixMilli(), 0), topic); cmp.Or(err, byTime.Error()) != nil {
			return nil, cmp.Or(err, byTime.Error())
		}
	}
	for _, id := range slices.Sorted(maps.Keys(extents)) {
		e := extents[id]
		move := broker.Move{Partition: id, From: e.Next(), To: e.Start}
		switch {
		case to.Partition != nil && *to.Partition != id:
			continue
		case to.Offset != nil && (*to.Offset < e.Start || *to.Offset > e.End):
			return nil, fmt.Errorf("partition %d has the offsets from %d to %d, which is its end", id, e.Start, e.End)
		case to.Offset != nil:
			move.To = *to.Offset
		case byTime != nil:
			move.To = byTime[topic][id].Offset
		}
		moves = append(moves, move)
	}
	if len(moves) == 0 {
		return nil, fmt.Errorf("topic %q has the partitions from 0 to %d", topic, len(extents)-1)
	}
	return moves, nil
}
