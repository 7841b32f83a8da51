// Package limiter decides how many messages may be sent now. It has token buckets in memory and in
// Redis, and the interface that a plug-in implements.
package limiter

import (
	"context"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
)

// Limit allows at most Burst + Rate × T messages in any T seconds.
type Limit struct {
	Rate  float64 `json:"rate"`
	Burst float64 `json:"burst"`
	// Strict also allows at most Rate messages, rounded up, in any one second. Local and Redis keep that.
	Strict bool `json:"strict,omitempty"`

	// peak replaces Rate as the most in a second, unless it is 0.
	peak int
}

// Share divides the limit evenly among n callers that each have their own bucket. The burst is never less than 1.
// A strict limit's Peak is rounded up for each caller; Lane divides it exactly.
func (l Limit) Share(n int) Limit {
	return Limit{Rate: l.Rate / float64(n), Burst: max(l.Burst/float64(n), 1), Strict: l.Strict, peak: (l.peak + n - 1) / n}
}

// timeFor returns how long a bucket takes to gain that many tokens.
func (l Limit) timeFor(tokens float64) time.Duration {
	return time.Duration(tokens / l.Rate * float64(time.Second))
}

// strictDelay is the longest that a caller is kept from a token under a strict limit, to save calls or to be fair. Such
// a delay is not made up for, because the token then also stops counting that much later.
const strictDelay = 4 * time.Millisecond

// minWait returns the shortest useful wait for an empty bucket. At a high rate, tokens build up during this wait,
// so one call takes many. The wait is too short for the bucket to overflow, which would lower the rate.
func (l Limit) minWait() time.Duration {
	longest := 10 * time.Millisecond
	if l.Strict {
		longest = strictDelay
	}
	return min(longest, l.timeFor((l.Burst-1)/4))
}

// Grant is a Limiter's answer.
type Grant struct {
	// Tokens is the number of messages that may be sent. They must be sent right away.
	Tokens int
	// RetryAfter is how long the caller should wait before it asks again.
	RetryAfter time.Duration
}

// Limiter is one bucket of tokens.
type Limiter interface {
	// Take removes up to want tokens, and does not wait for any. The limit is passed with each call because
	// it can change during the life of the bucket. A Limiter that has failed but has a fallback returns
	// both the fallback's grant and the error.
	Take(ctx context.Context, limit Limit, want int) (Grant, error)
}

// Func adapts a function to the Limiter interface.
type Func func(ctx context.Context, limit Limit, want int) (Grant, error)

// Take calls f.
func (f Func) Take(ctx context.Context, limit Limit, want int) (Grant, error) {
	return f(ctx, limit, want)
}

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
