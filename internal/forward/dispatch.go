package forward

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// begin starts the sends of waiting messages, which have their tokens. A batch has those of one partition, so that a
// slow one holds up no other.
func (l *loop) begin(messages []*held, staleAt time.Time) {
	if len(messages) == 0 {
		return
	}
	l.hand.take(messages...)
	if l.batchSink == nil {
		for one := range slices.Chunk(messages, 1) {
			l.dispatch(one, staleAt)
		}
		return
	}
	batches := make(map[string][]*held)
	for _, m := range messages {
		batches[m.Partition] = append(batches[m.Partition], m)
	}
	for _, batch := range batches {
		l.dispatch(batch, staleAt)
	}
}

func (l *loop) dispatch(batch []*held, staleAt time.Time) {
	probing, loose := l.targetFailing, 0
	if batch[0].Partition == "" {
		loose = 1
	}
	for _, m := range batch {
		l.charge(m)
	}
	l.sends, l.looseBatches = l.sends+len(batch), l.looseBatches+loose
	l.call(func() func() {
		began := time.Now()
		receipts := l.transmit(batch, staleAt)
		prompt := time.Since(began) < promptSend
		return func() {
			if receipts != nil {
				l.adaptSends(prompt && receipts[0].Err == nil)
			}
			l.sends, l.looseBatches = l.sends-len(batch), l.looseBatches-loose
			l.conclude(batch, receipts, probing)
		}
	})
}

// transmit runs aside from the loop. It returns nil if it is too late to begin.
func (l *loop) transmit(batch []*held, staleAt time.Time) []broker.Receipt {
	messages := make([]*broker.Message, len(batch))
	for i, m := range batch {
		messages[i] = m.Stamped()
	}
	ctx, cancel := context.WithTimeout(l.settling, callTimeout)
	defer cancel()

	var receipts []broker.Receipt
	switch now := time.Now(); {
	case !l.open(now) || now.After(staleAt):
	case l.batchSink != nil:
		receipts = l.batchSink.SendBatch(ctx, messages)
	default:
		id, err := l.Sink.Send(ctx, messages[0])
		receipts = []broker.Receipt{{ID: id, Err: err}}
	}
	var failures []Failure
	for i, m := range batch {
		if m.uncharge != nil && (receipts == nil || errors.Is(receipts[i].Err, broker.ErrRefused)) {
			m.uncharge()
		}
		if receipts != nil && receipts[i].Err != nil {
			failures = append(failures, Failure{Message: messages[i], Err: receipts[i].Err})
		}
	}
	l.tell(failures...)
	return receipts
}

func (l *loop) conclude(batch []*held, receipts []broker.Receipt, probing bool) {
	var counts Counts
	for i, m := range batch {
		switch {
		case receipts == nil:
			l.refund(m)
			l.hand.putBack(m)
		case receipts[i].Err == nil:
			counts.Forwarded++
			l.sent(m, receipts[i].ID)
		case errors.Is(receipts[i].Err, broker.ErrRefused):
			m.defect = receipts[i].Err
			l.refund(m)
			l.reject(m)
		default:
			l.failed(m, receipts[i].Err, probing)
		}
	}
	l.Meter.Add(counts)
}

// Failure is a send that failed, or a message that was dead-lettered.
type Failure struct {
	Message *broker.Message
	Err     error
	// DeadLetters, unless empty, is where the message has been put.
	DeadLetters string
}

// tell runs aside from the loop. The failures share their time, or a large batch could hold its lane for minutes.
func (l *loop) tell(failures ...Failure) {
	if l.OnFailure == nil || len(failures) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(l.settling, tellTimeout)
	defer cancel()
	for _, failure := range failures {
		l.OnFailure(ctx, failure)
	}
}
