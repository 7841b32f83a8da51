package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// queuedBytes is what the partitions may have queued together before they are fetched no more. Each may
	// have one fetch beyond its share.
	queuedBytes = 16 << 20
	// drainWait is how long polling waits for a full queue before it pauses that partition and serves the
	// others. Pausing throws a fetch away, so it would slow a partition that is merely busy.
	drainWait = 100 * time.Millisecond
)

// poll fills the partitions' queues until the source closes.
func (s *Source) poll() {
	for s.life.Err() == nil {
		fetches := s.client.PollFetches(s.life)
		polled := time.Now()
		s.enqueue(fetches)
		s.client.AllowRebalance()
		s.throttle()
		if fetches.NumRecords() > 0 {
			select {
			case <-s.life.Done():
			case <-time.After(time.Until(polled.Add(s.options.PollPeriod))):
			}
		}
	}
}

func (s *Source) enqueue(fetches kgo.Fetches) {
	s.mu.Lock()
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if p := s.partitions[partitionKey{fetched.Topic, fetched.Partition}]; p != nil && len(fetched.Records) > 0 {
			p.add(fetched.Records...)
		}
	})
	s.notify()
	s.mu.Unlock()

	var adrift []partitionKey
	fetches.EachError(func(topic string, id int32, err error) {
		if errors.Is(err, kerr.OffsetOutOfRange) {
			adrift = append(adrift, partitionKey{topic, id})
		} else if s.life.Err() == nil {
			s.fail(fmt.Errorf("topic %q, group %q at %s: %w", s.options.Topic, s.options.Group, s.options.Endpoint.Address, err))
		}
	})
	if adrift != nil {
		s.restart(adrift)
	}
}

func (s *Source) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = err
	s.notify()
}

func (s *Source) throttle() {
	wait, cancel := context.WithTimeout(s.life, drainWait)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.partitions {
		for !p.paused && p.bytes > s.fullQueue() {
			if p.paused = !s.await(wait); p.paused && !p.gone.Load() {
				s.client.PauseFetchPartitions(p.set())
			}
		}
	}
}

// fullQueue must be called with s.mu held.
func (s *Source) fullQueue() int { return queuedBytes / max(len(s.partitions), 1) }

// resume must be called with s.mu held.
func (s *Source) resume(p *partition) {
	if p.paused && p.bytes <= s.fullQueue()/2 {
		p.paused = false
		s.client.ResumeFetchPartitions(p.set())
	}
}
