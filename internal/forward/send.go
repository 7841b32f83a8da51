package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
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
	slots := min(l.freeSlots(now), l.pacing.allowed.Sends)
	if slots == 0 || !l.timing.dueOrWake(l.tokens.askAt, now) {
		return
	}
	ready := l.candidates(slots, now)

	// Stop at the first message that must not be sent. Those behind it must not overtake it before it is settled.
	unsendable := slices.IndexFunc(ready, func(m *heldMessage) bool {
		return m.defect != nil || m.evidence.refusalStands(m.part, now) || m.expiresBy(now) || l.leaseLapsed(m)
	})
	if unsendable == 0 && ready[0].expiresBy(now) {
		return // clearExpired takes it as soon as it can.
	}
	if unsendable == 0 {
		l.settleUnsendable(ready[0], now)
		l.timing.wakeAt(now)
		return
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
	if l.rules.gate != nil {
		l.sendThroughGate(ctx, ready, now)
		return
	}
	granted, staleAt := l.takeTokens(ctx, len(ready), now)
	l.startSends(ready[:granted], staleAt)
}

// freeSlots returns how many more messages the target can have in flight now.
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
		return l.retries.deservesToken(m, probeGap, now) && l.retries.waitIsOver(m, now)
	})
	if len(healthy) == 0 && len(l.queue.failed) > 0 {
		healthy = l.healthyCandidates(n, func(m *heldMessage) bool { return l.retries.waitIsOver(m, now) })
	}
	healthyGoFirst := len(healthy) > 0 && now.Before(l.target.probePriorityAt)
	if len(l.target.troubled) == 0 || healthyGoFirst {
		return healthy
	}
	fitsPortion := l.portion.filter()
	probe := l.target.dueProbe(func(m *heldMessage) bool { return l.retries.waitIsOver(m, now) && fitsPortion(m) }, now)
	if probe == nil {
		return healthy
	}
	l.timing.wakeAt(now) // The other messages are sent in the next step.
	return []*heldMessage{probe}
}

// healthyCandidates returns the due messages for the parts that are not failing, as far as those parts have room for
// more sends and the portion covers them.
func (l *loop) healthyCandidates(n int, due func(*heldMessage) bool) []*heldMessage {
	fitsPortion := l.portion.filter()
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
			free[p] = l.target.freeSends(p)
			totalFree += free[p]
		}
	}
	return l.queue.next(min(totalFree, n), func(m *heldMessage) bool {
		eligible := free[m.part] > 0 && due(m) && fitsPortion(m)
		if eligible {
			free[m.part]--
		}
		return eligible
	})
}

// takeTokens takes up to n tokens. It returns how many it got, and the time after which they must not be used. The
// caller must begin a send for each.
func (l *loop) takeTokens(ctx context.Context, n int, now time.Time) (granted int, staleAt time.Time) {
	granted, err := l.tokens.take(ctx, l.pacing.allowed, n)
	if err != nil {
		l.reportError("the rate limiter is failing", err)
	}
	grantedAt := time.Now()
	granted = l.pacing.Begin(granted, grantedAt)
	l.tokens.short = granted < n
	if l.tokens.short {
		l.bottleneck.unsaturatedAt = now
	}
	return granted, grantedAt.Add(tokenLife)
}

// startSends begins to send waiting messages. Each has a token, which is valid until staleAt.
func (l *loop) startSends(messages []*heldMessage, staleAt time.Time) {
	if len(messages) == 0 {
		return
	}
	l.queue.activate(messages...)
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

// dispatch begins one call to the sink. The batch has a single message unless the sink takes batches.
func (l *loop) dispatch(batch []*heldMessage, staleAt time.Time) {
	for _, m := range batch {
		l.portion.charge(m)
	}
	call := l.target.callBegan(batch, l.pacing.probeGap(), time.Now())
	l.calls.start(func() func() {
		call.began = time.Now()
		receipts, err := l.transmit(batch, staleAt)
		call.ended = time.Now()
		return func() {
			l.target.callEnded(batch, receipts, call)
			l.pacing.callEnded(len(batch), receipts, call)
			if err != nil {
				l.calls.abort(err)
				return
			}
			l.recordReceipts(batch, receipts, call)
		}
	})
}

// transmit calls the sink, outside the loop's goroutine. It returns nil receipts if it sent nothing, because the send
// period has closed, the tokens are stale or a message has expired. It returns an error only if the sink breaks its contract.
func (l *loop) transmit(batch []*heldMessage, staleAt time.Time) ([]broker.Receipt, error) {
	messages := make([]*broker.Message, len(batch))
	for i, m := range batch {
		messages[i] = m.Stamped()
	}
	ctx, cancel := context.WithTimeout(l.calls.ctx, l.pacing.SendTimeout())
	defer cancel()
	if l.pacing.IsStrict() {
		ctx = l.tokens.lateSends.Watch(ctx, staleAt.Add(-tokenLife))
	}

	var receipts []broker.Receipt
	now := time.Now()
	pastDeadline := func(m *heldMessage) bool { return !m.deadline.IsZero() && now.After(m.deadline) }
	switch {
	case !l.timing.isOpen(now) || now.After(staleAt) || slices.ContainsFunc(batch, pastDeadline):
		// Too late. This check, just before the call, keeps every send inside the window, the rate and its expiry.
	case l.can.BatchSink != nil:
		receipts = l.can.BatchSink.SendBatch(ctx, messages)
		if len(receipts) != len(messages) {
			return nil, fmt.Errorf("the sink's SendBatch returned %d receipts for %d messages", len(receipts), len(messages))
		}
	default:
		attempt := max(batch[0].Attempt, 1) + batch[0].failures
		id, err := l.sink.Send(broker.WithAttempt(ctx, attempt), messages[0])
		receipts = []broker.Receipt{{ID: id, Err: err}}
	}

	l.callSendHooks(ctx, messages, receipts, now)

	var failures []Failure
	for i, m := range batch {
		// After any other error the target may have stored the message, so its charge under the rules stays.
		surelyNotStored := receipts == nil || errors.Is(receipts[i].Err, broker.ErrRefused)
		if surelyNotStored && m.refundRules != nil {
			m.refundRules()
		}
		if receipts != nil && receipts[i].Err != nil {
			failures = append(failures, Failure{Message: messages[i], Err: receipts[i].Err})
		}
	}
	l.callFailureHook(failures...)
	return receipts, nil
}

func (l *loop) callSendHooks(ctx context.Context, messages []*broker.Message, receipts []broker.Receipt, began time.Time) {
	if len(l.onSend) == 0 {
		return
	}
	ended := time.Now()
	for _, hook := range l.onSend {
		for i, receipt := range receipts {
			hook(ctx, Attempt{Message: messages[i], Began: began, Ended: ended, Receipt: receipt})
		}
	}
}

// callFailureHook calls OnFailure, outside the loop's goroutine. All the failures share one timeout. With a timeout for
// each, a large batch could delay its lane for minutes.
func (l *loop) callFailureHook(failures ...Failure) {
	if l.onFailure == nil || len(failures) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(l.calls.ctx, hookTimeout)
	defer cancel()
	for _, failure := range failures {
		l.onFailure(ctx, failure)
	}
}

// recordReceipts decides what becomes of each message after transmit: an ack, a dead letter or a retry.
func (l *loop) recordReceipts(batch []*heldMessage, receipts []broker.Receipt, call sendCall) {
	var counts report.Counts
	for i, m := range batch {
		switch {
		case receipts == nil: // The send never began.
			l.portion.refund(m)
			l.putBack(m)
		case receipts[i].Err == nil:
			counts.Forwarded++
			l.sendSucceeded(m, receipts[i].ID, call)
		default:
			l.sendFailed(m, failureOf(receipts[i].Err, l.pacing.LongestRetryAfter()), call)
		}
	}
	l.meter.Add(counts)
}

func (l *loop) sendSucceeded(m *heldMessage, targetID string, call sendCall) {
	if m.part.failedProbes > 0 && !m.part.intermittent(call.ended) {
		l.log.Info("the target takes messages again", "part", m.part.name)
	}
	l.target.succeeded(m, call)
	l.earnGiveBacks(giveBacksPerSend)
	l.queueAck(m, broker.Sent)
	if l.rules.gate != nil {
		l.acks.arrived = append(l.acks.arrived, m.Delivery)
	}
	if l.log.Enabled(l.calls.ctx, slog.LevelDebug) {
		l.log.Debug("forwarded", "source_id", m.SourceID(), "target_id", targetID,
			"attempt", m.Attempt, "age", time.Since(m.Timestamp).Round(time.Millisecond).String())
	}
}

// sendFailed dead-letters a message if it is surely at fault, and otherwise keeps it for a retry.
func (l *loop) sendFailed(m *heldMessage, f failure, call sendCall) {
	m.keepAnswer(f)
	if f.kind == refused {
		l.portion.refund(m)
	}
	if f.kind == refused && !l.target.limits.DoubtRefusals {
		m.defect = f.err
		l.deadLetter(m, outcome{way: deadLettered})
		return
	}

	m.failures++
	throttlesAll := l.target.failed(m, f, call)
	if throttlesAll {
		l.pacing.Throttled(call.began, call.ended, f.retryAfter, l.pacing.allowed.Limit.Rate)
	}
	// A doubted refusal is no failure of the target, until the target refuses everything.
	if f.kind != refused || m.part.failing {
		l.reportError("cannot send to the target", f.err)
		l.meter.Add(report.Counts{SendFailures: 1})
	}

	if reason := l.retries.reasonToGiveUp(m); reason != nil {
		l.giveUp(m, reason)
		return
	}
	l.putBack(m)
}
