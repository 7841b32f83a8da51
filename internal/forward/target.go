package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// target is a lane's view of its target: which parts it has, and which of those are failing or slow.
type target struct {
	limits broker.SinkLimits
	queue  *queue
	timing *timing
	// router is nil if the sink does not name the parts of its target.
	router broker.Router
	// parts is indexed by name.
	parts map[string]*part
	// whole is the part with no name. It gets the messages for which the sink names no part.
	whole *part
	// troubled has the parts that are failing or blocked.
	troubled map[*part]bool

	// sends is the sum of the parts' sends.
	sends int
	// lastSend is the number of the latest call to the sink.
	lastSend uint64
	// successes counts the successful sends to all parts.
	successes uint64
	// successesAtFailure is the value of successes when a part last began to fail.
	successesAtFailure uint64
	// succeededAt is when a send last succeeded.
	succeededAt time.Time
	// probePriorityAt is the time from which a probe may take a token that a message for a healthy part could use.
	probePriorityAt time.Time

	// lastThrottled is the message that was last throttled, and loneThrottleUntil the count of successes up to which that
	// is remembered. See throttleGap.
	lastThrottled     *heldMessage
	loneThrottleUntil uint64
}

const (
	// failingStreak is how many different messages must fail in a row to show that the target is at fault, and not they.
	failingStreak = 5
	// throttledAsFailing is how long a throttling target may confirm nothing before it counts as failing. A load
	// balancer answers 503 for an endpoint that is down, and that needs an operator.
	throttledAsFailing = time.Minute
	// A target whose timeout is over slowTimeout is expected to use much of it.
	slowTimeout = time.Minute
	// throttleGap is how few successes must lie between two throttles that name no time, for the rate to be cut. A lone
	// one may be about its message.
	throttleGap = 20
)

// newTarget returns a target that has not failed yet. The router may be nil.
func newTarget(router broker.Router, limits broker.SinkLimits, q *queue, clock *timing) *target {
	whole := new(part)
	return &target{
		limits: limits, queue: q, timing: clock, router: router,
		parts: map[string]*part{"": whole}, whole: whole, troubled: make(map[*part]bool),
	}
}

// partFor asks the sink which part a message would go to now.
func (t *target) partFor(m *broker.Message) *part {
	if t.router == nil {
		return t.whole
	}
	name := t.router.Route(m)
	if t.parts[name] == nil {
		t.parts[name] = &part{name: name}
	}
	return t.parts[name]
}

// freeSends returns how many more sends to the part may begin.
func (t *target) freeSends(p *part) int {
	allowed := minSends + p.extraSends
	if t.limits.MaxInFlight > 0 {
		allowed = maxSends // The sink has a limit of its own, so there is no need to find one.
	}
	return max(allowed-p.sends, 0)
}

// sendCall is one call to the sink.
type sendCall struct {
	// number orders the calls by their beginning.
	number  uint64
	isProbe bool
	// tookOthers is set if the target has confirmed other messages of the same request. That shows that it works.
	tookOthers   bool
	began, ended time.Time
}

// callBegan records that a batch is being sent. If it is a probe, messages for healthy parts go first for probeGap.
func (t *target) callBegan(batch []*heldMessage, probeGap time.Duration, now time.Time) sendCall {
	first := batch[0]
	for _, m := range t.sendsIn(batch) {
		t.sendBegan(m.part, now)
	}
	if first.part.failing {
		first.part.nextProbe = nil
		t.probePriorityAt = now.Add(probeGap)
	}
	if first.Partition == "" {
		first.part.unpartitionedBatches++
	}
	t.lastSend++
	return sendCall{number: t.lastSend, isProbe: first.part.failing}
}

// callEnded undoes callBegan. The receipts are nil if the call sent nothing.
func (t *target) callEnded(batch []*heldMessage, receipts []broker.Receipt, call sendCall) {
	first := batch[0]
	if receipts != nil {
		first.part.adaptSends(call.ended.Sub(call.began) < promptSend && receipts[0].Err == nil)
	}
	if first.Partition == "" {
		first.part.unpartitionedBatches--
	}
	for _, m := range t.sendsIn(batch) {
		t.sendEnded(m.part, call.ended)
	}
}

// sendsIn returns the messages of a call that each count as a send. One request is one send, however many it has.
func (t *target) sendsIn(batch []*heldMessage) []*heldMessage {
	if t.limits.Batch.MaxMessages > 1 {
		return batch[:1]
	}
	return batch
}

func (t *target) sendBegan(p *part, now time.Time) {
	if p.sends == 0 {
		p.activeAt = now
	}
	p.sends++
	t.sends++
}

func (t *target) sendEnded(p *part, now time.Time) {
	p.sends--
	t.sends--
	p.activeAt = now
	if p.slow {
		p.slow = false
		t.note(p)
	}
}

// findSlowParts marks the parts that hang. This notices them well before their sends time out.
func (t *target) findSlowParts(now time.Time) {
	for _, p := range t.parts {
		p.slow = p.sends > 0 && now.Sub(p.activeAt) > promptSend
		t.note(p)
	}
}

// note updates t.troubled after a change to a part.
func (t *target) note(p *part) {
	if p.failing || p.blocked() {
		t.troubled[p] = true
	} else {
		delete(t.troubled, p)
	}
}

// succeeded records that a part has confirmed a message.
func (t *target) succeeded(m *heldMessage, call sendCall) {
	p, now := m.part, call.ended
	t.successes++
	t.succeededAt = now
	p.successes++
	p.latestSuccess = max(p.latestSuccess, call.number)
	p.streak = 0
	if m.evidence != nil {
		p.retriedSuccesses++
	}
	if m.evidence.refused() {
		p.overturnedAt = now
	}
	t.endFailure(p, now)
	// The whole target may get no probe of its own: the messages that failed there may be gone, or have named parts now.
	t.endFailure(t.whole, now)
	if call.isProbe {
		t.believeRefusalsAhead(m)
	}
}

func (t *target) endFailure(p *part, now time.Time) {
	if !p.failing {
		return
	}
	p.failing = false
	p.failedProbes = 0
	p.recoveredAt = now
	t.probePriorityAt = now // Other parts may have recovered too.
	t.note(p)
}

// failed adds a failure to the evidence against the message, and to that against its part. It reports whether the target
// has throttled the whole scheduler.
func (t *target) failed(m *heldMessage, f failure, call sendCall) (throttlesAll bool) {
	throttlesAll = f.kind == throttled && t.throttlesAll(m, f)
	current := t.partFor(&m.Message)
	e := t.evidenceOf(m)
	if current != m.part { // The target's layout has changed, so the old results say nothing.
		*e = evidence{}
	}
	m.part = current
	manyFail := call.isProbe && m.part.streak >= failingStreak
	e.add(f, call.number, manyFail, m.part.results, call.ended)
	if t.limits.RunsCode && f.mayBeOwnFault() {
		t.queue.letPass(m)
	}

	switch {
	case throttlesAll || t.isBlamedFor(f):
		t.blame(m.part, f, call.ended)
	case !call.tookOthers:
		t.suspect(m.part, e, call.ended)
	}
	// Only a failed probe lengthens the back-off, so that many concurrent sends that fail together count as one failure.
	if call.isProbe && m.part.failing {
		t.probeFailed(m, call.ended)
	}
	return throttlesAll
}

// evidenceOf gives a message its evidence at its first failure.
func (t *target) evidenceOf(m *heldMessage) *evidence {
	if m.evidence == nil {
		m.evidence = new(evidence)
		t.queue.failed[m] = true
	}
	return m.evidence
}

// requestFailed records a batch that has failed as a whole. It counts against the part as one message would.
func (t *target) requestFailed(p *part, f failure, now time.Time) {
	p.streak++
	if p.failing || t.isLongStreak(p) {
		t.blame(p, f, now)
	}
}

// isLongStreak reports whether so many messages have failed in a row that the part is at fault. Where a success takes
// minutes and a failure a moment, the failures come first. They must then outnumber the sends that may yet succeed.
func (t *target) isLongStreak(p *part) bool {
	return p.streak >= failingStreak && (t.limits.Timeout <= slowTimeout || p.streak >= p.sends)
}

// isBlamedFor reports whether one such failure is enough to show that the target is at fault.
func (t *target) isBlamedFor(f failure) bool { return !t.limits.RunsCode && !f.mayBeOwnFault() }

// throttlesAll reports whether a throttle is meant for the whole scheduler, and not for the one message that got it.
func (t *target) throttlesAll(m *heldMessage, f failure) bool {
	e := m.evidence
	again := e != nil && e.kind == throttled && (e.isolated || e.overtaken(m.part.results))
	// A busy target throttles a message twice now and then, but it throttles others in between.
	singledOut := again && (t.lastThrottled == m || e.failures > 2)
	if singledOut || t.limits.IsZero() {
		return false
	}
	followsAnother := t.successes < t.loneThrottleUntil
	t.lastThrottled = m
	t.loneThrottleUntil = t.successes + throttleGap
	return followsAnother || f.retryAfter > 0
}

// suspect records a failure that could be the message's own. The part is blamed only if several messages have failed in
// a row, or if one has failed again and the lane has no other under way.
func (t *target) suspect(p *part, e *evidence, now time.Time) {
	if e.isolated && !p.failing {
		return
	}
	if e.failures == 1 {
		p.streak++
	}
	failsAlone := e.failures > 1 && p.sends == 0
	if p.failing || t.isLongStreak(p) || failsAlone {
		t.blame(p, e.failure, now)
	}
}

// blame marks a part as failing. A slow target that throttles is not marked: the pause is enough, and a probe could hold up
// the lane for as long as an answer takes.
func (t *target) blame(p *part, f failure, now time.Time) {
	if f.kind == throttled && t.limits.Timeout > slowTimeout && !p.failing {
		return
	}
	if !p.failing {
		t.successesAtFailure = t.successes
		p.failingSince = now
	}
	p.failing = true
	p.lastFailure = f
	t.note(p)
}

// failing reports whether the target seems to accept no messages at all.
//
// If the sink names its parts, this has to be inferred. It is, if nothing has arrived since a part last began to fail,
// and either several parts are failing, or one is and no other part has ever had a success.
func (t *target) failing() bool {
	if t.whole.failing {
		return true
	}
	if t.successes > t.successesAtFailure {
		return false
	}
	failing := t.failingParts()
	return len(failing) > 1 || (len(failing) == 1 && failing[0].successes == t.successes)
}

// failingParts returns the named parts that are failing. It leaves out a part for which the lane has no message,
// because the lane cannot probe that part and would not see it recover.
func (t *target) failingParts() []*part {
	var failing []*part
	for p := range t.troubled {
		if p.failing && p != t.whole && p.held+p.sends > 0 {
			failing = append(failing, p)
		}
	}
	return failing
}

// waitsForThrottle reports whether the lane is held only because the target has asked for a pause, which ends
// at resumeAt.
func (t *target) waitsForThrottle(resumeAt, now time.Time) bool {
	if t.limits.IsZero() {
		return false
	}
	paused := now.Before(resumeAt)
	if !t.whole.failing {
		return paused
	}
	inFirstPause := paused && t.whole.failedProbes == 0
	return t.whole.lastFailure.kind == throttled && (inFirstPause || now.Sub(t.whole.failingSince) < max(throttledAsFailing, t.limits.Timeout))
}

// faults lists the failing parts that hold up the most messages.
func (t *target) faults() []report.PartFault {
	var faults []report.PartFault
	for _, p := range t.failingParts() {
		faults = append(faults, report.NewPartFault(report.SideTarget, p.name, p.held+p.sends, p.lastFailure.err))
	}
	slices.SortFunc(faults, func(a, b report.PartFault) int {
		return cmp.Or(cmp.Compare(b.Held, a.Held), cmp.Compare(a.Part, b.Part))
	})
	return faults[:min(len(faults), maxFaults)]
}
