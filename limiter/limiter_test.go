package limiter_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

func ExampleLocal() {
	var bucket limiter.Local
	limit := limiter.Limit{Rate: 0.1, Burst: 5}
	first, _ := bucket.Take(context.Background(), limit, 3)
	second, _ := bucket.Take(context.Background(), limit, 3)
	fmt.Println(first.Tokens, second.Tokens)
	// Output: 3 2
}

func newRedis(t *testing.T, address string, options limiter.RedisOptions) (*limiter.Redis, *redis.Client) {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: address, ContextTimeoutEnabled: true})
	options.CheckTimeout, options.LoadTimeout = testenv.Patience, testenv.Patience
	bucket := limiter.NewRedis(t.Context(), client, options)
	t.Cleanup(func() {
		_ = bucket.Close()
		_ = client.Close()
	})
	return bucket, client
}

func take(t *testing.T, l limiter.Limiter, limit limiter.Limit, want int) int {
	t.Helper()
	grant, err := l.Take(t.Context(), limit, want)
	require.NoError(t, err)
	return grant.Tokens
}

// Every bucket passes this, the demo's in-memory Redis too.
func TestConformance(t *testing.T) {
	for name, newBucket := range map[string]func(*testing.T) limiter.Limiter{
		"local": func(*testing.T) limiter.Limiter { return new(limiter.Local) },
		"embedded Redis": func(t *testing.T) limiter.Limiter {
			bucket, _ := newRedis(t, miniredis.RunT(t).Addr(), limiter.RedisOptions{Key: "k"})
			return bucket
		},
		"real Redis": func(t *testing.T) limiter.Limiter {
			bucket, _ := newRedis(t, testenv.StartRedis(t).Address, limiter.RedisOptions{Key: "k"})
			return bucket
		},
	} {
		t.Run(name+"/starts full, and a new limit does not refill it", func(t *testing.T) {
			bucket, slow := newBucket(t), limiter.Limit{Rate: 0.001, Burst: 10}
			require.Equal(t, 4, take(t, bucket, slow, 4))
			require.Equal(t, 6, take(t, bucket, slow, 100))
			time.Sleep(20 * time.Millisecond)
			require.Zero(t, take(t, bucket, limiter.Limit{Rate: 1e6, Burst: 1e6}, 100))
		})
		t.Run(name+"/a smaller burst holds at once", func(t *testing.T) {
			bucket := newBucket(t)
			take(t, bucket, limiter.Limit{Rate: 0.001, Burst: 100}, 1)
			require.Equal(t, 2, take(t, bucket, limiter.Limit{Rate: 0.001, Burst: 2}, 100))
		})
		t.Run(name+"/concurrent takers keep the bound", func(t *testing.T) {
			var (
				bucket, limit = newBucket(t), limiter.Limit{Rate: 500, Burst: 20}
				began         = time.Now()
				granted       atomic.Int64
				takers        sync.WaitGroup
			)
			for range 4 {
				takers.Go(func() {
					for granted.Load() < 200 {
						grant, _ := bucket.Take(t.Context(), limit, 7)
						granted.Add(int64(grant.Tokens))
						time.Sleep(grant.RetryAfter)
					}
				})
			}
			takers.Wait()
			require.LessOrEqual(t, float64(granted.Load()), limit.Burst+limit.Rate*time.Since(began).Seconds())
		})
	}
}

func TestFollowingRetryAfterReachesTheRate(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		fakeclock.Test(t, func(t *testing.T) {
			limit := limiter.Limit{Rate: 0.1 + random.Float64()*random.Float64()*3000, Burst: 1 + float64(random.IntN(3))*random.Float64()*50}
			var (
				bucket  limiter.Local
				granted int
			)
			for began := time.Now(); time.Since(began) < 5*time.Second; {
				grant, _ := bucket.Take(t.Context(), limit, 1+random.IntN(64))
				granted += grant.Tokens
				require.LessOrEqual(t, float64(granted), limit.Burst+limit.Rate*time.Since(began).Seconds()+1e-6)
				time.Sleep(grant.RetryAfter)
			}
			require.Greater(t, float64(granted), limit.Rate*5*0.997-1, "%v", limit)
		})
	}
}

func TestRedisTakesManyTokensInOneCall(t *testing.T) {
	bucket, client := newRedis(t, testenv.StartRedis(t).Address, limiter.RedisOptions{Key: "nightly:1"})
	require.Equal(t, 500, take(t, bucket, limiter.Limit{Rate: 0.1, Burst: 1000}, 500))
	require.Contains(t, client.Info(t.Context(), "commandstats").Val(), "cmdstat_evalsha:calls=1,")
	require.Equal(t, "500.000000000", client.HGet(t.Context(), "nightly:1", "tokens").Val())
	require.Greater(t, client.TTL(t.Context(), "nightly:1").Val(), 9000*time.Second, "it must not expire before it would be full")

	require.NoError(t, client.ScriptFlush(t.Context()).Err())
	require.Equal(t, 500, take(t, bucket, limiter.Limit{Rate: 0.001, Burst: 1000}, 500))
}

func TestRedisReadsAStoredBucket(t *testing.T) {
	bucket, client := newRedis(t, testenv.StartRedis(t).Address, limiter.RedisOptions{Key: "k"})
	for _, stored := range [][]string{
		{"tokens", "3.5", "last_refill_ms", fmt.Sprint(time.Now().UnixMilli())}, // BufferBridge MQ's
		{"tokens", "3.500000000", "last_refill_ms", fmt.Sprint(time.Now().UnixMilli(), ".250"), "rate", "0.001"},
	} {
		require.NoError(t, client.HSet(t.Context(), "k", stored).Err())
		require.Equal(t, 3, take(t, bucket, limiter.Limit{Rate: 0.001, Burst: 10}, 10))
	}
}

func TestAScriptThatGrantsOneTokenACall(t *testing.T) {
	const script = `
		redis.call('SET', 'arguments', table.concat(ARGV, ' '))
		return redis.call('INCR', KEYS[1]) <= tonumber(ARGV[1]) and 1 or 0`
	bucket, client := newRedis(t, testenv.StartRedis(t).Address, limiter.RedisOptions{Key: "k", Script: script})
	limit := limiter.Limit{Rate: 0.5, Burst: 2}
	for _, want := range []limiter.Grant{{Tokens: 1}, {Tokens: 1}, {RetryAfter: 125 * time.Millisecond}} {
		grant, err := bucket.Take(t.Context(), limit, 9)
		require.NoError(t, err)
		require.Equal(t, want, grant)
	}
	require.Regexp(t, `^2 0.5 \d{13} 3600 9 wait$`, client.Get(t.Context(), "arguments").Val())
}

func TestARedisThatConnectsButIsTooSlowStaysDown(t *testing.T) {
	relay := testenv.StartRelay(t, miniredis.RunT(t).Addr())
	relay.Set(testenv.Fault{Delay: 60 * time.Millisecond})
	client := redis.NewClient(&redis.Options{Addr: relay.Address, ContextTimeoutEnabled: true, MaxRetries: -1})
	defer client.Close()
	counted := &scripter{Scripter: client}
	bucket := limiter.NewRedis(t.Context(), counted, limiter.RedisOptions{Key: "k", CheckTimeout: 20 * time.Millisecond, LoadTimeout: testenv.Patience})
	defer bucket.Close()
	for range 150 {
		_, err := bucket.Take(t.Context(), limiter.Limit{Rate: 1, Burst: 1}, 1)
		require.Error(t, err)
		time.Sleep(10 * time.Millisecond)
	}
	require.Equal(t, 1, counted.runs, "each run makes its caller wait")
}

func TestTokensThatAreReadTooLateAreVoid(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer client.Close()
	frozen := &scripter{Scripter: client, freeze: 100 * time.Millisecond}
	bucket := limiter.NewRedis(t.Context(), frozen, limiter.RedisOptions{Key: "k", CheckTimeout: 50 * time.Millisecond, LoadTimeout: testenv.Patience})
	defer bucket.Close()
	require.Zero(t, take(t, bucket, limiter.Limit{Rate: 1, Burst: 5}, 5))
}

// scripter counts the runs of a script, and can stall between an answer and its reading.
type scripter struct {
	redis.Scripter
	freeze time.Duration
	runs   int
}

func (s *scripter) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	s.runs++
	if s.freeze > 0 {
		ctx = context.WithoutCancel(ctx)
		defer time.Sleep(s.freeze)
	}
	return s.Scripter.EvalSha(ctx, sha, keys, args...)
}

func TestTheTakerThatHasWaitedLongestAsksFirst(t *testing.T) {
	address, limit := miniredis.RunT(t).Addr(), limiter.Limit{Rate: 0.001, Burst: 1}
	retryAfter := func(takers, tokens int) time.Duration {
		bucket, _ := newRedis(t, address, limiter.RedisOptions{Key: fmt.Sprint(takers), Takers: takers})
		grant, err := bucket.Take(t.Context(), limit, 1)
		require.NoError(t, err)
		require.Equal(t, tokens, grant.Tokens)
		return grant.RetryAfter
	}
	require.InDelta(t, 1000, retryAfter(1, 1).Seconds(), 30, "alone, it asks when the token is there")
	require.InDelta(t, 1125, retryAfter(3, 1).Seconds(), 30)
	require.InDelta(t, 1000, retryAfter(3, 0).Seconds(), 30)
}
