package forward

import (
	"context"
	"slices"
	"time"
)

// send begins as many sends as the messages' order, the target, the rules and the rate limit allow.
//
// Tokens are taken last, and only for messages that are ready. Tokens that were taken earlier and kept during a wait
// would be spent together with the next burst, and exceed the limit.
func (l *loop) send(ctx context.Context, now time.Time) {
	if l.pacing.allowed.Sends == 0 {
		l.tokens.skip(l.queue.ready() > 0)
		l.bottleneck.unsaturatedAt = now
		return
	}
	slots := l.freeSlots(now)
	if slots == 0 || l.replies.areBehind() {
		return
	}
	if !l.timing.dueOrWake(l.tokens.askAt, now) {
		l.bottleneck.unsaturatedAt = now
		return
	}
	ready := l.candidates(min(l.batching.lookAt(slots), l.pacing.allowed.Sends), now)

	// Stop at the first message that must not be sent. Those behind it must not overtake it before it is settled.
	unsendable := slices.IndexFunc(ready, func(m *heldMessage) bool {
		return m.defect != nil || m.reply != nil || m.evidence.refusalStands(m.part, now) || m.expiresBy(now) || m.isEarly(now) || l.leaseLapsed(m)
	})
	// The messages ahead of it may be waiting for a batch to fill. They are of other orders, so it need not wait for them.
	if unsendable == 0 || unsendable > 0 && l.batching.isOn() {
		if !ready[unsendable].expiresBy(now) { // clearExpired takes such a message as soon as it can.
			l.settleUnsendable(ready[unsendable], now)
			l.timing.wakeAt(now)
			return
		}
		if unsendable == 0 {
			return
		}
	}
	if unsendable > 0 {
		ready = ready[:unsendable]
	}

	if len(ready) == 0 {
		l.tokens.short = false
		if l.target.limits.Slow && l.queue.ready() > 0 {
			l.bottleneck.orderBoundAt = now
		}
		return
	}
	if l.batching.isOn() {
		isSated := !l.intake.receiving && l.fetchSize(now) <= 0
		ready = l.batching.choose(ready, min(slots, l.target.freeSends(l.target.whole)), isSated, now)
	}
	switch {
	case len(ready) == 0:
		l.bottleneck.unsaturatedAt = now
	case l.rules.gate != nil:
		l.sendThroughGate(ctx, ready, now)
	default:
		admitted, staleAt := l.admit(ctx, ready, now)
		l.startSends(ready[:admitted], staleAt)
	}
}

// freeSlots returns how many more sends the target can have in flight now. A batch of a broker.Requester is one send.
func (l *loop) freeSlots(now time.Time) int {
	if !l.timing.dueOrWake(l.pacing.allowed.ResumeAt, now) {
		return 0
	}
	return max(l.pacing.allowed.Slots-l.target.sends, 0)
}

// leaseLapsed reports whether the broker has taken the message back, and will redeliver it.
func (l *loop) leaseLapsed(m *heldMessage) bool {
	return l.can.Lender != nil && l.can.Lender.Expired(m.Delivery)
}

// candidates returns up to n messages that could be sent now, if they had tokens. They are either messages for healthy
// parts of the target, or a single probe for a failing part.
func (l *loop) candidates(n int, now time.Time) []*heldMessage {
	probeGap := l.pacing.probeGap()
	healthy := l.healthyCandidates(n, func(m *heldMessage) bool {
		return l.retries.deservesToken(m, probeGap, now) && l.mayGo(m, now)
	})
	if len(healthy) == 0 && len(l.queue.failed) > 0 {
		healthy = l.healthyCandidates(n, func(m *heldMessage) bool { return l.mayGo(m, now) })
	}
	healthyGoFirst := len(healthy) > 0 && now.Before(l.target.probePriorityAt)
	if len(l.target.troubled) == 0 || healthyGoFirst {
		return healthy
	}
	fitsPortion := l.portion.filter()
	probe := l.target.dueProbe(func(m *heldMessage) bool { return l.mayGo(m, now) && fitsPortion(m) }, now)
	if probe == nil {
		return healthy
	}
	l.timing.wakeAt(now) // The other messages are sent in the next step.
	return []*heldMessage{probe}
}

// healthyCandidates returns the due messages for the parts that are not failing, as far as those parts have room for
// more sends and the portion covers them.
func (l *loop) healthyCandidates(n int, due func(*heldMessage) bool) []*heldMessage {
	fitsPortion, hasSlot := l.portion.filter(), l.keys.filter(l.room())
	if l.can.BatchSink != nil {
		return l.queue.next(n, func(m *heldMessage) bool {
			hasRoom := m.Partition != "" || m.part.unpartitionedBatches < maxUnpartitionedBatches
			return !m.part.failing && hasRoom && due(m) && fitsPortion(m)
		})
	}
	free := make(map[*part]int)
	totalFree := 0
	for _, p := range l.target.parts {
		if !p.failing {
			free[p] = l.target.freeSends(p) * l.batching.size()
			totalFree += free[p]
		}
	}
	return l.queue.next(min(totalFree, n), func(m *heldMessage) bool {
		eligible := free[m.part] > 0 && due(m) && hasSlot(m) && fitsPortion(m)
		if eligible {
			free[m.part]--
		}
		return eligible
	})
}

// startSends begins to send waiting messages. Each has a token, which is valid until staleAt.
func (l *loop) startSends(messages []*heldMessage, staleAt time.Time) {
	if len(messages) == 0 {
		return
	}
	l.queue.activate(messages...)
	if l.batching.isOn() {
		for _, r := range l.batching.pack(messages) {
			l.dispatch(r.messages, staleAt)
		}
		return
	}
	if l.can.BatchSink == nil {
		for one := range slices.Chunk(messages, 1) {
			l.dispatch(one, staleAt)
		}
		return
	}
	batches := make(map[batchKey][]*heldMessage)
	for _, m := range messages {
		key := batchKeyOf(m)
		batches[key] = append(batches[key], m)
	}
	for _, batch := range batches {
		l.dispatch(batch, staleAt)
	}
}

// batchKey separates messages that must not wait for each other. A batch has the messages of one partition of the
// buffer. Messages that have no partition are batched by the part of the target that they go to.
type batchKey struct {
	partition string
	part      *part
}

func batchKeyOf(m *heldMessage) batchKey {
	if m.Partition != "" {
		return batchKey{partition: m.Partition}
	}
	return batchKey{part: m.part}
}
