package forward_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// instantBuffer makes up its messages as they are asked for, and calls done when all are acknowledged.
type instantBuffer struct {
	broker.Source
	left       int
	partitions int
	unacked    atomic.Int64
	done       func()
}

func (s *instantBuffer) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	if s.left == 0 {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	body := make([]byte, 100)
	deliveries := make([]*broker.Delivery, min(n, s.left))
	for i := range deliveries {
		s.left--
		d := &broker.Delivery{Message: broker.Message{ID: strconv.Itoa(s.left), Body: body}}
		if s.partitions > 0 {
			d.Partition = strconv.Itoa(s.left % s.partitions)
			d.Sequence = d.Partition
		}
		deliveries[i] = d
	}
	return deliveries, nil
}

func (s *instantBuffer) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	left := s.unacked.Add(-int64(len(deliveries)))
	if left == 0 {
		s.done()
	}
	return make([]error, len(deliveries))
}

type instantSink struct{}

func (instantSink) Send(context.Context, *broker.Message) (string, error) { return "", nil }

type instantBatchSink struct{ instantSink }

func (instantBatchSink) SendBatch(_ context.Context, messages []*broker.Message) []broker.Receipt {
	return make([]broker.Receipt, len(messages))
}

// BenchmarkLane measures the loop's own cost for one message, between ends that take no time.
func BenchmarkLane(b *testing.B) {
	for _, c := range []struct {
		name       string
		sink       broker.Sink
		partitions int
		rate       float64
	}{
		{name: "unordered", sink: instantSink{}},
		{name: "limited", sink: instantSink{}, rate: 1e9},
		{name: "ordered", sink: instantSink{}, partitions: 64},
		{name: "batches", sink: instantBatchSink{}, partitions: 8},
	} {
		b.Run(c.name, func(b *testing.B) {
			ctx, done := context.WithCancel(b.Context())
			defer done()
			source := &instantBuffer{left: b.N, partitions: c.partitions, done: done}
			source.unacked.Store(int64(b.N))
			lane := forward.Lane{
				Source: source, Sink: c.sink, Opens: time.Now(), Closes: time.Now().Add(time.Hour), Settings: pace.Settings{Lanes: 1},
				MaxAttempts: 5, MaxBackoff: time.Second, Meter: new(forward.Meter), Log: slog.New(slog.DiscardHandler),
			}
			if c.rate > 0 {
				lane.Limiter = new(limiter.Local)
				lane.Limit = limiter.Limit{Rate: c.rate, Burst: c.rate}
			}
			b.ReportAllocs()
			require.NoError(b, lane.Run(ctx))
			require.EqualValues(b, b.N, lane.Meter.Read().Counts.Forwarded)
		})
	}
}
