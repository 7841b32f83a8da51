package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// startSends begins to send waiting messages. Each has a token, which is valid until staleAt.
func (l *loop) startSends(messages []*heldMessage, staleAt time.Time) {
	if len(messages) == 0 {
		return
	}
	l.inFlight.activate(messages...)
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
	now := time.Now()
	firstPart := batch[0].part
	l.lastSend++
	call := sendCall{number: l.lastSend, isProbe: firstPart.failing}
	unpartitioned := batch[0].Partition == ""
	for _, m := range batch {
		l.chargePortion(m)
		l.callBegan(m, now)
	}
	if call.isProbe {
		l.probeBegan(firstPart, now)
	}
	if unpartitioned {
		firstPart.unpartitionedBatches++
	}
	l.call(func() func() {
		call.began = time.Now()
		receipts, err := l.transmit(batch, staleAt)
		call.ended = time.Now()
		return func() {
			if receipts != nil {
				prompt := call.ended.Sub(call.began) < promptSend && receipts[0].Err == nil
				firstPart.adaptSends(prompt)
			}
			if unpartitioned {
				firstPart.unpartitionedBatches--
			}
			for _, m := range batch {
				l.callEnded(m, call.ended)
			}
			l.reportToPace(len(batch), receipts, call)
			if err != nil {
				l.abort(err)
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
	ctx, cancel := context.WithTimeout(l.drainCtx, l.SendTimeout())
	defer cancel()
	if l.IsStrict() {
		ctx = l.lateSends.Watch(ctx, staleAt.Add(-tokenLife))
	}

	var receipts []broker.Receipt
	now := time.Now()
	pastDeadline := func(m *heldMessage) bool { return !m.deadline.IsZero() && now.After(m.deadline) }
	switch {
	case !l.isOpen(now) || now.After(staleAt) || slices.ContainsFunc(batch, pastDeadline):
		// Too late. This check, just before the call, keeps every send inside the window, the rate and its expiry.
	case l.can.BatchSink != nil:
		receipts = l.can.BatchSink.SendBatch(ctx, messages)
		if len(receipts) != len(messages) {
			return nil, fmt.Errorf("the sink's SendBatch returned %d receipts for %d messages", len(receipts), len(messages))
		}
	default:
		attempt := max(batch[0].Attempt, 1) + batch[0].failures
		id, err := l.Sink.Send(broker.WithAttempt(ctx, attempt), messages[0])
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

// Attempt is one attempt to send a message, with its result.
type Attempt struct {
	Message      *broker.Message
	Began, Ended time.Time
	broker.Receipt
}

// SendHook is called after each attempt to send a message. It is called concurrently, and must not block.
type SendHook func(context.Context, Attempt)

func (l *loop) callSendHooks(ctx context.Context, messages []*broker.Message, receipts []broker.Receipt, began time.Time) {
	if len(l.OnSend) == 0 {
		return
	}
	ended := time.Now()
	for _, hook := range l.OnSend {
		for i, receipt := range receipts {
			hook(ctx, Attempt{Message: messages[i], Began: began, Ended: ended, Receipt: receipt})
		}
	}
}

// Failure is a send that failed, or a message that was dead-lettered.
type Failure struct {
	Message *broker.Message
	Err     error
	// DeadLetters is where the message was dead-lettered to. It is empty for a failed send.
	DeadLetters string
}

// callFailureHook calls OnFailure, outside the loop's goroutine. All the failures share one timeout. With a timeout for
// each, a large batch could delay its lane for minutes.
func (l *loop) callFailureHook(failures ...Failure) {
	if l.OnFailure == nil || len(failures) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(l.drainCtx, hookTimeout)
	defer cancel()
	for _, failure := range failures {
		l.OnFailure(ctx, failure)
	}
}
