package remoting

import (
	"context"
	"errors"
	"sync"
)

// Pin makes a group start at the earliest message of each queue in which it has no offset.
//
// Checking for an offset and then writing one could undo what another worker has read in between. So Pin pops zero
// messages, starting from the earliest. The broker then stores the missing offsets under each queue's lock. Like any
// pop, that creates the group if the broker allows it.
func (b Broker) Pin(ctx context.Context, group string) error {
	if b.cluster.Pulls {
		return b.pinForPulls(ctx, group)
	}
	const pops = 3 // A pop skips a queue that another pop has locked, so one may not be enough.
	for tried := 0; ; tried++ {
		unpinned, err := b.unpinned(ctx, group)
		if err != nil || len(unpinned) == 0 {
			return err
		}
		if b.ViaProxy() {
			b.createGroup(ctx, group)
		}
		if b.ViaProxy() || tried == pops {
			return writeOffsets(ctx, unpinned, group)
		}
		if err := b.popNothing(ctx, group); err != nil {
			return err
		}
	}
}

// pinForPulls also writes an offset of 0, since a 4.x broker answers that for a group that has none. A reader starts at
// the earliest message anyway. The offset only lets it tell how many messages the broker has deleted since.
func (b Broker) pinForPulls(ctx context.Context, group string) error {
	return b.eachQueue(ctx, func(ctx context.Context, q Queue) error {
		start, stored, err := q.start(ctx, group)
		if err != nil || stored && start > 0 {
			return err
		}
		return q.commit(ctx, group, start)
	})
}

// start returns the group's offset. If it has none, start creates the group, and returns the earliest offset.
func (q Queue) start(ctx context.Context, group string) (offset int64, stored bool, err error) {
	offset, stored, err = q.storedOffset(ctx, group)
	if err != nil || stored {
		return offset, stored, err
	}
	q.broker.createGroup(ctx, group)
	offset, err = q.earliest(ctx)
	return offset, false, err
}

// earliest returns 0 for a key that may only consume, and cannot ask. The broker goes on from the earliest message then.
func (q Queue) earliest(ctx context.Context) (int64, error) {
	first, err := q.offset(ctx, getMinOffset, nil)
	if errors.Is(err, ErrDenied) {
		return 0, nil
	}
	return first, err
}

func (b Broker) popNothing(ctx context.Context, group string) error {
	// queueId -1 means all queues, initMode 0 means the earliest offset, and bornTime 0 means the broker's own time.
	_, err := b.call(ctx, popMessages, fields{
		"topic": b.topic, "consumerGroup": group, "queueId": "-1", "maxMsgNums": "0", "initMode": "0",
		"invisibleTime": "10000", "pollTime": "0", "bornTime": "0",
	})
	if refusedWith(err, nothingPopped) {
		return nil
	}
	return err
}

// createGroup has the broker create the group, if it allows that: it stores offsets only for a group that exists. A pull
// creates its group before it finds that there is no such queue. So this pull always fails, and moves nothing.
func (b Broker) createGroup(ctx context.Context, group string) {
	_, _ = Queue{b, -1}.pull(ctx, group, 0, 1, 0)
}

// writeOffsets is for a proxy, which forwards no pop, and for a broker with popConsumerKVServiceEnable, which stores
// nothing for an empty one. It can race with another worker. That repeats a few messages, but skips none.
func writeOffsets(ctx context.Context, queues []Queue, group string) error {
	for _, q := range queues {
		first, err := q.earliest(ctx)
		if err != nil {
			return err
		}
		_, stored, err := q.storedOffset(ctx, group)
		if err == nil && !stored {
			err = q.commit(ctx, group, first)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Unpinned is the number of queues in which a group has no offset.
func (b Broker) Unpinned(ctx context.Context, group string) (int, error) {
	queues, err := b.unpinned(ctx, group)
	return len(queues), err
}

func (b Broker) unpinned(ctx context.Context, group string) ([]Queue, error) {
	var (
		mu     sync.Mutex
		queues []Queue
	)
	err := b.eachQueue(ctx, func(ctx context.Context, q Queue) error {
		_, stored, err := q.storedOffset(ctx, group)
		if err == nil && !stored {
			mu.Lock()
			defer mu.Unlock()
			queues = append(queues, q)
		}
		return err
	})
	return queues, err
}
