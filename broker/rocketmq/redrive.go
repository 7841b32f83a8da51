package rocketmq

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
	// redriveQuiet is how long no letter must come for a topic to count as emptied. It covers a whole poll.
	redriveQuiet = 7 * time.Second
	// maxNewLetters is how many that came after a redrive began it will hold, while it looks for older ones.
	maxNewLetters = 1024
)

// letters reads a topic of dead letters as the buffer's own group, which therefore needs no setting up.
func (s *Source) letters(topic string) *Source {
	options := s.options
	options.Topic, options.TagFilter, options.DeadLetterTopic, options.IgnoreOrder = topic, "", "", false
	options.Await, options.BatchSize, options.Polls, options.DivertTopics, options.Defers = 0, maxBatchSize, 1, nil, false
	return s.pool.Source(options)
}

// PrepareRedrive implements broker.Redriver. With admin access there is no need: a redrive pins the group.
func (s *Source) PrepareRedrive(ctx context.Context) error {
	if s.options.DeadLetterTopic == "" || s.options.AdminAddress != "" {
		return nil
	}
	letters := s.letters(s.options.DeadLetterTopic)
	defer letters.Close()
	if err := letters.Open(ctx); err != nil {
		return err
	}
	return letters.Prepare(ctx)
}

// redrive is one call of Redrive.
type redrive struct {
	buffer *Sink
	topic  string
	began  time.Time
	most   int64
	report func(broker.Redriven)

	moved, total, unfit int64
	queueUnread         string
}

// Redrive implements broker.Redriver. It reads the dead-letter topic, and then the group's own queue.
func (s *Source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) error {
	r := &redrive{
		buffer: s.pool.Sink(s.options.Endpoint, s.options.Topic), topic: s.options.Topic,
		began: time.Now(), most: cmp.Or(n, math.MaxInt64), report: report,
	}
	defer r.buffer.Close()
	if err := r.buffer.Open(ctx); err != nil {
		return err
	}
	var sources []*Source
	for _, topic := range slices.DeleteFunc([]string{s.options.DeadLetterTopic, s.groupQueue()}, func(t string) bool { return t == "" }) {
		letters := s.letters(topic)
		defer letters.Close()
		switch err := letters.Open(ctx); {
		case topic == s.groupQueue() && errors.Is(err, errNoTopic): // The broker makes it for the first letter.
		case err != nil:
			return err
		case s.options.AdminAddress != "":
			waiting, err := letters.Waiting(ctx)
			if err != nil {
				return err
			}
			r.total, sources = min(r.total+waiting, r.most), append(sources, letters)
		case topic == s.groupQueue():
			r.queueUnread = topic // A first receive could skip all but its last letter, and for good.
		default:
			sources = append(sources, letters)
		}
	}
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
func (r *redrive) empty(ctx context.Context, letters *Source) error {
	for held, foundAt := 0, time.Now(); r.moved < r.most && held < maxNewLetters && time.Since(foundAt) < redriveQuiet; {
		call, cancel := context.WithDeadline(ctx, foundAt.Add(redriveQuiet))
		batch, err := letters.Receive(call, int(min(r.most-r.moved, maxBatchSize)))
		cancel()
		if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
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

// move acknowledges a letter once the buffer has it. One that it passes over is acknowledged too: that
// moves only this group on, and the letter stays in its topic.
func (r *redrive) move(ctx context.Context, letters *Source, batch []*broker.Delivery) error {
	defer r.tell()
	var (
		sends    errgroup.Group
		outcomes = make([]error, len(batch))
		foreign  = errors.New("another buffer's")
	)
	for i, letter := range batch {
		message := restored(letter)
		send := func() error {
			_, outcomes[i] = r.buffer.Send(ctx, message)
			return nil
		}
		switch from, known := letter.Header(bufferProperty); {
		case known && string(from) != r.topic:
			outcomes[i] = foreign
		case message == nil:
			outcomes[i] = broker.ErrRefused
		case message.OrderKey != "":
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
		settled = append(settled, batch[i])
	}
	return cmp.Or(failure, cmp.Or(letters.Ack(ctx, settled)...))
}

func (r *redrive) tell() {
	var notes []string
	if r.unfit > 0 {
		notes = append(notes, fmt.Sprintf("%d stay among the dead letters, since the buffer cannot take them as they were published", r.unfit))
	}
	if r.queueUnread != "" {
		notes = append(notes, r.queueUnread+" was not read: that needs admin_address")
	}
	r.report(broker.Redriven{Moved: r.moved, Total: r.total, Note: strings.Join(notes, "; ")})
}
