package limiter

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
)

// catchUp is how late a caller can be for its tokens, under a limit from PerSecond, without losing any.
const catchUp = 50 * time.Millisecond

// PerSecond returns the strict limit that paces a rate evenly.
func PerSecond(rate float64) Limit {
	return Limit{Rate: rate, Burst: 1 + rate/float64(time.Second/catchUp), Strict: true}
}

// Peak returns the most messages that a strict limit allows in any second, or 0 if the limit is not strict.
func (l Limit) Peak() int {
	if !l.Strict {
		return 0
	}
	return cmp.Or(l.peak, int(math.Ceil(l.Rate)))
}

// Lowered returns the limit with another rate and burst, and the same Peak. A peak that moved with the rate would stop
// the flow at each cut, until the second before the cut had passed.
func (l Limit) Lowered(rate, burst float64) Limit {
	return Limit{Rate: rate, Burst: burst, Strict: l.Strict, peak: l.Peak()}
}

// Bucket returns a limit for a limiter that is only a token bucket. If l is strict, the bucket is so small and slow that
// it cannot pass the Peak. Half of the margin then goes to callers that are late.
func (l Limit) Bucket() Limit {
	if !l.Strict {
		return l
	}
	peak := float64(l.Peak())
	rate := min(l.Rate, peak/lastsecond.Length.Seconds())
	spare := peak - rate*(lastsecond.Length-lastsecond.Margin/2).Seconds()
	return Limit{Rate: rate, Burst: min(l.Burst, 1+spare)}
}

// Lane returns the limiter for one of several lanes that keep a limit between them, without hearing from each other.
// The index is from 0, and the bucket is the lane's own. Take is given the whole limit.
func Lane(bucket *Local, index, lanes int) Limiter {
	return Func(func(ctx context.Context, limit Limit, want int) (Grant, error) {
		switch {
		case !limit.Strict || lanes == 1:
			return bucket.Take(ctx, limit.Share(lanes), want)
		case limit.Peak() >= lanes:
			return bucket.Take(ctx, limit.wholeShare(index, lanes), want)
		default:
			return takeInTurn(ctx, bucket, limit, index, lanes, want)
		}
	})
}

// wholeShare divides a strict limit in whole messages. With equal shares of 4 a second, three lanes could each send 2.
func (l Limit) wholeShare(index, lanes int) Limit {
	peak := (l.Peak() + lanes - 1 - index) / lanes
	part := float64(peak) / float64(l.Peak())
	return Limit{Rate: l.Rate * part, Burst: 1 + (l.Burst-1)*part, Strict: true, peak: peak}
}

// turnLength is how late a lane can be for its turn.
const turnLength = 20 * time.Millisecond

// takeInTurn keeps a strict limit that has less than one message a second for each lane. The lanes take turns by the
// time of day, which is all that they have in common. A turn is for one message.
func takeInTurn(ctx context.Context, bucket *Local, limit Limit, index, lanes, want int) (Grant, error) {
	step := (time.Second + turnLength + lastsecond.Margin/4) / time.Duration(limit.Peak())
	round := step * time.Duration(lanes)
	sinceTurn := (time.Duration(time.Now().UnixNano()) - step*time.Duration(index)) % round
	if sinceTurn >= turnLength {
		return Grant{RetryAfter: round - sinceTurn}, nil
	}
	// The bucket has room for what it earns while it waits for a turn.
	rate := limit.Rate / float64(lanes)
	grant, err := bucket.Take(ctx, Limit{Rate: rate, Burst: 1 + rate*round.Seconds(), Strict: true, peak: 1}, want)
	grant.RetryAfter = round - sinceTurn
	return grant, err
}

// Handover returns how long to wait before the first token, if buckets that this limiter knows nothing of have kept a
// strict limit until now. A second with tokens from both then keeps the limit too. That is the time in which the rate
// earns what both sides can be ahead by, if each side divides the limit among that many buckets.
func (l Limit) Handover(buckets int) time.Duration {
	if !l.Strict {
		return 0
	}
	ahead := l.Burst + float64(buckets-1)
	seconds := min((2*ahead-1)/l.Rate, 1)
	return time.Duration(seconds*float64(time.Second)) + lastsecond.Margin
}
