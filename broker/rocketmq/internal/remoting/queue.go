package remoting

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// Queue is one of a topic's queues on one broker.
type Queue struct {
	broker Broker
	id     int
}

// Queue returns one of the topic's queues on this broker.
func (b Broker) Queue(id int) Queue { return Queue{b, id} }

// Broker is the one that has the queue.
func (q Queue) Broker() Broker { return q.broker }

// String returns the topic, the broker and the queue's number, such as "ORDERS/broker-a/3".
func (q Queue) String() string { return fmt.Sprintf("%s/%s/%d", q.broker.topic, q.broker.Name, q.id) }

// eachQueue calls work for each of the broker's queues, a few at a time.
func (b Broker) eachQueue(ctx context.Context, work func(context.Context, Queue) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for id := range b.Queues {
		group.Go(func() error { return work(ctx, Queue{b, id}) })
	}
	return group.Wait()
}

func (q Queue) call(ctx context.Context, code int, more fields) (frame, error) {
	return q.do(ctx, request{code: code, fields: more})
}

func (q Queue) do(ctx context.Context, r request) (frame, error) {
	r.fields = r.fields.with(fields{"topic": q.broker.topic, "queueId": strconv.Itoa(q.id)})
	return q.broker.do(ctx, r)
}

func (q Queue) offset(ctx context.Context, code int, more fields) (int64, error) {
	answer, err := q.call(ctx, code, more)
	if err != nil {
		return 0, err
	}
	offset, err := answer.number("offset")
	return max(offset, 0), err
}

// End returns the offset after the queue's last message. It is 0 for a queue that does not exist.
func (q Queue) End(ctx context.Context) (int64, error) { return q.offset(ctx, getMaxOffset, nil) }

// HasHadRecords is for a retry queue, which need not exist. It makes a pull only if the group may not ask for the End,
// because a broker logs an error for each pull from a missing topic. Its only error is ErrDenied.
func (q Queue) HasHadRecords(ctx context.Context, group string) (bool, error) {
	end, err := q.End(ctx)
	if errors.Is(err, ErrDenied) {
		answer, err := q.pull(ctx, group, -1, 1, 0) // It tells the end, and returns no record.
		if errors.Is(err, ErrDenied) {
			return false, err
		}
		end = answer.end
	}
	return end > 0, nil
}

func (q Queue) commit(ctx context.Context, group string, next int64) error {
	_, err := q.call(ctx, updateOffset, fields{"consumerGroup": group, "commitOffset": strconv.FormatInt(next, 10)})
	return err
}

// storedOffset returns the group's committed offset. Without setZeroIfNotFound=false, the broker would answer 0 for a
// group that has none.
func (q Queue) storedOffset(ctx context.Context, group string) (offset int64, stored bool, err error) {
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

func (q Queue) position(ctx context.Context, group string) (Position, error) {
	stored, pinned, err := q.storedOffset(ctx, group)
	if err != nil {
		return Position{}, err
	}
	end, err := q.End(ctx)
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

func (q Queue) offsetAt(ctx context.Context, t time.Time) (int64, error) {
	return q.offset(ctx, searchOffset, fields{"timestamp": strconv.FormatInt(t.UnixMilli(), 10)})
}

// searchStoreTime finds the second in which a message was stored. It is for a proxy, which tells offsets by time, but no
// times.
func (q Queue) searchStoreTime(ctx context.Context, offset int64, now time.Time) (time.Time, error) {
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

func (q Queue) firstStoreTime(ctx context.Context) (time.Time, error) {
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
