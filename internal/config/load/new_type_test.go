package load

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// stream has all that the config needs of a new type of broker.
type stream struct {
	Server  string `json:"server"`
	Subject string `json:"subject"`
	AckWait int    `json:"ack_wait,omitempty"`
}

func (s *stream) Keys() keys.Set {
	return keys.Set{
		keys.Required(&s.Server, "server", keys.Addresses(","), "host:1", "A server."),
		keys.Required(&s.Subject, "subject", keys.Text, "orders", "A subject."),
		keys.Optional(&s.AckWait, "ack_wait", keys.Integer(1, 60), "Seconds."),
	}
}

func (s *stream) Facts() config.Facts { return config.Facts{Addresses: s.Server, Topic: s.Subject} }

func loadStreams(t *testing.T, sourceKeys, more string) *Set {
	t.Helper()
	loader := inFolder(t, map[string]string{"conf.yml": mainFile, "schedulers/nightly.yml": fmt.Sprintf(`
source: {type: stream, server: "a:1", %s}
target: {type: stream, server: "b:1,a:1", subject: out}
time_windows: [{id: 1, start: "00:00", end: "24:00", rate: 1}]
%s`, sourceKeys, more)})
	endType := &config.EndType{New: func() config.Settings { return new(stream) }, Topic: keys.Text}
	streams := driver.Driver{Type: "stream", Source: endType, Target: endType, Abilities: new(broker.Abilities)}
	loader.Catalog = driver.Catalog(append(builtin.Drivers(), streams))
	return loader.Load()
}

func TestANewTypeOfBufferIsIdentifiedByItsTopic(t *testing.T) {
	buffer := func(sourceKeys string) string {
		entry, err := loadStreams(t, sourceKeys, "").Entry("nightly")
		require.NoError(t, err)
		return entry.Buffer
	}
	require.NotEqual(t, buffer("subject: in"), buffer("subject: other"))
	require.Equal(t, buffer("subject: in"), buffer("subject: in, ack_wait: 5"))
}

func TestANewTypeCannotForwardToItsOwnBuffer(t *testing.T) {
	require.Contains(t, loadStreams(t, "subject: out, ack_wait: 5", "").Problems.String(), "that is the buffer")
}

func TestANewTypeGetsHintsAndIsHeldToItsAbilities(t *testing.T) {
	require.Contains(t, loadStreams(t, "subject: in, ackwait: 5", "").Problems.String(), `the nearest is "ack_wait"`)
	require.Contains(t, loadStreams(t, "subject: in", "ack_wait: 5").Problems.String(), "it belongs in source or target")
	require.Contains(t, loadStreams(t, "subject: in", "expiry: {max_age: 1h, action: divert, divert_topic: old}").Problems.String(), "cannot divert")
}
