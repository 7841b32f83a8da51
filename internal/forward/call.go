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

// dispatch begins one call to the sink. The batch has a single message unless the sink takes batches.
func (l *loop) dispatch(batch []*heldMessage, staleAt time.Time) {
	for _, m := range batch {
		l.portion.charge(m)
	}
	call := l.target.callBegan(batch, l.pacing.probeGap(), time.Now())
	request := l.limits.Begin(l.itemsOf(batch))
	batch[0].cohort.setUnderWay(true)
	l.keys.callBegan(batch, time.Now())
	l.calls.start(func() func() {
		messages := l.messagesOf(batch)
		call.began = time.Now()
		exchange, errSink := l.transmit(batch, messages, staleAt)
		call.ended = time.Now()
		errLimits := l.limits.Settle(l.calls.ctx, request, messages, exchange)
		return func() {
			batch[0].cohort.setUnderWay(false)
			l.keys.callEnded(batch)
			l.target.callEnded(batch, exchange.Receipts, call)
			l.pacing.callEnded(len(batch), exchange.Receipts, call)
			l.limits.End(request, exchange.Remaining)
			if errLimits != nil {
				l.reportError("cannot correct a cost", errLimits)
			}
			if errSink != nil {
				l.calls.abort(errSink)
				return
			}
			l.recordExchange(batch, exchange, call)
		}
	})
}

// messagesOf returns the messages as they are sent.
func (l *loop) messagesOf(batch []*heldMessage) []*broker.Message {
	messages := make([]*broker.Message, len(batch))
	for i, m := range batch {
		messages[i] = m.draft.Message
		if messages[i] == nil {
			messages[i] = m.Stamped()
		}
	}
	return messages
}

// callSink makes the call that suits the sink.
func (l *loop) callSink(ctx context.Context, batch []*heldMessage, messages []*broker.Message) broker.Exchange {
	if l.can.Sharer != nil {
		for _, m := range batch {
			l.can.Sharer.Began(m.Delivery)
		}
	}
	if l.can.BatchSink != nil {
		return broker.Exchange{Receipts: l.can.BatchSink.SendBatch(ctx, messages)}
	}
	ctx = broker.WithAttempt(ctx, max(batch[0].Attempt, 1)+batch[0].failures)
	if l.can.Requester == nil {
		id, err := l.sink.Send(ctx, messages[0])
		return broker.Exchange{Receipts: []broker.Receipt{{ID: id, Err: err}}}
	}
	drafts := make([]broker.Draft, len(batch))
	for i, m := range batch {
		drafts[i] = m.draft
	}
	return l.can.Requester.Request(ctx, drafts)
}

// transmit calls the sink, outside the loop's goroutine. The exchange has no receipts if it sent nothing, because the send
// period has closed, the tokens are stale or a message is out of its time. It returns an error only if the sink breaks its contract.
func (l *loop) transmit(batch []*heldMessage, messages []*broker.Message, staleAt time.Time) (broker.Exchange, error) {
	ctx, cancel := context.WithTimeout(l.calls.ctx, l.pacing.SendTimeout())
	defer cancel()
	switch grantedAt := staleAt.Add(-tokenLife); {
	case !l.pacing.IsStrict():
	case l.pacing.SinkLimits.RunsCode:
		ctx = l.tokens.lateSends.Watch(ctx, len(batch), grantedAt)
	default:
		l.tokens.lateSends.Begin(len(batch), grantedAt)
	}

	// This check, just before the call, keeps every send inside the window, the rate, its expiry and its local hours.
	now := time.Now()
	isUntimely := func(m *heldMessage) bool { return !m.span(now).Contains(now) }
	exchange := broker.Exchange{NotSent: true}
	if l.timing.isOpen(now) && !now.After(staleAt) && !slices.ContainsFunc(batch, isUntimely) {
		exchange = l.callSink(ctx, batch, messages)
		if len(exchange.Receipts) != len(messages) {
			return broker.Exchange{}, fmt.Errorf("the sink returned %d receipts for %d messages", len(exchange.Receipts), len(messages))
		}
	}

	receipts := exchange.Receipts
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
	return exchange, nil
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

// recordExchange decides what becomes of each message after transmit: an ack, a dead letter or a retry.
func (l *loop) recordExchange(batch []*heldMessage, exchange broker.Exchange, call sendCall) {
	receipts := exchange.Receipts
	if exchange.FailedWhole && len(batch) > 1 {
		f := failureOf(receipts[0].Err, l.pacing.LongestRetryAfter())
		if l.keys.isAboutKey(batch, f, receipts[0]) {
			l.holdKey(batch, f, call)
		} else {
			l.batching.shrinkFor(len(batch), receipts[0].Response)
			l.requestFailed(batch, f, call)
		}
		return
	}
	var counts report.Counts
	for i, m := range batch {
		switch {
		case receipts == nil: // The send never began.
			l.portion.refund(m)
			l.putBack(m)
		case receipts[i].Err == nil:
			counts.Forwarded++
			if m.lacksZone {
				counts.ZoneUnknown++
			}
			l.sendSucceeded(m, receipts[i], call)
		}
	}
	l.meter.Add(counts)

	call.tookOthers = l.batching.isOn() && counts.Forwarded > 0
	for i, receipt := range receipts {
		if receipt.Err == nil {
			continue
		}
		f := failureOf(receipt.Err, l.pacing.LongestRetryAfter())
		if l.keys.isAboutKey(batch[i:i+1], f, receipt) {
			l.holdKey(batch[i:i+1], f, call)
			continue
		}
		if l.batching.isOn() {
			l.noteFailureInBatch(batch[i], f, exchange.FailedWhole, call.ended)
		}
		if l.replies.Replies != nil {
			batch[i].keepResponse(receipt.Response)
		}
		l.sendFailed(batch[i], f, call)
	}
}

func (l *loop) sendSucceeded(m *heldMessage, receipt broker.Receipt, call sendCall) {
	if m.part.failedProbes > 0 && !m.part.intermittent(call.ended) {
		l.log.Info("the target takes messages again", "part", m.part.name)
	}
	l.target.succeeded(m, call)
	l.earnGiveBacks(giveBacksPerSend)
	if l.replies.Replies != nil && receipt.Response != nil {
		m.reply = newReply(&m.Message, receipt.Response, broker.Sent)
		l.writeReply(m)
	} else {
		l.queueAck(m, broker.Sent)
	}
	if l.rules.gate != nil {
		l.acks.arrived = append(l.acks.arrived, m.Delivery)
	}
	if l.log.Enabled(l.calls.ctx, slog.LevelDebug) {
		l.log.Debug("forwarded", "source_id", m.SourceID(), "target_id", receipt.ID,
			"attempt", m.Attempt, "age", time.Since(m.Timestamp).Round(time.Millisecond).String())
	}
}

// sendFailed dead-letters a message if it is surely at fault, and otherwise keeps it for a retry.
func (l *loop) sendFailed(m *heldMessage, f failure, call sendCall) {
	m.keepAnswer(f)
	if f.kind == refused {
		l.portion.refund(m)
	}
	if f.kind == refused && (!l.target.limits.DoubtRefusals || call.tookOthers) {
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
	} else {
		l.meter.Add(report.Counts{DoubtedRefusals: 1})
		l.meter.Fail("the target has refused "+m.SourceID(), f.err)
	}

	if reason := l.retries.reasonToGiveUp(m); reason != nil {
		l.giveUp(m, reason)
		return
	}
	l.putBack(m)
}
