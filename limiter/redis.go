package limiter

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/conf"
	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
)

//go:embed strict.lua
var strictSource string

// builtInScript is the stock bucket, and around it what keeps a strict limit.
var builtInScript = lastsecond.Lua + "local function take_from_bucket(ARGV)\n" + conf.RedisScript() + "\nend\n" + strictSource

// RedisOptions describes a bucket in Redis.
type RedisOptions struct {
	// Key is the Redis key of the hash that holds the bucket.
	Key string
	// Script replaces the built-in Lua script. conf/redis_rate_limiter.lua states the contract.
	Script string
	// Argument, unless empty, is passed to the script as ARGV[7].
	Argument string
	// KeepsPeak says that Script keeps a strict limit's Peak, which it gets as ARGV[8]. Any other script is given the
	// limit's Bucket.
	KeepsPeak bool
	// CheckTimeout bounds one Take. The default is 100 ms.
	CheckTimeout time.Duration
	// LoadTimeout bounds connecting and loading the script. The default is 1 s.
	LoadTimeout time.Duration
	// Takers is the number of callers that share the bucket, each through its own Redis value from NewRedis.
	// With two or more, the caller that has gone longest without a token is told to ask first.
	Takers int
}

// Redis is a token bucket that workers share. One Take is one round trip, however many tokens it wants.
type Redis struct {
	client  redis.Scripter
	script  *redis.Script
	options RedisOptions

	grantedAt atomic.Int64 // when this caller last got a token, in Unix nanoseconds

	// outage is set while Redis is known to fail. Take then fails at once, so that a fallback is
	// not slowed to one call per timeout.
	outage   atomic.Pointer[error]
	life     context.Context
	end      context.CancelFunc
	watchers sync.WaitGroup
}

const redisRetryPeriod = 100 * time.Millisecond

// NewRedis loads the script and returns the bucket, which must be closed. If Redis cannot be reached,
// Take fails until it can. The client must honour its context's deadline. With a Redis Cluster, only
// the shard that holds the key needs to be up.
func NewRedis(ctx context.Context, client redis.Scripter, options RedisOptions) *Redis {
	options.CheckTimeout = cmp.Or(options.CheckTimeout, 100*time.Millisecond)
	options.LoadTimeout = cmp.Or(options.LoadTimeout, time.Second)
	if options.Script == "" || options.Script == conf.RedisScript() {
		options.Script = builtInScript
		options.KeepsPeak = true
	}
	b := &Redis{client: client, script: redis.NewScript(options.Script), options: options}
	b.life, b.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := b.load(ctx, options.LoadTimeout); err != nil {
		b.beginOutage(err)
	}
	return b
}

// Take implements Limiter.
func (b *Redis) Take(ctx context.Context, limit Limit, want int) (Grant, error) {
	if err := b.outage.Load(); err != nil {
		return Grant{RetryAfter: redisRetryPeriod}, *err
	}
	asked := time.Now()
	deadline := asked.Add(b.options.CheckTimeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	if !b.options.KeepsPeak {
		limit = limit.Bucket()
	}
	answer, err := readAnswer(b.script.Run(ctx, b.client, []string{b.options.Key}, b.arguments(limit, want, asked)...))
	if err != nil {
		err = fmt.Errorf("run the limiter script: %w", err)
		b.beginOutage(err)
		return Grant{RetryAfter: redisRetryPeriod}, err
	}
	if time.Now().After(deadline) {
		// The process was frozen while the answer was on its way. The bucket has refilled since then, so using
		// these tokens as well would exceed the limit.
		return Grant{}, nil
	}
	grant := Grant{Tokens: min(max(answer.granted, 0), want)}
	if grant.Tokens > 0 {
		b.grantedAt.Store(asked.UnixNano())
	}
	switch {
	case answer.wait > 0:
		// The next request will take as long to reach Redis as this one did, so the wait counts from when this one was sent.
		next := asked.Add(answer.wait)
		grant.RetryAfter = max(time.Until(next)+b.fairnessDelay(limit, next), limit.minWait())
	case grant.Tokens == 0:
		// The script gave no wait. Asking several times per token keeps the pace even, and gives every caller a chance.
		grant.RetryAfter = min(max(limit.timeFor(1.0/16), limit.minWait()), 250*time.Millisecond)
	}
	return grant, nil
}

// arguments returns the script's ARGV.
func (b *Redis) arguments(limit Limit, want int, asked time.Time) []any {
	// A bucket that Redis has deleted comes back full, so it must live at least as long as it takes to fill.
	ttl := max(3600, int64(math.Ceil(limit.Burst/limit.Rate)))
	args := []any{limit.Burst, limit.Rate, asked.UnixMilli(), ttl, want, "wait"}
	if b.options.Argument != "" || limit.Strict {
		args = append(args, b.options.Argument)
	}
	if limit.Strict {
		args = append(args, limit.Peak())
	}
	return args
}

// fairnessDelay returns an extra wait that lets other callers ask first for the token that is due at next. For the
// caller that got the last token, it is an eighth of the time between tokens. It falls to zero for a caller that
// has waited while every other caller could get one.
func (b *Redis) fairnessDelay(limit Limit, next time.Time) time.Duration {
	takers := float64(b.options.Takers)
	if takers < 2 {
		return 0
	}
	tokensSince := next.Sub(time.Unix(0, b.grantedAt.Load())).Seconds() * limit.Rate
	longest := limit.timeFor(1.0 / 8)
	if limit.Strict {
		longest = min(longest, strictDelay)
	}
	return time.Duration(min(max(takers-tokensSince, 0)/(takers-1), 1) * float64(longest))
}

type scriptAnswer struct {
	granted int
	wait    time.Duration // zero if there are more tokens, or the script does not say
}

func readAnswer(cmd *redis.Cmd) (scriptAnswer, error) {
	if pair, err := cmd.Int64Slice(); err == nil && len(pair) == 2 {
		const longest = time.Hour // A longer wait could overflow.
		return scriptAnswer{int(pair[0]), time.Duration(min(pair[1], longest.Microseconds())) * time.Microsecond}, nil
	}
	granted, err := cmd.Int()
	return scriptAnswer{granted: granted}, err
}

// Close stops the background retries that run during an outage. It leaves the client open.
func (b *Redis) Close() error {
	b.end()
	b.watchers.Wait()
	return nil
}

func (b *Redis) load(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	if cluster, ok := b.client.(clusterClient); ok {
		err = b.loadIntoShard(ctx, cluster)
	} else {
		err = b.script.Load(ctx, b.client).Err()
	}
	if err != nil {
		return fmt.Errorf("load the limiter script: %w", err)
	}
	return nil
}

// clusterClient is the part of redis.ClusterClient that finds a key's shard.
type clusterClient interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
}

// loadIntoShard loads the script into the key's shard only. A cluster's client would send SCRIPT LOAD to every
// node, and fail if any is down.
func (b *Redis) loadIntoShard(ctx context.Context, cluster clusterClient) error {
	master, err := cluster.MasterForKey(ctx, b.options.Key)
	if err != nil {
		return err
	}
	err = b.script.Load(ctx, master).Err()
	if err != nil {
		cluster.ReloadState(ctx) // A replica may have taken over.
	}
	return err
}

// beginOutage makes Take fail at once, and retries in the background until Redis answers in time again.
func (b *Redis) beginOutage(cause error) {
	if !b.outage.CompareAndSwap(nil, &cause) {
		return
	}
	b.watchers.Go(func() {
		for {
			select {
			case <-b.life.Done():
				return
			case <-time.After(redisRetryPeriod):
			}
			err := b.load(b.life, b.options.LoadTimeout)
			if err == nil {
				// Redis must also answer within Take's shorter timeout. Otherwise each Take would stall its caller and fail.
				err = b.load(b.life, b.options.CheckTimeout)
			}
			if err == nil {
				b.outage.Store(nil)
				return
			}
			b.outage.Store(&err)
		}
	})
}
