package letters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

const (
	// RedriveQuiet is how long a topic must deliver no dead letter before it counts as empty. It is long enough for a
	// whole poll, or for joining a group.
	RedriveQuiet = 7 * time.Second
	redriveBatch = 32
	// receiveTimeout is how long a source may take to answer a Receive, with or without messages.
	receiveTimeout = 30 * time.Second
	// maxHeld limits how many dead letters that are to stay a redrive holds in flight while it looks for others.
	maxHeld = 1024
)

// Redrive holds the state of one call of broker.Redriver's Redrive.
type Redrive struct {
	// Restore turns a dead letter back into the original message, or returns nil if it cannot. The default is Restored.
	Restore func(*broker.Delivery) *broker.Message
	// Total is how many dead letters are waiting, if that is known.
	Total int64
	// Keep writes the copy of a letter that must stay to the dead-letter topic, with its Timestamp, so that the
	// letter can be acknowledged. Without Keep such a letter is left in flight, and closing the source returns it. Keep is
	// called concurrently.
	Keep func(ctx context.Context, copied *broker.Message) error

	buffer broker.Sink
	owner  Owner
	began  time.Time
	limit  int64
	report func(broker.Redriven)

	moved, unfit, lost int64
	faults             []string
	// held counts the letters that are left in flight.
	held int
	// copies has the identity of each letter that was passed to Keep.
	copies sync.Map
}

// NewRedrive returns a redrive that sends up to n dead letters to buffer, or all of them if n is 0.
func NewRedrive(buffer broker.Sink, owner Owner, n int64, report func(broker.Redriven)) *Redrive {
	return &Redrive{
		Restore: Restored,
		buffer:  buffer,
		owner:   owner,
		began:   time.Now(),
		limit:   cmp.Or(n, math.MaxInt64),
		report:  report,
	}
}

// Run moves the dead letters of a source, until none has arrived for RedriveQuiet.
func (r *Redrive) Run(ctx context.Context, source broker.Source) error {
	r.reportProgress()
	var (
		newer   = newDeadLetters{since: r.began, copies: &r.copies, partitions: make(map[string]bool)}
		foundAt = time.Now()
		// answered is true once a Receive has returned since foundAt without timing out. Until then, silence may mean
		// an outage and not an empty topic.
		answered bool
	)
	for r.moved < r.limit && r.held < maxHeld && (!answered || time.Since(foundAt) < RedriveQuiet) {
		wait := receiveTimeout
		if answered {
			wait = RedriveQuiet
		}
		call, cancel := context.WithDeadline(ctx, foundAt.Add(wait))
		batch, err := source.Receive(call, int(min(r.limit-r.moved, redriveBatch)))
		timedOut := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
		cancel()
		loss, isLoss := errors.AsType[*broker.LostError](err)
		switch {
		case isLoss:
			r.lost += loss.Messages
			r.reportProgress()
		case timedOut && !answered:
			return fmt.Errorf("the broker of the dead letters does not answer: %w", err)
		case err != nil && !timedOut:
			return err
		}
		answered = true
		received := len(batch)
		batch = slices.DeleteFunc(batch, newer.hold)
		r.held += received - len(batch)
		if len(batch) == 0 {
			continue
		}
		err = r.move(ctx, source, batch)
		if err != nil {
			return err
		}
		foundAt = time.Now()
		answered = false
	}
	if r.held >= maxHeld {
		r.faults = append(r.faults, fmt.Sprintf("it ended after meeting %d letters that stay, so others may remain: redrive again", r.held))
		r.reportProgress()
	}
	r.noteFaults(source)
	return nil
}

// newDeadLetters picks out the messages that were dead-lettered after the redrive began. They may be the very messages that
// it has just moved, or its own copies. They are left in flight, and closing the source returns them to the broker.
type newDeadLetters struct {
	since      time.Time
	copies     *sync.Map
	partitions map[string]bool
}

// hold reports whether a dead letter is new and must be left alone. It also holds every later message in the partition
// of a new one, even if that message looks older because its worker's clock was slow. The partition's offset cannot
// advance past the new one, so the next redrive would move the later messages a second time.
func (n *newDeadLetters) hold(deadLetter *broker.Delivery) bool {
	_, copied := n.copies.Load(identify(&deadLetter.Message))
	if !copied && !deadLetter.Timestamp.After(n.since) && !n.partitions[deadLetter.Partition] {
		return false
	}
	if deadLetter.Partition != "" {
		n.partitions[deadLetter.Partition] = true
	}
	return true
}

// noteFaults reports the parts of the topic that could not be read, so that a partial redrive does not look complete.
func (r *Redrive) noteFaults(source broker.Source) {
	reporter := broker.AbilitiesOf(source, nil).FaultReporter
	if reporter == nil {
		return
	}
	for _, fault := range reporter.Faults() {
		r.faults = append(r.faults, fmt.Sprintf("dead letters may remain at %s: %v", fault.Part, fault.Err))
		r.reportProgress()
	}
}

func (r *Redrive) reportProgress() {
	var notes []string
	if r.unfit > 0 {
		notes = append(notes, unfitNote(r.unfit))
	}
	if r.lost > 0 {
		notes = append(notes, fmt.Sprintf("the broker had deleted up to %d, most likely for its retention", r.lost))
	}
	notes = append(notes, r.faults...)
	r.report(broker.Redriven{Moved: r.moved, Total: min(r.Total, r.limit), Note: strings.Join(notes, "; ")})
}

func unfitNote(n int64) string {
	return fmt.Sprintf("%d stay among the dead letters, since the buffer cannot take them as they were published", n)
}
