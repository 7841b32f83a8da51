package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// stuckNote is the metadata of a committed position that is stuck.
const stuckNote = "bufferbridge_stuck"

func (s *Source) commitRegularly() {
	for ticks := time.Tick(s.options.CommitInterval); ; {
		select {
		case <-s.life.Done():
			return
		case <-ticks:
		}
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout) // Cancelling would cut the group's connection.
		if err := s.commit(ctx, s.client); err != nil && !errors.Is(err, kerr.RebalanceInProgress) {
			s.fail(err)
		}
		cancel()
	}
}

// commitSurely tries until ctx ends, since lanes that close together rebalance each other.
func (s *Source) commitSurely(ctx context.Context) (err error) {
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		err = s.commit(ctx, s.client)
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)))
	return err
}

// commit stores each partition's position. One at a time does, so that an older cannot follow a newer.
func (s *Source) commit(ctx context.Context, client *kgo.Client) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	positions := make(map[partitionKey]position)
	s.mu.Lock()
	for key, p := range s.partitions {
		if p.uncommitted {
			positions[key] = p.position
		}
	}
	s.mu.Unlock()
	if len(positions) == 0 {
		return nil
	}
	if err := store(ctx, client, positions); err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", s.options.Group, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.partitions {
		p.uncommitted = p.uncommitted && p.position != positions[key]
	}
	return nil
}

func store(ctx context.Context, client *kgo.Client, positions map[partitionKey]position) (err error) {
	offsets := make(map[string]map[int32]kgo.EpochOffset)
	for key, position := range positions {
		if offsets[key.topic] == nil {
			offsets[key.topic] = make(map[int32]kgo.EpochOffset)
		}
		offsets[key.topic][key.id] = position.EpochOffset
	}
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, p := range topic.Partitions {
				if positions[partitionKey{topic.Topic, p.Partition}].stuck {
					topic.Partitions[i].Metadata = new(stuckNote)
				}
			}
		}
		return nil
	})
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, answer *kmsg.OffsetCommitResponse, failure error) {
		if err = failure; err != nil {
			return
		}
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 {
					err = kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
	})
	return err
}

// noteStuck reads what store has written.
func (s *Source) noteStuck(_ context.Context, _ *kgo.Client, answer *kmsg.OffsetFetchResponse) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, topic := range answer.Groups[0].Topics { // The client has checked that there is one.
		for _, committed := range topic.Partitions {
			if p := s.partitions[partitionKey{topic.Topic, committed.Partition}]; p != nil && committed.Metadata != nil {
				p.position.stuck = *committed.Metadata == stuckNote
			}
		}
	}
	return nil
}
