package remoting

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// Backlog measures the messages that are waiting for a group. The reading's retention is the shortest of any broker,
// and assumed is used for a broker that does not report its own. The reading names the brokers that cannot be read. If
// none can be read, Backlog fails. maxAge is for backlog.Measure.
func (c Cluster) Backlog(ctx context.Context, topic, group string, assumed, maxAge time.Duration) (backlog.Measurement, error) {
	brokers, err := c.Brokers(ctx, topic)
	if err != nil {
		return backlog.Measurement{}, err
	}
	if deadline, limited := ctx.Deadline(); limited && len(brokers) > 1 {
		// A silent broker must not use up all of the caller's time.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	readings := make([]backlog.Measurement, len(brokers))
	errs := make([]error, len(brokers))
	var all sync.WaitGroup
	for i, b := range brokers {
		all.Go(func() { readings[i], errs[i] = b.backlog(ctx, group, assumed, maxAge) })
	}
	all.Wait()
	if !slices.Contains(errs, nil) {
		return backlog.Measurement{}, errs[0]
	}
	var total backlog.Measurement
	for i, b := range brokers {
		if errs[i] != nil {
			b.note(group, sighting{})
			total.Unreadable = append(total.Unreadable, "broker "+b.Name)
		} else {
			addReading(&total, readings[i])
		}
	}
	for _, gone := range c.Departed(topic, group, namesOf(brokers), cmp.Or(total.Retention, assumed)) {
		total.Unreadable = append(total.Unreadable, gone.String())
	}
	slices.SortFunc(total.Cohorts, func(a, b backlog.Cohort) int { return a.Since.Compare(b.Since) })
	return total, nil
}

func (b Broker) backlog(ctx context.Context, group string, assumed, maxAge time.Duration) (backlog.Measurement, error) {
	positions, err := b.Positions(ctx, group)
	if err != nil {
		return backlog.Measurement{}, err
	}
	partitions, err := b.partitions(ctx, group, positions)
	if err != nil {
		return backlog.Measurement{}, err
	}
	settings, errSettings := b.Settings(ctx)
	reading, err := backlog.Measure(ctx, partitions, cmp.Or(settings.Retention, assumed), maxAge, time.Now())
	if err != nil {
		return backlog.Measurement{}, err
	}
	for _, p := range positions {
		reading.Lost += p.Lost
	}
	reading.RetentionAssumed = errSettings != nil
	own, _ := b.group(ctx, group) // Most groups are not orderly.
	reading.OmitsDelivered = !b.cluster.Pulls && (own == nil || !own.Orderly)
	reading.Hazards = append(reading.Hazards, b.hazards(ctx, group)...)
	return reading, nil
}

func addReading(total *backlog.Measurement, r backlog.Measurement) {
	total.Cohorts = append(total.Cohorts, r.Cohorts...)
	total.OmitsDelivered = r.OmitsDelivered
	total.Lost += r.Lost
	total.Inflow.Hour += r.Inflow.Hour
	total.Inflow.Day += r.Inflow.Day
	total.Retention = min(cmp.Or(total.Retention, r.Retention), r.Retention)
	total.RetentionAssumed = total.RetentionAssumed || r.RetentionAssumed
	for _, hazard := range r.Hazards {
		if !slices.Contains(total.Hazards, hazard) {
			total.Hazards = append(total.Hazards, hazard)
		}
	}
}

// Waiting returns how many messages are waiting for a group: those never delivered, and those due for redelivery.
// Messages in flight are counted only if the group is orderly, or pulls. It fails unless every broker answers.
func (c Cluster) Waiting(ctx context.Context, topic, group string) (int64, error) {
	brokers, err := c.Brokers(ctx, topic)
	if err != nil {
		return 0, err
	}
	var waiting atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	for _, b := range brokers {
		all.Go(func() error {
			positions, err := b.Positions(ctx, group)
			for _, p := range positions {
				waiting.Add(p.End - p.Next)
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return 0, err
	}
	return waiting.Load(), nil
}

// QueueID names one of a broker's queues.
type QueueID struct {
	Topic string
	Queue int
}

// Positions returns where a group stands in the topic's queues on this broker, and in the retry queues in which
// messages wait for redelivery.
func (b Broker) Positions(ctx context.Context, group string) (map[QueueID]Position, error) {
	var mu sync.Mutex
	positions := make(map[QueueID]Position)
	add := func(ctx context.Context, q Queue) error {
		p, err := q.position(ctx, group)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		positions[QueueID{q.broker.topic, q.id}] = p
		return nil
	}
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return b.eachQueue(ctx, add) })
	for _, retries := range b.retryLogs(group) {
		all.Go(func() error { return ignoreMissingRetries(retries.eachQueue(ctx, add)) })
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	var waiting int64
	for _, p := range positions {
		waiting += p.End - p.Next
	}
	b.note(group, sighting{waiting: waiting, counted: true})
	return positions, nil
}

const retryPrefix = "%RETRY%"

// retryLogs returns the topics in which a group's messages may wait for redelivery. RocketMQ has had two formats for
// that topic's name.
func (b Broker) retryLogs(group string) []Broker {
	return []Broker{b.retryLog(group + "_" + b.topic), b.retryLog(group + "+" + b.topic)}
}

// RetryQueues returns the queues of the retryLogs. They need not exist.
func (b Broker) RetryQueues(group string) (queues []Queue) {
	for _, log := range b.retryLogs(group) {
		queues = append(queues, log.Queue(0))
	}
	return queues
}

func (b Broker) retryLog(name string) Broker {
	b.topic = retryPrefix + name
	b.Queues = 1
	return b
}

// ignoreMissingRetries drops the errors that mean that a retry topic cannot be seen. An ACL treats a retry topic as a
// group of that name, which the access key may not be allowed to read.
func ignoreMissingRetries(err error) error {
	if errors.Is(err, ErrNoTopic) || errors.Is(err, ErrDenied) {
		return nil
	}
	return err
}

// partitions adds the age of the oldest waiting message to each position.
func (b Broker) partitions(ctx context.Context, group string, positions map[QueueID]Position) ([]backlog.Partition, error) {
	var all []backlog.Partition
	for _, log := range append([]Broker{b}, b.retryLogs(group)...) {
		redeliveries := log.topic != b.topic
		if p := (positions[QueueID{Topic: log.topic}]); redeliveries && p.Next == p.End {
			continue
		}
		storeTime, err := log.storeTimes(ctx, group)
		if err != nil {
			return nil, err
		}
		partitions := make([]backlog.Partition, log.Queues)
		err = log.eachQueue(ctx, func(ctx context.Context, q Queue) (err error) {
			p := positions[QueueID{log.topic, q.id}]
			partitions[q.id] = backlog.Partition{Next: p.Next, End: p.End, Redeliveries: redeliveries, OffsetAt: q.offsetAt}
			if p.Next < p.End {
				partitions[q.id].Oldest, err = storeTime(ctx, q, p.Next)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, partitions...)
	}
	return all, nil
}

// storeTimeFunc tells when the next message that a group will get from a queue was stored.
type storeTimeFunc func(ctx context.Context, q Queue, next int64) (time.Time, error)

func (b Broker) storeTimes(ctx context.Context, group string) (storeTimeFunc, error) {
	if b.ViaProxy() {
		return func(ctx context.Context, q Queue, next int64) (time.Time, error) {
			return q.searchStoreTime(ctx, next, time.Now())
		}, nil
	}
	ages, err := b.ages(ctx, group)
	now := time.Now()
	return func(ctx context.Context, q Queue, _ int64) (time.Time, error) {
		if age, known := ages[q.id]; known && age < sinceEpoch {
			return now.Add(-age), nil
		}
		return q.firstStoreTime(ctx)
	}, err
}

// sinceEpoch is the threshold from which a reported age is really the broker's clock. The broker counts the age from
// 1970 if there is no message at the group's offset, because the group has no offset or the message was deleted.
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
