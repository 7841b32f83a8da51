package forward

import (
	"slices"
	"time"
)

// A probe is an ordinary message that is sent alone to a failing part of the target. If it arrives, the part has
// recovered, or else the messages that failed there were all bad.

const (
	// A part that fails again within relapseTime of its recovery gets quickProbes probes with no back-off. That keeps
	// messages flowing through a proxy that sends to its brokers round-robin, when one of those brokers is down.
	relapseTime = 10 * time.Second
	quickProbes = 16

	// While there are messages for healthy parts, probes get probeShare of the rate. They always get at least one token
	// in each longestProbeGap.
	probeShare      = 0.02
	longestProbeGap = 10 * time.Second

	// The lane fetches fresh probes (see freshProbesWanted) without a wait until it has quickFreshProbes messages that
	// fail. It then fetches one in each MaxBackoff, until it has maxFreshProbes.
	quickFreshProbes = 4
	maxFreshProbes   = 64
	// longestBadRun is how many messages the lane fetches to look past a run that may be bad.
	longestBadRun = maxInFlight / 2
	// longestRefusedRun is how many refused messages of its own order a probe may overtake. See probeBehindRefusals.
	longestRefusedRun = 16
)

// intermittent reports whether the part recovered from an earlier failure only a short time ago.
func (p *part) intermittent(now time.Time) bool { return now.Sub(p.recoveredAt) < relapseTime }

// messageSuspected reports whether a part's last failure could be the fault of the message that was sent.
func (t *target) messageSuspected(p *part) bool {
	if t.limits.RunsCode {
		return p.lastFailure.kind != throttled
	}
	return p.lastFailure.mayBeOwnFault()
}

// probeFailed sets the time of the part's next probe.
func (t *target) probeFailed(m *heldMessage, now time.Time) {
	p := m.part
	p.nextProbe = t.probeBehindRefusals(m)
	if p.nextProbe != nil {
		return
	}
	p.failedProbes++
	p.probeAt = now.Add(t.probeWait(p, now))
}

// probeWait returns the back-off after a part's probe has failed.
func (t *target) probeWait(p *part, now time.Time) time.Duration {
	switch {
	case p.lastFailure.kind == unconfirmed: // Each probe may make a duplicate.
		return t.timing.backoff(p.failedProbes)
	case p.intermittent(now) && p.failedProbes <= quickProbes:
		return 0
	default:
		return t.timing.outageBackoff(p.failedProbes)
	}
}

// probeBehindRefusals returns a later message of a refused probe's own order, to be sent at once, or nil.
//
// The lane repeats a probe only if it has no untried order. Then nothing but a later message of the same order can show
// that the target works. If that one arrives, the refused ones must be dead-lettered, as they could only follow it out
// of order. So it is sent right after a refusal, which leaves a broken target almost no time to be mended between them.
func (t *target) probeBehindRefusals(probe *heldMessage) *heldMessage {
	if !probe.evidence.refused() || probe.evidence.failures == 1 || probe.part.streak >= longestRefusedRun {
		return nil
	}
	next := t.queue.nextOfOrder(probe)
	for next != nil && next.evidence.refused() {
		next = t.queue.nextOfOrder(next)
	}
	if next == nil || next.evidence != nil || next.part != probe.part {
		return nil
	}
	return next
}

// believeRefusalsAhead gives up on the refused messages that a successful probe has overtaken in its order.
func (t *target) believeRefusalsAhead(probe *heldMessage) {
	for _, m := range t.queue.waiting[:t.queue.position(probe)] {
		if probe.Order() != "" && m.Order() == probe.Order() && m.evidence.refused() {
			m.defect = m.evidence.err
		}
	}
}

// dueProbe returns the message to send as the next probe, or nil if no probe is due.
func (t *target) dueProbe(isReady func(*heldMessage) bool, now time.Time) *heldMessage {
	due := make(map[*part]bool)
	for p := range t.troubled {
		if p.failing && p.sends == 0 && t.timing.dueOrWake(p.probeAt, now) {
			due[p] = true
		}
	}
	if len(due) == 0 {
		return nil
	}
	for p := range due {
		if slices.Contains(t.queue.waiting, p.nextProbe) && isReady(p.nextProbe) {
			return p.nextProbe
		}
	}
	var probe *heldMessage
	for _, m := range t.queue.heads(isReady) {
		if due[m.part] && (probe == nil || probesBefore(m, probe)) {
			probe = m
		}
	}
	return probe
}

// probesBefore reports whether a is a better probe than b, which was received before it. The part that has waited
// longest goes first. Within a part, the message with the fewest failures goes first, so that one bad message does not
// hide the part's recovery. Bad messages tend to come in runs, so among untried ones the newest is the best.
func probesBefore(a, b *heldMessage) bool {
	switch {
	case a.part != b.part:
		return a.part.probeAt.Before(b.part.probeAt)
	case a.failures == 0 && b.failures == 0:
		return a.part.lastFailure.mayBeOwnFault()
	default:
		return a.failures < b.failures
	}
}

// freshProbesWanted is the fetch size while the whole target is failing. receivedAt is when messages last came.
//
// If every message that could be sent has failed, either the target is down or all those messages are bad. Only a new
// message can show which. Without one, a few bad messages would look like an outage for ever.
func (t *target) freshProbesWanted(receivedAt, now time.Time) int {
	whole := t.whole
	if whole.sends > 0 {
		return 0
	}
	heads := t.queue.heads(func(m *heldMessage) bool { return m.part == whole && !m.heldUntil.After(now) })
	newestIsUntried := len(heads) > 0 && heads[len(heads)-1].failures == 0
	switch {
	case newestIsUntried:
		return 0
	case t.limits.RunsCode && whole.lastFailure.mayBeOwnFault():
		// Each fetch doubles what the lane holds, so a few probes get past a long run.
		return min(max(t.queue.size, 1), longestBadRun-t.queue.size)
	case slices.ContainsFunc(heads, func(m *heldMessage) bool { return m.failures == 0 }):
		return 0
	case len(heads) < quickFreshProbes:
		return 1
	case len(heads) < maxFreshProbes && t.messageSuspected(whole) && t.timing.dueOrWake(receivedAt.Add(t.timing.maxBackoff), now):
		return 1
	default:
		return 0
	}
}
