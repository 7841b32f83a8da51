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
	sends     int // under way
	successes uint64

	askAt          time.Time // when the limiter is worth asking again
	limiterFailing bool
	limiterHolding bool // failing, and granting nothing

	// While the target is failing, one message at a time probes it.
	targetFailing bool
	failedProbes  int
	probeAt       time.Time
}

// send begins as many sends as the order, the target and the limit allow. Tokens are taken last, for
// messages already in hand: held across a wait, they would add to the next burst.
func (l *loop) send(ctx context.Context, now time.Time) {
	if !l.due(l.askAt, now) {
		return
	}
	ready := l.candidates(now)
	// Stop at a defective message: those behind it must not pass before it is rejected.
	if i := slices.IndexFunc(ready, func(m *held) bool { return m.Defect != nil }); i == 0 {
		l.hand.take(ready[0])
		l.reject(ready[0])
		l.wake = now
		return
	} else if i > 0 {
		ready = ready[:i]
	}
	if len(ready) == 0 {
		return
	}
	for _, m := range ready[:l.admit(ctx, len(ready))] {
		l.begin(m)
	}
}

func (l *loop) candidates(now time.Time) []*held {
	due := func(t time.Time) bool { return l.due(t, now) }
	if !l.targetFailing {
		return l.hand.next(maxSends-l.sends, due)
	}
	if l.sends > 0 || !due(l.probeAt) {
		return nil
	}
	// Take turns, so that a message that fails by its own fault does not hide the target's return.
	var probe []*held
	partitions := make(map[string]bool)
	for _, m := range l.hand.next(maxHeld, due) {
		if !partitions[m.Partition] && (probe == nil || m.failures < probe[0].failures) {
			probe = []*held{m}
		}
		partitions[m.Partition] = m.Partition != ""
	}
	return probe
}

// admit returns how many of n sends may begin now.
func (l *loop) admit(ctx context.Context, n int) int {
	if l.Limiter == nil {
		return n
	}
	grant, err := l.Limiter.Take(ctx, l.Limit, n)
	if ctx.Err() != nil {
		return 0
	}
	tokens := min(max(grant.Tokens, 0), n)
	l.limiterFailing, l.limiterHolding = err != nil, err != nil && tokens == 0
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

func (l *loop) begin(m *held) {
	l.hand.take(m)
	l.sends++
	probing := l.targetFailing
	l.call(func() func() {
		message := m.Stamped()
		ctx, cancel := context.WithTimeout(l.settling, callTimeout)
		defer cancel()
		if !l.open(time.Now()) {
			return func() {
				l.sends--
				l.hand.putBack(m)
			}
		}
		id, err := l.Sink.Send(ctx, message)
		return func() {
			l.sends--
			switch {
			case err == nil:
				l.sent(m, id)
			case errors.Is(err, broker.ErrRefused):
				m.Defect = err
				l.reject(m)
			default:
				l.failed(m, err, probing)
			}
		}
	})
}

func (l *loop) sent(m *held, targetID string) {
	if l.failedProbes > 0 {
		l.Log.Info("the target takes messages again")
	}
	l.successes++
	l.targetFailing, l.failedProbes = false, 0
	l.hand.pass(m)
	l.unacked = append(l.unacked, m.Delivery)
	l.Meter.add(Counts{Forwarded: 1})
	if l.Log.Enabled(l.settling, slog.LevelDebug) {
		l.Log.Debug("forwarded", "source_id", m.SourceID(), "target_id", targetID,
			"attempt", m.Attempt, "age", time.Since(m.Timestamp).Round(time.Millisecond).String())
	}
}

func (l *loop) failed(m *held, err error, probing bool) {
	l.fail("cannot send to the target", err)
	l.Meter.add(Counts{SendFailures: 1})

	// The first failure may be the start of an outage, so it is no strike until a second follows.
	if m.failures > 0 && m.successesSeen != l.successes {
		m.strikes++
	}
	m.failures++
	m.successesSeen = l.successes
	if m.strikes > 0 && m.strikes+1 >= l.MaxAttempts {
		m.Defect = fmt.Errorf("failed %d times while other messages were sent: %w", m.failures, err)
		l.reject(m)
		return
	}

	now := time.Now()
	m.notBefore = now.Add(l.backoff(m.strikes + 1))
	l.hand.putBack(m)
	l.targetFailing = true
	if probing {
		l.failedProbes++
		l.probeAt = now.Add(l.backoff(l.failedProbes))
	}
}
