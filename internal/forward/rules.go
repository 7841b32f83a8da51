package forward

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Gate applies a scheduler's rules. It is safe for concurrent use.
//
// A message that passes is charged: it is counted towards the limit of each rule that applies to it.
type Gate interface {
	// Check returns a ruling for each message, judging them in order, and charges each that passes. A message that
	// was charged by an earlier Check is not charged again.
	//
	// If the gate's store has failed, Check returns an error. If the gate has a fallback, it returns rulings as well.
	Check(ctx context.Context, messages []*broker.Delivery) (rulings []Ruling, refund Refund, err error)
	// Arrived moves the time of the messages' charges to now. The lane calls it once the target has confirmed them.
	// Otherwise a slow send and then a fast one could arrive closer together than a rule allows.
	Arrived(ctx context.Context, messages []*broker.Delivery)
}

// Refund takes back charges that a Check made. The indexes refer to the messages of that Check. It may be called
// concurrently for different messages.
type Refund func(ctx context.Context, indexes []int)

// Action is what the lane must do with a message.
type Action int

const (
	// Pass sends the message, once it has a token.
	Pass Action = iota
	// Undecided leaves the message to be checked again. For example, it may have been refused only because of another
	// message's charge, which has since been refunded.
	Undecided
	// Defer makes the message wait until its key has room.
	Defer
	// Divert publishes the message to another topic, instead of the target.
	Divert
	// Drop acknowledges the message without sending it.
	Drop
)

// Ruling is a Gate's answer for one message.
type Ruling struct {
	Action Action
	// Rules has the hits and the skips to add to the lane's counts.
	Rules []report.RuleCounts

	// FreesAt, for Defer, is when the message's key will have room. It is zero if the key never will.
	FreesAt time.Time
	// Pace, for Defer, is the average time between messages that the rule allows for one key.
	Pace time.Duration
	// Key, for Defer, is a hash that identifies the rule and the key.
	Key uint64

	// Topic and Explanation are for Divert: where the message goes, and the reason that it carries.
	Topic, Explanation string
}

// rules asks the gate, and keeps track of its health.
type rules struct {
	// gate is nil if there are no rules.
	gate Gate
	// checkSize is how many messages to give to the next Gate.Check. It follows the number that the last check could
	// use, because a message that passes and then gets no token must be refunded and checked again.
	checkSize int
	// failing is set if the last check returned an error.
	failing bool
	// holding is set if the last check returned no rulings, so that nothing can be sent.
	holding bool
}

const (
	// gateRetry is the wait after a check that returned no rulings.
	gateRetry = 250 * time.Millisecond
	// maxCheckSize keeps each check short, because the loop does nothing else meanwhile.
	maxCheckSize = 512
)

// check returns a ruling for each of the first few messages, or none if the rules are holding. It checks the
// fewest even if the last check could not use so many.
func (r *rules) check(ctx context.Context, ready []*heldMessage, fewest int) ([]Ruling, Refund, error) {
	messages := make([]*broker.Delivery, min(len(ready), max(r.checkSize, fewest), maxCheckSize))
	for i := range messages {
		messages[i] = ready[i].Delivery
	}
	rulings, refund, err := r.gate.Check(ctx, messages)
	r.failing = err != nil
	r.holding = rulings == nil
	if r.failing {
		r.checkSize = len(messages) / 2 // The batch may have been too large for the store's timeout.
	}
	return rulings, refund, err
}

// resize sizes the next check by how many of the last one's rulings were carried out.
func (r *rules) resize(used, unused int, outOfTokens bool) {
	switch {
	case outOfTokens:
		r.checkSize = used + 1
	case unused > 0:
		r.checkSize = max(r.checkSize/2, 2*used)
	default:
		r.checkSize = max(r.checkSize, 2*used)
	}
}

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
	// A stop does not cancel the check, because the charges of a cancelled check could not be refunded.
	fewest := l.batching.size()
	if l.rules.failing {
		fewest = 1
	}
	rulings, refund, err := l.rules.check(l.calls.ctx, ready, fewest)
	if err != nil && ctx.Err() == nil {
		l.reportError("the rules' store is failing", err)
	}
	if l.rules.holding {
		l.tokens.askAt = time.Now().Add(gateRetry)
		l.timing.wakeAt(l.tokens.askAt)
		return
	}
	ready = ready[:len(rulings)]
	for i, v := range rulings {
		// While a part is failing, the key's limit may be used up by a message that will never arrive. That is no
		// reason to drop or divert another message.
		if ready[i].part.failing && (v.Action == Drop || v.Action == Divert) {
			rulings[i] = checkAgainLater(now)
		}
	}
	passing := keepOrder(ready, rulings)
	granted, staleAt := l.admit(ctx, passing, now)

	var (
		passed      []*heldMessage
		unused      []int // the indexes of the messages whose rulings are not carried out
		counts      report.Counts
		outOfTokens bool
	)
	for i, m := range ready {
		v := rulings[i]
		if v.Action == Pass && granted == 0 {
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
			granted--
			m.refundRules = func() { refund(l.calls.ctx, []int{i}) }
			passed = append(passed, m)
		case Defer:
			counts.Deferred++
			l.postpone(m, v, now)
		case Divert:
			l.settle(m, outcome{way: diverted, topic: v.Topic, explanation: v.Explanation})
		case Drop:
			l.settle(m, outcome{way: dropped})
		}
	}
	l.startSends(passed, staleAt)
	l.meter.Add(counts)
	refund(l.calls.ctx, unused)

	l.rules.resize(len(ready)-len(unused), len(unused), outOfTokens)
	if !outOfTokens {
		l.timing.wakeAt(now)
	}
}

// keepOrder changes to Undecided the rulings that would break the messages' order, and returns the messages that still
// pass.
//
// A message must not overtake one of its order or partition that stays in the lane. If it had passed, its charge will
// be refunded. That charge may have caused any later refusal in the batch, so those become Undecided too.
func keepOrder(ready []*heldMessage, rulings []Ruling) (passing []*heldMessage) {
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
			passing = append(passing, m)
		case v.Action == Undecided || (v.Action == Defer && m.holdsUpOthers()):
			stopped.add(m)
		case v.Action == Divert:
			// If the diversion fails, the message may later pass, and must then still be first in its order.
			stopped.addOrder(m)
		}
	}
	return passing
}

// A rule may defer many messages of one key. If they all came back when the key next has room, one would pass and the
// rest would be deferred again, over and over. So each gets a turn: its own time at which to come back. The turns of a
// key are one Ruling.Pace apart.

// turns has the latest turns of each key. It is indexed by Ruling.Key.
type turns map[uint64]keyTurns

// keyTurns has the latest turns that were given to the messages of one key.
type keyTurns struct {
	inLane   time.Time // to a message that waits in the lane
	atBroker time.Time // to a message that was given back to the broker
}

const (
	// A message waits in the lane if its turn is within longestHold. A round trip through the broker would take about as
	// long, and a message that came back a moment too early would lose its turn.
	longestHold = 5 * time.Second
	// No turn is given beyond turnHorizon. A key's remaining messages come back then, and are checked against the rules
	// that apply at that time.
	turnHorizon = time.Hour
	// maxTurnKeys bounds the memory for turns. Forgetting them only makes some messages come back too early.
	maxTurnKeys = 1 << 16
)

// reserve gives a message the next turn of its key, and says whether it waits for that in the lane. It may do so only
// if mayHold accepts the time.
func (t turns) reserve(v Ruling, mayHold func(time.Time) bool, now time.Time) (at time.Time, waitsInLane bool) {
	if len(t) == maxTurnKeys {
		clear(t)
	}
	last := t[v.Key]
	inLane := window.Later(v.FreesAt, last.inLane.Add(v.Pace))
	atBroker := window.Later(inLane, last.atBroker.Add(v.Pace))
	switch {
	case inLane.Sub(now) <= longestHold && mayHold(inLane):
		t[v.Key] = keyTurns{inLane: inLane, atBroker: last.atBroker}
		return inLane, true
	case atBroker.Sub(now) <= turnHorizon:
		t[v.Key] = keyTurns{inLane: last.inLane, atBroker: atBroker}
		return window.Later(atBroker, now.Add(time.Second)), false
	default:
		return window.Later(v.FreesAt, now.Add(turnHorizon)), false
	}
}

// postpone carries out a Defer ruling on a waiting message. The message waits in the lane if it is pinned or the wait
// is short. Otherwise it is given back to the broker.
func (l *loop) postpone(m *heldMessage, v Ruling, now time.Time) {
	if v.FreesAt.IsZero() { // The key will never have room under the present rules.
		if m.pinned() {
			v.FreesAt = now.AddDate(2, 0, 0) // later than any send period ends
		} else {
			v.FreesAt = now.Add(turnHorizon)
		}
	}
	// Each send takes a moment, so a key has room slightly after the turn that was planned. If it has room only much
	// later, another message has used the turn, and this one needs a new turn.
	tolerance := min(max(2*v.Pace, tokenLife), longestHold)
	keepsTurn := v.FreesAt.Sub(m.turn) <= tolerance
	// Giving such a message back frees none of its order, so that is worth it only for a long wait.
	waitsBriefly := m.holdsUpOthers() && v.FreesAt.Sub(now) <= longestHold
	// In the lane, a message would use up its key's rate and its max_in_flight.
	mayWait := !l.keys.isOn
	if mayWait && (m.pinned() || keepsTurn || waitsBriefly) {
		l.queue.holdUp(m, v.FreesAt)
		return
	}

	// An ordered message that waited in the lane would hold up the messages behind it.
	hasRoom := mayWait && !m.ordered() && l.queue.heldUp < maxInFlight/4 && l.queue.bytes < maxInFlightBytes/2
	at, waitsInLane := l.turns.reserve(v, func(at time.Time) bool { return hasRoom && at.Before(l.timing.closes) }, now)
	if !waitsInLane {
		l.settle(m, outcome{way: givenBack, until: at})
		return
	}
	m.turn = at
	l.queue.holdUp(m, at)
}

// keepHeldUp asks the source not to give back, when it closes, the pinned messages that a rule still holds up. Such a
// message would otherwise use up a delivery attempt at every close until its key has room.
func (l *loop) keepHeldUp() {
	if l.can.Keeper == nil {
		return
	}
	for _, m := range l.queue.waiting {
		if m.pinned() && m.heldUntil.After(time.Now()) {
			l.can.Keeper.Keep(m.Delivery, m.heldUntil)
		}
	}
}
