package forward

import (
	"context"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/pace"
)

// sendState is the loop's state for sending.
type sendState struct {
	// sends counts the active messages, over all parts of the target. See part.sends.
	sends int
	// lastSend is the number of the latest call to the sink.
	lastSend uint64
	// orderBoundAt is when the lane last had room for a send, and every waiting message was behind one being sent.
	orderBoundAt time.Time

	// askAt is the earliest time at which to call the limiter or the gate again.
	askAt time.Time
	// throttled is set if the limiter last granted fewer tokens than there were messages ready.
	throttled bool
	// limiterFailing is set if the limiter's last call returned an error. Its fallback may still grant tokens.
	limiterFailing bool
	// limiterHolding is set if the limiter has granted nothing since it began to fail.
	limiterHolding bool
	// lateSends is also used outside the loop's goroutine.
	lateSends pace.LateSends
}

// send begins as many sends as the messages' order, the target, the rules and the rate limit allow.
//
// Tokens are taken last, and only for messages that are ready. Tokens that were taken earlier and kept during a wait
// would be spent together with the next burst, and exceed the limit.
func (l *loop) send(ctx context.Context, now time.Time) {
	if l.allowed.Sends == 0 {
		l.throttled = len(l.inFlight.waiting) > l.heldUp
		l.unsaturatedAt = now
		// The limiter is not called meanwhile, so the lane would not see it recover.
		l.limiterHolding = false
		l.limiterFailing = false
		return
	}
	slots := min(l.freeSlots(now), l.allowed.Sends)
	if slots == 0 || !l.dueOrWake(l.askAt, now) {
		return
	}
	ready := l.candidates(slots, now)

	// Stop at the first message that must not be sent. Those behind it must not overtake it before it is settled.
	unsendable := slices.IndexFunc(ready, func(m *heldMessage) bool {
		return m.defect != nil || m.evidence.refusalStands(m.part, now) || m.expiresBy(now) || l.leaseExpired(m)
	})
	if unsendable == 0 && ready[0].expiresBy(now) {
		return // clearExpired takes it as soon as it can.
	}
	if unsendable == 0 {
		l.settleUnsendable(ready[0], now)
		l.wake = now
		return
	}
	if unsendable > 0 {
		ready = ready[:unsendable]
	}

	if len(ready) == 0 {
		l.throttled = false
		if l.SinkLimits.Slow && len(l.inFlight.waiting) > l.heldUp {
			l.orderBoundAt = now
		}
		return
	}
	if l.Gate != nil {
		l.sendThroughGate(ctx, ready, now)
		return
	}
	tokens, staleAt := l.takeTokens(ctx, len(ready), now)
	l.startSends(ready[:tokens], staleAt)
}

// settleUnsendable takes a waiting message that has a defect, whose refusal stands, or whose lease has expired.
func (l *loop) settleUnsendable(m *heldMessage, now time.Time) {
	l.inFlight.activate(m)
	switch {
	case m.defect != nil:
		l.deadLetter(m)
	case m.evidence.refusalStands(m.part, now):
		m.evidence.refusedAgain = false // If it cannot be dead-lettered, it is sent again.
		l.giveUp(m, m.evidence.err)
	default:
		l.releaseExpired(m)
	}
}

// leaseExpired reports whether the broker has taken the message back, and will redeliver it.
func (l *loop) leaseExpired(m *heldMessage) bool {
	return l.can.Lender != nil && l.can.Lender.Expired(m.Delivery)
}

// waitIsOver reports whether neither a back-off nor a rule delays the message. If one does, the loop is set to wake
// when that delay ends.
func (l *loop) waitIsOver(m *heldMessage, now time.Time) bool {
	return l.retryDue(m, now) && l.dueOrWake(m.retryAt, now) && l.dueOrWake(m.heldUntil, now)
}

// candidates returns up to n messages that could be sent now, if they had tokens. They are either messages for healthy
// parts of the target, or a single probe for a failing part.
func (l *loop) candidates(n int, now time.Time) []*heldMessage {
	healthy := l.healthyCandidates(n, func(m *heldMessage) bool { return l.deservesToken(m, now) && l.waitIsOver(m, now) })
	if len(healthy) == 0 && len(l.inFlight.failed) > 0 {
		healthy = l.healthyCandidates(n, func(m *heldMessage) bool { return l.waitIsOver(m, now) })
	}
	healthyGoFirst := len(healthy) > 0 && now.Before(l.target.probePriorityAt)
	if len(l.target.troubled) == 0 || healthyGoFirst {
		return healthy
	}
	probe := l.dueProbe(now)
	if probe == nil {
		return healthy
	}
	l.wake = now // The other messages are sent in the next step.
	return []*heldMessage{probe}
}

// healthyCandidates returns the due messages for the parts that are not failing, as far as those parts have room for
// more sends and the portion covers them.
func (l *loop) healthyCandidates(n int, due func(*heldMessage) bool) []*heldMessage {
	fitsPortion := l.portionFilter()
	if l.can.BatchSink != nil {
		return l.inFlight.next(n, func(m *heldMessage) bool {
			hasRoom := m.Partition != "" || m.part.unpartitionedBatches < maxUnpartitionedBatches
			return !m.part.failing && hasRoom && due(m) && fitsPortion(m)
		})
	}
	free := make(map[*part]int)
	totalFree := 0
	for _, p := range l.target.parts {
		if !p.failing {
			free[p] = l.freeSends(p)
			totalFree += free[p]
		}
	}
	return l.inFlight.next(min(totalFree, n), func(m *heldMessage) bool {
		eligible := free[m.part] > 0 && due(m) && fitsPortion(m)
		if eligible {
			free[m.part]--
		}
		return eligible
	})
}

// takeTokens takes up to n tokens. It returns how many it got, and the time after which they must not be used. The
// caller must begin a send for each.
func (l *loop) takeTokens(ctx context.Context, n int, now time.Time) (tokens int, staleAt time.Time) {
	tokens = l.askLimiter(ctx, n)
	grantedAt := time.Now()
	tokens = l.pacer.Begin(tokens, grantedAt)
	l.throttled = tokens < n
	if l.throttled {
		l.unsaturatedAt = now
	}
	return tokens, grantedAt.Add(tokenLife)
}

// askLimiter returns how many of n sends may begin now. It records the limiter's health, and when to ask again.
func (l *loop) askLimiter(ctx context.Context, n int) int {
	rateLimiter := l.rateLimiter()
	if rateLimiter == nil || n == 0 {
		return n
	}
	grant, err := l.lateSends.Take(ctx, rateLimiter, l.allowed.Tokens, n)
	if ctx.Err() != nil {
		return 0
	}
	tokens := min(max(grant.Tokens, 0), n)

	// A fallback limiter also grants nothing whenever its bucket is empty. Once it has granted a token during this
	// outage, an empty grant no longer means that the lane is holding.
	fallbackWorks := l.limiterFailing && !l.limiterHolding
	l.limiterHolding = err != nil && tokens == 0 && !fallbackWorks
	l.limiterFailing = err != nil
	if err != nil {
		l.reportError("the rate limiter is failing", err)
	}

	if tokens == 0 {
		grant.RetryAfter = max(grant.RetryAfter, 100*time.Microsecond) // A plug-in may leave it zero.
	}
	if l.allowed.LoweredBy != "" {
		grant.RetryAfter = min(grant.RetryAfter, loweredRetry)
	}
	l.askAt = time.Now().Add(grant.RetryAfter)
	if tokens < n && l.askAt.Before(l.wake) {
		l.wake = l.askAt
	}
	return tokens
}
