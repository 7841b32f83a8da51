package forward

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// batches is a world's sink as one that takes them. After a failure, it fails the rest of a batch.
type batches struct {
	*world
	calls atomic.Int64
}

func (b *batches) SendBatch(ctx context.Context, messages []*broker.Message) []broker.Receipt {
	b.calls.Add(1)
	time.Sleep(5 * time.Millisecond)
	receipts := make([]broker.Receipt, len(messages))
	for i, m := range messages {
		if receipts[i].Err = broker.ErrUnavailable; i == 0 || receipts[i-1].Err == nil {
			receipts[i].ID, receipts[i].Err = b.Send(ctx, m)
		}
	}
	return receipts
}

func (w *world) inBatchesOfPartitions(n int) *batches {
	for i, d := range w.backlog {
		d.Partition = fmt.Sprint(i % n)
		d.Sequence = d.Partition
	}
	b := &batches{world: w}
	router := broker.AbilitiesOf(nil, w.Sink).Router
	w.Sink = b
	if router != nil {
		w.Sink = struct {
			broker.BatchSink
			broker.Router
		}{b, router}
	}
	return b
}

func TestBatchesKeepTheOrderAndTheRateThroughFailures(t *testing.T) {
	inWorld(t, 6000, func(w *world) {
		sink, random := w.inBatchesOfPartitions(4), rand.New(rand.NewPCG(1, 1))
		w.limit(2000, 2000)
		var failures, heard atomic.Int64
		w.OnFailure = func(context.Context, Failure) { heard.Add(1) }
		w.respond = func(*broker.Message) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			if random.IntN(500) == 0 {
				failures.Add(1)
				return broker.ErrUnavailable
			}
			return nil
		}
		require.NoError(w.t, w.Run(w.t.Context()))

		require.Len(t, w.acked, 6000)
		next := map[string]int{"0": 0, "1": 1, "2": 2, "3": 3}
		for _, m := range w.delivered {
			require.Equal(t, fmt.Sprint(next[m.Sequence]), m.ID)
			next[m.Sequence] += 4
		}
		require.Positive(t, failures.Load())
		require.Equal(t, w.Meter.Read().Counts.SendFailures, heard.Load())
		require.Less(t, sink.calls.Load(), int64(2000))
		require.GreaterOrEqual(t, w.sends[len(w.sends)-1].Sub(w.Opens), 2*time.Second)
	})
}

func TestASlowPartitionsBatchHoldsUpNoOther(t *testing.T) {
	inWorld(t, 2000, func(w *world) {
		w.inBatchesOfPartitions(2)
		w.respond = func(m *broker.Message) error {
			if m.ID == "0" {
				time.Sleep(10 * time.Second)
			}
			return nil
		}
		time.AfterFunc(time.Until(w.Opens)+5*time.Second, func() { require.EqualValues(t, 1000, w.Meter.Read().Counts.Forwarded) })
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, w.acked, 2000)
	})
}

func TestTheFailuresOfABatchShareOneHookTimeout(t *testing.T) {
	inWorld(t, 1000, func(w *world) {
		w.inBatchesOfPartitions(1)
		var failed atomic.Bool
		w.respond = func(*broker.Message) error { return map[bool]error{false: broker.ErrUnavailable}[failed.Swap(true)] }
		w.OnFailure = func(ctx context.Context, _ Failure) { <-ctx.Done() }
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, w.acked, 1000)
		require.Less(t, w.sends[len(w.sends)-1].Sub(w.Opens), 2*hookTimeout)
	})
}

func TestADiversionHoldsUpTheRestOfItsOrder(t *testing.T) {
	var ready []*heldMessage
	for _, partition := range []string{"0", "0", "1", "0"} {
		ready = append(ready, &heldMessage{Delivery: &broker.Delivery{Message: broker.Message{Sequence: partition}, Partition: partition}})
	}
	rulings := []Ruling{{Action: Pass}, {Action: Divert}, {Action: Pass}, {Action: Pass}}
	require.Equal(t, []*heldMessage{ready[0], ready[2]}, keepOrder(ready, rulings))
	require.Equal(t, []Ruling{{Action: Pass}, {Action: Divert}, {Action: Pass}, {Action: Undecided}}, rulings)
}
