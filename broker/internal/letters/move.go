package letters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// A stop does not cancel a send or an ack that has begun, because the next redrive would then move that message again.
// These timeouts keep a stop from waiting forever for a broker that is down.
const (
	sendTimeout = 12 * time.Second
	ackTimeout  = 5 * time.Second
)

// outcome is what happened to one dead letter of a batch.
type outcome int

const (
	// unsent means that the send failed, or did not begin.
	unsent outcome = iota
	moved
	// unfit means that the buffer cannot take the message in its original form.
	unfit
	// left means that the message is entrusted.
	left
	// passed means that the message is foreign.
	passed
)

// move sends a batch of dead letters to the buffer, and acknowledges those that the buffer confirmed. It also
// acknowledges those that wait elsewhere: as a copy, or for another group. Closing the source returns the rest to the
// broker.
func (r *Redrive) move(ctx context.Context, source broker.Source, batch []*broker.Delivery) error {
	defer r.reportProgress()
	outcomes, failure := r.sendAll(ctx, batch)
	var settled []*broker.Delivery
	for i, result := range outcomes {
		switch result {
		case unsent:
			continue
		case moved:
			r.moved++
		case unfit:
			r.unfit++
		case left, passed:
		}
		if result == moved || result == passed || r.Keep != nil {
			settled = append(settled, batch[i])
		} else {
			r.held++
		}
	}
	acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackTimeout)
	defer cancel()
	err := cmp.Or(source.Ack(acking, settled)...)
	if err != nil {
		err = fmt.Errorf("some dead letters were moved but not acknowledged, so the next redrive will move them again: %w", err)
	}
	return cmp.Or(errors.Join(failure, err), ctx.Err())
}

// sendAll sends the messages that have a group or a partition one after another, and stops at the first failure. A
// later message would overtake the failed one, or be moved twice because the partition's offset cannot advance past the
// failed one. The other messages are sent concurrently.
func (r *Redrive) sendAll(ctx context.Context, batch []*broker.Delivery) ([]outcome, error) {
	var (
		outcomes = make([]outcome, len(batch))
		errs     = make([]error, len(batch))
		sending  sync.WaitGroup
	)
	for i, deadLetter := range batch {
		if ctx.Err() != nil {
			break
		}
		message, skipped := r.messageOf(ctx, deadLetter)
		work := func() { outcomes[i], errs[i] = r.sendOrKeep(ctx, deadLetter, message, skipped) }
		if deadLetter.Partition == "" && message != nil && message.Order() == "" {
			sending.Go(work)
			continue
		}
		work()
		if errs[i] != nil {
			break
		}
	}
	sending.Wait()
	return outcomes, cmp.Or(errs...)
}

// messageOf returns the message to send to the buffer, or nil and the reason why there is none.
func (r *Redrive) messageOf(ctx context.Context, deadLetter *broker.Delivery) (*broker.Message, outcome) {
	switch r.owner.claimTo(&deadLetter.Message) {
	case foreign:
		return nil, passed
	case entrusted:
		return nil, left
	case own:
	}
	message := r.Restore(deadLetter)
	if message == nil {
		return nil, unfit
	}
	broker.CallRedriveHook(ctx, message)
	return message, unsent
}

// sendOrKeep takes the results of messageOf. It writes a copy of a letter that is to stay.
func (r *Redrive) sendOrKeep(ctx context.Context, deadLetter *broker.Delivery, message *broker.Message, result outcome) (_ outcome, err error) {
	if message != nil {
		result, err = send(ctx, r.buffer, message)
	}
	if r.Keep == nil || result != unfit && result != left {
		return result, err
	}
	copied := r.owner.copyOf(&deadLetter.Message)
	r.copies.Store(identify(copied), true)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	err = r.Keep(ctx, copied)
	if err != nil {
		return unsent, fmt.Errorf("a letter that must stay cannot be written to its topic again: %w", err)
	}
	return result, nil
}

// identity is the same for a letter and its copy, and differs for a duplicate that died at another time.
type identity struct {
	sourceID, dedupID string
	millis            int64
}

func identify(m *broker.Message) identity {
	return identity{m.SourceID(), m.DedupID(), m.Timestamp.UnixMilli()}
}

func send(ctx context.Context, buffer broker.Sink, message *broker.Message) (outcome, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	_, err := buffer.Send(ctx, message)
	switch {
	case err == nil:
		return moved, nil
	case errors.Is(err, broker.ErrRefused):
		return unfit, nil
	default:
		return unsent, err
	}
}
