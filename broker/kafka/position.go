package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// setPositions gives each newly assigned partition its position, from the group's committed offsets, and asks for an
// immediate commit. That commit renews an offset that another program committed without a retention. For a new group it
// records a starting point, so that records which are later deleted unread, or left unread, can be detected.
func (s *Source) setPositions(ctx context.Context, client *kgo.Client, answer *kmsg.OffsetFetchResponse) error {
	layouts, err := kafkaapi.Layouts(ctx, s.admin, s.topics()...)
	if err != nil {
		return err
	}
	bookmarks := make(map[partitionKey]kafkaapi.Bookmark)
	for _, topic := range answer.Groups[0].Topics { // The client has checked that the answer has a group.
		layout := layouts[topic.Topic]
		var fresh []int32
		for _, c := range topic.Partitions {
			if c.ErrorCode != 0 {
				continue // The client reports the error, and does not fetch the partition.
			}
			bookmark := layout.Bookmark(c.Offset, c.LeaderEpoch, *cmp.Or(c.Metadata, new(string)))
			bookmarks[partitionKey{topic.Topic, c.Partition}] = bookmark
			if bookmark.Offset < 0 {
				fresh = append(fresh, c.Partition)
			}
		}
		for id, start := range layout.List(ctx, s.admin, kafkaapi.AtStart, fresh) {
			if start.Err == nil {
				bookmarks[partitionKey{topic.Topic, id}] = kafkaapi.Bookmark{Offset: start.Offset, Epoch: -1}
			}
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if client != s.client {
		return context.Canceled
	}
	s.noteLayouts(layouts)
	for key, bookmark := range bookmarks {
		p := s.partitions[key]
		if p == nil || layouts[key.topic].Err != nil {
			continue
		}
		p.setPosition(bookmark)
		if p.guessed {
			p.stored = s.commitFor(p).metadata // A guess is not committed, or the next lane would report a loss.
		}
		if p.endFound != nil {
			client.PauseFetchPartitions(p.set())
		}
	}
	s.commitSoon()
	return nil
}

// setPosition guesses offset 0 if the bookmark has no offset, so that a partition with no leader does not delay the
// others. If the guess is too low, handleOutOfRange corrects it.
func (p *partition) setPosition(bookmark kafkaapi.Bookmark) {
	p.progress = newProgress(bookmark)
	p.expected = p.progress.next.Offset
	p.endFound = bookmark.EndFound
	p.positioned = true
	p.guessed = bookmark.Offset < 0
}

// fetchOffsets gives the client the positions that setPositions chose. Each is an exact offset, because the client does
// not let a relative one, such as AtStart, be changed later. The client checks the epoch against the leader's log.
func (s *Source) fetchOffsets(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, partitions := range offsets {
		for id := range partitions {
			p := s.partitions[partitionKey{topic, id}]
			if p == nil || !p.positioned {
				delete(partitions, id)
				continue
			}
			partitions[id] = kgo.NewOffset().At(p.progress.next.Offset).WithEpoch(p.progress.next.Epoch)
		}
	}
	return offsets, nil
}

// handleOutOfRange deals with partitions whose log does not contain the next offset. The client's own reset would
// resume at the timestamp of the last record that it read, and so skip records that have earlier timestamps. It must be
// called while rebalances are blocked.
func (s *Source) handleOutOfRange(ctx context.Context, client *kgo.Client, outOfRange map[string][]int32) {
	layouts, err := kafkaapi.Layouts(ctx, s.admin, s.topics()...)
	if err != nil {
		return // The next fetch fails in the same way, and watch reports an outage.
	}
	s.mu.Lock()
	s.noteLayouts(layouts)
	s.mu.Unlock()
	for topic, ids := range outOfRange {
		starts := layouts[topic].List(ctx, s.admin, kafkaapi.AtStart, ids)
		ends := layouts[topic].List(ctx, s.admin, kafkaapi.AtEnd, ids)
		for _, id := range ids {
			if !s.skipOrStop(partitionKey{topic, id}, starts[id], ends[id]) {
				continue
			}
			s.fetchFrom(client, partitionKey{topic, id}, kgo.EpochOffset{Epoch: -1, Offset: starts[id].Offset})
		}
	}
}

// fetchFrom moves the client's next fetch. It must be called while rebalances are blocked.
func (s *Source) fetchFrom(client *kgo.Client, key partitionKey, at kgo.EpochOffset) {
	s.committing.Lock()
	defer s.committing.Unlock()
	client.SetOffsets(map[string]map[int32]kgo.EpochOffset{key.topic: {key.id: at}})
}

// minLeap is the shortest run of finished records that costs more to fetch than to leap over.
const minLeap = 2000

// leapOverFinished stops fetching long runs of records that earlier lanes finished. Behind one record that has waited
// for a day, each new lane would otherwise read that whole day again. It must be called while rebalances are blocked.
func (s *Source) leapOverFinished(ctx context.Context, client *kgo.Client) {
	leaps := make(map[*partition]kgo.EpochOffset)
	s.mu.Lock()
	for _, p := range s.partitions {
		span, found := p.progress.inherited.Around(p.expected)
		if found && span.To-p.expected >= minLeap {
			leaps[p] = kgo.EpochOffset{Epoch: p.progress.epoch, Offset: span.To}
		}
	}
	s.mu.Unlock()
	for p, to := range leaps {
		// If the log was truncated, some of those offsets have new records, which only reading them will show.
		end, err := kafkaapi.EndOfEpoch(ctx, s.admin, p.topic, p.id, to.Epoch)
		if err != nil || end < to.Offset {
			continue
		}
		s.mu.Lock()
		p.skipTo(to.Offset)
		s.mu.Notify()
		s.mu.Unlock()
		s.fetchFrom(client, p.partitionKey, to)
	}
}

// skipOrStop skips to the start of the log if the next record has been deleted, and then reports true. Otherwise the
// offset is past the end of the log. Resuming at any offset could then skip or repeat records, so the partition stops
// until an operator chooses one.
func (s *Source) skipOrStop(key partitionKey, start, end kafkaapi.Listed) (skipped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.mu.Notify()
	p := s.partitions[key]
	err := cmp.Or(start.Err, end.Err)
	switch {
	case p == nil || s.outdated:
		return false
	case err != nil:
		p.fetchErr = fmt.Errorf("it does not have offset %d, and its offsets cannot be listed: %w", p.expected, err)
		p.fetchFailedAt = time.Now()
		return false
	case p.guessed: // The group never had an offset here, so nothing counts as lost.
	case start.Offset > p.expected:
		lost := p.progress.inherited.Missing(p.expected, start.Offset)
		if lost == 0 {
			break
		}
		s.options.Log.Error("messages were deleted before their turn", "partition", p.name, "messages", lost)
		s.lost = cmp.Or(s.lost, &broker.LostError{Where: "topic " + p.topic})
		s.lost.Messages += lost
	default:
		p.endFound = &end.Offset
		s.client.PauseFetchPartitions(p.set())
		s.commitSoon()
		s.options.Log.Error("a partition is stopped", "partition", p.name, "error", s.pastEnd(p))
		return false
	}
	p.skipTo(start.Offset)
	return true
}

// pastEnd returns the error that explains why a partition is stopped.
func (s *Source) pastEnd(p *partition) error {
	return &kafkaapi.PastEndError{
		Topic: p.topic, Group: s.options.Group, Partition: p.id, Offset: p.expected, End: *p.endFound,
		Seekable: s.seekable && p.topic == s.options.Topic,
	}
}
