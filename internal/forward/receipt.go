package forward

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// recordReceipts decides what becomes of each message after transmit: an ack, a dead letter or a retry.
func (l *loop) recordReceipts(batch []*heldMessage, receipts []broker.Receipt, wasProbe bool) {
	var counts Counts
	for i, m := range batch {
		if receipts != nil && receipts[i].Err != nil {
			m.keepAnswer(receipts[i].Err)
		}
		switch {
		case receipts == nil: // The send never began.
			l.refundPortion(m)
			l.putBack(m)
		case receipts[i].Err == nil:
			counts.Forwarded++
			l.sendSucceeded(m, receipts[i].ID)
		case errors.Is(receipts[i].Err, broker.ErrRefused):
			m.defect = receipts[i].Err
			l.refundPortion(m)
			l.deadLetter(m)
		default:
			l.sendFailed(m, receipts[i].Err, wasProbe)
		}
	}
	l.Meter.Add(counts)
}

func (l *loop) sendSucceeded(m *heldMessage, targetID string) {
	l.partSucceeded(m.part)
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

// sendFailed schedules a retry, or dead-letters a message that has used up its attempts.
//
// A failure counts against the message only if other messages have reached the same part of the target since this one
// last failed. So an outage, however long, dead-letters nothing.
func (l *loop) sendFailed(m *heldMessage, err error, wasProbe bool) {
	l.reportError("cannot send to the target", err)
	l.Meter.Add(Counts{SendFailures: 1})
	current := l.partFor(&m.Message)
	if current != m.part { // The target's layout has changed.
		m.part = current
		m.successesSeen = current.successes
	}

	// A first failure may be the start of an outage. It counts as an attempt only once a suspect failure has followed.
	othersSucceeded := m.failures > 0 && m.successesSeen != m.part.successes
	if othersSucceeded {
		m.isolatedFailures++
		if !errors.Is(err, broker.ErrUnavailable) {
			m.suspectFailures++
		}
	}
	m.failures++
	m.successesSeen = m.part.successes
	if slices.Contains(l.Skip, m.SourceID()) {
		m.defect = fmt.Errorf("skipped by an operator: %w", err)
		l.deadLetter(m)
		return
	}
	if m.suspectFailures > 0 && m.suspectFailures+1 >= l.MaxAttempts {
		m.defect = fmt.Errorf("failed %d times while other messages were sent: %w", m.failures, err)
		l.deadLetter(m)
		return
	}

	now := time.Now()
	m.retryAt = now.Add(l.backoff(m.isolatedFailures + 1))
	l.putBack(m)
	l.partFailed(m.part, err, wasProbe, now)
}

// keepAnswer keeps what the target said about a failed send, in case the message becomes a dead letter.
func (m *heldMessage) keepAnswer(err error) {
	refused := errors.Is(err, broker.ErrRefused)
	if !refused && !isThrottle(err) {
		m.mayHaveArrived = true
	}
	answer, ok := errors.AsType[*broker.AnswerError](err)
	if ok {
		body := answer.Body[:min(len(answer.Body), broker.MaxAnswerBytes)]
		m.Answer = &broker.Answer{Body: slices.Clone(body), Refused: refused && !m.mayHaveArrived}
	}
}
