package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// sender is the loop's state for sending.
type sender struct {
	sends      int // under way
	extraSends int // that may be, beyond fewSends
	successes  uint64
	// batchSink is the Sink, if it takes batches. looseBatches counts those under way that are of no partition.
	batchSink    broker.BatchSink
	looseBatches int

	askAt          time.Time // when the limiter is worth asking again
	throttled      bool      // the limiter last gave fewer tokens than there were messages
	limiterFailing bool
	limiterHolding bool // failing, and has granted nothing since

	// While the target is failing, one message at a time probes it.
	targetFailing bool
	failedProbes  int
	probeAt       time.Time
	// messageSuspected tells that the last failure could be the fault of its message.
	messageSuspected bool
}

// send begins as many sends as the order, the target and the limit allow. Tokens are taken last, for
// messages already in hand: held across a wait, they would add to the next burst.
func (l *loop) send(ctx context.Context, now time.Time) {
	if !l.due(l.askAt, now) {
		return
	}
	ready := l.candidates(now)
	// Stop at a message that is not to be sent: those behind it must not pass before it is settled.
	if i := slices.IndexFunc(ready, func(m *held) bool { return m.defect != nil || l.expired(m) }); i == 0 {
		if l.hand.take(ready[0]); ready[0].defect != nil {
			l.reject(ready[0])
		} else {
			l.letGo(ready[0])
		}
		l.wake = now
		return
	} else if i > 0 {
		ready = ready[:i]
	}
	if len(ready) == 0 {
		l.throttled = false
		return
	}
	if l.Gate != nil {
		l.screen(ctx, ready, now)
		return
	}
	admitted, staleAt := l.tokensFor(ctx, len(ready), now)
	l.begin(ready[:admitted], staleAt)
}

// tokensFor returns how many of n sends may begin, and until when.
func (l *loop) tokensFor(ctx context.Context, n int, now time.Time) (tokens int, staleAt time.Time) {
	tokens = l.admit(ctx, n)
	if l.throttled = tokens < n; l.throttled {
		l.slackAt = now
	}
	return tokens, time.Now().Add(tokenLife)
}

func (l *loop) mayGo(m *held, now time.Time) bool {
	return l.due(m.notBefore, now) && l.due(m.turn, now)
}

func (l *loop) candidates(now time.Time) []*held {
	covered := l.allowance()
	due := func(m *held) bool { return l.mayGo(m, now) && covered(m) }
	switch {
	case l.targetFailing:
	case l.batchSink == nil:
		return l.hand.next(max(fewSends+l.extraSends-l.sends, 0), due)
	default:
		return l.hand.next(maxBatched, func(m *held) bool { return (m.Partition != "" || l.looseBatches < maxLooseBatches) && due(m) })
	}
	if l.sends > 0 || !l.due(l.probeAt, now) {
		return nil
	}
	// Take turns, so that a message that fails by its own fault does not hide the target's return.
	probes := l.hand.heads(due)
	if len(probes) == 0 {
		return nil
	}
	return []*held{slices.MinFunc(probes, func(a, b *held) int { return a.failures - b.failures })}
}

func (l *loop) expired(m *held) bool {
	lender, ok := l.Source.(broker.Lender)
	return ok && lender.Expired(m.Delivery)
}

// admit returns how many of n sends may begin now.
func (l *loop) admit(ctx context.Context, n int) int {
	if l.Limiter == nil || n == 0 {
		return n
	}
	grant, err := l.Limiter.Take(ctx, l.limit, n)
	if ctx.Err() != nil {
		return 0
	}
	tokens := min(max(grant.Tokens, 0), n)
	// A fallback grants nothing between its tokens, and is not holding for that.
	l.limiterHolding = err != nil && tokens == 0 && (l.limiterHolding || !l.limiterFailing)
	l.limiterFailing = err != nil
	if err != nil {
		l.fail("the rate limiter is failing", err)
	}
	if tokens == 0 {
		grant.RetryAfter = max(grant.RetryAfter, 100*time.Microsecond) // A plug-in may not say.
	}
	l.askAt = time.Now().Add(grant.RetryAfter)
	if tokens < n && l.askAt.Before(l.wake) {
		l.wake = l.askAt
	}
	return tokens
}

func (l *loop) adaptSends(prompt bool) {
	switch {
	case !prompt:
		l.extraSends /= 2
	case 2*l.sends >= fewSends+l.extraSends: // Room that is not used proves nothing.
		l.extraSends = min(l.extraSends+1, maxSends-fewSends)
	}
}

func (l *loop) sent(m *held, targetID string) {
	if l.failedProbes > 0 {
		l.Log.Info("the target takes messages again")
	}
	l.successes++
	l.targetFailing, l.failedProbes = false, 0
	if l.finish(m); l.Gate != nil {
		l.arrived = append(l.arrived, &m.Message)
	}
	if l.Log.Enabled(l.settling, slog.LevelDebug) {
		l.Log.Debug("forwarded", "source_id", m.SourceID(), "target_id", targetID,
			"attempt", m.Attempt, "age", time.Since(m.Timestamp).Round(time.Millisecond).String())
	}
}

func (l *loop) failed(m *held, err error, probing bool) {
	l.fail("cannot send to the target", err)
	l.Meter.Add(Counts{SendFailures: 1})

	// The first failure may be the start of an outage, so it is no strike until a second follows.
	l.messageSuspected = !errors.Is(err, broker.ErrUnavailable)
	if m.failures > 0 && m.successesSeen != l.successes {
		if m.setbacks++; l.messageSuspected {
			m.strikes++
		}
	}
	m.failures++
	m.successesSeen = l.successes
	if m.strikes > 0 && m.strikes+1 >= l.MaxAttempts {
		m.defect = fmt.Errorf("failed %d times while other messages were sent: %w", m.failures, err)
		l.reject(m)
		return
	}

	now := time.Now()
	m.notBefore = now.Add(l.backoff(m.setbacks + 1))
	l.hand.putBack(m)
	l.targetFailing = true
	if probing {
		l.failedProbes++
		l.probeAt = now.Add(l.outageBackoff(l.failedProbes))
	}
}
