package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
)

// When the next record has been deleted, the client would go on by the time of the last one that it read, and pass
// over those that are dated earlier. So the source sets the offset itself.

func (s *Source) starts(ctx context.Context) (kadm.ListedOffsets, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	starts, err := kadm.NewClient(s.client).ListStartOffsets(ctx, s.topics()...)
	return starts, cmp.Or(err, starts.Error())
}

// positioned gives a number to each offset that was never committed, since the client lets no other be set later. That
// is then committed, so that what is deleted or left behind from now on shows.
func (s *Source) positioned(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (_ map[string]map[int32]kgo.Offset, err error) {
	var starts kadm.ListedOffsets
	fresh := make(map[partitionKey]bool)
	for topic, partitions := range offsets {
		for id, offset := range partitions {
			if offset.EpochOffset().Offset >= 0 {
				continue
			}
			if starts == nil {
				if starts, err = s.starts(ctx); err != nil {
					return nil, err
				}
			}
			partitions[id], fresh[partitionKey{topic, id}] = kgo.NewOffset().At(starts[topic][id].Offset), true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.partitions {
		if offset, fetched := offsets[key.topic][key.id]; fetched {
			p.expected, p.position.EpochOffset, p.uncommitted = offset.EpochOffset().Offset, offset.EpochOffset(), fresh[key]
		}
	}
	return offsets, nil
}

// restart has partitions go on at their earliest record. No rebalance may be under way.
func (s *Source) restart(keys []partitionKey) {
	starts, err := s.starts(s.life)
	if err != nil {
		s.fail(fmt.Errorf("the offsets of topic %q: %w", s.options.Topic, err))
		return
	}
	s.committing.Lock()
	defer s.committing.Unlock()
	for _, key := range keys {
		start := starts[key.topic][key.id].Offset
		s.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{key.topic: {key.id: {Epoch: -1, Offset: start}}})
		s.skipTo(key, start)
	}
}

func (s *Source) skipTo(key partitionKey, start int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.partitions[key]
	if p == nil {
		return
	}
	if lost := start - p.expected; lost > 0 {
		s.options.Log.Error("messages were deleted before their turn", "partition", p.name, "messages", lost)
		s.lost = cmp.Or(s.lost, &broker.LostError{Where: "topic " + p.topic})
		s.lost.Messages += lost
	} else {
		s.options.Log.Warn("a partition ends before the group's offset, so it is read from its start", "partition", p.name)
	}
	p.skipTo(start)
	s.notify()
}
