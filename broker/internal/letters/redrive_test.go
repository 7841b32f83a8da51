package letters

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

// world is a topic of dead letters and a buffer, on the fake clock of synctest. A dead letter is identified by its body.
type world struct {
	broker.Source
	waiting []*broker.Delivery
	faults  []broker.Fault
	// onSend decides the result of a send. Without it, each succeeds.
	onSend                 func(ctx context.Context, body string) error
	ackHangs, receiveHangs bool
	keepErr                error

	mu                sync.Mutex
	sent, acked, kept []string
	last              broker.Redriven
}

func letter(body, group, partition string) *broker.Delivery {
	return &broker.Delivery{Message: broker.Message{ID: body, Body: []byte(body), OrderKey: group, Timestamp: time.Now()}, Partition: partition}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (w *world) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	batch := slices.Clone(w.waiting[:min(n, len(w.waiting))])
	w.waiting = w.waiting[len(batch):]
	switch {
	case len(batch) > 0:
	case w.receiveHangs:
		return nil, hang(ctx)
	default:
		time.Sleep(time.Second)
	}
	return batch, ctx.Err()
}

func (w *world) Ack(ctx context.Context, deliveries []*broker.Delivery) []error {
	errs := make([]error, len(deliveries))
	for i, d := range deliveries {
		errs[i] = ctx.Err()
		if w.ackHangs {
			errs[i] = hang(ctx)
		}
		if errs[i] == nil {
			w.acked = append(w.acked, string(d.Body))
		}
	}
	return errs
}

func (w *world) Faults() []broker.Fault { return w.faults }

func (w *world) Send(ctx context.Context, m *broker.Message) (string, error) {
	if w.onSend != nil {
		err := w.onSend(ctx, string(m.Body))
		if err != nil {
			return "", err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = append(w.sent, string(m.Body))
	return "", nil
}

func (w *world) redrive(ctx context.Context) error {
	r := NewRedrive(w, us, 0, func(so broker.Redriven) { w.last = so })
	r.Keep = func(_ context.Context, copied *broker.Message) error {
		if w.keepErr == nil {
			w.kept = append(w.kept, string(copied.Body))
			w.waiting = append(w.waiting, &broker.Delivery{Message: *copied, Partition: "p"})
		}
		return w.keepErr
	}
	return r.Run(ctx, w)
}

var us = Owner{Buffer: "buffer", Group: "group"}

// noted adds headers, given as names and values in turn.
func noted(d *broker.Delivery, notes ...string) *broker.Delivery {
	for pair := range slices.Chunk(notes, 2) {
		d.Headers = append(d.Headers, broker.Header{Name: pair[0], Value: []byte(pair[1])})
	}
	return d
}

func TestALetterThatIsNotMovedIsAckedOnlyIfItWaitsElsewhere(t *testing.T) {
	t.Parallel()
	fakeclock.Test(t, func(t *testing.T) {
		w := &world{onSend: failing("too large", broker.ErrRefused), waiting: []*broker.Delivery{
			letter("too large", "", "p"),
			noted(letter("undecoded", "", "p"), Undecoded, "true"),
			noted(letter("of our group", "", "p"), Buffer, "other", Group, us.Group),
			noted(letter("of an unknown group", "", "p"), Buffer, "other"),
			noted(letter("of another group", "", "p"), Buffer, "other", Group, "theirs"),
			noted(letter("of our former group", "", "p"), Buffer, us.Buffer, Group, "former"),
		}}
		require.NoError(t, w.redrive(t.Context()))
		require.Equal(t, []string{"of our former group"}, w.sent)
		require.Equal(t, []string{"too large", "undecoded", "of our group", "of an unknown group"}, w.kept)
		require.Len(t, w.acked, 6, "the copies are left waiting")

		w = &world{keepErr: broker.ErrUnavailable, waiting: []*broker.Delivery{noted(letter("1", "", "p"), Undecoded, "true"), letter("2", "", "p")}}
		require.ErrorIs(t, w.redrive(t.Context()), broker.ErrUnavailable)
		require.Empty(t, w.acked)
	})
}

func TestTheCopyOfALetterOfAnUnknownGroupIsOnlyForTheGroupThatMadeIt(t *testing.T) {
	t.Parallel()
	copied := us.copyOf(&noted(letter("1", "", "p"), Buffer, "other").Message)
	require.Equal(t, own, Owner{Buffer: "other", Group: us.Group}.claimTo(copied))
	require.Equal(t, foreign, Owner{Buffer: "other", Group: "theirs"}.claimTo(copied), "it has the original")
}

func TestAnAnswerNeverCostsALetterItsPlace(t *testing.T) {
	t.Parallel()
	d := letter("1", "", "")
	d.Answer = &broker.Answer{Body: make([]byte, 2*broker.MaxAnswerBytes), Refused: true}
	var kept []*broker.Answer
	require.NoError(t, us.Publish(d, "a reason", func(notes []broker.Header) error {
		kept = append(kept, answerOf(Dated(&d.Message, notes)))
		if len(kept) == 1 {
			return broker.ErrRefused
		}
		return nil
	}))
	require.Equal(t, []*broker.Answer{{Body: make([]byte, broker.MaxAnswerBytes), Refused: true}, {Refused: true}}, kept)
}

func TestARedriveThatCanHoldNoMoreSaysSo(t *testing.T) {
	t.Parallel()
	fakeclock.Test(t, func(t *testing.T) {
		w := new(world)
		for range maxHeld {
			w.waiting = append(w.waiting, noted(letter("x", "", ""), Undecoded, "true"))
		}
		w.waiting = append(w.waiting, letter("good", "", ""))
		require.NoError(t, NewRedrive(w, us, 0, func(so broker.Redriven) { w.last = so }).Run(t.Context(), w))
		require.Empty(t, w.acked)
		require.Contains(t, w.last.Note, "redrive again")
	})
}

func failing(body string, err error) func(context.Context, string) error {
	return func(_ context.Context, sending string) error {
		if sending == body {
			return err
		}
		return nil
	}
}

func TestNoDeadLetterOvertakesOneWhoseSendFailed(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]struct{ group, partition string }{"group": {group: "g"}, "partition": {partition: "p"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fakeclock.Test(t, func(t *testing.T) {
				w := &world{onSend: failing("2", broker.ErrUnavailable)}
				for _, body := range []string{"1", "2", "3"} {
					w.waiting = append(w.waiting, letter(body, order.group, order.partition))
				}
				require.ErrorIs(t, w.redrive(t.Context()), broker.ErrUnavailable)
				require.Equal(t, []string{"1"}, w.sent)
				require.Equal(t, []string{"1"}, w.acked)
				require.EqualValues(t, 1, w.last.Moved)
			})
		})
	}
}

func TestARefusedDeadLetterBlocksNoOther(t *testing.T) {
	t.Parallel()
	fakeclock.Test(t, func(t *testing.T) {
		w := &world{onSend: failing("1", broker.ErrRefused), waiting: []*broker.Delivery{letter("1", "g", "p"), letter("2", "g", "p")}}
		require.NoError(t, w.redrive(t.Context()))
		require.Equal(t, []string{"2"}, w.sent)
		require.Contains(t, w.last.Note, "1 stay")
	})
}

func TestALetterBehindANewOneInItsPartitionWaitsForTheNextRedrive(t *testing.T) {
	t.Parallel()
	fakeclock.Test(t, func(t *testing.T) {
		w := &world{waiting: []*broker.Delivery{letter("old", "", "p"), letter("new", "", "p"), letter("behind", "", "p"), letter("beside", "", "q")}}
		w.waiting[1].Timestamp = time.Now().Add(time.Second)
		require.NoError(t, w.redrive(t.Context()))
		require.Equal(t, []string{"old", "beside"}, w.sent)
	})
}

func TestAStopFinishesTheSendUnderWayAndBeginsNoOther(t *testing.T) {
	t.Parallel()
	fakeclock.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		w := &world{waiting: []*broker.Delivery{letter("1", "g", ""), letter("2", "g", "")}}
		w.onSend = func(ctx context.Context, _ string) error {
			stop()
			return ctx.Err()
		}
		require.ErrorIs(t, w.redrive(ctx), context.Canceled)
		require.Equal(t, []string{"1"}, w.sent)
		require.Equal(t, []string{"1"}, w.acked)
	})
}

func TestEveryCallHasATimeout(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]*world{
		"send":    {onSend: func(ctx context.Context, _ string) error { return hang(ctx) }},
		"ack":     {ackHangs: true},
		"receive": {receiveHangs: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fakeclock.Test(t, func(t *testing.T) {
				for range redriveBatch {
					w.waiting = append(w.waiting, letter("x", "g", ""))
				}
				began := time.Now()
				require.ErrorIs(t, w.redrive(t.Context()), context.DeadlineExceeded)
				require.LessOrEqual(t, time.Since(began), receiveTimeout)
			})
		})
	}
}

func TestAPartThatWasNotReadIsNoted(t *testing.T) {
	t.Parallel()
	fakeclock.Test(t, func(t *testing.T) {
		w := &world{faults: []broker.Fault{{Part: "partition 3", Err: errors.New("no leader")}}}
		require.NoError(t, w.redrive(t.Context()))
		require.Equal(t, "dead letters may remain at partition 3: no leader", w.last.Note)
	})
}
