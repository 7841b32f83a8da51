package limiter_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/conf"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// traffic is what lanes with a backlog do to a target, on the test's clock.
type traffic struct {
	// lateness is the most that a lane oversleeps. Every 200th time it oversleeps by stall as well.
	lateness, stall time.Duration
	// jitter is the most that one message takes longer to arrive than another.
	jitter time.Duration
}

// requireKept checks that the target counts no more than the rate in any second, and 97% of it on average.
func (tr traffic) requireKept(t *testing.T, limit limiter.Limit, lanes ...limiter.Limiter) {
	t.Helper()
	var (
		length   = max(6*time.Second, time.Duration(200/limit.Rate*float64(time.Second)))
		end      = time.Now().Add(length)
		arrivals = make([][]time.Time, len(lanes))
		running  sync.WaitGroup
	)
	for i, lane := range lanes {
		running.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 20))
			upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d) + 1)) }
			for time.Now().Before(end) {
				grant, err := lane.Take(t.Context(), limit, 4096)
				if err != nil {
					t.Error(err)
					return
				}
				for range grant.Tokens {
					arrivals[i] = append(arrivals[i], time.Now().Add(upTo(tr.jitter)))
				}
				time.Sleep(grant.RetryAfter + upTo(tr.lateness))
				if random.IntN(200) == 0 {
					time.Sleep(tr.stall)
				}
			}
		})
	}
	running.Wait()
	all := slices.SortedFunc(slices.Values(slices.Concat(arrivals...)), time.Time.Compare)
	require.LessOrEqual(t, judge.Busiest(all, time.Second), int(math.Ceil(limit.Rate)), "the worst second")
	require.GreaterOrEqual(t, float64(len(all)), 0.97*limit.Rate*length.Seconds())
	require.LessOrEqual(t, float64(len(all)), float64(len(lanes))*limit.Burst+limit.Rate*length.Seconds())
	for i := range lanes {
		require.Greater(t, len(arrivals[i]), len(all)/len(lanes)/3, "lane %d is starved", i)
	}
}

var (
	strictRates = []float64{0.2, 1, 2.5, 4, 7, 40, 1000, 30_000}
	busyMachine = traffic{lateness: 2 * time.Millisecond, stall: 30 * time.Millisecond, jitter: 19 * time.Millisecond}
)

func TestAStrictLimitIsKeptAndReachedByLocalLanes(t *testing.T) {
	for _, rate := range strictRates {
		for _, lanes := range []int{1, 3, 8} {
			t.Run(fmt.Sprint(rate, " in ", lanes), func(t *testing.T) {
				fakeclock.Test(t, func(t *testing.T) {
					var all []limiter.Limiter
					for i := range lanes {
						all = append(all, limiter.Lane(new(limiter.Local), i, lanes))
					}
					tr := busyMachine
					if math.Ceil(rate) < float64(lanes) {
						tr.stall = 0 // A lane that misses its turn loses it.
					}
					tr.requireKept(t, limiter.PerSecond(rate), all...)
				})
			})
		}
	}
}

// onTestClock gives a real Redis's scripts the test's clock.
type onTestClock struct {
	redis.Scripter
	script *redis.Script
}

func (c *onTestClock) ScriptLoad(ctx context.Context, source string) *redis.StringCmd {
	c.script = redis.NewScript("local NOW = table.remove(ARGV)\n" + strings.ReplaceAll(source, "redis.call('TIME')", "{0, NOW}"))
	return c.Scripter.ScriptLoad(ctx, source)
}

func (c *onTestClock) EvalSha(ctx context.Context, _ string, keys []string, args ...any) *redis.Cmd {
	return c.script.Run(ctx, c.Scripter, keys, append(args, time.Now().UnixMicro())...)
}

func lanesInRedis(t *testing.T, address, script string, lanes int) (all []limiter.Limiter) {
	client := redis.NewClient(&redis.Options{Addr: address})
	t.Cleanup(func() { _ = client.Close() })
	for range lanes {
		options := limiter.RedisOptions{Key: t.Name(), Script: script, Takers: lanes}
		bucket := limiter.NewRedis(t.Context(), &onTestClock{Scripter: client}, options)
		t.Cleanup(func() { _ = bucket.Close() })
		all = append(all, bucket)
	}
	return all
}

func TestAStrictLimitIsKeptAndReachedInRedis(t *testing.T) {
	server := testenv.StartRedis(t)
	for _, rate := range []float64{0.2, 2.5, 4, 40, 30_000} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			fakeclock.Test(t, func(t *testing.T) {
				busyMachine.requireKept(t, limiter.PerSecond(rate), lanesInRedis(t, server.Address, "", 3)...)
			})
			require.Less(t, server.Client(t).HLen(t.Context(), t.Name()).Val(), int64(1000), "old entries are removed")
		})
	}
	t.Run("only one lane has messages", func(t *testing.T) {
		fakeclock.Test(t, func(t *testing.T) {
			busyMachine.requireKept(t, limiter.PerSecond(4), lanesInRedis(t, server.Address, "", 3)[0])
		})
	})
}

func TestACustomScriptKeepsAStrictLimitToo(t *testing.T) {
	server := testenv.StartRedis(t)
	for _, rate := range []float64{0.2, 4, 40, 1000} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			fakeclock.Test(t, func(t *testing.T) {
				calm := traffic{lateness: 2 * time.Millisecond, jitter: 9 * time.Millisecond}
				calm.requireKept(t, limiter.PerSecond(rate), lanesInRedis(t, server.Address, conf.RedisScript()+"-- edited", 1)...)
			})
		})
	}
}

func TestAStrictLimitBoundsALargeBurst(t *testing.T) {
	embedded, _ := newRedis(t, miniredis.RunT(t).Addr(), limiter.RedisOptions{Key: "k"})
	for _, bucket := range []limiter.Limiter{new(limiter.Local), embedded} {
		grant, err := bucket.Take(t.Context(), limiter.Limit{Rate: 5, Burst: 50, Strict: true}, 50)
		require.NoError(t, err)
		require.Equal(t, 5, grant.Tokens)
		require.Greater(t, grant.RetryAfter, time.Duration(0))
	}
}

func TestALoweredLimitKeepsItsPeakAndDoesNotStall(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var bucket limiter.Local
		full := limiter.Limit{Rate: 100, Burst: 100, Strict: true}
		require.Equal(t, 90, take(t, &bucket, full, 90))
		require.Equal(t, 10, take(t, &bucket, full.Lowered(20, 20), 20))
	})
}
