package forward

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// sendCall is one call to the sink.
type sendCall struct {
	// number orders the calls by their beginning.
	number       uint64
	isProbe      bool
	began, ended time.Time
}

// recordReceipts decides what becomes of each message after transmit: an ack, a dead letter or a retry.
func (l *loop) recordReceipts(batch []*heldMessage, receipts []broker.Receipt, call sendCall) {
	var counts report.Counts
	for i, m := range batch {
		switch {
		case receipts == nil: // The send never began.
			l.refundPortion(m)
			l.putBack(m)
		case receipts[i].Err == nil:
			counts.Forwarded++
			l.sendSucceeded(m, receipts[i].ID, call)
		default:
			l.sendFailed(m, l.failureOf(receipts[i].Err), call)
		}
	}
	l.Meter.Add(counts)
}

func (l *loop) sendSucceeded(m *heldMessage, targetID string, call sendCall) {
	if m.part.failedProbes > 0 && !m.part.intermittent(call.ended) {
		l.Log.Info("the target takes messages again", "part", m.part.name)
	}
	l.target.succeeded(m.part, call.number, m.evidence, call.ended)
	if call.isProbe {
		l.believeRefusalsAhead(m)
	}
	l.earnGiveBacks(giveBacksPerSend)
	l.queueAck(m)
	if l.Gate != nil {
		l.arrived = append(l.arrived, m.Delivery)
	}
	if l.Log.Enabled(l.drainCtx, slog.LevelDebug) {
		l.Log.Debug("forwarded", "source_id", m.SourceID(), "target_id", targetID,
			"attempt", m.Attempt, "age", time.Since(m.Timestamp).Round(time.Millisecond).String())
	}
}

// sendFailed dead-letters a message if it is surely at fault, and otherwise keeps it for a retry.
func (l *loop) sendFailed(m *heldMessage, f failure, call sendCall) {
	m.keepAnswer(f)
	if f.kind == refused {
		l.refundPortion(m)
	}
	if f.kind == refused && !l.SinkLimits.DoubtRefusals {
		m.defect = f.err
		l.deadLetter(m)
		return
	}

	m.failures++
	l.weighFailure(m, f, call)
	// A doubted refusal is no failure of the target, until the target refuses everything.
	if f.kind != refused || m.part.failing {
		l.reportError("cannot send to the target", f.err)
		l.Meter.Add(report.Counts{SendFailures: 1})
	}

	switch {
	case slices.Contains(l.Skip, m.SourceID()):
		l.giveUp(m, fmt.Errorf("skipped by an operator: %w", f.err))
	case l.attemptsUsed(m):
		l.giveUp(m, fmt.Errorf("failed %d times while other messages were sent: %w", m.evidence.failures, f.err))
	default:
		l.putBack(m)
	}
}

// weighFailure adds a failure to the evidence against the message, and to that against its part of the target.
func (l *loop) weighFailure(m *heldMessage, f failure, call sendCall) {
	throttlesAll := f.kind == throttled && l.throttlesAll(m, f)
	if throttlesAll {
		l.pacer.Throttled(call.began, call.ended, f.retryAfter, l.allowed.Limit.Rate)
	}

	current := l.target.partFor(&m.Message)
	if m.evidence == nil {
		m.evidence = new(evidence)
		l.inFlight.failed[m] = true
	} else if current != m.part { // The target's layout has changed, so the old results say nothing.
		*m.evidence = evidence{}
	}
	m.part = current
	manyFail := call.isProbe && m.part.streak >= failingStreak
	m.evidence.add(f, call.number, manyFail, m.part.results, call.ended)
	if l.SinkLimits.RunsCode && f.mayBeOwnFault() {
		l.inFlight.letPass(m)
	}

	if throttlesAll || l.blamesTarget(f) {
		l.target.blame(m.part, f, call.ended)
	} else {
		l.target.failed(m.part, m.evidence, call.ended)
	}
	// Only a failed probe lengthens the back-off, so that many concurrent sends that fail together count as one failure.
	if call.isProbe && m.part.failing {
		l.probeFailed(m, call.ended)
	}
}

// giveUp dead-letters an active message for the way in which its sends have failed.
func (l *loop) giveUp(m *heldMessage, reason error) {
	m.defect = reason
	m.givenUp = true
	next := l.inFlight.nextOfOrder(m)
	if next != nil {
		next.hurried = true // If a whole order is bad, a wait for each of its messages would never clear it.
	}
	l.deadLetter(m)
}

// keepAnswer keeps what the target said about a failed send, in case the message becomes a dead letter.
func (m *heldMessage) keepAnswer(f failure) {
	if !f.rulesOutArrival() {
		m.mayHaveArrived = true
	}
	answer, ok := errors.AsType[*broker.AnswerError](f.err)
	if ok {
		body := answer.Body[:min(len(answer.Body), broker.MaxAnswerBytes)]
		m.Answer = &broker.Answer{Body: slices.Clone(body), Refused: f.kind == refused && !m.mayHaveArrived}
	}
}
