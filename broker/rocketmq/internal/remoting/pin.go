package remoting

import (
	"context"
	"errors"
	"strconv"
	"sync"
)

// Pin makes a group start at the earliest message of each queue in which it has no offset.
//
// Checking for an offset and then writing one could undo what another worker has read in between. So Pin pops zero
// messages, starting from the earliest. The broker then stores the missing offsets under each queue's lock. Like any
// pop, that creates the group if the broker allows it.
func (b Broker) Pin(ctx context.Context, group string) error {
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
	_, _ = queue{b, -1}.pull(ctx, group, 0)
}

// writeOffsets is for a proxy, which forwards no pop, and for a broker with popConsumerKVServiceEnable, which stores
// nothing for an empty one. It can race with another worker. That repeats a few messages, but skips none.
func writeOffsets(ctx context.Context, queues []queue, group string) error {
	for _, q := range queues {
		// A key that may only consume cannot ask this. Then 0 will do, since a pop goes on from the earliest message.
		first, err := q.offset(ctx, getMinOffset, nil)
		if err != nil && !errors.Is(err, ErrDenied) {
			return err
		}
		_, stored, err := q.storedOffset(ctx, group)
		if err == nil && !stored {
			_, err = q.call(ctx, updateOffset, fields{"consumerGroup": group, "commitOffset": strconv.FormatInt(first, 10)})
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

func (b Broker) unpinned(ctx context.Context, group string) ([]queue, error) {
	var (
		mu     sync.Mutex
		queues []queue
	)
	err := b.eachQueue(ctx, func(ctx context.Context, q queue) error {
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
