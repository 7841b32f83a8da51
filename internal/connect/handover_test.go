package connect

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// sender takes every token that it can get, and notes when.
type sender struct {
	limit limiter.Limit
	mu    sync.Mutex
	sends []time.Time
}

func (s *sender) runFor(ctx context.Context, length time.Duration, l limiter.Limiter) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		grant, _ := l.Take(ctx, s.limit, 4096)
		s.mu.Lock()
		s.sends = append(s.sends, slices.Repeat([]time.Time{time.Now()}, grant.Tokens)...)
		s.mu.Unlock()
		time.Sleep(min(grant.RetryAfter, time.Until(end)))
	}
}

// runWindow runs a window's local lanes on a worker.
func (s *sender) runWindow(t *testing.T, worker *Connector, id string, lanes int, length time.Duration) {
	w := config.Window{ID: id, LimiterType: config.LimiterLocal, Limiter: &config.Limiter{Limit: s.limit}}
	scheduler := &config.Scheduler{Name: "s", Lanes: lanes, Windows: []config.Window{w}}
	var running sync.WaitGroup
	for i := range lanes {
		l, _, err := worker.Limiter(t.Context(), driver.Lane{Config: scheduler, Window: id, Index: i})
		require.NoError(t, err)
		running.Go(func() { s.runFor(t.Context(), length, l) })
	}
	running.Wait()
}

func (s *sender) requireKept(t *testing.T, atLeastSeconds float64) {
	t.Helper()
	require.LessOrEqual(t, judge.Busiest(s.sends, time.Second), int(math.Ceil(s.limit.Rate)))
	require.GreaterOrEqual(t, float64(len(s.sends)), atLeastSeconds*s.limit.Rate)
}

func TestAStrictLimitHoldsAcrossWindowsReloadsAndWorkers(t *testing.T) {
	for _, rate := range []float64{0.5, 1, 4, 40, 5000} {
		for _, embedded := range []bool{true, false} {
			t.Run(fmt.Sprint(rate, " embedded ", embedded), func(t *testing.T) {
				fakeclock.Test(t, func(t *testing.T) {
					const length = 10200 * time.Millisecond
					s, worker := &sender{limit: limiter.PerSecond(rate)}, New(Options{Embedded: embedded})
					s.runWindow(t, worker, "morning", 1, length)
					s.runWindow(t, worker, "noon", 1, length)
					s.runWindow(t, worker, "noon", 1, length)
					s.runWindow(t, worker, "noon", 3, length)
					s.runWindow(t, New(Options{Embedded: embedded}), "noon", 3, length)
					s.requireKept(t, 45)
				})
			})
		}
	}
}

func TestTheOnlyWorkerOpensAWindowWithoutAHandover(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		s, worker := &sender{limit: limiter.PerSecond(4)}, New(Options{Embedded: true})
		time.Sleep(time.Second)
		opens := time.Now()
		s.runWindow(t, worker, "night", 1, time.Second)
		require.Equal(t, opens, s.sends[0])
	})
}

func TestAStrictLimitHoldsWhenRedisFailsAndComesBackEmpty(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var before, after limiter.Local
		began := time.Now()
		redis := limiter.Func(func(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
			switch since := time.Since(began); {
			case since < 3*time.Second:
				return before.Take(ctx, limit, want)
			case since < 6*time.Second:
				return limiter.Grant{}, errors.New("down")
			default:
				return after.Take(ctx, limit, want)
			}
		})
		s := &sender{limit: limiter.PerSecond(40)}
		l := New(Options{}).afterHandover(&withFallback{shared: redis, fallback: new(limiter.Local)}, "s", s.limit.Handover(1))
		s.runFor(t.Context(), 9*time.Second, l)
		s.requireKept(t, 8)
	})
}
