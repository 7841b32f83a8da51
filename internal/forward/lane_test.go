package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// world is a buffer and a target in memory, on synctest's clock. It records what the lane does to them.
type world struct {
	Lane
	t *testing.T
	// respond decides each send; nil accepts at once.
	respond func(*broker.Message) error
	ackErr  error

	mu        sync.Mutex
	backlog   []*broker.Delivery
	received  int
	receives  []time.Time
	sends     []time.Time // when each began
	delivered []*broker.Message
	acked     []string
	rejected  map[string]string
}

func inWorld(t *testing.T, messages int, test func(*world)) {
	t.Helper()
	fakeclock.Test(t, func(t *testing.T) {
		w := &world{t: t, rejected: make(map[string]string)}
		opens := time.Now().Add(5 * time.Second)
		w.Lane = Lane{
			Source: w, Sink: w, Opens: opens, Closes: opens.Add(time.Minute), Settings: pace.Settings{Lanes: 1},
			MaxAttempts: 5, MaxBackoff: 2 * time.Second, Meter: new(Meter), Log: slog.New(slog.DiscardHandler),
		}
		for i := range messages {
			w.backlog = append(w.backlog, &broker.Delivery{Message: broker.Message{ID: fmt.Sprint(i), Body: []byte("x")}})
		}
		test(w)
	})
}

func (w *world) limit(rate, burst float64) {
	w.Limiter, w.Limit = new(limiter.Local), limiter.Limit{Rate: rate, Burst: burst}
}

func (w *world) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	w.mu.Lock()
	w.receives = append(w.receives, time.Now())
	n = min(n, 32, len(w.backlog))
	batch := w.backlog[:n]
	w.backlog, w.received = w.backlog[n:], w.received+n
	w.mu.Unlock()
	if n > 0 {
		time.Sleep(3 * time.Millisecond)
		return batch, nil
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(5 * time.Second):
		return nil, nil
	}
}

func (w *world) Send(ctx context.Context, m *broker.Message) (string, error) {
	w.mu.Lock()
	w.sends = append(w.sends, time.Now())
	w.mu.Unlock()
	if w.respond != nil {
		if err := errors.Join(w.respond(m), ctx.Err()); err != nil {
			return "", err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivered = append(w.delivered, m)
	return "t" + m.ID, nil
}

// hasDelivered searches from the end, since an ack follows soon after its send.
func (w *world) hasDelivered(id string) bool {
	for _, m := range slices.Backward(w.delivered) {
		if m.ID == id {
			return true
		}
	}
	return false
}

func (w *world) Ack(ctx context.Context, deliveries []*broker.Delivery) []error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var results []error
	for _, d := range deliveries {
		if !w.hasDelivered(d.ID) {
			w.t.Errorf("message %s was acknowledged before the target confirmed it", d.ID)
		}
		err := errors.Join(w.ackErr, ctx.Err())
		if results = append(results, err); err == nil {
			w.acked = append(w.acked, d.ID)
		}
	}
	return results
}

func (w *world) Reject(_ context.Context, d *broker.Delivery, reason string) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rejected[d.ID] = reason
	return "dead letters", nil
}

func (*world) Defer(context.Context, *broker.Delivery, time.Time) error { return nil }

func (*world) Expired(d *broker.Delivery) bool { return d.Tag == "expired" }

func (*world) Close() error { return nil }

func (w *world) requireInsideWindow() {
	for _, at := range slices.Concat(w.receives, w.sends) {
		require.True(w.t, !at.Before(w.Opens) && at.Before(w.Closes), "a call began at %v", at)
	}
}

func (w *world) requireRateKept() {
	for i, from := range w.sends {
		for j := i; j < len(w.sends); j++ {
			if allowed := w.Limit.Burst + w.Limit.Rate*w.sends[j].Sub(from).Seconds(); float64(j-i+1) > allowed+1e-6 {
				w.t.Fatalf("%d sends in %v; %v allows %.2f", j-i+1, w.sends[j].Sub(from), w.Limit, allowed)
			}
		}
	}
}

func TestTheRateIsReachedAndKeptInsideTheWindow(t *testing.T) {
	for _, limit := range []limiter.Limit{{Rate: 0.2, Burst: 1}, {Rate: 2, Burst: 2}, {Rate: 50, Burst: 1}, {Rate: 30, Burst: 90}} {
		inWorld(t, 3000, func(w *world) {
			w.limit(limit.Rate, limit.Burst)
			w.respond = func(*broker.Message) error { time.Sleep(20 * time.Millisecond); return nil }
			require.NoError(w.t, w.Run(w.t.Context()))

			w.requireInsideWindow()
			w.requireRateKept()
			require.InDelta(t, limit.Burst+limit.Rate*60, len(w.delivered), 2, "%v", limit)
			require.Len(t, w.acked, len(w.delivered))
			require.LessOrEqual(t, w.received-len(w.delivered), 2, "each message left in flight at the close costs an attempt")
		})
	}
}

func TestTokensAreNotHeldAcrossALongPoll(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.limit(10, 10)
		late := w.backlog
		w.backlog = nil
		time.AfterFunc(22*time.Second, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.backlog = late
		})
		require.NoError(w.t, w.Run(w.t.Context()))
		require.NotEmpty(t, w.sends)
		w.requireRateKept()
	})
}

func TestNoSendBeginsOnTokensThatCameAfterTheClose(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		w.Limit = limiter.Limit{Rate: 10, Burst: 10}
		w.Limiter = limiter.Func(func(_ context.Context, _ limiter.Limit, want int) (limiter.Grant, error) {
			time.Sleep(2 * time.Minute)
			return limiter.Grant{Tokens: want}, nil
		})
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Positive(t, w.received)
		require.Empty(t, w.sends)
		w.requireInsideWindow()
	})
}

func TestAStopFinishesAndAcknowledgesWhatBegan(t *testing.T) {
	inWorld(t, 5000, func(w *world) {
		w.respond = func(*broker.Message) error { time.Sleep(time.Second); return nil }
		ctx, cancel := context.WithDeadline(w.t.Context(), w.Opens.Add(2500*time.Millisecond))
		defer cancel()
		require.NoError(w.t, w.Run(ctx))
		require.Greater(t, len(w.sends), 3*minSends)
		require.Len(t, w.acked, len(w.sends))
		require.LessOrEqual(t, w.received-len(w.acked), maxInFlight)
	})
}

func TestADeadTargetStopsTheFetchingAndCostsNoMessage(t *testing.T) {
	inWorld(t, 300, func(w *world) {
		w.limit(20, 20)
		w.MaxAttempts = 2
		returns := w.Opens.Add(40 * time.Second)
		var receivedByThen, sendsByThen int
		time.AfterFunc(time.Until(returns)-time.Millisecond, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			receivedByThen, sendsByThen = w.received, len(w.sends)
			require.Equal(t, report.TargetFailing, w.Meter.Read().State)
		})
		w.respond = func(*broker.Message) error {
			if time.Now().Before(returns) {
				return broker.ErrUnavailable
			}
			return nil
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.LessOrEqual(t, receivedByThen, 40)
		require.Less(t, sendsByThen, 60, "probes back off")
		require.Empty(t, w.rejected)
		require.Len(t, w.acked, 300)
		w.requireRateKept()
	})
}

func TestABadMessageDoesNotBlockTheRest(t *testing.T) {
	for _, rate := range []float64{1, 100} { // At 1 it is the only message in flight, and looks like an outage.
		inWorld(t, 40, func(w *world) {
			w.limit(rate, 1)
			w.MaxAttempts = 3
			w.backlog[2].Defect = errors.New("undecodable")
			w.respond = func(m *broker.Message) error {
				return map[string]error{"0": errors.New("internal error"), "1": fmt.Errorf("%w: too large", broker.ErrRefused)}[m.ID]
			}
			require.NoError(w.t, w.Run(w.t.Context()))
			require.Len(t, w.acked, 37)
			require.Len(t, w.rejected, 3)
			require.Contains(t, w.rejected["0"], "times while other messages were sent: internal error")
			require.Equal(t, "refused for good: too large", w.rejected["1"])
			require.Equal(t, "undecodable", w.rejected["2"])
			require.EqualValues(t, 3, w.Meter.Read().Counts.DeadLettered)
		})
	}
}

func TestOrderIsKeptThroughFailuresAndAStopLeavesNoGap(t *testing.T) {
	for seed := range uint64(20) {
		inWorld(t, 600, func(w *world) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			position, partitions := make(map[string]int), make(map[string][]string)
			for i, d := range w.backlog {
				key := random.IntN(9)
				d.OrderKey, d.Partition, position[d.ID] = fmt.Sprint(key), fmt.Sprint(key%3), i
				partitions[d.Partition] = append(partitions[d.Partition], d.ID)
			}
			flaky := seed%2 == 0
			w.MaxAttempts = 1000
			w.respond = func(*broker.Message) error {
				mu.Lock()
				delay, fails := time.Duration(random.IntN(50))*time.Millisecond, flaky && random.IntN(10) == 0
				mu.Unlock()
				if time.Sleep(delay); fails {
					return errors.New("busy")
				}
				return nil
			}
			ctx, cancel := context.WithDeadline(w.t.Context(), w.Opens.Add(time.Second))
			defer cancel()
			require.NoError(w.t, w.Run(ctx))

			require.NotEmpty(t, w.delivered)
			last := make(map[string]int)
			for _, m := range w.delivered {
				require.GreaterOrEqual(t, position[m.ID], last[m.OrderKey], "seed %d", seed)
				last[m.OrderKey] = position[m.ID] + 1
			}
			for _, ids := range partitions {
				gap := slices.IndexFunc(ids, func(id string) bool { return !slices.Contains(w.acked, id) })
				beyond := slices.ContainsFunc(ids[gap:], func(id string) bool { return slices.Contains(w.acked, id) })
				require.False(t, beyond && !flaky, "seed %d", seed)
			}
		})
	}
}

func TestSeveralBadMessagesAreNotMistakenForAnOutage(t *testing.T) {
	for name, c := range map[string]struct{ bad, partitions int }{"in a row": {6, 0}, "ahead of another group in its partition": {1, 2}} {
		inWorld(t, 20, func(w *world) {
			w.limit(2, 1)
			w.MaxAttempts = 3
			for i, d := range w.backlog[:c.partitions] {
				d.Partition, d.OrderKey = "p", fmt.Sprint(i)
			}
			w.respond = func(m *broker.Message) error {
				if n, _ := strconv.Atoi(m.ID); n < c.bad {
					return errors.New("internal error")
				}
				return nil
			}
			require.NoError(w.t, w.Run(w.t.Context()))
			require.Len(t, w.acked, 20-c.bad, name)
		})
	}
}

func TestFlowControlDeadLettersNothing(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.limit(10, 1)
		w.MaxAttempts = 2
		w.respond = func(m *broker.Message) error {
			if m.ID == "0" && time.Since(w.Opens) < 30*time.Second {
				return broker.ErrUnavailable
			}
			return nil
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Empty(t, w.rejected)
		require.Len(t, w.acked, 500)
	})
}

func TestAMessageThatTheBrokerTookBackIsNotSent(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.backlog[1].Tag, w.backlog[1].OrderKey, w.backlog[2].OrderKey = "expired", "g", "g"
		require.NoError(w.t, w.Run(w.t.Context()))
		require.ElementsMatch(t, []string{"0", "2"}, w.acked)
	})
}

func TestALimiterOutageWithNoMessageInFlightDoesNotStallTheLane(t *testing.T) {
	inWorld(t, 5, func(w *world) {
		first, failed := w.backlog[0], false
		w.Limit = limiter.Limit{Rate: 1, Burst: 1}
		w.Limiter = limiter.Func(func(context.Context, limiter.Limit, int) (limiter.Grant, error) {
			if !failed {
				failed, first.Tag = true, "expired"
				return limiter.Grant{RetryAfter: time.Second}, errors.New("down")
			}
			return limiter.Grant{Tokens: 1, RetryAfter: time.Second}, nil
		})
		require.NoError(w.t, w.Run(w.t.Context()))
		require.ElementsMatch(t, []string{"1", "2", "3", "4"}, w.acked)
	})
}

func TestAnIdleLaneStopsBlamingItsLimiter(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.Limit = limiter.Limit{Rate: 10, Burst: 10}
		w.Limiter = limiter.Func(func(_ context.Context, _ limiter.Limit, want int) (limiter.Grant, error) {
			return limiter.Grant{Tokens: want}, errors.New("down")
		})
		states := make(chan report.State, 2)
		for _, at := range []time.Duration{time.Second, ratePeriod + 2*time.Second} {
			time.AfterFunc(time.Until(w.Opens.Add(at)), func() { states <- w.Meter.Read().State })
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Equal(t, []report.State{report.LimiterFailing, report.Idle}, []report.State{<-states, <-states})
	})
}

func TestARefusedAckIsCounted(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.ackErr = errors.New("refused")
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Equal(t, report.Counts{Forwarded: 3, AckFailures: 3}, w.Meter.Read().Counts)
	})
}

func TestTheSourceIDIsAddedOrKept(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.backlog[1].Headers = []broker.Header{{Name: broker.SourceIDHeader, Value: []byte("first")}}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, w.delivered, 2)
		for _, m := range w.delivered {
			want := map[string]string{"0": "0", "1": "first"}[m.ID]
			require.Equal(t, []broker.Header{
				{Name: broker.SourceIDHeader, Value: []byte(want)}, {Name: broker.DedupIDHeader, Value: []byte(m.DedupID())},
			}, m.Headers)
		}
	})
}

func TestLargeBodiesBoundWhatIsHeld(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		body := make([]byte, 1<<20)
		for _, d := range w.backlog {
			d.Body = body
		}
		w.respond = func(*broker.Message) error { time.Sleep(time.Hour); return nil }
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Equal(t, maxInFlightBytes>>20, w.received)
	})
}

func TestOnceBodiesAreKnownToBeLargeFewerAreAskedFor(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		body := make([]byte, 900<<10) // A first batch leaves room for a few more, and not for a second.
		for _, d := range w.backlog {
			d.Body = body
		}
		w.respond = func(*broker.Message) error { time.Sleep(time.Hour); return nil }
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Equal(t, maxInFlightBytes/len(body)+1, w.received)
	})
}

func TestNoSendBeginsOnAStaleToken(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		time.Sleep(time.Until(w.Opens))
		l := newLoop(w.t.Context(), w.Lane)
		l.queue.add(&heldMessage{Delivery: w.backlog[0], part: l.target.whole})
		l.startSends([]*heldMessage{l.queue.waiting[0]}, time.Now().Add(-time.Millisecond))
		l.calls.record(<-l.calls.results)
		close(l.calls.jobs)
		require.Empty(t, w.sends)
		require.Len(t, l.queue.waiting, 1)
	})
}

func TestALaneKnowsWhenItIsTheBottleneck(t *testing.T) {
	for name, c := range map[string]struct {
		messages int
		rate     float64
		fails    error
		want     bool
	}{
		"a backlog, and a limit out of reach": {5000, 1000, nil, true},
		"the limit is reached":                {5000, 20, nil, false},
		"the backlog is gone":                 {100, 1000, nil, false},
		"the target is down":                  {5000, 1000, broker.ErrUnavailable, false},
	} {
		inWorld(t, c.messages, func(w *world) {
			w.limit(c.rate, c.rate)
			w.respond = func(*broker.Message) error { time.Sleep(2 * time.Second); return c.fails }
			go func() { _ = w.Run(w.t.Context()) }()
			time.Sleep(time.Until(w.Opens) + 11*time.Second)
			require.Equal(t, c.want, w.Meter.Read().Saturated, name)
			time.Sleep(time.Hour)
		})
	}
}

func TestATargetThatQueuesIsNotFloodedIntoTimeouts(t *testing.T) {
	inWorld(t, 3000, func(w *world) {
		var freeAt time.Time // It takes 20 a second, one after another.
		w.respond = func(*broker.Message) error {
			w.mu.Lock()
			freeAt = time.Now().Add(max(time.Until(freeAt), 0) + 50*time.Millisecond)
			wait := time.Until(freeAt)
			w.mu.Unlock()
			time.Sleep(wait)
			return nil
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Zero(t, w.Meter.Read().Counts.SendFailures)
		require.GreaterOrEqual(t, len(w.delivered), 20*60)
	})
}

func TestTheEndOfALongOutageIsSeenSoon(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.MaxBackoff = time.Minute
		returns := w.Opens.Add(30 * time.Second)
		w.respond = func(*broker.Message) error {
			if time.Now().Before(returns) {
				return broker.ErrUnavailable
			}
			return nil
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.WithinRange(t, w.sends[len(w.sends)-1], returns, returns.Add(2*time.Second))
	})
}

func TestALaneNotesWhenItsBufferFirstRanEmpty(t *testing.T) {
	for messages, emptiesAfter := range map[int]time.Duration{100: 10 * time.Second, 1000: 0} {
		inWorld(t, messages, func(w *world) {
			w.limit(10, 1)
			// At first the buffer gives nothing, as while a lane joins its group.
			backlog := w.backlog
			w.backlog = nil
			time.AfterFunc(time.Until(w.Opens.Add(time.Second)), func() {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.backlog = backlog
			})
			require.NoError(w.t, w.Run(w.t.Context()))
			emptied := w.Meter.Read().EmptiedAt
			if emptiesAfter == 0 {
				require.Zero(w.t, emptied)
			} else {
				require.WithinDuration(w.t, w.sends[0].Add(emptiesAfter), emptied, time.Second)
			}
		})
	}
}
