package limiter

import (
	"context"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
)

// Local is a token bucket in memory. The zero value is a full bucket, safe for concurrent use.
type Local struct {
	mu     sync.Mutex
	tokens float64
	rate   float64
	at     time.Time // when tokens was last brought up to date
	recent lastsecond.Log
}

// Take implements Limiter. It never fails.
func (b *Local) Take(_ context.Context, limit Limit, want int) (Grant, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	now := time.Now()
	if b.at.IsZero() {
		b.tokens = limit.Burst
	} else {
		// The time since the last call earns tokens at the previous rate, so raising the rate does not refill the bucket.
		b.tokens = min(b.tokens+now.Sub(b.at).Seconds()*b.rate, limit.Burst)
	}
	b.at = now
	b.rate = limit.Rate

	grant := Grant{Tokens: min(want, int(b.tokens))}
	if limit.Strict {
		grant.Tokens = min(grant.Tokens, b.recent.Room(limit.Peak(), now))
		b.recent.Add(grant.Tokens, now)
		grant.RetryAfter = b.recent.Wait(limit.Peak(), now)
	}
	b.tokens -= float64(grant.Tokens)
	if b.tokens < 1 {
		// The extra nanosecond makes up for rounding down, which would leave the token just short.
		grant.RetryAfter = max(grant.RetryAfter, limit.timeFor(1-b.tokens)+time.Nanosecond)
	}
	if grant.RetryAfter > 0 {
		grant.RetryAfter = max(grant.RetryAfter, limit.minWait())
	}
	return grant, nil
}
