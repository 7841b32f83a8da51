package kafka

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/conformance"
)

func TestDeferredRecordsLeaveADeferTopicThatIsNoLongerNamed(t *testing.T) {
	t.Parallel()
	for name, renamed := range map[string]bool{"removed": false, "renamed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBuffer(t)
			b.DeferTopic = b.TopicWith(t, 4)
			b.fill(2, 1, 0)
			source := b.open()
			deferred := conformance.Receive(t, source, 1)[0]
			until := time.Now().Add(6 * time.Second)
			require.NoError(t, source.Defer(t.Context(), deferred, until))
			require.NoError(t, source.Close())

			// The buffer changes too. The record that is left in the former one must stay there.
			b.SourceOptions.Topic = b.TopicWith(t, 1)
			b.DeferTopic = ""
			if renamed {
				b.DeferTopic = b.TopicWith(t, 4)
			}
			source = b.open()
			require.NotContains(t, source.topics(), strings.TrimSuffix(deferred.ID, "/0/0"))
			require.Equal(t, deferred.ID, drain(t, source, 1)[0].ID)
			require.False(t, time.Now().Before(until))
		})
	}
}
