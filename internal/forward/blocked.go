package forward

import (
	"slices"
	"time"
)

// While one part of the target fails, the lane holds that part's messages and goes on fetching for the other parts.
// A buffer with partitions delivers only a limited number of messages from each, so those cannot fill the lane.
// Messages that have no partition could. So the lane gives some of them back to the broker for a while, if they need
// no order.

const (
	// These two count the blocked messages that have no partition. The lane gives back those beyond keptBlocked, and
	// stops fetching at maxBlocked.
	keptBlocked = maxInFlight / 2
	maxBlocked  = maxInFlight
	// blockedDeferral is how long the broker is asked to wait before it redelivers one.
	blockedDeferral = 30 * time.Second
	// The lane may give back giveBacksPerSend messages for each that arrives at the target, and one more each second.
	// This keeps it from spinning through a backlog in which every message is for a failing part.
	giveBacksPerSend = 8
)

// blockedState is the loop's state for the messages that wait for a failing or slow part of the target.
type blockedState struct {
	// unpartitionedBlocked counts the blocked messages that have no partition.
	unpartitionedBlocked int
	// giveBacks is how many messages may be given back now.
	giveBacks int
}

func (b *blockedState) earnGiveBacks(n int) { b.giveBacks = min(b.giveBacks+n, maxBlocked) }

// countHeldUp counts the waiting messages that cannot use a token. Such a message waits for a rule, for a retry or for
// a blocked part of the target, or is behind a message that does.
func (l *loop) countHeldUp(now time.Time) {
	l.heldUp = 0
	l.heldByFailures = 0
	l.unpartitionedBlocked = 0
	if len(l.target.troubled) == 0 && len(l.inFlight.failed) == 0 && !l.lastHeldUntil.After(now) {
		return
	}
	for p := range l.target.troubled {
		p.held = 0
	}
	mustWait := func(m *heldMessage) bool { return m.heldUntil.After(now) || m.part.blocked() || m.evidence != nil }
	for m, cause := range l.inFlight.heldUp(mustWait) {
		if m == cause {
			cause.behind = 0
		} else {
			cause.behind++
		}
		switch {
		case cause.part.blocked():
			l.heldUp++
			cause.part.held++
			if m.Partition == "" {
				l.unpartitionedBlocked++
			}
		case cause.heldUntil.After(now):
			l.heldUp++
		case !cause.part.failing: // Otherwise it is a probe, or waits to be one.
			l.heldUp++
			l.heldByFailures++
		}
	}
}

// giveBackBlocked gives back the newest of the messages that wait for a failing part, if there are too many.
func (l *loop) giveBackBlocked(now time.Time) {
	excess := l.unpartitionedBlocked - keptBlocked
	if l.unpartitionedBlocked > 1 && l.inFlight.bytes > maxInFlightBytes/2 {
		excess = max(excess, l.unpartitionedBlocked/2)
	}
	wanted := min(excess, l.giveBacks)
	var chosen []*heldMessage
	for _, m := range slices.Backward(l.inFlight.waiting) {
		if len(chosen) >= wanted {
			break
		}
		partIsDown := m.part.failing && m.part.blocked()
		needsNoOrder := m.Partition == "" && (!m.pinned() || m.OrderNotKept)
		// A message whose send has failed stays, since it has used quota and may have a charge under the rules.
		if partIsDown && needsNoOrder && m.failures == 0 {
			chosen = append(chosen, m)
		}
	}
	for _, m := range chosen {
		// The call counts as a send to the message's part. On the failing part, that would delay the probes.
		m.part = l.target.whole
		l.giveBack(m, now.Add(blockedDeferral))
	}
	if len(chosen) > 0 {
		l.giveBacks -= len(chosen)
		l.countHeldUp(now)
	}
}
