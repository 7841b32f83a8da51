package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

const (
	// maxVisited bounds the memory of a pass over the dead letters, which must remember each letter that it has seen.
	maxVisited = 2_000_000
	passBatch  = 100
)

// ReadDeadLetters implements broker.DeadLetterStore. NSQ cannot show a message without delivering it, so each letter is
// received and requeued at once.
func (s *Source) ReadDeadLetters(ctx context.Context, visit func(*broker.DeadLetter)) (broker.Coverage, error) {
	missed, err := s.passOverDeadLetters(ctx, func(letter *broker.DeadLetter) (bool, error) {
		visit(letter)
		return false, nil
	})
	const note = "NSQ cannot show a message without delivering it, so each dead letter was received and requeued; their order may have changed"
	return broker.Coverage{Missed: missed, Note: note}, err
}

// TakeDeadLetters implements broker.DeadLetterStore.
func (s *Source) TakeDeadLetters(ctx context.Context, what broker.Taking, report func(broker.Redriven)) error {
	buffer := s.newRedriveSink(ctx)
	defer buffer.Close()
	taker := letters.NewTaker(s.owner(), what, buffer, buffer.noting(report))
	taker.Report()
	missed, err := s.passOverDeadLetters(ctx, func(letter *broker.DeadLetter) (bool, error) {
		taker.Report() // The earlier letters have been settled by now, so a crash leaves no count too high.
		return taker.Take(ctx, letter)
	})
	if err != nil {
		taker.Report()
		return err
	}
	return taker.Finish(missed)
}

// passOverDeadLetters calls visit once for each letter that waits. It acks the letters that visit has taken, and requeues
// the others. Those come round again, so the pass ends when it has seen as many letters as nsqd counted at the start.
func (s *Source) passOverDeadLetters(ctx context.Context, visit func(*broker.DeadLetter) (taken bool, _ error)) (missed []string, err error) {
	o := s.options
	stats, err := o.admin().Inspect(ctx, o.DeadLetterTopic, o.Channel)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	for _, outage := range stats.Outages {
		missed = append(missed, fmt.Sprintf("%s: %v", outage.Server, outage.Err))
	}
	if stats.Waiting == 0 { // Subscribing could create the topic.
		return missed, nil
	}
	if stats.Waiting > maxVisited {
		return nil, fmt.Errorf("%d dead letters wait, and at most %d can be gone through: `redrive --count` moves some", stats.Waiting, maxVisited)
	}
	dead := s.deadLetters()
	defer func() { err = errors.Join(err, dead.Close()) }()
	err = dead.Open(ctx)
	if err != nil {
		return nil, err
	}

	seed := maphash.MakeSeed()
	seen := make(map[uint64]struct{})
	unseen := func() int64 { return stats.Waiting - int64(len(seen)) }
	for foundAt := time.Now(); unseen() > 0 && time.Since(foundAt) < letters.RedriveQuiet; {
		batch, err := dead.Receive(ctx, passBatch)
		if err != nil {
			return nil, err
		}
		for _, d := range batch {
			id := maphash.Comparable(seed, [2]string{d.Location, d.ID})
			_, again := seen[id]
			var letter *broker.DeadLetter
			if !again && !dead.SentAt(d).After(began) {
				seen[id] = struct{}{}
				letter = s.owner().Describe(d, o.DeadLetterTopic, s.restored)
				foundAt = time.Now()
			}
			err := dead.visitAndSettle(ctx, d, letter, visit)
			if err != nil {
				return nil, err
			}
		}
	}
	if unseen() > 0 {
		missed = append(missed, fmt.Sprintf("%d in %s did not come: another reader has them, or the channel is paused", unseen(), o.DeadLetterTopic))
	}
	return missed, nil
}

// visitAndSettle only requeues a delivery that has no letter.
func (s *Source) visitAndSettle(ctx context.Context, d *broker.Delivery, letter *broker.DeadLetter, visit func(*broker.DeadLetter) (bool, error)) error {
	var (
		taken bool
		err   error
	)
	if letter != nil {
		taken, err = visit(letter)
	}
	if taken {
		return s.Ack(ctx, []*broker.Delivery{d})[0]
	}
	return cmp.Or(err, s.Defer(ctx, d, time.Time{}))
}

// restored returns the message that a dead letter was made from, or nil if it cannot.
func (s *Source) restored(deadLetter *broker.Delivery) *broker.Message {
	message := letters.Restored(deadLetter)
	// A buffer without envelopes stores only the body. So a dead letter can be restored even if it has no valid
	// envelope, because it was too large for one or was dead-lettered for lacking one.
	if message == nil && !s.options.Envelope {
		return &deadLetter.Message
	}
	return message
}
