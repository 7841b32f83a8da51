package letters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Taker holds the state of one call of broker.DeadLetterStore's TakeDeadLetters.
type Taker struct {
	owner  Owner
	what   broker.Taking
	buffer broker.Sink
	report func(broker.Redriven)

	progress broker.Redriven
	unfit    int64
	// rewriting is true once a letter of the current log is to be written again.
	rewriting bool
}

// NewTaker returns a taker that has taken nothing yet.
func NewTaker(owner Owner, what broker.Taking, buffer broker.Sink, report func(broker.Redriven)) *Taker {
	return &Taker{owner: owner, what: what, buffer: buffer, report: report}
}

func (t *Taker) full() bool {
	return t.what.Count > 0 && t.progress.Moved+t.progress.Discarded >= t.what.Count
}

func (t *Taker) wants(letter *broker.DeadLetter) bool {
	return letter != nil && !t.full() && t.what.Choice.Includes(letter)
}

// Take moves or discards a letter if it is chosen. The caller must remove a letter that was taken, and keep any other.
func (t *Taker) Take(ctx context.Context, letter *broker.DeadLetter) (taken bool, _ error) {
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case !t.wants(letter):
		return false, nil
	case t.what.Discard:
		t.progress.Discarded++
		return true, nil
	case letter.Unfit:
		t.unfit++
		return false, nil
	}
	broker.CallRedriveHook(ctx, &letter.Message)
	result, err := send(ctx, t.buffer, &letter.Message)
	if result == moved {
		t.progress.Moved++
	}
	if result == unfit {
		t.unfit++
	}
	return result == moved, err
}

// Report reports the progress so far.
func (t *Taker) Report() {
	if t.unfit > 0 {
		t.progress.Note = unfitNote(t.unfit)
	}
	t.report(t.progress)
}

// Finish makes the last report. It fails if a place was missed, so that a partial result does not look complete.
func (t *Taker) Finish(missed []string) error {
	t.Report()
	if len(missed) == 0 {
		return nil
	}
	return errors.New("chosen letters may remain: " + strings.Join(missed, "; "))
}

// Log is the dead letters that wait in one partition or queue, up to the end that it had when the Log was made. R is
// the broker's form of a stored message.
//
// A group has only one position in a log, so it cannot mark single letters as taken. The letters that are to stay are
// therefore written to the end of the log again, and the position then moves past both kinds. A crash in between
// repeats a batch, and loses nothing.
type Log[R any] interface {
	// String names the log for an operator.
	fmt.Stringer
	// Scan reads the log in batches, and moves no position. It stops at visit's first error, and returns that.
	Scan(ctx context.Context, visit func([]R) error) error
	// Message decodes a stored message, with its notes.
	Message(stored R) *broker.Message
	// Letter is Owner.Describe for a stored message.
	Letter(stored R) *broker.DeadLetter
	// Append writes copies to the end of the log, in order. Each keeps its letter's time.
	Append(ctx context.Context, copies []Copy[R]) error
	// Commit moves the group's position past a message.
	Commit(ctx context.Context, last R) error
}

// Copy is a stored message that is to be written again, and the notes to add to it.
type Copy[R any] struct {
	Of    R
	Notes []broker.Header
}

// ReadLogs calls visit for each letter. It returns a sentence for each log that it could not read to its end.
func ReadLogs[R any](ctx context.Context, logs []Log[R], visit func(*broker.DeadLetter)) (missed []string) {
	for _, log := range logs {
		err := log.Scan(ctx, func(batch []R) error {
			for _, stored := range batch {
				if letter := log.Letter(stored); letter != nil {
					visit(letter)
				}
			}
			return nil
		})
		if err != nil {
			missed = append(missed, fmt.Sprintf("%s: %v", log, err))
		}
	}
	return missed
}

// These end a scan early.
var (
	errChosenFound = errors.New("the log has a chosen letter")
	errEnough      = errors.New("the rest of the log can stay where it is")
)

// TakeFromLogs takes the chosen letters from each log. A log that has none is left as it is. Once a letter has been
// written again, its log is worked through to its end, so that the letters that stay keep their order.
func TakeFromLogs[R any](ctx context.Context, logs []Log[R], t *Taker) error {
	t.Report()
	for _, log := range logs {
		if t.full() {
			break
		}
		t.rewriting = false
		err := log.Scan(ctx, func(batch []R) error {
			if slices.ContainsFunc(batch, func(stored R) bool { return t.wants(log.Letter(stored)) }) {
				return errChosenFound
			}
			return nil
		})
		if errors.Is(err, errChosenFound) {
			err = log.Scan(ctx, func(batch []R) error { return takeBatch(ctx, log, batch, t) })
		}
		if err != nil && !errors.Is(err, errEnough) {
			return fmt.Errorf("%s: %w", log, err)
		}
	}
	return nil
}

// settleTimeout allows for a batch of copies and a commit.
const settleTimeout = sendTimeout + ackTimeout

// takeBatch settles the letters before the first failure, so that a stop or an outage of the buffer repeats none.
func takeBatch[R any](ctx context.Context, log Log[R], batch []R, t *Taker) error {
	defer t.Report()
	var (
		staying   []Copy[R]
		failure   error
		discarded = t.progress.Discarded
	)
	for i, stored := range batch {
		if t.full() && !t.rewriting {
			failure = errEnough
			batch = batch[:i]
			break
		}
		taken, err := t.Take(ctx, log.Letter(stored))
		if err != nil {
			failure = err
			batch = batch[:i]
			break
		}
		if m := log.Message(stored); !taken && t.owner.claimTo(m) != foreign {
			staying = append(staying, Copy[R]{Of: stored, Notes: t.owner.marks(m)})
			t.rewriting = true
		}
	}
	if len(batch) == 0 {
		return failure
	}
	settling, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	err := log.Append(settling, staying)
	if err == nil {
		err = log.Commit(settling, batch[len(batch)-1])
	}
	if err == nil {
		return failure
	}
	t.progress.Discarded = discarded // Only the commit drops a letter.
	err = fmt.Errorf("up to %d letters still wait although they were taken, or now wait twice: %w", len(batch), err)
	if errors.Is(failure, errEnough) {
		return err
	}
	return errors.Join(failure, err)
}
