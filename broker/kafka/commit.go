package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// minFinishedBits is the room for finished records at which a source stops halving it to suit the broker.
const minFinishedBits = 512

// commitOptions limits a client to the versions of OffsetCommit that carry a retention, if the cluster accepts those.
func commitOptions(keepsOffsets bool) []kgo.Opt {
	if !keepsOffsets {
		return nil
	}
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), kafkaapi.RetentionCommitVersion)
	return []kgo.Opt{kgo.MaxVersions(versions)}
}

func (s *Source) commitRegularly(ctx context.Context, client *kgo.Client) {
	ticks := time.Tick(s.options.CommitInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-s.commitWanted:
		}
		// The commit outlives ctx, because cancelling a request would close the group's connection.
		call, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		err := s.commit(call, client)
		cancel()
		s.mu.Lock()
		s.commitFailures.note(err)
		s.mu.Unlock()
	}
}

// commitSoon asks commitRegularly to commit now, without waiting for the interval.
func (s *Source) commitSoon() {
	select {
	case s.commitWanted <- struct{}{}:
	default:
	}
}

// commitWithRetry retries until ctx ends. Lanes that close together cause rebalances, which make commits fail.
func (s *Source) commitWithRetry(ctx context.Context) (err error) {
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		err = s.commit(ctx, s.client)
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)))
	return err
}

// offsetCommit is what is sent for one partition.
type offsetCommit struct {
	from     *partition
	position kgo.EpochOffset
	metadata string
	finished int64 // the partition's count at the time
}

// commit stores each partition's position. Commits run one at a time, so that an older position cannot overwrite a
// newer one.
func (s *Source) commit(ctx context.Context, client *kgo.Client) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	commits := make(map[partitionKey]offsetCommit)
	s.mu.Lock()
	for key, p := range s.partitions {
		if !p.positioned || client != s.client {
			continue
		}
		if c := s.commitFor(p); c.metadata != p.stored {
			commits[key] = c
		}
	}
	s.mu.Unlock()
	if len(commits) == 0 {
		return nil
	}
	stored, err := store(ctx, client, commits)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range stored {
		c.from.stored = c.metadata
		c.from.committed = c.finished
	}
	if errors.Is(err, kerr.OffsetMetadataTooLarge) && s.finishedBits > minFinishedBits {
		s.finishedBits /= 2
		s.options.Log.Warn("the broker's offset.metadata.max.bytes is below 4096, so fewer records can pass one that waits")
		s.commitSoon()
	}
	if err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", s.options.Group, err)
	}
	return nil
}

// commitFor returns what to commit for a partition now. It must be called with s.mu held.
func (s *Source) commitFor(p *partition) offsetCommit {
	b := p.progress.bookmark()
	b.Finished = b.Finished.Fitting(b.Offset, s.finishedBits) // All fit, unless the room has just been halved.
	b.EndFound = p.endFound
	b.Kept = s.keepsOffsets
	return offsetCommit{
		from: p, position: kgo.EpochOffset{Epoch: b.Epoch, Offset: b.Offset},
		metadata: s.layouts[p.topic].Metadata(b), finished: p.finished,
	}
}

// store sends the commits. It returns those that Kafka accepted, and an error unless it accepted all of them.
func store(ctx context.Context, client *kgo.Client, commits map[partitionKey]offsetCommit) (stored []offsetCommit, err error) {
	offsets := make(map[string]map[int32]kgo.EpochOffset)
	for key, c := range commits {
		if offsets[key.topic] == nil {
			offsets[key.topic] = make(map[int32]kgo.EpochOffset)
		}
		offsets[key.topic][key.id] = c.position
	}
	names := make(map[[16]byte]string) // From version 10, an answer has only the ids of topics.
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		request.RetentionTimeMillis = kafkaapi.OffsetRetention.Milliseconds()
		for _, topic := range request.Topics {
			names[topic.TopicID] = topic.Topic
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = new(commits[partitionKey{topic.Topic, p.Partition}].metadata)
			}
		}
		return nil
	})
	client.CommitOffsetsSync(ctx, offsets, func(
		_ *kgo.Client, _ *kmsg.OffsetCommitRequest, answer *kmsg.OffsetCommitResponse, failure error,
	) {
		err = failure
		if err != nil {
			return
		}
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				c, asked := commits[partitionKey{cmp.Or(topic.Topic, names[topic.TopicID]), p.Partition}]
				if p.ErrorCode != 0 {
					err = kerr.ErrorForCode(p.ErrorCode)
				} else if asked {
					stored = append(stored, c)
				}
			}
		}
	})
	return stored, err
}

// errSessionEnded is the reason given for uncommitted records when no commit has failed.
var errSessionEnded = errors.New("the lane's session in the group had ended")
