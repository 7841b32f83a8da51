package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/kafkaadmin"
)

const (
	// sessionTimeout is how long a dead worker's partitions are away.
	sessionTimeout = 10 * time.Second
	// handoverWait is how long the lane has to finish what it holds of a partition that is to go. It holds about a second's worth.
	handoverWait = 5 * time.Second
)

// groupAtWork reports whether a new member would take partitions from others, or might.
func groupAtWork(ctx context.Context, client *kgo.Client, group string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stable, err := kafkaadmin.Stable(ctx, kadm.NewClient(client), group)
	return err != nil || stable
}

// join makes the source a member. It fetches nothing before the first Receive. The client heartbeats by itself,
// so no wait between polls costs a rebalance.
func (s *Source) join() (err error) {
	if s.client != nil {
		return nil
	}
	o := s.options
	s.client, err = o.Endpoint.NewClient(
		kgo.ConsumerGroup(o.Group), kgo.ConsumeTopics(s.topics()...), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(500*time.Millisecond),
		// A position must pass the markers of transactions too, or the backlog would never be empty.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(8<<20), kgo.FetchMaxWait(250*time.Millisecond),
		kgo.OnPartitionsAssigned(s.assigned), kgo.OnOffsetsFetched(s.noteStuck), kgo.AdjustFetchOffsetsFn(s.positioned),
		kgo.OnPartitionsRevoked(s.revoked), kgo.OnPartitionsLost(s.forget),
	)
	if err == nil {
		s.client.PauseFetchTopics(s.topics()...)
	}
	return err
}

func (s *Source) topics() []string {
	return slices.DeleteFunc([]string{s.options.Topic, s.options.DeferTopic}, func(topic string) bool { return topic == "" })
}

// awaitAssignment joins, and waits for partitions.
func (s *Source) awaitAssignment(ctx context.Context) error {
	if err := s.join(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*sessionTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.partitions) == 0 {
		if !s.await(ctx) {
			return fmt.Errorf("group %q was given no partition: %w", s.options.Group, ctx.Err())
		}
	}
	return nil
}

func (s *Source) assigned(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, ids := range topics {
		for _, id := range ids {
			s.partitions[partitionKey{topic, id}] = newPartition(partitionKey{topic, id})
		}
	}
	s.notify()
}

// revoked hands partitions over with no repeat, unless the lane cannot finish what it holds of them.
func (s *Source) revoked(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
	defer s.forget(ctx, client, topics)
	wait, cancel := context.WithTimeout(s.life, handoverWait)
	defer cancel()
	s.mu.Lock()
	leaving := s.among(topics)
	for _, p := range leaving {
		p.leaving = true
	}
	for slices.ContainsFunc(leaving, func(p *partition) bool { return len(p.loans) > 0 }) {
		if !s.await(wait) {
			break
		}
	}
	s.mu.Unlock()

	ctx, cancel = context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.commit(ctx, client); err != nil {
		s.options.Log.Warn("cannot commit before a rebalance, so some messages will be forwarded again", "error", err)
	}
}

func (s *Source) forget(_ context.Context, client *kgo.Client, topics map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	client.ResumeFetchPartitions(topics) // The client would remember a pause until they come back.
	for _, p := range s.among(topics) {
		s.anyGone.Store(s.anyGone.Load() || len(p.loans) > 0)
		p.gone.Store(true)
		p.queue, p.bytes = nil, 0
		delete(s.partitions, p.partitionKey)
	}
	s.notify()
}

// among must be called with s.mu held.
func (s *Source) among(topics map[string][]int32) (found []*partition) {
	for key, p := range s.partitions {
		if slices.Contains(topics[key.topic], key.id) {
			found = append(found, p)
		}
	}
	return found
}
