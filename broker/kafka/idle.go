package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// The client's own fetches must have a short wait, because a resumed partition is not fetched until the current fetch
// returns. That wait cannot be changed once the client exists. So when a source has had no record for idleAfter, it
// pauses the client's fetches, and waits in a long fetch on the admin client.
const (
	fetchWait     = 250 * time.Millisecond
	idleAfter     = 2 * time.Second
	idleFetchWait = 10 * time.Second
)

// idle blocks until there may be something to fetch.
func (s *Source) idle(ctx context.Context, client *kgo.Client) {
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	offsets := s.beginIdling(wake)
	if len(offsets) == 0 {
		return
	}
	client.PauseFetchTopics(s.topics()...)
	defer client.ResumeFetchTopics(s.topics()...)
	defer s.longIdle.Store(false)
	for kafkaapi.StaysIdle(ctx, s.admin, offsets, idleFetchWait) {
		s.longIdle.Store(true)
	}
}

// beginIdling returns the offsets at which to wait for new records. It returns none if any partition is paused, is
// stopped or has no position yet.
func (s *Source) beginIdling(wake context.CancelFunc) map[string]map[int32]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopIdling = wake
	offsets := make(map[string]map[int32]int64)
	for _, p := range s.partitions {
		if p.paused || !p.positioned || p.endFound != nil {
			return nil
		}
		if offsets[p.topic] == nil {
			offsets[p.topic] = make(map[int32]int64)
		}
		offsets[p.topic][p.id] = p.expected
	}
	return offsets
}
