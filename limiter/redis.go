package limiter

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/conf"
)

// RedisOptions describes a bucket in Redis.
type RedisOptions struct {
	// Key names the bucket's hash.
	Key string
	// Script replaces the stock Lua script. conf/redis_rate_limiter.lua states the contract.
	Script string
	// CheckTimeout bounds one Take. The default is 100 ms.
	CheckTimeout time.Duration
	// LoadTimeout bounds connecting and loading the script. The default is 1 s.
	LoadTimeout time.Duration
}

// Redis is a token bucket that workers share. One Take is one round trip, however many tokens it wants.
type Redis struct {
	client  redis.Scripter
	script  *redis.Script
	options RedisOptions

	// outage is set while Redis is known to fail. Take then fails at once, so that a fallback does
	// not crawl at one call per timeout.
	outage   atomic.Pointer[error]
	life     context.Context
	end      context.CancelFunc
	watchers sync.WaitGroup
}

const redisRetryPeriod = 100 * time.Millisecond

// NewRedis loads the script and returns the bucket, which must be closed. If Redis cannot be reached,
// Take fails until it can. The client must honour its context's deadline.
func NewRedis(ctx context.Context, client redis.Scripter, options RedisOptions) *Redis {
	options.CheckTimeout = cmp.Or(options.CheckTimeout, 100*time.Millisecond)
	options.LoadTimeout = cmp.Or(options.LoadTimeout, time.Second)
	b := &Redis{client: client, script: redis.NewScript(cmp.Or(options.Script, conf.RedisScript())), options: options}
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
	deadline := time.Now().Add(b.options.CheckTimeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	// An expired bucket comes back full, so it must live at least as long as it takes to fill.
	ttl := max(3600, int64(math.Ceil(limit.Burst/limit.Rate)))
	granted, err := b.script.Run(ctx, b.client, []string{b.options.Key},
		limit.Burst, limit.Rate, time.Now().UnixMilli(), ttl, want).Int()
	if err != nil {
		err = fmt.Errorf("run the limiter script: %w", err)
		b.beginOutage(err)
		return Grant{RetryAfter: redisRetryPeriod}, err
	}
	if time.Now().After(deadline) {
		// The process was frozen while the answer came. These tokens would add to those earned since.
		return Grant{}, nil
	}
	granted = min(max(granted, 0), want)
	return Grant{Tokens: granted, RetryAfter: b.retryAfter(limit, want, granted)}, nil
}

// retryAfter estimates, since a script tells only how much it granted.
func (b *Redis) retryAfter(limit Limit, want, granted int) time.Duration {
	switch {
	case granted == want:
		return 0
	case granted > 0 && b.options.Script != "":
		return 0 // It may be a script that grants one token a call.
	default:
		// Several tries a token keep the pace even, and give every lane a turn.
		return min(max(limit.timeFor(1.0/16), limit.stride()), 250*time.Millisecond)
	}
}

// Close ends the watch for Redis's return. It leaves the client open.
func (b *Redis) Close() error {
	b.end()
	b.watchers.Wait()
	return nil
}

func (b *Redis) load(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := b.script.Load(ctx, b.client).Err(); err != nil {
		return fmt.Errorf("load the limiter script: %w", err)
	}
	return nil
}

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
				// A Redis that is too slow for Take is not back, and each try would stall its caller.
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
