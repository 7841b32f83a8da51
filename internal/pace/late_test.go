package pace

import (
	"net/http/httptrace"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// arrivalsAt40 sends for a minute. delay says how long a request that begins so far into that minute waits to leave.
func arrivalsAt40(t *testing.T, watched bool, delay func(time.Duration) time.Duration) (arrivals []time.Time) {
	fakeclock.Test(t, func(t *testing.T) {
		var (
			late     LateSends
			bucket   limiter.Local
			mu       sync.Mutex
			requests sync.WaitGroup
		)
		for began := time.Now(); time.Since(began) < time.Minute; {
			grant, err := late.Take(t.Context(), &bucket, limiter.PerSecond(40), 100)
			require.NoError(t, err)
			for range grant.Tokens {
				ctx := late.Watch(t.Context(), 1, time.Now())
				requests.Go(func() {
					time.Sleep(delay(time.Since(began)))
					if watched {
						httptrace.ContextClientTrace(ctx).WroteHeaders()
					}
					mu.Lock()
					defer mu.Unlock()
					arrivals = append(arrivals, time.Now())
				})
			}
			time.Sleep(grant.RetryAfter)
		}
		requests.Wait()
	})
	slices.SortFunc(arrivals, time.Time.Compare)
	return arrivals
}

func TestRequestsThatWaitForAConnectionDoNotCrowdASecond(t *testing.T) {
	// Connections take 300 ms to open: at the start, and after the target has closed them all.
	connecting := func(at time.Duration) time.Duration { return max(300*time.Millisecond-at%(30*time.Second), 0) }
	require.Greater(t, judge.Busiest(arrivalsAt40(t, false, connecting), time.Second), 48)

	arrivals := arrivalsAt40(t, true, connecting)
	require.LessOrEqual(t, judge.Busiest(arrivals, time.Second), 40)
	require.GreaterOrEqual(t, float64(len(arrivals)), 0.97*40*60)
}

func TestADelayThatEveryRequestHasCostsLittle(t *testing.T) {
	arrivals := arrivalsAt40(t, true, func(time.Duration) time.Duration { return 100 * time.Millisecond })
	require.LessOrEqual(t, judge.Busiest(arrivals, time.Second), 40)
	afterLearning := arrivals[100:]
	require.GreaterOrEqual(t, judge.Rate(afterLearning, 0), 0.97*40)
}

func TestASendToABrokerThatBeginsLateTakesASecondToken(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var (
			late   LateSends
			bucket limiter.Local
		)
		late.Begin(3, time.Now().Add(-10*time.Millisecond))
		late.Begin(4, time.Now().Add(-100*time.Millisecond))
		grant, err := late.Take(t.Context(), &bucket, limiter.Limit{Rate: 1, Burst: 10}, 10)
		require.NoError(t, err)
		require.Equal(t, 6, grant.Tokens)
	})
}
