package remoting

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

const (
	// persistInterval is how often a classic consumer stores its offsets by default.
	persistInterval = 5 * time.Second
	// retrySpan is how long a message counts after it has come back to a group. A consumer commits a message that it has
	// failed, and the broker then hides it until its next attempt. So the offsets of a group that fails every message are
	// never behind, and only the messages that come back show it.
	retrySpan = time.Minute
	// broadcastSuffix ends the name under which a broker stores how far the slowest member of a broadcasting group has
	// pulled. Such a group commits nothing.
	broadcastSuffix = "@broadcast"
)

// groupLag is a group's lag in some of its queues.
type groupLag struct {
	waiting, consumed int64
	// retried is how many messages have come back within the retrySpan, and have been delivered again.
	retried int64
	// hasOffsets is true if the group has an offset in any queue of the topic itself.
	hasOffsets bool
}

func (l *groupLag) add(other groupLag) {
	l.waiting += other.waiting
	l.consumed += other.consumed
	l.retried += other.retried
	l.hasOffsets = l.hasOffsets || other.hasOffsets
}

// Lag reads how far a group is behind in a topic, with the messages that it has failed and that have come back. It fails
// unless every broker of the route answers, and some broker knows the group. A broker that has left the route counts
// with its last lag.
func (c Cluster) Lag(ctx context.Context, topic, group string) (backlog.Lag, error) {
	brokers, err := c.Brokers(ctx, topic)
	if err != nil {
		return backlog.Lag{}, err
	}
	lags := make([]groupLag, len(brokers))
	all, limited := errgroup.WithContext(ctx)
	for i, b := range brokers {
		all.Go(func() (err error) {
			lags[i], err = b.lag(limited, group)
			return err
		})
	}
	err = all.Wait()
	if err != nil {
		return backlog.Lag{}, err
	}
	var total groupLag
	for i, b := range brokers {
		b.note(group, sighting{waiting: lags[i].waiting, counted: true})
		total.add(lags[i])
	}
	var notes []string
	if !total.hasOffsets || total.consumed == 0 && brokers[0].makesUpOffsets(ctx) {
		err = checkExists(ctx, brokers, group)
		if err != nil {
			return backlog.Lag{}, err
		}
	}
	if !total.hasOffsets {
		notes = append(notes, "it has no offset, so the whole topic counts: start its consumer, or give it one with mqadmin resetOffsetByTime")
	}
	if total.retried > 0 {
		notes = append(notes, fmt.Sprintf("%d of those are retries in the last minute, of messages that it has failed", total.retried))
	}
	for _, gone := range c.Departed(topic, group, namesOf(brokers), UsualRetention) {
		total.waiting += gone.Waiting
		if gone.Waiting > 0 {
			notes = append(notes, "that includes "+gone.String())
		}
	}
	return backlog.Lag{
		Messages: total.waiting + total.retried, Consumed: total.consumed, UsualCommitInterval: persistInterval, Note: strings.Join(notes, "; "),
	}, nil
}

func (b Broker) lag(ctx context.Context, group string) (groupLag, error) {
	var (
		mu    sync.Mutex
		total groupLag
	)
	sum := func(measure func(context.Context, Queue, string) (groupLag, error)) func(context.Context, Queue) error {
		return func(ctx context.Context, q Queue) error {
			lag, err := measure(ctx, q, group)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			total.add(lag)
			return nil
		}
	}
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return b.eachQueue(ctx, sum(queueLag)) })
	// A classic consumer has one retry topic for all the topics that it reads.
	for _, retries := range append(b.retryLogs(group), b.retryLog(group)) {
		all.Go(func() error { return ignoreMissingRetries(retries.eachQueue(ctx, sum(retryLag))) })
	}
	err := all.Wait()
	return total, err
}

func queueLag(ctx context.Context, q Queue, group string) (groupLag, error) {
	p, err := q.position(ctx, group)
	if err != nil {
		return groupLag{}, err
	}
	// A group that once committed may have turned to broadcasting, so an offset of its own does not rule that out.
	if p.Next < p.End || !p.Pinned {
		pulled, broadcasts, err := q.storedOffset(ctx, group+broadcastSuffix)
		if err != nil && !errors.Is(err, ErrDenied) {
			return groupLag{}, err
		}
		p.Next = min(max(p.Next, pulled), p.End)
		p.Pinned = p.Pinned || broadcasts
	}
	return groupLag{waiting: p.End - p.Next, consumed: p.Next, hasOffsets: p.Pinned}, nil
}

func retryLag(ctx context.Context, q Queue, group string) (groupLag, error) {
	p, err := q.position(ctx, group)
	if err != nil || p.End == 0 {
		return groupLag{}, err
	}
	recent, err := q.offsetAt(ctx, time.Now().Add(-retrySpan))
	return groupLag{waiting: p.End - p.Next, consumed: p.Next, retried: max(p.Next-recent, 0)}, err
}

// makesUpOffsets reports whether the broker gives the offset 0 to a group that has none, as 4.x does in a young queue.
func (b Broker) makesUpOffsets(ctx context.Context) bool {
	_, stored, _ := b.Queue(0).storedOffset(ctx, noSuchGroup)
	return stored
}

// checkExists tells a group that has yet to commit from a name that is mistyped.
func checkExists(ctx context.Context, brokers []Broker, group string) error {
	for _, b := range brokers {
		groups, err := b.Groups(ctx)
		if groups[group] != nil {
			return nil
		}
		if err != nil && !errors.Is(err, ErrDenied) && !errors.Is(err, ErrNeedsNameServer) {
			return err
		}
	}
	return fmt.Errorf("no broker of topic %q knows group %q, or has an offset for it: start its consumer, or correct its name", brokers[0].topic, group)
}
