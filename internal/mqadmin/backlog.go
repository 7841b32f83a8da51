package mqadmin

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// Backlog measures what waits for a group. The retention is the shortest of any broker, with the assumed one
// for those that do not say.
func (c Cluster) Backlog(ctx context.Context, topic, group string, assumed time.Duration) (backlog.Reading, error) {
	brokers, partitions, err := c.partitions(ctx, topic, group)
	if err != nil {
		return backlog.Reading{}, err
	}
	retentions, refused := make([]time.Duration, len(brokers)), false
	for i, b := range brokers {
		settings, err := b.Settings(ctx)
		if retentions[i] = settings.Retention; err != nil {
			retentions[i], refused = assumed, true
		}
	}
	reading, err := backlog.Measure(ctx, partitions, slices.Min(retentions), time.Now())
	reading.RetentionAssumed = refused
	return reading, err
}

// Waiting is how many messages wait for a group: those it has never been given, and those that came back.
// A message that a consumer holds is among them only if the group is orderly.
func (c Cluster) Waiting(ctx context.Context, topic, group string) (n int64, err error) {
	_, partitions, err := c.partitions(ctx, topic, group)
	for _, p := range partitions {
		n += p.End - p.Next
	}
	return n, err
}

func (c Cluster) partitions(ctx context.Context, topic, group string) ([]Broker, []backlog.Partition, error) {
	brokers, err := c.Brokers(ctx, topic)
	if err != nil {
		return nil, nil, err
	}
	var logs []Broker
	for _, b := range brokers {
		logs = append(logs, b)
		// A message that came back waits on its broker in a retry topic, which has had two spellings.
		for _, separator := range []string{"_", "+"} {
			b.topic, b.queues = "%RETRY%"+group+separator+topic, 1
			logs = append(logs, b)
		}
	}
	partitions := make([][]backlog.Partition, len(logs))
	all, ctx := errgroup.WithContext(ctx)
	for i, b := range logs {
		all.Go(func() (err error) {
			retries := b.topic != topic
			// Under an ACL a retry topic counts as a group of that name, which a key may not be allowed.
			if partitions[i], err = b.partitions(ctx, group, retries); retries && (errors.Is(err, ErrNoTopic) || errors.Is(err, ErrDenied)) {
				return nil
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, nil, err
	}
	return brokers, slices.Concat(partitions...), nil
}

func (b Broker) partitions(ctx context.Context, group string, redeliveries bool) ([]backlog.Partition, error) {
	ages, err := b.ages(ctx, group)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	partitions := make([]backlog.Partition, b.queues)
	err = b.eachQueue(ctx, func(ctx context.Context, q queue) (err error) {
		p := &partitions[q.id]
		p.Redeliveries, p.OffsetAt = redeliveries, q.offsetAt
		if p.Next, p.End, err = q.waiting(ctx, group); err != nil || p.Next == p.End {
			return err
		}
		if age, known := ages[q.id]; known && age < sinceEpoch {
			p.Oldest = now.Add(-age)
			return nil
		}
		p.Oldest, err = q.firstStoreTime(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return partitions, nil
}

// sinceEpoch is the least of ages that are really the broker's clock. If there is no message at a group's
// offset, as when it has none or the message was deleted, the broker counts from 1970.
const sinceEpoch = 30 * 365 * 24 * time.Hour

// ages returns, by queue, how long ago the message at a group's offset was stored, by the broker's clock.
// It leaves out queues that are no longer written to.
func (b Broker) ages(ctx context.Context, group string) (map[int]time.Duration, error) {
	answer, err := b.call(ctx, queryTimeSpans, fields{"topic": b.topic, "group": group})
	if err != nil {
		return nil, err
	}
	var spans struct {
		ConsumeTimeSpanSet []struct {
			MessageQueue struct{ QueueID int }
			DelayTime    int64
		}
	}
	if err := answer.decode(&spans); err != nil {
		return nil, err
	}
	ages := make(map[int]time.Duration)
	for _, span := range spans.ConsumeTimeSpanSet {
		ages[span.MessageQueue.QueueID] = time.Duration(max(span.DelayTime, 0)) * time.Millisecond
	}
	return ages, nil
}
