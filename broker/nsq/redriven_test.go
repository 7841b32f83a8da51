package nsq

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestARedrivenMessageKeepsItsIDsWithoutAnEnvelope(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1))
	b.Envelope = false
	b.send(b.sink(), 1)
	source := b.open()
	d := conformance.Receive(t, source, 1)[0]
	first := d.Stamped()
	dieAndReturn := func(answer broker.Answer) (note string) {
		d.Answer = &answer
		_, err := source.Reject(t.Context(), d, "a reason")
		require.NoError(t, err)
		require.NoError(t, source.Redrive(t.Context(), 1, func(so broker.Redriven) { note = so.Note }))
		d = conformance.Receive(t, source, 1)[0]
		require.Equal(t, "0", string(d.Body))
		return note
	}

	require.Empty(t, dieAndReturn(broker.Answer{Body: []byte("a failure")}))
	require.Equal(t, first.Headers, d.Stamped().Headers)
	require.Empty(t, dieAndReturn(broker.Answer{Refused: true}))
	require.Equal(t, first.Renewed().Headers, d.Stamped().Headers)

	b.cluster.Pin(t, b.Topic, "another")
	require.Equal(t, "they get new dedup ids, since the buffer has other channels and no envelope", dieAndReturn(broker.Answer{}))
	require.Empty(t, d.Headers, "that channel's reader must get the body as it was published")
}

func TestABodyThatOnlyLooksLabelledStaysAsItIs(t *testing.T) {
	t.Parallel()
	const stored = `{"bufferbridge_redriven":1,"source_id":"a","dedup_id":"ca7b4f23b254cbe6ff67ebea9ba31a7d"}` + "\nbody"
	m := broker.Message{ID: "a", Body: []byte("body")}
	require.Equal(t, stored, string(labelled(m.Stamped())))
	for _, body := range []string{stored + "!", labelPrefix, labelPrefix + `"dedup_id":""}` + "\n"} {
		m := broker.Message{Body: []byte(body)}
		require.False(t, unlabel(&m))
		require.Equal(t, broker.Message{Body: []byte(body)}, m)
	}
}
