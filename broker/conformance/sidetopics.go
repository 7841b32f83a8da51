package conformance

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

func divertedCopyIsWhole(t *testing.T, b buffer) {
	const explanation = `{"rule":"每日","limit":2}`
	require.True(t, b.AddSideTopics != nil && b.OpenSideTopic != nil,
		"set Topic.AddSideTopics and Topic.OpenSideTopic, or else SourceTraits.NoDiverter")
	_, diverted := b.AddSideTopics()
	_, err := b.Sink.Send(t.Context(), b.sample(1, ""))
	require.NoError(t, err)
	source, _ := b.Open()
	diverter := broker.AbilitiesOf(source, nil).Diverter
	require.NotNil(t, diverter, "%T is not a broker.Diverter: set SourceTraits.NoDiverter", source)

	original := Receive(t, source, 1)[0]
	if b.builtIn { // A plug-in is not told the topics beforehand.
		require.Error(t, diverter.Divert(t.Context(), original, "not_among_its_topics", explanation))
	}
	require.NoError(t, diverter.Divert(t.Context(), original, diverted, explanation))
	ack(t, source, []*broker.Delivery{original}) // Divert leaves the message in flight.

	reader := b.OpenSideTopic(diverted)
	copied := drain(t, reader, 1)[0]
	if b.bodiesOnly {
		require.Equal(t, original.Body, copied.Body)
	} else {
		requireCopy(t, original.Stamped(), copied)
		requireHeader(t, copied, broker.RuleHeader, explanation)
	}
	expectNothing(t, reader, settleTime)
}

func deadLettersAreRedriven(t *testing.T, b buffer) {
	const count, first = 9, 4
	var deadTopic string
	if b.AddSideTopics != nil {
		deadTopic, _ = b.AddSideTopics()
	}
	for i := range count {
		_, err := b.Sink.Send(t.Context(), b.sample(i, fmt.Sprint("group-", i%2)))
		require.NoError(t, err)
	}
	source, _ := b.Open()
	redriver := broker.AbilitiesOf(source, nil).Redriver
	require.NotNil(t, redriver, "%T is not a broker.Redriver: set SourceTraits.NoRedriver", source)
	require.NoError(t, redriver.PrepareRedrive(t.Context()))

	var rejected []*broker.Message
	byID := make(map[string]*broker.Message)
	for range count {
		d := Receive(t, source, 1)[0]
		where, err := source.Reject(t.Context(), d, reasonFor(&d.Message))
		require.NoError(t, err)
		if b.builtIn {
			require.Equal(t, deadTopic, where)
		}
		rejected = append(rejected, d.Stamped())
		byID[d.DedupID()] = d.Stamped()
	}
	require.Len(t, byID, count)
	if b.builtIn {
		requireDeadLetters(t, b.OpenSideTopic(deadTopic), byID)
	}

	redrive := func(n int64) (last broker.Redriven) {
		require.NoError(t, redriver.Redrive(t.Context(), n, func(progress broker.Redriven) { last = progress }))
		require.Empty(t, last.Note)
		return last
	}
	require.EqualValues(t, first, redrive(first).Moved)
	require.EqualValues(t, count-first, redrive(0).Moved)

	back := drain(t, source, count)
	if !b.builtIn {
		// A plug-in may put the original back, without the id headers. The lane adds them before it sends.
		for i, m := range back {
			back[i] = m.Stamped()
		}
	}
	require.ElementsMatch(t, contents(rejected, b.bodiesOnly), contents(back, b.bodiesOnly))
	if !b.bodiesOnly {
		for _, m := range back {
			require.Contains(t, byID, m.DedupID(), "a redriven message must keep its dedup id")
		}
	}
	if !b.bodiesOnly && !b.NoOrder && !b.UnorderedLetters {
		require.Equal(t, bodiesByGroup(rejected), bodiesByGroup(back))
	}
	expectNothing(t, source, settleTime)
}

// sample has only the fields that the buffer stores.
func (b buffer) sample(n int, group string) *broker.Message {
	m := sample(n, group)
	if b.bodiesOnly {
		return &broker.Message{Body: m.Body}
	}
	return m
}

func reasonFor(m *broker.Message) string { return "the reason for " + m.DedupID() }

// requireDeadLetters checks a dead-letter topic against the originals, which are given by their dedup ids.
func requireDeadLetters(t *testing.T, reader broker.Source, originals map[string]*broker.Message) {
	t.Helper()
	for _, dead := range drain(t, reader, len(originals)) {
		require.Contains(t, originals, dead.DedupID())
		requireCopy(t, originals[dead.DedupID()], dead)
		requireHeader(t, dead, letters.Reason, reasonFor(dead))
		_, named := dead.Header(letters.Buffer)
		require.True(t, named, "the dead letter does not name its buffer")
	}
}

// requireCopy checks a dead letter or a diverted message against its original. The copy may have more headers.
func requireCopy(t *testing.T, original, copied *broker.Message) {
	t.Helper()
	got := content(withHeadersOf(original, copied))
	group, inHeader := copied.Header("bufferbridge_message_group")
	if inHeader { // Some topics refuse a message that has a group, so the copy carries it in a header.
		got.OrderKey = string(group)
	}
	require.Equal(t, content(original), got)
	require.Equal(t, original.DedupID(), copied.DedupID())
}

func requireHeader(t *testing.T, m *broker.Message, name, want string) {
	t.Helper()
	value, _ := m.Header(name)
	require.Equal(t, want, string(value), name)
}
