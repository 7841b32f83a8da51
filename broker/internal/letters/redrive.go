package letters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
)

const (
	// redriveQuiet is how long no letter must come for a topic to count as emptied. It covers a whole poll, or
	// the joining of a group.
	redriveQuiet = 7 * time.Second
	redriveBatch = 32
	// maxNewLetters is how many that came after a redrive began it will hold, while it looks for older ones.
	maxNewLetters = 1024
)

// Redrive is the work of one call of broker.Redriver's Redrive.
type Redrive struct {
	// Restore is by default Restored.
	Restore func(*broker.Delivery) *broker.Message
	// Total is how many letters wait, if that is known, and Note is added to each report.
	Total int64
	Note  string
	// Consuming tells that the sources keep nothing that is acknowledged.
	Consuming bool

	buffer broker.Sink
	topic  string
	began  time.Time
	most   int64
	report func(broker.Redriven)

	moved, unfit, lost int64
}

// NewRedrive begins a redrive to a buffer, whose topic has that name.
func NewRedrive(buffer broker.Sink, topic string, n int64, report func(broker.Redriven)) *Redrive {
	return &Redrive{Restore: Restored, buffer: buffer, topic: topic, began: time.Now(), most: cmp.Or(n, math.MaxInt64), report: report}
}

// Run moves the letters of each source in turn.
func (r *Redrive) Run(ctx context.Context, sources ...broker.Source) error {
	r.tell()
	for _, letters := range sources {
		if err := r.empty(ctx, letters); err != nil {
			return err
		}
	}
	return nil
}

// empty leaves alone what was dead-lettered after the redrive began, which may be what it has just moved.
// Closing the source gives that back.
func (r *Redrive) empty(ctx context.Context, letters broker.Source) error {
	for held, foundAt := 0, time.Now(); r.moved < r.most && held < maxNewLetters && time.Since(foundAt) < redriveQuiet; {
		call, cancel := context.WithDeadline(ctx, foundAt.Add(redriveQuiet))
		batch, err := letters.Receive(call, int(min(r.most-r.moved, redriveBatch)))
		cancel()
		if loss, isLoss := errors.AsType[*broker.LostError](err); isLoss {
			r.lost += loss.Messages
			r.tell()
		} else if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
			return err
		}
		received := len(batch)
		batch = slices.DeleteFunc(batch, func(d *broker.Delivery) bool { return d.Timestamp.After(r.began) })
		if held += received - len(batch); len(batch) == 0 {
			continue
		}
		if err := r.move(context.WithoutCancel(ctx), letters, batch); err != nil {
			return err
		}
		foundAt = time.Now()
	}
	return nil
}

// move acknowledges a letter once the buffer has it. One that it passes over is acknowledged too, if that
// moves only this group on and leaves the letter in its topic; else closing the source gives it back.
func (r *Redrive) move(ctx context.Context, letters broker.Source, batch []*broker.Delivery) error {
	defer r.tell()
	var (
		sends    errgroup.Group
		outcomes = make([]error, len(batch))
		foreign  = errors.New("another buffer's")
	)
	for i, letter := range batch {
		message := r.Restore(letter)
		send := func() error {
			_, outcomes[i] = r.buffer.Send(ctx, message)
			return nil
		}
		switch from, known := letter.Header(Buffer); {
		case known && string(from) != r.topic:
			outcomes[i] = foreign
		case message == nil:
			outcomes[i] = broker.ErrRefused
		case message.Order() != "":
			_ = send()
		default:
			sends.Go(send)
		}
	}
	_ = sends.Wait() // Each error is among the outcomes.

	var (
		settled []*broker.Delivery
		failure error
	)
	for i, err := range outcomes {
		switch {
		case err == nil:
			r.moved++
		case errors.Is(err, broker.ErrRefused):
			r.unfit++
		case !errors.Is(err, foreign):
			failure = err
			continue
		}
		if err == nil || !r.Consuming {
			settled = append(settled, batch[i])
		}
	}
	return cmp.Or(failure, cmp.Or(letters.Ack(ctx, settled)...))
}

func (r *Redrive) tell() {
	var notes []string
	if r.unfit > 0 {
		notes = append(notes, fmt.Sprintf("%d stay among the dead letters, since the buffer cannot take them as they were published", r.unfit))
	}
	if r.lost > 0 {
		notes = append(notes, fmt.Sprintf("the broker had deleted up to %d, most likely for its retention", r.lost))
	}
	if r.Note != "" {
		notes = append(notes, r.Note)
	}
	r.report(broker.Redriven{Moved: r.moved, Total: min(r.Total, r.most), Note: strings.Join(notes, "; ")})
}
