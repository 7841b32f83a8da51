package remoting

import (
	"context"
	"sort"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// queue is one of a topic's queues on one broker.
type queue struct {
	broker Broker
	id     int
}

// eachQueue calls work for each of the broker's queues, a few at a time.
func (b Broker) eachQueue(ctx context.Context, work func(context.Context, queue) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for id := range b.Queues {
		group.Go(func() error { return work(ctx, queue{b, id}) })
	}
	return group.Wait()
}

func (q queue) call(ctx context.Context, code int, more fields) (frame, error) {
	return q.broker.call(ctx, code, more.with(fields{"topic": q.broker.topic, "queueId": strconv.Itoa(q.id)}))
}

func (q queue) offset(ctx context.Context, code int, more fields) (int64, error) {
	answer, err := q.call(ctx, code, more)
	if err != nil {
		return 0, err
	}
	offset, err := answer.number("offset")
	return max(offset, 0), err
}

// storedOffset returns the group's committed offset. Without setZeroIfNotFound=false, the broker would answer 0 for a
// group that has none.
func (q queue) storedOffset(ctx context.Context, group string) (offset int64, stored bool, err error) {
	offset, err = q.offset(ctx, queryOffset, fields{"consumerGroup": group, "setZeroIfNotFound": "false"})
	if refusedWith(err, offsetNotFound) {
		return 0, false, nil
	}
	return offset, err == nil, err
}

// Position is where a group stands in a queue.
type Position struct {
	// The broker has the messages from First up to End. Those from Next on wait.
	First, Next, End int64
	// Lost is how many messages before Next the broker deleted while they waited. A pop steps over them without a word.
	Lost int64
	// Pinned is false if the group has no offset. The whole queue then waits, because a group is pinned before it reads.
	Pinned bool
}

func (q queue) position(ctx context.Context, group string) (Position, error) {
	stored, pinned, err := q.storedOffset(ctx, group)
	if err != nil {
		return Position{}, err
	}
	end, err := q.offset(ctx, getMaxOffset, nil)
	if err != nil || end == 0 {
		return Position{Pinned: pinned}, err
	}
	first, err := q.offset(ctx, getMinOffset, nil)
	p := Position{First: first, Next: min(max(stored, first), end), End: end, Pinned: pinned}
	if pinned {
		p.Lost = max(p.Next-stored, 0)
	}
	return p, err
}

func (q queue) offsetAt(ctx context.Context, t time.Time) (int64, error) {
	return q.offset(ctx, searchOffset, fields{"timestamp": strconv.FormatInt(t.UnixMilli(), 10)})
}

// searchStoreTime finds the second in which a message was stored. It is for a proxy, which tells offsets by time, but no
// times.
func (q queue) searchStoreTime(ctx context.Context, offset int64, now time.Time) (time.Time, error) {
	var err error
	ago := func(seconds int) time.Time { return time.Unix(now.Unix()-int64(seconds), 0) }
	storedWithin := func(seconds int) bool {
		if err != nil || ago(seconds).Unix() <= 0 {
			return true
		}
		var first int64
		first, err = q.offsetAt(ctx, ago(seconds))
		return first <= offset
	}
	// Most messages are young, so the search begins with a short span.
	span := 1
	for !storedWithin(span) {
		span *= 16
	}
	oldest := ago(sort.Search(span, storedWithin))
	return oldest, err
}

func (q queue) firstStoreTime(ctx context.Context) (time.Time, error) {
	answer, err := q.call(ctx, getFirstStoreTime, nil)
	if err != nil {
		return time.Time{}, err
	}
	millis, err := answer.number("timestamp")
	if millis <= 0 {
		return time.Now(), err // The queue's last message has just been deleted.
	}
	return time.UnixMilli(millis), nil
}
