package conformance

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

// answersAreKept rejects one message that the target refused, and one that may have arrived.
func answersAreKept(t *testing.T, b buffer) {
	deadTopic, _ := b.AddSideTopics()
	answers := []*broker.Answer{
		{Body: bytes.Repeat([]byte("\x00\xff{\n"), broker.MaxAnswerBytes/4), Refused: true},
		{Body: []byte(`{"ok":false,"error":"余额不足"}`)},
	}
	source, _ := b.Open()
	redriver := broker.AbilitiesOf(source, nil).Redriver
	require.NotNil(t, redriver, "%T is not a broker.Redriver", source)
	require.NoError(t, redriver.PrepareRedrive(t.Context()))

	rejected := make(map[string]*broker.Delivery) // by body
	for i, answer := range answers {
		_, err := b.Sink.Send(t.Context(), b.sample(i, ""))
		require.NoError(t, err)
		d := Receive(t, source, 1)[0]
		d.Answer = answer
		_, err = source.Reject(t.Context(), d, "a reason")
		require.NoError(t, err)
		rejected[string(d.Body)] = d
	}
	for _, dead := range drain(t, b.OpenSideTopic(deadTopic), len(answers)) {
		original := rejected[string(dead.Body)]
		requireHeader(t, dead, broker.AnswerHeader, string(original.Answer.Body))
		_, refused := dead.Header(letters.Refused)
		require.Equal(t, original.Answer.Refused, refused)
		require.Equal(t, original.DedupID(), dead.DedupID(), "a letter has the id that the target saw")
		_, forwarded := dead.Stamped().Header(broker.AnswerHeader)
		require.False(t, forwarded, "a scheduler that reads this topic would forward the answer")
	}

	require.NoError(t, redriver.Redrive(t.Context(), int64(len(answers)), func(broker.Redriven) {}))
	for _, back := range drain(t, source, len(answers)) {
		original := rejected[string(back.Body)]
		want := original.Stamped()
		if original.Answer.Refused {
			want = original.Renewed()
		}
		require.Equal(t, content(want), content(back), "a redriven message has no note of its death")
		require.Equal(t, original.Answer.Refused, back.DedupID() != original.DedupID(), "only a refused message gets a new dedup id")
	}
}
