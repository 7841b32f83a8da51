package forward

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

const (
	paceReportPeriod = 200 * time.Millisecond
	// loweredRetry is the longest wait for a token while the rate is lowered, since it may rise again at any time.
	loweredRetry = 250 * time.Millisecond
)

// pacing follows the lane's pacer, and works out what its answer means for fetches, sends and probes.
type pacing struct {
	*pace.Pacer
	// lookahead is for how long the messages that are fetched ahead should last.
	lookahead time.Duration
	limits    *limits.Set
	log       *slog.Logger
	// allowed is the pacer's answer for the present step.
	allowed pace.Allowance
	// latest is renewed every paceReportPeriod. It is nil if the pacer has nothing to say.
	latest    *report.Pace
	latestAt  time.Time
	pacedRate pacedRate
	// sendTime is a moving average of how long a confirmed send takes.
	sendTime time.Duration
}

// consult renews p.allowed. ready is how many messages could use a token, and short whether they lack tokens. Once in
// each paceReportPeriod, it returns the board's error.
func (p *pacing) consult(state report.State, ready int, short bool, now time.Time) error {
	failing := state == report.TargetFailing || state == report.LimiterHolding || state == report.BufferFailing || state == report.ReplyFailing
	p.allowed = p.Allow(now, ready, failing)
	if now.Sub(p.latestAt) < paceReportPeriod {
		return nil
	}
	if short || state == report.Held {
		p.pacedRate.add(p.latest, p.Limit.Rate, now.Sub(p.latestAt))
	}
	p.latestAt = now
	before := p.latest.Holding()
	p.latest = p.Report(now, p.limits.Verdicts(now)...)
	after := p.latest.Holding()
	switch {
	case before == nil && after != nil:
		p.log.Info("messages are held", "by", after.Kind, "reason", after.Reason)
	case before != nil && after == nil:
		p.log.Info("messages are no longer held", "by", before.Kind)
	}
	return p.allowed.BoardErr
}

// worthFetching returns how many messages are worth fetching ahead: no more than the rate, a budget and the target's
// slots will soon let the lane send. With more, the lane would hold messages until their leases end.
func (p *pacing) worthFetching(timeLeft time.Duration, anyArrived bool) int {
	want := p.allowed.Lookahead
	if p.allowed.Limit.Rate > 0 {
		horizon := min(p.lookahead+p.allowed.Gather, timeLeft)
		laneRate := p.allowed.Tokens.Rate / float64(p.Lanes)
		want = int(min(math.Ceil(laneRate*horizon.Seconds()), float64(want)))
	}
	if p.SinkLimits.MaxInFlight == 0 {
		return want
	}
	rounds := 2
	if anyArrived {
		rounds = max(rounds, int(p.lookahead/max(p.sendTime, time.Millisecond)))
	}
	return min(want, rounds*max(p.allowed.Slots, 1)*max(p.SinkLimits.Batch.MaxMessages, 1))
}

// mostTokens returns the most that one call to the limiter can grant.
func (p *pacing) mostTokens() int {
	if p.allowed.Tokens.Rate == 0 {
		return math.MaxInt
	}
	return int(p.allowed.Tokens.Burst) + 1
}

// probeGap returns the time in which the lane's probes have earned one token.
func (p *pacing) probeGap() time.Duration {
	if p.allowed.Limit.Rate == 0 {
		return 0
	}
	gap := min(float64(p.Lanes)/(probeShare*p.allowed.Limit.Rate), longestProbeGap.Seconds())
	return time.Duration(gap * float64(time.Second))
}

// holding reports whether the lane may send nothing, because it cannot agree on its slots with the other lanes.
func (p *pacing) holding() bool { return p.allowed.BoardErr != nil && p.allowed.Slots == 0 }

// callEnded passes on the result of a call. The receipts are nil if the call sent nothing.
func (p *pacing) callEnded(sends int, receipts []broker.Receipt, call sendCall) {
	confirmed := 0
	for _, receipt := range receipts {
		if receipt.Err == nil {
			confirmed++
		}
	}
	if confirmed > 0 {
		p.sendTime += (call.ended.Sub(call.began) - p.sendTime) / 8
	}
	p.Ended(sends, confirmed, call.began, call.ended)
}

func (p *pacing) show(r *report.Reading, now time.Time) {
	r.Warmth = p.allowed.Warmth
	r.Pace = p.latest
	r.WarmRate, r.SlowedRate = 0, 0
	switch p.allowed.LoweredBy {
	case report.KindWarmUp:
		r.WarmRate = p.allowed.Limit.Rate
	case report.KindThrottling:
		r.SlowedRate = p.allowed.Limit.Rate
	}
	r.ThrottledUntil = time.Time{}
	if now.Before(p.allowed.ResumeAt) {
		r.ThrottledUntil = p.allowed.ResumeAt
	}
}

// pacedRate averages what backpressure, a budget and costs allow, over the time in which the lane has more messages than it
// may send. Between openings they are not read, so the forecast goes by this average.
type pacedRate struct {
	allowed, seconds float64
	lowered          bool
}

// shortestPacedTime is the least time that makes a useful average.
const shortestPacedTime = 10 * time.Second

// add records a span of time with one report. A windowRate of 0 stands for no limit.
func (p *pacedRate) add(paced *report.Pace, windowRate float64, span time.Duration) {
	rate := windowRate
	if v := paced.Lasting(windowRate); v != nil {
		rate = *v.Rate
		p.lowered = true
	} else if windowRate == 0 {
		return
	}
	p.allowed += rate * span.Seconds()
	p.seconds += span.Seconds()
}

// mean is nil if nothing has lowered the rate for long enough.
func (p *pacedRate) mean() *float64 {
	if !p.lowered || p.seconds < shortestPacedTime.Seconds() {
		return nil
	}
	return new(p.allowed / p.seconds)
}

// tokens asks the limiter, and keeps track of its health.
type tokens struct {
	// limiter is nil for a window with no rate limit and no budget. ownBucket then keeps a lowered limit.
	limiter   limiter.Limiter
	ownBucket limiter.Local
	lanes     int
	timing    *timing
	// lateSends is also used outside the loop's goroutine.
	lateSends pace.LateSends

	// askAt is the earliest time at which to call the limiter, or the gate before it, again.
	askAt time.Time
	// short is set if the lane last had fewer tokens than messages that were ready.
	short bool
	// failing is set if the limiter's last call returned an error. Its fallback may still grant tokens.
	failing bool
	// holding is set if the limiter has granted nothing since it began to fail.
	holding bool
}

// limiterFor returns the limiter that keeps the limit in force, or nil if there is no limit.
func (t *tokens) limiterFor(allowed pace.Allowance) limiter.Limiter {
	if t.limiter != nil || allowed.LoweredBy == "" {
		return t.limiter
	}
	return limiter.Func(func(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
		return t.ownBucket.Take(ctx, limit.Share(t.lanes), want)
	})
}

// take returns how many of n sends may begin now, which a fallback may allow in spite of an error.
func (t *tokens) take(ctx context.Context, allowed pace.Allowance, n int) (int, error) {
	rateLimiter := t.limiterFor(allowed)
	if rateLimiter == nil || n == 0 {
		return n, nil
	}
	grant, err := t.lateSends.Take(ctx, rateLimiter, allowed.Tokens, n)
	if ctx.Err() != nil {
		return 0, nil //nolint:nilerr // The lane is stopping, which is no failure of the limiter.
	}
	granted := min(max(grant.Tokens, 0), n)

	// A fallback limiter also grants nothing whenever its bucket is empty. Once it has granted a token during this
	// outage, an empty grant no longer means that the lane is holding.
	fallbackWorks := t.failing && !t.holding
	t.holding = err != nil && granted == 0 && !fallbackWorks
	t.failing = err != nil

	if granted == 0 {
		grant.RetryAfter = max(grant.RetryAfter, 100*time.Microsecond) // A plug-in may leave it zero.
	}
	if allowed.LoweredBy != "" {
		grant.RetryAfter = min(grant.RetryAfter, loweredRetry)
	}
	t.askAt = time.Now().Add(grant.RetryAfter)
	if granted < n {
		t.timing.wakeAt(t.askAt)
	}
	if granted > 0 && allowed.Gather > 0 {
		t.waitUntil(time.Now().Add(t.timeToGather(allowed, granted, n)))
	}
	return granted, err
}

// timeToGather returns how long to let tokens gather, so that the next batch is worth sending. A lane that got all that
// it asked for has no backlog, and waits only until those are earned again.
func (t *tokens) timeToGather(allowed pace.Allowance, granted, asked int) time.Duration {
	if granted < asked {
		return allowed.Gather
	}
	earned := float64(granted*t.lanes) / allowed.Tokens.Rate
	return min(allowed.Gather, time.Duration(earned*float64(time.Second)))
}

// waitUntil puts off the next call to the limiter, and has the loop wake for it.
func (t *tokens) waitUntil(at time.Time) {
	t.askAt = window.Later(t.askAt, at)
	t.timing.wakeAt(t.askAt)
}

// skip stands for a step in which the limiter is not called, because the pacer allows no send. The lane would not see
// the limiter recover meanwhile, so its failure is forgotten.
func (t *tokens) skip(anyReady bool) {
	t.short = anyReady
	t.holding = false
	t.failing = false
}

// timing knows the send period, how long to wait after a failure, and when the loop must next look at its messages.
type timing struct {
	opens, closes time.Time
	maxBackoff    time.Duration
	// wake is when the next step runs, unless a call ends first. Whatever finds that it must wait brings it forward.
	wake time.Time
}

// beginStep sets the next step as late as it may be: in a second, or at the close.
func (t *timing) beginStep(now time.Time) { t.wake = now.Add(min(time.Second, t.closes.Sub(now))) }

// dueOrWake reports whether a time has come. If it has not, the loop is set to wake by then.
func (t *timing) dueOrWake(at, now time.Time) bool {
	if !at.After(now) {
		return true
	}
	t.wakeAt(at)
	return false
}

// wakeAt makes the next step run no later than a time, or at once if that has come.
func (t *timing) wakeAt(at time.Time) {
	if at.Before(t.wake) {
		t.wake = at
	}
}

// isOpen reports whether now is inside the send period. It goes by the wall clock, because a window is a promise about
// the time of day.
func (t *timing) isOpen(now time.Time) bool { return !now.Before(t.opens) && now.Before(t.closes) }

// backoff is the wait after the nth failure in a row. It doubles with each failure.
func (t *timing) backoff(n int) time.Duration { return min(firstBackoff<<min(n-1, 20), t.maxBackoff) }

// outageBackoff is the wait after the nth failed receive or probe in a row. It stays short, because a proxy that has
// lost a broker must be called several times before it finds the broker again.
func (t *timing) outageBackoff(n int) time.Duration { return min(t.backoff(n), 2*time.Second) }
