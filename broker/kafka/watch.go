package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// watchInterval is how often a lane checks its topics' metadata.
const watchInterval = 3 * time.Second

// watch looks for faults that the client does not report, and that would look like an empty topic: an outage, a
// partition with no leader, and a topic that was deleted or created again.
func (s *Source) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
			if !s.longIdle.Load() { // Any of these faults would end the long fetch.
				s.inspect(ctx)
			}
		}
	}
}

// inspect checks the topics and the leaders of the assigned partitions once, and records what it finds.
func (s *Source) inspect(ctx context.Context) {
	layouts, err := kafkaapi.Layouts(ctx, s.admin, s.topics()...)
	if ctx.Err() != nil {
		return
	}
	assigned := make(map[string][]int32)
	s.mu.Lock()
	s.outage = nil
	if err != nil {
		s.outage = fmt.Errorf("no broker at %s answers: %w", s.options.Endpoint.Address, err)
	}
	s.noteLayouts(layouts)
	for key := range s.partitions {
		assigned[key.topic] = append(assigned[key.topic], key.id)
	}
	s.mu.Unlock()

	for topic, layout := range layouts {
		// Ask each leader for an offset, because the metadata does not show whether this host can reach the leader.
		ends := layout.List(ctx, s.admin, kafkaapi.AtEnd, assigned[topic])
		s.mu.Lock()
		for id, end := range ends {
			p := s.partitions[partitionKey{topic, id}]
			if p == nil || ctx.Err() != nil {
				continue
			}
			p.leaderFailures.note(end.Err)
			// The client fetches a partition's committed offset only when the partition is assigned. If that failed,
			// the member must join again.
			if end.Err == nil && !p.positioned && time.Since(p.assignedAt) > positionTimeout {
				s.outdated = true
			}
		}
		s.mu.Unlock()
	}
}

// placeTimeout is how long a readable partition may stay without a position before the member joins again.
const positionTimeout = 20 * time.Second

// noteLayouts records each topic's error, and detects topics that were deleted and created again. The client never
// fetches from such a topic, so the next Receive replaces the client. It must be called with s.mu held.
func (s *Source) noteLayouts(layouts map[string]kafkaapi.Layout) {
	for topic, layout := range layouts {
		s.topicErrs[topic] = layout.Err
		if layout.Err != nil {
			continue
		}
		known, seen := s.layouts[topic]
		if !seen {
			s.layouts[topic] = layout
		}
		recreated := seen && known.ID != layout.ID && known.ID != noTopicID && layout.ID != noTopicID
		if recreated && !s.outdated {
			s.options.Log.Warn("a topic was deleted and created again, so it is read from its start", "topic", topic)
		}
		for _, p := range s.partitions {
			if recreated && p.topic == topic {
				p.committed = p.finished // Its records are gone, so none can be repeated.
				s.drop(p)
			}
		}
		s.outdated = s.outdated || recreated || s.unknownIDs[topic]
		delete(s.unknownIDs, topic)
	}
	s.mu.Notify()
}

var noTopicID [16]byte

func (s *Source) isOutdated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outdated
}
