package letters

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// memoryLog holds letters whose reason and body are the same text.
type memoryLog struct {
	stored    []string
	next      int
	appendErr error
}

func (*memoryLog) String() string { return "log" }

func (l *memoryLog) Scan(_ context.Context, visit func([]int) error) error {
	var offsets []int
	for offset := l.next; offset < len(l.stored); offset++ {
		offsets = append(offsets, offset)
	}
	for batch := range slices.Chunk(offsets, 3) {
		if err := visit(batch); err != nil {
			return err
		}
	}
	return nil
}

func (*memoryLog) Message(int) *broker.Message { return new(broker.Message) }

func (l *memoryLog) Letter(offset int) *broker.DeadLetter {
	text := l.stored[offset]
	return &broker.DeadLetter{Message: broker.Message{Body: []byte(text)}, Reason: text}
}

func (l *memoryLog) Append(_ context.Context, copies []Copy[int]) error {
	if l.appendErr != nil {
		return l.appendErr
	}
	for _, c := range copies {
		l.stored = append(l.stored, l.stored[c.Of])
	}
	return nil
}

func (l *memoryLog) Commit(_ context.Context, last int) error {
	l.next = last + 1
	return nil
}

func TestTakingLosesNoLetter(t *testing.T) {
	t.Parallel()
	const all = "a1 b1 a2 b2 a3 b3 b4"
	a := broker.Choice{Cause: "a"}
	for name, c := range map[string]struct {
		what          broker.Taking
		onSend        func(context.Context, string) error
		appendErr     error
		sent, waiting string
		fails         bool
	}{
		"some":                       {what: broker.Taking{Choice: a}, sent: "a1 a2 a3", waiting: "b1 b2 b3 b4"},
		"a count":                    {what: broker.Taking{Choice: a, Count: 1}, sent: "a1", waiting: "b1 a2 b2 a3 b3 b4"},
		"a count that needs no copy": {what: broker.Taking{Count: 4}, sent: "a1 b1 a2 b2", waiting: "a3 b3 b4"},
		"a count after a copy":       {what: broker.Taking{Choice: a, Count: 2}, sent: "a1 a2", waiting: "b1 b2 a3 b3 b4"},
		"a discard":                  {what: broker.Taking{Choice: a, Discard: true}, waiting: "b1 b2 b3 b4"},
		"none, so none is kept":      {what: broker.Taking{Choice: broker.Choice{Cause: "c"}}, appendErr: errors.New("written"), waiting: all},
		"one is refused":             {what: broker.Taking{Choice: a}, onSend: failing("a2", broker.ErrRefused), sent: "a1 a3", waiting: "b1 a2 b2 b3 b4"},
		"the buffer fails": {
			what: broker.Taking{Choice: a}, onSend: failing("a2", broker.ErrUnavailable), sent: "a1", waiting: "a2 b2 a3 b3 b4 b1", fails: true,
		},
		"the copies fail": {what: broker.Taking{Choice: a}, appendErr: broker.ErrUnavailable, sent: "a1 a2", waiting: all, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := &memoryLog{stored: strings.Fields(all), appendErr: c.appendErr}
			buffer := &world{onSend: c.onSend}
			err := TakeFromLogs(t.Context(), []Log[int]{log}, NewTaker(us, c.what, buffer, func(broker.Redriven) {}))
			require.Equal(t, c.fails, err != nil, err)
			require.Equal(t, c.sent, strings.Join(buffer.sent, " "))
			require.Equal(t, c.waiting, strings.Join(log.stored[log.next:], " "))
			if name == "a count that needs no copy" {
				require.Len(t, log.stored, 7)
			}
		})
	}
}

func TestALetterCountsAsDiscardedOnlyOnceItIsGone(t *testing.T) {
	t.Parallel()
	log := &memoryLog{stored: strings.Fields("a1 b1"), appendErr: broker.ErrUnavailable}
	var last broker.Redriven
	taker := NewTaker(us, broker.Taking{Choice: broker.Choice{Cause: "a"}, Discard: true}, nil, func(so broker.Redriven) { last = so })
	require.Error(t, TakeFromLogs(t.Context(), []Log[int]{log}, taker))
	require.Zero(t, last.Discarded)
}
