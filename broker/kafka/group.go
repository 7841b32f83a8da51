package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

const (
	// sessionTimeout is how long a dead worker's partitions go unread before the group reassigns them.
	sessionTimeout = 10 * time.Second
	// handoverWait is the default of SourceOptions.HandoverWait.
	handoverWait = 5 * time.Second
	// partitionsMaxAge is how soon the group notices partitions that were added.
	partitionsMaxAge = 10 * time.Second
	// leaveTimeout covers a commit that is under way, and the last commit.
	leaveTimeout = 2 * callTimeout
)

// groupIsActive reports whether joining would take partitions from other members. If the cluster cannot say, it reports
// true.
func groupIsActive(ctx context.Context, client *kgo.Client, group string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stable, err := kafkaapi.Stable(ctx, kadm.NewClient(client), group)
	return err != nil || stable
}

// join makes the source a member of the group. Nothing is fetched before the first Receive. The client sends heartbeats
// in the background, so a long wait between polls causes no rebalance.
func (s *Source) join() error {
	if s.client != nil {
		return nil
	}
	o := s.options
	ctx, disconnect := context.WithCancel(context.Background())
	s.mu.Lock() // The callbacks must find s.client set.
	defer s.mu.Unlock()
	client, err := o.Endpoint.NewClient(append(commitOptions(s.keepsOffsets), kgo.WithContext(ctx),
		kgo.ConsumerGroup(o.Group), kgo.ConsumeTopics(s.topics()...), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(s.heartbeatInterval()), kgo.MetadataMaxAge(partitionsMaxAge),
		kgo.RebalanceTimeout(max(time.Minute, o.HandoverWait+3*handoverWait)),
		// The committed offset must also move past transaction markers, or the backlog would never reach zero.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(8<<20), kgo.FetchMaxWait(fetchWait),
		kgo.OnPartitionsAssigned(s.assigned), kgo.OnOffsetsFetched(s.setPositions), kgo.AdjustFetchOffsetsFn(s.fetchOffsets),
		kgo.OnPartitionsRevoked(s.revoked), kgo.OnPartitionsLost(s.forget),
	)...)
	if err != nil {
		disconnect()
		return err
	}
	client.PauseFetchTopics(s.topics()...)
	s.client, s.disconnect = client, disconnect
	return nil
}

// heartbeatInterval is also how long a member may take to learn that another member has joined or left.
func (s *Source) heartbeatInterval() time.Duration {
	if s.options.Alone {
		return 3 * time.Second
	}
	return 500 * time.Millisecond
}

// startFetching joins the group, and starts the goroutines that run between calls of Receive.
func (s *Source) startFetching() error {
	err := s.join()
	if err != nil || s.stopFetching != nil {
		return err
	}
	ctx, stop := context.WithCancel(s.life)
	s.stopFetching = stop
	client := s.client
	client.ResumeFetchTopics(s.topics()...)
	s.background.Go(func() { s.poll(ctx, client) })
	s.background.Go(func() { s.commitRegularly(ctx, client) })
	s.background.Go(func() { s.rewriteDeferred(ctx) })
	s.background.Go(func() { s.watch(ctx) })
	return nil
}

// leave commits the offsets and leaves the group. It returns an error if finished records will be redelivered.
func (s *Source) leave() error {
	// A request that is queued behind another to an unresponsive broker ignores its own context. Only cancelling the
	// client's context ends it.
	limit := time.AfterFunc(leaveTimeout, s.disconnect)
	defer limit.Stop()
	if s.stopFetching != nil {
		s.stopFetching()
		s.stopFetching = nil
	}
	s.background.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	context.AfterFunc(ctx, s.disconnect)
	err := s.commitWithRetry(ctx)
	replaced := s.yieldToPlaceholder()
	if !replaced {
		_ = s.client.LeaveGroupContext(ctx) // If this fails, the member's session times out instead.
	}
	go s.client.CloseAllowingRebalance()

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		s.drop(p)
	}
	err = cmp.Or(err, s.commitFailures.err, errSessionEnded)
	s.client = nil
	s.outdated = false
	s.commitFailures = failureStreak{}
	clear(s.layouts)
	clear(s.unknownIDs)
	if s.repeats > 0 {
		return fmt.Errorf("the last commit failed, so up to %d messages will be forwarded again: %w", s.repeats, err)
	}
	return nil
}

// yieldToPlaceholder has a placeholder take the source's place in the group. It reports false if the source must leave by
// itself.
func (s *Source) yieldToPlaceholder() bool {
	o := s.options
	member, _ := s.client.GroupMetadata()
	return o.Placeholders != nil && member != "" && o.Placeholders.replace(o.Endpoint, o.Group, member, s.disconnect)
}

func (s *Source) topics() []string { return append([]string{s.options.Topic}, s.deferTopics...) }

// awaitAssignment joins the group, and waits until at least one partition is assigned and has its position.
func (s *Source) awaitAssignment(ctx context.Context) error {
	if err := s.join(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*sessionTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for !slices.ContainsFunc(slices.Collect(maps.Values(s.partitions)), func(p *partition) bool { return p.positioned }) {
		if !s.mu.Await(ctx) {
			return fmt.Errorf("group %q was given no partition: %w", s.options.Group, ctx.Err())
		}
	}
	return nil
}

// assigned is the client's callback for newly assigned partitions.
func (s *Source) assigned(_ context.Context, client *kgo.Client, topics map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if client != s.client {
		return
	}
	if s.life.Err() == nil {
		s.repeats = 0 // drop has logged these records, and they are being redelivered by now.
	}
	for topic, ids := range topics {
		for _, id := range ids {
			s.partitions[partitionKey{topic, id}] = newPartition(partitionKey{topic, id})
		}
	}
	s.stopIdling()
	s.mu.Notify()
}

// revoked is the client's callback for partitions that the group takes away. It waits up to HandoverWait for the lane
// to finish or give back their records, and then commits. So nothing is repeated unless a send takes longer than that.
func (s *Source) revoked(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
	defer s.forget(ctx, client, topics)
	wait, cancel := context.WithTimeout(s.life, s.options.HandoverWait)
	defer cancel()
	s.mu.Lock()
	leaving := s.partitionsIn(client, topics)
	for _, p := range leaving {
		s.beginLeaving(p)
	}
	for slices.ContainsFunc(leaving, func(p *partition) bool { return p.lent > 0 }) {
		if !s.mu.Await(wait) {
			break
		}
	}
	s.mu.Unlock()

	ctx, cancel = context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.commit(ctx, client)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitFailures.note(err)
}

// beginLeaving makes a partition's deliveries expire. It must be called with s.mu held.
func (s *Source) beginLeaving(p *partition) {
	p.leaving.Store(true)
	if p.lent > 0 {
		s.anyLeaving.Store(true)
	}
}

// forget drops partitions without a commit. It is the client's callback for lost partitions, and the last step of
// revoked.
func (s *Source) forget(_ context.Context, client *kgo.Client, topics map[string][]int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	client.ResumeFetchPartitions(topics) // Otherwise they would still be paused when they are assigned again.
	for _, p := range s.partitionsIn(client, topics) {
		s.drop(p)
	}
}

// drop removes a partition from the source, and counts its finished but uncommitted records as repeats. It must be
// called with s.mu held.
func (s *Source) drop(p *partition) {
	repeats := p.finished - p.committed
	if repeats > 0 && !errors.Is(s.topicErrs[p.topic], kafkaapi.ErrNoTopic) {
		s.repeats += repeats
		s.options.Log.Warn("a partition was given up before its commit, so some messages will be forwarded again",
			"partition", p.name, "messages", repeats, "error", cmp.Or(s.commitFailures.err, errSessionEnded))
	}
	s.beginLeaving(p)
	p.gone.Store(true)
	p.queue = nil
	p.bytes = 0
	delete(s.partitions, p.partitionKey)
	s.stopIdling()
	s.mu.Notify()
}

// partitionsIn returns the source's partitions that topics lists. It returns none to a late callback from a client that
// has been replaced. It must be called with s.mu held.
func (s *Source) partitionsIn(client *kgo.Client, topics map[string][]int32) (found []*partition) {
	for key, p := range s.partitions {
		if client == s.client && slices.Contains(topics[key.topic], key.id) {
			found = append(found, p)
		}
	}
	return found
}
