package forward

import (
	"context"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// paceState is the loop's state for following its pacer.
type paceState struct {
	pacer *pace.Pacer
	// allowed is the pacer's answer for the present step.
	allowed pace.Allowance
	// paceReport is renewed every paceReportPeriod. It is nil if the pacer has nothing to say.
	paceReport   *report.Pace
	paceReportAt time.Time
	pacedRate    pacedRate
	// ownBucket keeps a lowered limit in a window that has no limiter.
	ownBucket limiter.Local
	// slotsFullAt is when the lane last had as many sends in flight as it may.
	slotsFullAt time.Time
	// sendTime is a moving average of how long a confirmed send takes.
	sendTime time.Duration
	// lastThrottled is the message that was last throttled, and loneThrottleUntil the count of successes up to which that
	// is remembered. See throttleGap.
	lastThrottled     *heldMessage
	loneThrottleUntil uint64
}

const (
	// throttledAsFailing is how long a throttling target may confirm nothing before it counts as failing. A load
	// balancer answers 503 for an endpoint that is down, and that needs an operator.
	throttledAsFailing = time.Minute
	// throttleGap is how few successes must lie between two throttles that name no time, for the rate to be cut. A lone
	// one may be about its message.
	throttleGap      = 20
	paceReportPeriod = 200 * time.Millisecond
	// loweredRetry is the longest wait for a token while the rate is lowered, since it may rise again at any time.
	loweredRetry = 250 * time.Millisecond
)

// startPacer runs the pacer until the returned function is called. The pacer outlasts the lane's context, because it
// must keep the lane's claims while the lane drains.
func (l *loop) startPacer() (stop func()) {
	ctx, cancel := context.WithCancel(l.drainCtx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.pacer.Run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

// applyPace asks the pacer what the lane may do in this step.
func (l *loop) applyPace(now time.Time) {
	state := l.state(now)
	failing := state == report.TargetFailing || state == report.LimiterHolding || state == report.BufferFailing
	l.allowed = l.pacer.Allow(now, len(l.inFlight.waiting)-l.heldUp, failing)
	if now.Sub(l.paceReportAt) < paceReportPeriod {
		return
	}
	if l.throttled || state == report.Held {
		l.pacedRate.add(l.paceReport, l.Limit.Rate, now.Sub(l.paceReportAt))
	}
	l.paceReportAt = now
	before := l.paceReport.Holding()
	l.paceReport = l.pacer.Report(now)
	after := l.paceReport.Holding()
	switch {
	case before == nil && after != nil:
		l.Log.Info("messages are held", "by", after.Kind, "reason", after.Reason)
	case before != nil && after == nil:
		l.Log.Info("messages are no longer held", "by", before.Kind)
	}
	if l.allowed.BoardErr != nil {
		l.reportError("cannot share the pace with the other lanes", l.allowed.BoardErr)
	}
}

// rateLimiter returns the limiter that keeps the limit in force, or nil if there is no limit.
func (l *loop) rateLimiter() limiter.Limiter {
	if l.Limiter != nil || l.allowed.LoweredBy == "" {
		return l.Limiter
	}
	return limiter.Func(func(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
		return l.ownBucket.Take(ctx, limit.Share(l.Lanes), want)
	})
}

// freeSlots returns how many more messages the target can have in flight now.
func (l *loop) freeSlots(now time.Time) int {
	if !l.dueOrWake(l.allowed.ResumeAt, now) {
		return 0
	}
	return max(l.allowed.Slots-l.sends, 0)
}

// paceLookahead returns how many messages are worth fetching ahead: no more than the rate, a budget and the target's
// slots will soon let the lane send. With more, the lane would hold messages until their leases end.
func (l *loop) paceLookahead(now time.Time) int {
	want := l.allowed.Lookahead
	if l.allowed.Limit.Rate > 0 {
		horizon := min(lookahead, l.Closes.Sub(now))
		laneRate := l.allowed.Tokens.Rate / float64(l.Lanes)
		want = int(min(math.Ceil(laneRate*horizon.Seconds()), float64(want)))
	}
	if l.SinkLimits.MaxInFlight == 0 {
		return want
	}
	rounds := 2
	if l.target.successes > 0 {
		rounds = max(rounds, int(lookahead/max(l.sendTime, time.Millisecond)))
	}
	return min(want, rounds*max(l.allowed.Slots, 1))
}

// paceHolding reports whether the lane may send nothing, because it cannot agree on its slots with the other lanes.
func (l *loop) paceHolding() bool { return l.allowed.BoardErr != nil && l.allowed.Slots == 0 }

// reportToPace passes on the outcome of a call. The receipts are nil if the call sent nothing.
func (l *loop) reportToPace(sends int, receipts []broker.Receipt, call sendCall) {
	confirmed := 0
	for _, receipt := range receipts {
		if receipt.Err == nil {
			confirmed++
		}
	}
	if confirmed > 0 {
		l.sendTime += (call.ended.Sub(call.began) - l.sendTime) / 8
	}
	l.pacer.Ended(sends, confirmed, call.ended)
}

// throttlesAll reports whether a throttle is meant for the whole scheduler, and not for the one message that got it.
func (l *loop) throttlesAll(m *heldMessage, f failure) bool {
	e := m.evidence
	again := e != nil && e.kind == throttled && (e.isolated || e.overtaken(m.part.results))
	// A busy target throttles a message twice now and then, but it throttles others in between.
	singledOut := again && (l.lastThrottled == m || e.failures > 2)
	if singledOut || !l.SinkLimits.Throttles {
		return false
	}
	followsAnother := l.target.successes < l.loneThrottleUntil
	l.lastThrottled = m
	l.loneThrottleUntil = l.target.successes + throttleGap
	return followsAnother || f.retryAfter > 0
}

// throttledUntil returns when the pause that the target has asked for ends, or zero if there is none.
func (l *loop) throttledUntil(now time.Time) time.Time {
	if !now.Before(l.allowed.ResumeAt) {
		return time.Time{}
	}
	return l.allowed.ResumeAt
}

// waitsForThrottle reports whether the lane is held only because the target has asked for a pause.
func (l *loop) waitsForThrottle(now time.Time) bool {
	if !l.SinkLimits.Throttles {
		return false
	}
	paused := !l.throttledUntil(now).IsZero()
	if !l.target.whole.failing {
		return paused
	}
	inFirstPause := paused && l.target.whole.failedProbes == 0
	return l.target.whole.lastFailure.kind == throttled && (inFirstPause || now.Sub(l.target.whole.failingSince) < throttledAsFailing)
}
