package forward

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// ruleState is the loop's state for applying the rules.
type ruleState struct {
	// checkSize is how many messages to give to the next Gate.Check. It follows the number that the last check could
	// use, because a message that passes and then gets no token must be refunded and checked again.
	checkSize int
	// gateFailing is set if the last check returned an error.
	gateFailing bool
	// gateHolding is set if the last check returned no rulings, so that nothing can be sent.
	gateHolding bool

	// lastSlots is indexed by Ruling.Key. See postpone.
	lastSlots map[uint64]keySlots
	// heldUp counts the waiting messages that cannot use a token. See countHeldUp.
	heldUp int
	// lastHeldUntil is the latest heldUntil that any message was given. After it, no rule holds up a message.
	lastHeldUntil time.Time
}

const (
	// gateRetry is the wait after a check that returned no rulings.
	gateRetry = 250 * time.Millisecond
	// maxCheckSize keeps each check short, because the loop does nothing else meanwhile.
	maxCheckSize = 512
)

// checkAgainLater replaces a ruling that cannot be carried out for now.
func checkAgainLater(now time.Time) Ruling {
	return Ruling{Action: Defer, FreesAt: now.Add(30 * time.Second), Pace: 10 * time.Millisecond}
}

// sendThroughGate checks messages against the rules, and sends those that pass and get a token.
//
// It works on a batch. The effect is that of taking one message at a time, asking the rules first and the limiter
// second, until the tokens run out. So a refused message uses no token, and a message that waits for a token does not
// count towards a rule's limit.
func (l *loop) sendThroughGate(ctx context.Context, ready []*heldMessage, now time.Time) {
	ready = ready[:min(len(ready), max(l.checkSize, 1), maxCheckSize)]
	rulings, refund := l.askGate(ctx, ready)
	if l.gateFailing {
		l.checkSize = len(ready) / 2 // The batch may have been too large for the store's timeout.
	}
	if l.gateHolding {
		return
	}
	for i, v := range rulings {
		// While a part is failing, the key's limit may be used up by a message that will never arrive. That is no
		// reason to drop or divert another message.
		if ready[i].part.failing && (v.Action == Drop || v.Action == Divert) {
			rulings[i] = checkAgainLater(now)
		}
	}
	passing := keepOrder(ready, rulings)
	tokens, staleAt := l.takeTokens(ctx, passing, now)

	var (
		passed      []*heldMessage
		unused      []int // the indexes of the messages whose rulings are not carried out
		counts      report.Counts
		outOfTokens bool
	)
	for i, m := range ready {
		v := rulings[i]
		if v.Action == Pass && tokens == 0 {
			outOfTokens = true
		}
		if outOfTokens || v.Action == Undecided {
			unused = append(unused, i)
			continue
		}
		if m.failures == 0 { // A retry was counted at its first attempt.
			counts.Rules = append(counts.Rules, v.Rules...)
		}
		switch v.Action {
		case Pass:
			tokens--
			m.refundRules = func() { refund(l.drainCtx, []int{i}) }
			passed = append(passed, m)
		case Defer:
			counts.Deferred++
			l.postpone(m, v, now)
		case Divert:
			l.divert(m, v)
		case Drop:
			counts.Dropped++
			l.inFlight.activate(m)
			l.queueAck(m)
		}
	}
	l.startSends(passed, staleAt)
	l.Meter.Add(counts)
	refund(l.drainCtx, unused)

	// Size the next check. It follows at once, unless the lane must wait for tokens.
	used := len(ready) - len(unused)
	switch {
	case outOfTokens:
		l.checkSize = used + 1
	case len(unused) > 0:
		l.checkSize = max(l.checkSize/2, 2*used)
		l.wake = now
	default:
		l.checkSize = max(l.checkSize, 2*used)
		l.wake = now
	}
}

// askGate calls Gate.Check, and records the gate's health.
func (l *loop) askGate(ctx context.Context, ready []*heldMessage) ([]Ruling, Refund) {
	messages := make([]*broker.Delivery, len(ready))
	for i, m := range ready {
		messages[i] = m.Delivery
	}
	// A stop does not cancel the check, because the charges of a cancelled check could not be refunded.
	rulings, refund, err := l.Gate.Check(l.drainCtx, messages)
	l.gateFailing = err != nil
	l.gateHolding = rulings == nil
	if err != nil && ctx.Err() == nil {
		l.reportError("the rules' store is failing", err)
	}
	if l.gateHolding {
		l.askAt = time.Now().Add(gateRetry)
		l.wakeBy(l.askAt, time.Now())
	}
	return rulings, refund
}

// keepOrder changes to Undecided the rulings that would break the messages' order, and returns how many messages still
// pass.
//
// A message must not overtake one of its order or partition that stays in the lane. If it had passed, its charge will
// be refunded. That charge may have caused any later refusal in the batch, so those become Undecided too.
func keepOrder(ready []*heldMessage, rulings []Ruling) (passing int) {
	stopped := newSequenceSet()
	chargeUndone := false
	for i, m := range ready {
		v := &rulings[i]
		if stopped.contains(m) || (chargeUndone && v.Action != Pass) {
			if v.Action == Pass {
				chargeUndone = true
			}
			v.Action = Undecided
		}
		switch {
		case v.Action == Pass:
			passing++
		case v.Action == Undecided || (v.Action == Defer && m.pinned()):
			stopped.add(m)
		case v.Action == Divert:
			// If the diversion fails, the message may later pass, and must then still be first in its order.
			stopped.addOrder(m)
		}
	}
	return passing
}

// divert publishes a waiting message to the ruling's topic, and then acknowledges it.
func (l *loop) divert(m *heldMessage, v Ruling) {
	l.inFlight.activate(m)
	l.callFor(m, func(ctx context.Context) func() {
		if !l.isOpen(time.Now()) {
			return func() { l.putBack(m) }
		}
		err := l.can.Diverter.Divert(ctx, m.Delivery, v.Topic, v.Explanation)
		return func() {
			switch {
			case err == nil && m.expired:
				l.Meter.Add(report.Counts{Expired: 1})
				l.queueAck(m)
			case err == nil:
				l.Meter.Add(report.Counts{Diverted: 1})
				l.queueAck(m)
			case errors.Is(err, broker.ErrRefused):
				m.defect = fmt.Errorf("it was to be diverted to %s: %w", v.Topic, err)
				l.deadLetter(m)
			case m.expired:
				l.reportError("cannot divert an expired message", err)
				l.retryLater(m)
			default:
				l.reportError("cannot divert a message", err)
				l.putBack(m)
				l.postpone(m, checkAgainLater(time.Now()), time.Now())
			}
		}
	})
}
