package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

const (
	// queuedBytes bounds the queues of all partitions together. A partition that has filled its share is not fetched,
	// but it may exceed that share by one fetch.
	queuedBytes = 16 << 20
	// drainWait is how long polling waits for a full queue to drain, before it pauses that partition and polls the
	// others. Pausing discards a buffered fetch, so pausing at once would slow a partition that is merely busy.
	drainWait = 100 * time.Millisecond
)

// poll fills the partitions' queues until ctx ends.
func (s *Source) poll(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		wait, cancel := context.WithTimeout(ctx, idleAfter)
		fetches := client.PollFetches(wait)
		polled := time.Now()
		// When the wait ends, the client returns one synthetic fetch that has the context's error.
		nothingCame := wait.Err() != nil && errors.Is(fetches.Err0(), wait.Err())
		cancel()
		if nothingCame {
			fetches = nil
		}
		outOfRange := s.enqueue(ctx, fetches)
		if len(outOfRange) > 0 {
			s.handleOutOfRange(ctx, client, outOfRange)
		}
		if fetches.NumRecords() > 0 {
			s.leapOverFinished(ctx, client)
		}
		client.AllowRebalance()
		s.throttle(ctx)
		if nothingCame {
			s.idle(ctx, client)
		}
		if fetches.NumRecords() > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(time.Until(polled.Add(s.options.PollPeriod))):
			}
		}
	}
}

// enqueue adds fetched records to their partitions' queues, and records fetch errors. It returns, by topic, the
// partitions whose offset was out of range.
func (s *Source) enqueue(ctx context.Context, fetches kgo.Fetches) (outOfRange map[string][]int32) {
	outOfRange = make(map[string][]int32)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.mu.Notify()
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		p := s.partitions[partitionKey{fetched.Topic, fetched.Partition}]
		if p != nil && p.endFound != nil {
			return
		}
		if p != nil && len(fetched.Records) > 0 {
			p.add(fetched.Records...)
		}
		err := fetched.Err
		truncation, truncated := errors.AsType[*kgo.ErrDataLoss](err)
		switch {
		case err == nil || ctx.Err() != nil:
		case errors.Is(err, kerr.UnknownTopicID):
			s.unknownIDs[fetched.Topic] = true
		case fetched.Topic == "" || errors.Is(err, kerr.TopicAuthorizationFailed):
			s.fault = fmt.Errorf("topic %q, group %q at %s: %w",
				cmp.Or(fetched.Topic, s.options.Topic), s.options.Group, s.options.Endpoint.Address, err)
		case p == nil: // Either another member has the partition now, or the whole topic has an error, which watch reports.
		case errors.Is(err, kerr.OffsetOutOfRange):
			outOfRange[p.topic] = append(outOfRange[p.topic], p.id)
		case truncated:
			// The leader epoch shows where the new log diverges from the one that was read, so nothing is skipped or repeated.
			s.options.Log.Warn("Kafka has lost records that were read already, and the partition goes on where its new records begin",
				"partition", p.name, "from", truncation.ConsumedTo, "to", truncation.ResetTo)
			p.skipTo(truncation.ResetTo)
		default:
			p.fetchErr = err
			p.fetchFailedAt = time.Now()
		}
	})
	return outOfRange
}

// throttle waits up to drainWait for full queues to drain, and pauses the partitions whose queues are still full.
func (s *Source) throttle(ctx context.Context) {
	wait, cancel := context.WithTimeout(ctx, drainWait)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		for !p.paused && p.bytes > s.fullQueue() {
			p.paused = !s.mu.Await(wait)
			if p.paused && !p.gone.Load() {
				s.client.PauseFetchPartitions(p.set())
			}
		}
	}
}

// fullQueue returns each partition's share of queuedBytes. It must be called with s.mu held.
func (s *Source) fullQueue() int { return queuedBytes / max(len(s.partitions), 1) }

// resume fetches a paused partition again once its queue is half empty. It must be called with s.mu held.
func (s *Source) resume(p *partition) {
	if p.paused && p.endFound == nil && p.bytes <= s.fullQueue()/2 {
		p.paused = false
		s.client.ResumeFetchPartitions(p.set())
	}
}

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
