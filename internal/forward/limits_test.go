package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// counts is a store in memory that can be down.
type counts struct {
	*sliding.Memory
	isDown func() bool
}

func newCounts() *counts {
	return &counts{Memory: sliding.NewMemory(), isDown: func() bool { return false }}
}

func (*counts) Fault() error { return nil }

func (c *counts) Draw(ctx context.Context, d *sliding.Draw) error {
	if c.isDown() {
		return errors.New("down")
	}
	return c.Memory.Draw(ctx, d)
}

func (c *counts) set(t *testing.T, list ...config.Limit) *limits.Set {
	set, err := limits.New(&config.Scheduler{Limits: list, LimitsStore: &config.LimitsStore{Resource: "r"}}, c)
	require.NoError(t, err)
	return set
}

func perMinute(name string, limit int64, cost string) config.Limit {
	return config.Limit{Name: name, Limit: limit, Period: keys.Duration(time.Minute), Cost: cost}
}

// costing gives each message a body that is its cost.
func (a *api) costing(cost func(n int) int) (costs []int) {
	for n, d := range a.backlog {
		costs = append(costs, cost(n))
		d.Body = fmt.Append(nil, costs[n])
	}
	return costs
}

// dearestMinute returns the most that the requests of any minute have cost, and what all have.
func (a *api) dearestMinute(costs []int) (most, total int) {
	numbers := slices.Concat(a.requests...)
	sum, oldest := 0, 0
	for i, at := range a.sends {
		for sum += costs[numbers[i]]; at.Sub(a.sends[oldest]) > time.Minute; oldest++ {
			sum -= costs[numbers[oldest]]
		}
		most = max(most, sum)
		total += costs[numbers[i]]
	}
	return most, total
}

func TestTheTighterLimitIsReachedByAllLanesAndNoneIsPassed(t *testing.T) {
	const minutes = 10
	for _, lanes := range []int{1, 3} {
		for _, meanCost := range []int{50, 400} {
			withAPI(t, 4000, func(a *api) {
				random, store := rand.New(rand.NewPCG(1, 0)), newCounts()
				costs := a.costing(func(int) int { return 1 + random.IntN(2*meanCost) })
				a.Closes = a.Opens.Add(minutes * time.Minute)
				a.runLanes(lanes, func(l *Lane) {
					l.Limits = store.set(t, perMinute("messages", 300, ""), perMinute("tokens", 40_000, "body"))
				})

				most, total := a.dearestMinute(costs)
				require.LessOrEqual(t, most, 40_000)
				require.LessOrEqual(t, judge.Busiest(a.sends, time.Minute), 300)
				require.Greater(t, max(float64(total)/40_000, float64(len(a.sends))/300), 0.97*minutes, "%d lanes, cost %d", lanes, meanCost)
			})
		}
	}
}

func TestCheapMessagesOfOtherLanesDoNotStarveACostlyOne(t *testing.T) {
	withAPI(t, 5000, func(a *api) {
		const costly = 700
		store := newCounts()
		costs := a.costing(func(n int) int { return map[bool]int{false: 1, true: 290}[n == costly] })
		a.Closes = a.Opens.Add(8 * time.Minute)
		a.runLanes(3, func(l *Lane) {
			l.Limits = store.set(t, perMinute("tokens", 300, "body"))
			l.Limiter, l.Limit = new(limiter.Local), limiter.Limit{Rate: 3, Burst: 1}
		})
		require.Equal(t, 1, a.confirmed[costly])
		most, total := a.dearestMinute(costs)
		require.LessOrEqual(t, most, 300)
		require.Greater(t, total, 6*300)
	})
}

func TestAMessageWhoseCostIsUnknownOrCanNeverFitIsADeadLetter(t *testing.T) {
	withAPI(t, 3, func(a *api) {
		a.Limits = newCounts().set(t, perMinute("tokens", 40_000, "body.max_tokens"))
		for i, body := range []string{`{"max_tokens": 40001}`, `{}`, `{"max_tokens": 40000}`} {
			a.backlog[i].Body = []byte(body)
		}
		a.run()
		a.requireConfirmedOnce(1)
		require.Equal(t, map[string]string{
			"0": "it costs 40001, and so can never fit the limit of 40,000 tokens in 1m",
			"1": "cannot work out its cost in tokens: there is no field body.max_tokens",
		}, a.rejected)
	})
}

func TestTheActualCostReplacesTheEstimate(t *testing.T) {
	for estimate, want := range map[string]int{"100": 91, "5": 100} {
		withAPI(t, 500, func(a *api) {
			limit := perMinute("tokens", 1000, estimate)
			limit.Actual = "response.body.used"
			a.Limits = newCounts().set(t, limit)
			a.limit(10, 1)
			a.run()
			require.Len(t, a.sends, want)
		})
	}
}

func TestOnlyRequestsThatLeaveAreCounted(t *testing.T) {
	withAPI(t, 500, func(a *api) {
		a.Limits = newCounts().set(t, config.Limit{Name: "messages", Limit: 100, Period: keys.Duration(24 * time.Hour)})
		a.limit(20, 5)
		a.answer = func(_ []int, e *broker.Exchange) {
			if time.Since(a.Opens) < 20*time.Second {
				failWhole(e, broker.ErrUnavailable)
				e.NotSent = true
			}
		}
		late := a.readingAt(50 * time.Second)
		a.run()
		a.requireConfirmedOnce(100)
		require.Less(t, a.received, 130, "each message left in flight at the close costs an attempt")

		require.Equal(t, report.Limited, late().State)
		inForce := late().Pace.InForce
		require.Equal(t, "100 of 100 messages in 24h are used", inForce.Reason)
		require.WithinDuration(t, a.Opens.Add(24*time.Hour), inForce.Until, 2*time.Minute)
	})
}

func TestALimitOnRequestsCountsABatchOnce(t *testing.T) {
	withAPI(t, 5000, func(a *api) {
		a.inBatchesOf(100)
		limit := perMinute("requests", 10, "")
		limit.Counts = config.CountsRequests
		a.Limits = newCounts().set(t, limit)
		a.Closes = a.Opens.Add(150 * time.Second)
		a.run()
		require.Len(t, a.requests, 30)
		require.Len(t, a.sends, 3000)
	})
}

func TestNothingIsSentWhileTheLimitsCannotBeAsked(t *testing.T) {
	withAPI(t, 50, func(a *api) {
		store := newCounts()
		store.isDown = func() bool { return time.Since(a.Opens) < 20*time.Second }
		a.Limits = store.set(t, perMinute("messages", 300, ""))
		during := a.readingAt(10 * time.Second)
		a.run()
		require.Equal(t, report.LimiterHolding, during().State)
		require.GreaterOrEqual(t, a.sends[0].Sub(a.Opens), 20*time.Second)
		a.requireConfirmedOnce(50)
	})
}

func TestWhatTheTargetSaysIsLeftIsUsedAndNotPassed(t *testing.T) {
	const allowed, period = 200, 10 * time.Second
	for _, c := range []struct {
		lanes int
		rate  float64
		want  int
	}{{1, 100, 6 * allowed}, {3, 100, 6 * allowed}, {1, 5, 300}} {
		withAPI(t, 2000, func(a *api) {
			used, throttled := make(map[time.Duration]int64), 0
			a.answer = func(_ []int, e *broker.Exchange) {
				since := time.Since(a.Opens)
				used[since/period]++
				if used[since/period] > allowed {
					throttled++
					failWhole(e, &broker.ThrottledError{})
				}
				e.Remaining = []broker.Remaining{{Unit: broker.UnitRequests, Amount: max(allowed-used[since/period], 0), ResetsIn: period - since%period}}
			}
			a.limit(c.rate, 1)
			a.runLanes(c.lanes, func(*Lane) {})
			require.LessOrEqual(t, throttled, 6*(c.lanes-1), "%+v", c)
			require.InEpsilon(t, c.want, len(a.confirmed), 0.02, "%+v", c)
		})
	}
}
