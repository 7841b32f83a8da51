package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// These tests run lanes against a simulated HTTP endpoint, with the default settings for one.

var (
	err500     = errors.New("500")
	err422     = fmt.Errorf("%w: 422", broker.ErrRefused)
	errTimeout = fmt.Errorf("%w: timeout", broker.ErrUnavailable)
	errLying   = fmt.Errorf("%w: 200", broker.ErrUnconfirmed)
)

// endpoint makes the target an endpoint that takes 20 ms for a success, and the buffer one partition that keeps gaps.
// The messages have so many keys in turn, or none. answer is called for one message at a time.
func (w *world) endpoint(rate float64, keys int, answer func(n int) error) {
	w.limit(rate, 1)
	w.Source = struct{ broker.Source }{w} // With no leases to check, hours pass more quickly.
	w.MaxAttempts = 5
	w.MaxBackoff = 10 * time.Second
	w.Board = new(pace.MemoryBoard)
	w.SinkLimits = endpointLimits(64, 30*time.Second)
	w.SinkLimits.DoubtRefusals = true
	for i, d := range w.backlog {
		d.Partition = "0"
		d.GapsKept = true
		if keys > 0 {
			d.OrderKey = fmt.Sprint(i % keys)
		}
	}
	var mu sync.Mutex
	w.respond = func(m *broker.Message) error {
		n, _ := strconv.Atoi(m.ID)
		mu.Lock()
		err := answer(n)
		mu.Unlock()
		if err == nil {
			time.Sleep(20 * time.Millisecond)
		}
		return err
	}
}

// run runs the lane until it closes, or up to a minute after the last message is settled.
func (w *world) run() {
	ctx, stop := context.WithCancel(w.t.Context())
	defer stop()
	total := len(w.backlog)
	watcher := time.NewTicker(time.Minute)
	go func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-watcher.C:
			}
			w.mu.Lock()
			if len(w.acked)+len(w.rejected) == total {
				stop()
			}
			w.mu.Unlock()
		}
	}()
	require.NoError(w.t, w.Run(ctx))
	w.requireOrderKept()
}

func (w *world) isBetween(from, to time.Duration) bool {
	return time.Since(w.Opens) >= from && time.Since(w.Opens) < to
}

func errIf(condition bool, err error) error {
	if condition {
		return err
	}
	return nil
}

func TestGoodMessagesKeepTheRateBesideOnePercentOfPoison(t *testing.T) {
	for name, c := range map[string]struct {
		rate float64
		keys int
		bad  func(n int) bool
	}{
		"many keys":           {50, 997, func(n int) bool { return n%100 == 5 }},
		"few keys":            {50, 19, func(n int) bool { return n%100 == 5 }},
		"no order":            {50, 0, func(n int) bool { return n%100 == 5 }},
		"a low rate":          {2, 997, func(n int) bool { return n%100 == 5 }},
		"a high rate":         {250, 997, func(n int) bool { return n%100 == 5 }},
		"one broken customer": {200, 100, func(n int) bool { return n%100 == 5 }},
	} {
		t.Run(name, func(t *testing.T) {
			const tokens = 3000
			inWorld(t, 2*tokens, func(w *world) {
				w.lasts(time.Duration(tokens/c.rate) * time.Second)
				w.endpoint(c.rate, c.keys, func(n int) error { return errIf(c.bad(n), err500) })
				w.run()
				share := float64(len(w.acked)) / tokens
				t.Logf("%.1f%% of the rate, %d dead letters", 100*share, len(w.rejected))
				require.GreaterOrEqual(t, share, 0.95)
				require.NotEmpty(t, w.rejected)
				for id := range w.rejected {
					n, _ := strconv.Atoi(id)
					require.True(t, c.bad(n), "message %d is good", n)
				}
			})
		})
	}
}

func TestOnePoisonMessageIsDeadLetteredHoweverSoonTheBacklogIsGone(t *testing.T) {
	for _, rate := range []float64{20, 500, 1e6} {
		inWorld(t, 1000, func(w *world) {
			w.endpoint(rate, 1000, func(n int) error { return errIf(n == 5, err500) })
			w.run()
			require.Len(t, w.acked, 999, "rate %v", rate)
			require.Equal(t, map[string]string{"5": "failed 5 times while other messages were sent: 500"}, w.rejected)
		})
	}
}

// lockedQueues is a world whose broker lends a batch from each queue, and no more of that queue until the batch is
// settled, as RocketMQ does for an orderly group.
type lockedQueues struct {
	broker.Source
	mu     *sync.Mutex
	queues [4][]*broker.Delivery
	lent   map[string]int
	turn   int
}

func (q *lockedQueues) Receive(_ context.Context, n int) ([]*broker.Delivery, error) {
	time.Sleep(5 * time.Millisecond)
	q.mu.Lock()
	defer q.mu.Unlock()
	for range q.queues {
		q.turn++
		i := q.turn % len(q.queues)
		name, queue := fmt.Sprint(i), q.queues[i]
		if q.lent[name] == 0 && len(queue) > 0 {
			q.lent[name] = min(n, 32, len(queue))
			q.queues[i] = queue[q.lent[name]:]
			return queue[:q.lent[name]], nil
		}
	}
	return nil, nil
}

func (q *lockedQueues) settle(deliveries ...*broker.Delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, d := range deliveries {
		q.lent[d.Partition]--
	}
}

func (q *lockedQueues) Ack(ctx context.Context, deliveries []*broker.Delivery) []error {
	q.settle(deliveries...)
	return q.Source.Ack(ctx, deliveries)
}

func (q *lockedQueues) Reject(ctx context.Context, d *broker.Delivery, reason string) (string, error) {
	q.settle(d)
	return q.Source.Reject(ctx, d, reason)
}

func TestPoisonDoesNotStallQueuesThatTheBrokerLocks(t *testing.T) {
	for seed := range uint64(3) {
		inWorld(t, 3000, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 20))
			bad := make(map[int]bool)
			for range 25 { // None is near the end, where one queue can be left with nothing to compare it with.
				bad[random.IntN(2500)] = true
			}
			w.lasts(65 * time.Second)
			w.endpoint(50, 100, func(n int) error { return errIf(bad[n], err500) })
			q := &lockedQueues{Source: w.Source, mu: &w.mu, lent: make(map[string]int)}
			for i, d := range w.backlog {
				d.Partition = fmt.Sprint(i % 4)
				d.GapsKept = false
				q.queues[i%4] = append(q.queues[i%4], d)
			}
			w.Source = q
			w.run()
			require.Len(t, w.rejected, len(bad), "seed %d", seed)
			require.Len(t, w.acked, 3000-len(bad), "seed %d", seed)
		})
	}
}

func TestAPassingFaultOfOneMessageCostsNothing(t *testing.T) {
	inWorld(t, 3000, func(w *world) {
		w.endpoint(100, 100, func(n int) error { return errIf(n == 5 && w.isBetween(0, 9*time.Second), err500) })
		w.run()
		require.Len(t, w.acked, 3000)
	})
}

func TestAnHoursOutageDeadLettersNothing(t *testing.T) {
	for _, c := range []struct {
		fault error
		keys  int
	}{{err500, 0}, {err422, 1}, {err500, 3}, {err422, 20}, {errTimeout, 20}, {errLying, 20}, {&broker.ThrottledError{}, 20}} {
		inWorld(t, 150, func(w *world) {
			w.lasts(65 * time.Minute)
			w.endpoint(20, c.keys, func(int) error { return errIf(w.isBetween(5*time.Second, time.Hour), c.fault) })
			meanwhile := w.readingAt(30 * time.Minute)
			w.run()
			outcome := fmt.Sprintf("%v, %d keys: %d sends", c.fault, c.keys, len(w.sends))
			require.Empty(t, w.rejected, outcome)
			require.Len(t, w.acked, 150, outcome)
			require.Equal(t, report.TargetFailing, meanwhile().State, outcome)
			require.Less(t, len(w.sends), 150+2000, outcome)
			require.Equal(t, c.keys == 3, len(meanwhile().Blocking) > 0, outcome)
		})
	}
}

func TestAShortBadDeployDeadLettersNothing(t *testing.T) {
	for _, rate := range []float64{1, 20, 100} {
		for length := 10 * time.Millisecond; length < time.Minute; length *= 4 {
			inWorld(t, int(10*rate), func(w *world) {
				w.lasts(2 * time.Minute)
				w.endpoint(rate, 100, func(int) error { return errIf(w.isBetween(3*time.Second, 3*time.Second+length), err422) })
				w.run()
				require.Empty(t, w.rejected, "rate %v, for %s", rate, length)
				require.Len(t, w.acked, int(10*rate))
			})
		}
	}
}

func TestRandomFailureDeadLettersNothing(t *testing.T) {
	for seed, c := range []struct {
		share, rate float64
		fault       error
	}{{0.9, 200, err500}, {0.9, 5, err500}, {0.5, 200, err500}, {0.5, 1, err500}, {0.1, 200, err500}, {0.5, 200, err422}} {
		inWorld(t, 600, func(w *world) {
			w.lasts(2 * time.Hour)
			random := rand.New(rand.NewPCG(uint64(seed), 20))
			w.endpoint(c.rate, 300, func(n int) error { return errIf(n > 100 && random.Float64() < c.share, c.fault) })
			w.run()
			t.Logf("%+v: the last send came after %s", c, w.sends[len(w.sends)-1].Sub(w.Opens))
			require.Empty(t, w.rejected, "%+v", c)
			require.Len(t, w.acked, 600, "%+v", c)
		})
	}
}

func TestARunOfBadMessagesIsNotTakenForAnOutage(t *testing.T) {
	for _, c := range []struct {
		fault     error
		run, keys int
	}{{err422, 10, 0}, {err422, 10, 1000}, {err422, 10, 1}, {err422, 300, 1000}, {err500, 10, 1000}, {err500, 100, 1000}} {
		inWorld(t, 1000, func(w *world) {
			w.lasts(5 * time.Minute)
			w.endpoint(20, c.keys, func(n int) error { return errIf(n < c.run, c.fault) })
			w.run()
			t.Logf("%+v: %d sends, the last after %s", c, len(w.sends), w.sends[len(w.sends)-1].Sub(w.Opens))
			require.Len(t, w.acked, 1000-c.run, "%+v", c)
			require.Len(t, w.rejected, c.run, "%+v", c)
		})
	}
}

func TestARefusalAmongSuccessesCostsOneMoreRequest(t *testing.T) {
	for _, rate := range []float64{1, 1e6} {
		inWorld(t, 20, func(w *world) {
			w.endpoint(rate, 0, func(n int) error { return errIf(n%4 == 1, err422) })
			w.run()
			require.Len(t, w.rejected, 5)
			require.Equal(t, err422.Error(), w.rejected["1"])
			require.Len(t, w.sends, 25)
		})
	}
}

func TestAMessageThatIsNeverAtFaultHoldsUpOnlyItsOrder(t *testing.T) {
	for _, fault := range []error{&broker.ThrottledError{Reason: "503"}, errTimeout} {
		inWorld(t, 4000, func(w *world) {
			w.endpoint(50, 1000, func(n int) error { return errIf(n == 5, fault) })
			late := w.readingAt(50 * time.Second)
			w.run()
			require.Greater(t, len(w.acked), 2950)
			require.Empty(t, w.rejected)
			require.Equal(t, report.Forwarding, late().State)
			require.Len(t, late().Blocking, 1)
			require.Equal(t, "5", late().Blocking[0].ID)
			require.Equal(t, 2, late().Blocking[0].Behind)
		})
	}
}

func TestManyMessagesThatAlwaysTimeOutLeaveALowRateToTheOthers(t *testing.T) {
	inWorld(t, 2000, func(w *world) {
		w.lasts(10 * time.Minute)
		w.endpoint(2, 0, func(n int) error { return errIf(n < 120 && n%4 == 0, errTimeout) })
		w.run()
		require.Greater(t, len(w.acked), 950) // of 1,200 tokens
	})
}

func TestWithNoOtherTrafficAMessageIsHeldAndNamedUntilItIsSkipped(t *testing.T) {
	for _, skip := range [][]string{nil, {"3"}} {
		inWorld(t, 10, func(w *world) {
			w.endpoint(10, 1, func(n int) error { return errIf(n == 3, err500) })
			w.Skip = skip
			late := w.readingAt(50 * time.Second)
			w.run()
			if skip != nil {
				require.Len(t, w.acked, 9)
				require.Equal(t, map[string]string{"3": "skipped by an operator: 500"}, w.rejected)
				return
			}
			require.Len(t, w.acked, 3)
			require.Empty(t, w.rejected)
			require.Len(t, late().Blocking, 1)
			blocker := late().Blocking[0]
			require.Equal(t, report.Blocker{ID: "3", Since: blocker.Since, Failures: blocker.Failures, Behind: 6, Error: "500"}, blocker)
		})
	}
}

func TestAnUnconfirmedMessageIsRetriedSlowly(t *testing.T) {
	for messages, mostSends := range map[int]int{1: 15, 100: 80} {
		inWorld(t, messages, func(w *world) {
			w.lasts(10 * time.Minute)
			w.endpoint(50, 0, func(int) error { return errLying })
			w.run()
			require.Less(t, len(w.sends), mostSends)
		})
	}
}

// noDeadLetters is a world with no place for dead letters.
type noDeadLetters struct{ *world }

func (noDeadLetters) Reject(context.Context, *broker.Delivery, string) (string, error) {
	return "", errors.New("there is no dead_letter_topic")
}

func TestAMessageThatCannotBeDeadLetteredIsStillRetried(t *testing.T) {
	for _, fault := range []error{err500, err422} {
		inWorld(t, 1000, func(w *world) {
			w.endpoint(50, 100, func(n int) error { return errIf(n == 5 && w.isBetween(0, 40*time.Second), fault) })
			w.Source = noDeadLetters{w}
			meanwhile, late := w.readingAt(35*time.Second), w.readingAt(54*time.Second)
			w.run()
			require.Equal(t, report.Stuck, meanwhile().State)
			require.EqualValues(t, 990, meanwhile().Counts.Forwarded)
			require.Equal(t, report.Idle, late().State)
			require.Len(t, w.acked, 1000)
		})
	}
}

func TestADeadLetterKeepsTheAnswer(t *testing.T) {
	for first, refused := range map[error]bool{err422: true, errTimeout: false} {
		inWorld(t, 100, func(w *world) {
			bad := w.backlog[5]
			next := first
			w.endpoint(50, 0, func(n int) error {
				if n != 5 {
					return nil
				}
				err := &broker.AnswerError{Err: next, Body: make([]byte, 5000)}
				next = err422
				return err
			})
			w.run()
			require.Len(t, w.rejected, 1)
			require.Equal(t, &broker.Answer{Body: make([]byte, broker.MaxAnswerBytes), Refused: refused}, bad.Answer)
		})
	}
}

func TestASlowEndpointGetsTheRateAsFarAsItsOrdersAllow(t *testing.T) {
	for keys, want := range map[int]float64{100: 4, 8: 1} {
		inWorld(t, 3000, func(w *world) {
			w.lasts(3 * time.Minute)
			w.endpoint(4, 0, nil)
			random := rand.New(rand.NewPCG(1, 20))
			for _, d := range w.backlog {
				d.OrderKey = fmt.Sprint(random.IntN(keys))
			}
			w.slowTarget(8 * time.Second)
			reading := w.readingAt(time.Minute + 4*time.Second)
			w.run()
			require.InEpsilon(t, want, w.rateBetween(20*time.Second, 3*time.Minute), 0.03)
			require.False(t, reading().Saturated)
			require.Equal(t, want < 4, reading().AtOrder)
		})
	}
}

func TestALapsedLeaseIsGivenBackWhereverTheMessageWaits(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		source := &revoking{world: w}
		w.endpoint(10, 1, func(int) error { return errLying })
		w.Source = source
		w.run()
		require.Equal(t, 3, source.givenBack)
		require.WithinRange(t, source.lastGivenBack, w.at(20*time.Second), w.at(20*time.Second+leasesCheckPeriod))
	})
}

// revoking is a world whose leases all end 20 s into the opening.
type revoking struct {
	*world
	givenBack     int
	lastGivenBack time.Time
}

func (r *revoking) Expired(*broker.Delivery) bool { return time.Since(r.Opens) >= 20*time.Second }

func (r *revoking) Defer(context.Context, *broker.Delivery, time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.givenBack++
	r.lastGivenBack = time.Now()
	return nil
}
