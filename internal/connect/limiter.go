package connect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Limiter makes the limiter of a lane's window, which is nil if the window is unlimited. The lane calls
// release when it ends.
func (c *Connector) Limiter(ctx context.Context, lane driver.Lane) (l limiter.Limiter, release func(), err error) {
	w := lane.Config.Window(lane.Window)
	switch {
	case w.Limiter == nil:
		return nil, func() {}, nil
	case w.LimiterType == config.LimiterLocal:
		l, release = c.local(lane), func() {}
	case w.LimiterType == config.LimiterRedis:
		l, release, err = c.redis(ctx, lane, w.Limiter.Redis)
	default:
		l, release, err = c.plugin(ctx, lane, w)
	}
	if err != nil {
		return nil, nil, err
	}
	buckets := 1
	if w.LimiterType == config.LimiterLocal || w.Limiter.OnError == config.OnErrorLocal {
		buckets = lane.Config.Lanes
	}
	limit := w.Limiter.Limit
	if c.Plugins.Catalog().Target(lane.Config).BatchSize > 0 {
		limit.Burst = limit.Rate + 1 // A second's tokens may have gone in one batch.
	}
	return c.afterHandover(l, lane.Config.Name, limit.Handover(buckets)), release, nil
}

// plugin opens a plug-in's limiter. It is taken to be a token bucket, which knows nothing of strict limits.
func (c *Connector) plugin(ctx context.Context, lane driver.Lane, w *config.Window) (limiter.Limiter, func(), error) {
	t, known := c.Plugins.Limiters[w.LimiterType]
	if !known {
		return nil, nil, fmt.Errorf("this worker's build has no limiter type %q", w.LimiterType)
	}
	l, err := t.Open(ctx, lane, c.Secrets, w.Limiter.Options)
	asBucket := func(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
		return l.Take(ctx, limit.Bucket(), want)
	}
	return limiter.Func(asBucket), func() {
		if closer, ok := l.(io.Closer); ok {
			_ = closer.Close()
		}
	}, err
}

// laneBucket identifies the local token bucket of one lane in one window.
type laneBucket struct {
	scheduler, window string
	lane              int
}

// local returns a limiter that gives a lane its share of the limit. The connector keeps the bucket, so that restarting
// the lane on this worker does not refill it.
func (c *Connector) local(lane driver.Lane) limiter.Limiter {
	key := laneBucket{lane.Config.Name, lane.Window, lane.Index}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buckets[key] == nil {
		c.buckets[key] = new(limiter.Local)
	}
	return limiter.Lane(c.buckets[key], lane.Index, lane.Config.Lanes)
}

// keyEscaper escapes the colons in a window's id. The last colon of a bucket's key is then always the one after the
// scheduler's name, so two windows cannot have the same key.
var keyEscaper = strings.NewReplacer("%", "%25", ":", "%3A")

// BucketKey returns the Redis key of the token bucket for a lane's window.
func (c *Connector) BucketKey(lane driver.Lane) string {
	return c.Redis.KeyPrefix + lane.Config.Name + ":" + keyEscaper.Replace(lane.Window)
}

func (c *Connector) redis(ctx context.Context, lane driver.Lane, settings config.Redis) (limiter.Limiter, func(), error) {
	client, err := c.RedisClient(lane.Config, config.RedisOwner(lane.Window))
	if err != nil {
		return nil, nil, err
	}
	shared := limiter.NewRedis(ctx, client, limiter.RedisOptions{
		Key:         c.BucketKey(lane),
		Script:      cmp.Or(settings.Script, c.Redis.Script),
		LoadTimeout: c.Redis.LoadTimeout, CheckTimeout: c.Redis.CheckTimeout, Takers: lane.Config.Lanes,
	})
	release := func() {
		_ = shared.Close()
		_ = client.Close()
	}
	var fallback limiter.Limiter
	switch settings.OnError {
	case config.OnErrorLocal:
		fallback = c.local(lane)
	case config.OnErrorAllow:
		fallback = limiter.Func(func(_ context.Context, _ limiter.Limit, want int) (limiter.Grant, error) {
			return limiter.Grant{Tokens: want}, nil
		})
	case config.OnErrorHold:
	}
	return &withFallback{
		shared: shared, fallback: fallback, onError: settings.OnError, address: cmp.Or(settings.Address, c.Redis.Address),
	}, release, nil
}

// withFallback does what on_error says while Redis fails.
type withFallback struct {
	shared limiter.Limiter
	// fallback is nil if nothing may be sent then.
	fallback limiter.Limiter
	onError  config.OnError
	address  string
}

func (f *withFallback) Take(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
	grant, err := f.shared.Take(ctx, limit, want)
	if err == nil {
		if f.fallback != nil {
			// Take the same tokens from the fallback's bucket. Otherwise it would be full when Redis fails, and allow an
			// extra burst.
			_, _ = f.fallback.Take(ctx, limit, grant.Tokens)
		}
		return grant, nil
	}
	if f.fallback != nil {
		grant, _ = f.fallback.Take(ctx, limit, want)
	}
	return grant, fmt.Errorf("Redis at %s (on_error: %s): %w", f.address, f.onError, err) //nolint:staticcheck // Redis is a proper noun.
}
