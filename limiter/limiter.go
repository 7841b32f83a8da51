// Package limiter decides how many messages may be sent now. It has token buckets in memory and in
// Redis, and the interface that a plug-in implements.
package limiter

import (
	"context"
	"time"
)

// Limit allows at most Burst + Rate × T messages in any T seconds.
type Limit struct {
	Rate  float64 `json:"rate"`
	Burst float64 `json:"burst"`
}

// Share is the part of the limit that falls to one of n takers who have a bucket each.
func (l Limit) Share(n int) Limit {
	return Limit{Rate: l.Rate / float64(n), Burst: max(l.Burst/float64(n), 1)}
}

// timeFor is how long the limit takes to earn tokens.
func (l Limit) timeFor(tokens float64) time.Duration {
	return time.Duration(tokens / l.Rate * float64(time.Second))
}

// stride is the shortest useful wait for an empty bucket. At a high rate it lets tokens gather, so
// that one call takes many; it never lets the bucket overflow, which would lower the rate.
func (l Limit) stride() time.Duration {
	const longest = 10 * time.Millisecond
	return min(longest, l.timeFor((l.Burst-1)/4))
}

// Grant is a Limiter's answer.
type Grant struct {
	// Tokens is the number of messages that may be sent, at once.
	Tokens int
	// RetryAfter is how long the caller should wait before it asks again.
	RetryAfter time.Duration
}

// Limiter is one bucket of tokens.
type Limiter interface {
	// Take removes up to want tokens without waiting for any. The limit comes with each call because
	// it can change while the bucket lives. A Limiter that has failed but has a fallback returns
	// both a grant and the error.
	Take(ctx context.Context, limit Limit, want int) (Grant, error)
}

// Func makes a Limiter of a function.
type Func func(ctx context.Context, limit Limit, want int) (Grant, error)

// Take calls f.
func (f Func) Take(ctx context.Context, limit Limit, want int) (Grant, error) {
	return f(ctx, limit, want)
}
