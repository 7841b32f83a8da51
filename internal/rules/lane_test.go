package rules

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// perUser is one frequency rule named r.
func perUser(threshold int, period, action string) string {
	return fmt.Sprintf(`"frequency_rules": {"divert_topic": "EXCESS", "record_fields": ["order"],
		"rules": [{"name": "r", "code": 7, "threshold": %d, "period": %q, "fields": ["uid"], "action": %q}]}`, threshold, period, action)
}

func perApp(limit int) string {
	return fmt.Sprintf(`"api_rules": {"app_field": "app", "url_field": "url", "action": "drop",
		"configs": [{"appId": "a", "limits": [{"api": "/order", "limit": %d}]}]}`, limit)
}

func TestManyMessagesOfOneKeyLeaveAtItsPaceWithoutRepeatedDeferrals(t *testing.T) {
	for _, c := range []struct {
		threshold, crowd int
		period           time.Duration
	}{{4, 300, 10 * time.Second}, {50, 5000, time.Second}, {1, 30, 2 * time.Second}, {3, 12, 20 * time.Minute}} {
		inWorld(t, func(w *world) {
			least := time.Duration(c.crowd/c.threshold-1) * c.period
			w.Closes = w.Opens.Add(least*11/10 + c.period + 2*lateness)
			random := rand.New(rand.NewPCG(1, 1))
			w.respond = func(*broker.Message) error {
				w.mu.Lock()
				delay := time.Duration(random.IntN(30)) * time.Millisecond
				w.mu.Unlock()
				time.Sleep(delay)
				return nil
			}
			w.publish(c.crowd, `"uid": 1`)
			w.run(perUser(c.threshold, c.period.String(), "defer"))

			require.Len(t, w.arrivals, c.crowd, c)
			w.requireAtMost(c.threshold, c.period, "uid")
			require.Less(t, w.deferrals, 2*c.crowd, c)
		})
	}
}

func TestASlowAnswerDoesNotOutlastItsCharge(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sendTimeout = 14 * time.Second
		var first atomic.Bool
		w.respond = func(*broker.Message) error {
			if first.CompareAndSwap(false, true) {
				time.Sleep(10 * time.Second)
			}
			return nil
		}
		w.publish(2, `"uid": 1`)
		w.run(perUser(1, "6s", "defer"))
		require.Len(t, w.arrivals, 2)
		w.requireAtMost(1, 6*time.Second, "uid")
	})
}

func TestDeferredMessagesUseNoRateAndNoQuota(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limit(20, 1)
		w.Portion = 200
		for i := range 400 {
			w.publish(9, `"uid": "hot"`)
			w.publish(1, `"uid": "cold%d"`, i)
		}
		counts := w.run(perUser(1, "1h", "defer"))
		require.Len(t, w.times("cold"), 199)
		require.Less(t, time.Since(w.Opens), 11*time.Second)
		require.Equal(t, []report.RuleCounts{{Rule: "r", Hits: counts.Deferred}}, counts.Rules)
	})
}

// Were messages charged while they wait for a token, this app would seem to be at twice its rate.
func TestWaitingForATokenUsesNoneOfAKeysRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limit(100, 1)
		for range 500 {
			w.publish(2, `"app": "a", "url": "/order/7"`)
			w.publish(3, `"app": "b", "url": "/order/7"`)
		}
		require.Equal(t, report.Counts{Forwarded: 2500}, w.run(perApp(45)))
	})
}

func TestALaneWithRulesKeepsAndReachesAStrictRate(t *testing.T) {
	for _, rate := range []int{4, 200} {
		inWorld(t, func(w *world) {
			w.Limiter, w.Limit = new(limiter.Local), limiter.PerSecond(float64(rate))
			w.publish(61*rate, `"uid": 1`)
			w.run(perUser(1_000_000, "1h", "drop"))
			require.GreaterOrEqual(t, float64(len(w.arrivals)), 0.97*60*float64(rate))
			for i := rate; i < len(w.arrivals); i++ {
				require.GreaterOrEqual(t, w.arrivals[i].after-w.arrivals[i-rate].after, time.Second)
			}
		})
	}
}

func TestDotSegmentsDoNotEscapeAnAPILimit(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, url := range []string{"/order/7", "/cart/../order", "https://shop/./order#top", "/cart/%2e%2e/order?a=1"} {
			w.publish(1, `"app": "a", "url": %q`, url)
		}
		counts := w.run(perApp(1))
		require.EqualValues(t, 1, counts.Forwarded)
		require.EqualValues(t, 3, counts.Dropped)
	})
}

func TestWhatIsNotSentByTheCloseIsNotCounted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limit(0.1, 1)
		w.publish(20, `"uid": 1`)
		w.run(perUser(100, "day", "defer"))
		standings, err := w.Gate.(*Gate).Explain(t.Context(), map[string]string{"uid": "1"})
		require.NoError(t, err)
		require.Equal(t, len(w.arrivals), standings[0].Count)
	})
}

func TestActions(t *testing.T) {
	hits := []report.RuleCounts{{Rule: "r", Hits: 3, Skipped: 1}}
	for action, want := range map[string]report.Counts{
		"drop": {Forwarded: 3, Dropped: 3, Rules: hits}, "divert": {Forwarded: 3, Diverted: 3, Rules: hits}, "observe": {Forwarded: 6, Rules: hits},
	} {
		inWorld(t, func(w *world) {
			w.publish(5, `"uid": 1, "order": "\u0085\n%s"`, strings.Repeat("x", 1<<20))
			w.publish(1, `"user": 1`)
			require.Equal(t, want, w.run(perUser(2, "1h", action)))
			require.Equal(t, 6, w.acks)
			if action == "divert" {
				require.Equal(t, "EXCESS", w.diverted[0])
				require.Regexp(t, `^\{"rule":"r","code":7,"period":"1h","threshold":2,"action":"divert","count":2,"frees_at":".+","events":\[.+"order"`, w.diverted[1])
				require.False(t, strings.ContainsFunc(w.diverted[1], unicode.IsControl))
			}
		})
	}
}

func TestADiversionThatFailsLosesNothingAndHoldsNothingUp(t *testing.T) {
	for err, rejected := range map[error]int{broker.ErrRefused: 1999, broker.ErrUnavailable: 0} {
		inWorld(t, func(w *world) {
			w.divertErr = err
			w.publish(2000, `"uid": 1`)
			w.publish(1, `"uid": 2`)
			w.run(perUser(1, "1h", "divert"))
			require.Equal(t, 2, w.acks)
			require.Len(t, w.rejected, rejected)
		})
	}
}

func TestAMessageThatTheTargetNeverTookDropsNoOther(t *testing.T) {
	for _, err := range []error{broker.ErrRefused, broker.ErrUnavailable} {
		inWorld(t, func(w *world) {
			w.limit(1, 1)
			w.respond = func(m *broker.Message) error { return map[bool]error{true: err}[m.ID == "1"] }
			w.publish(2, `"uid": 1`)
			require.Zero(t, w.run(perUser(1, "day", "drop")).Dropped, err)
		})
	}
}

// slow is a store that takes up to ten claims within its timeout.
type slow struct{ sliding.Store }

func (s slow) Apply(ctx context.Context, op sliding.Op, claims []sliding.Claim) error {
	if len(claims) > 10 {
		return context.DeadlineExceeded
	}
	return s.Store.Apply(ctx, op, claims)
}

func TestBatchesShrinkToWhatTheStoreManagesInTime(t *testing.T) {
	inWorld(t, func(w *world) {
		w.store = slow{w.store}
		w.publish(500, `"uid": 1`)
		require.EqualValues(t, 500, w.run(perUser(1000, "1h", "drop")).Forwarded)
	})
}

func TestARetryIsChargedOnceAndFromItsArrival(t *testing.T) {
	inWorld(t, func(w *world) {
		w.respond = func(*broker.Message) error {
			if time.Since(w.Opens) < 25*time.Second {
				return broker.ErrUnavailable
			}
			return nil
		}
		w.publish(4, `"uid": 1`)
		w.run(perUser(2, "10s", "defer"))
		require.Len(t, w.arrivals, 4)
		w.requireAtMost(2, 10*time.Second, "uid")
	})
}

func TestAnOrderedMessageIsHeldAndHoldsUpItsQueueAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.limit(5, 5)
		w.Portion = 20
		inQueue := func(queue, group string, n int, members string) {
			for _, d := range w.publish(n, members) {
				d.Partition, d.OrderKey = queue, group
			}
		}
		inQueue("q1", "hot", 3, `"uid": "hot"`)
		inQueue("q1", "behind", 4, `"uid": "behind"`)
		inQueue("q2", "free", 15, `"other": "free"`)
		time.AfterFunc(50*time.Second, func() { require.Equal(t, report.Deferring, w.Meter.Read().State) })
		w.run(perUser(1, "40s", "defer"))

		require.Zero(t, w.deferrals)
		require.Len(t, w.times("hot"), 2)
		w.requireAtMost(1, 40*time.Second, "hot")
		require.Empty(t, w.times("behind"))
		require.Len(t, w.times("free"), 15)
		require.Less(t, slices.Max(w.times("free")), 5*time.Second)
		require.Len(t, w.kept, 1)
		require.InDelta(t, 80, w.kept["3"].Seconds(), 1)
		standings, err := w.Gate.(*Gate).Explain(t.Context(), map[string]string{"uid": "behind"})
		require.NoError(t, err)
		require.Zero(t, standings[0].Count)
	})
}

func TestAMessageIsChargedToBothKindsOfRuleOrToNeither(t *testing.T) {
	inWorld(t, func(w *world) {
		w.publish(1, `"uid": 1, "app": "a", "url": "/order"`)
		w.publish(1, `"uid": 2, "app": "a", "url": "/order"`) // over the app's limit
		w.publish(2, `"uid": 2, "app": "a", "url": "/other"`) // so the first of these is user 2's first
		w.publish(1, `"uid": 3, "app": "a", "url": "no URL"`)
		require.Equal(t, report.Counts{Forwarded: 3, Dropped: 2, Rules: []report.RuleCounts{
			{Rule: "a /order", Hits: 1}, {Rule: "api_rules", Skipped: 1}, {Rule: "r", Hits: 1},
		}}, w.run(perUser(1, "1h", "drop")+", "+perApp(1)))
		require.Len(t, w.times("/other"), 1)
	})
}

// failing is a store that times out until some time.
type failing struct {
	sliding.Store
	until time.Time
}

func (f failing) Apply(ctx context.Context, op sliding.Op, claims []sliding.Claim) error {
	if time.Now().Before(f.until) {
		time.Sleep(100 * time.Millisecond)
		return errors.New("away")
	}
	return f.Store.Apply(ctx, op, claims)
}

func TestOnError(t *testing.T) {
	for onError, want := range map[string]struct {
		meanwhile int64
		state     report.State
	}{"hold": {0, report.LimiterHolding}, "local": {10, report.LimiterFailing}, "allow": {100, report.LimiterFailing}} {
		inWorld(t, func(w *world) {
			w.limit(10, 1)
			w.store = failing{w.store, w.Opens.Add(15 * time.Second)}
			w.publish(1000, `"uid": 1`)
			time.AfterFunc(time.Second/2, func() { require.Equal(t, want.state, w.Meter.Read().State, onError) })
			time.AfterFunc(11*time.Second, func() {
				reading := w.Meter.Read()
				require.InEpsilon(t, want.meanwhile+1, reading.Counts.Forwarded+1, 0.1, onError)
				require.Contains(t, reading.LastError.Message, "the store (on_error: "+onError+"): away")
			})
			counts := w.run(strings.Replace(perUser(10, "1h", "drop"), "{", `{"on_error": "`+onError+`", `, 1))
			require.EqualValues(t, 1000, counts.Forwarded+counts.Dropped, onError)
		})
	}
}
