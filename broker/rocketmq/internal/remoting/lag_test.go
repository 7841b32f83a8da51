package remoting

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// awaitLag waits until both the name server and the proxy tell that lag.
func awaitLag(t *testing.T, b testenv.Cluster, topic, group string, want int64) (lag backlog.Lag) {
	t.Helper()
	for _, c := range []Cluster{clusterAt(t, b.NameServer), clusterBehind(t, b.Proxy)} {
		testenv.Eventually(t, "the lag is as it should be", func() bool {
			var err error
			lag, err = c.Lag(t.Context(), topic, group)
			return err == nil && lag.Messages == want
		})
	}
	return lag
}

func TestAGroupThatHasNeverCommittedIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	c, topic, group := clusterAt(t, b.NameServer), b.Topic(t, false), b.Group(t, false)
	fill(t, b, topic, 40)
	lag, err := c.Lag(t.Context(), topic, group)
	require.NoError(t, err)
	require.EqualValues(t, 40, lag.Messages)
	require.Contains(t, lag.Note, "has no offset")

	_, err = c.Lag(t.Context(), topic, testenv.Unique("typo"))
	require.ErrorContains(t, err, "correct its name")
	_, err = clusterBehind(t, b.Proxy).Lag(t.Context(), topic, group)
	require.ErrorContains(t, err, "start its consumer")
}

func TestABroadcastingGroupLagsAsItsSlowestMemberDoes(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	topic, group := b.Topic(t, false), b.Group(t, false)
	fill(t, b, topic, 40)
	b.Broadcast(t, topic, group, 7)
	b.Broadcast(t, topic, group, 9)
	require.Empty(t, awaitLag(t, b, topic, group, 12).Note)
}

func TestMessagesThatAConsumerFailsCountWhenTheyComeBack(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	topic, group := b.Topic(t, false), b.Group(t, false)
	fill(t, b, topic, 40)
	for queue := range 4 {
		b.SetOffset(t, topic, group, queue, 10)
	}
	awaitLag(t, b, topic, group, 0)

	for range 5 {
		b.Redeliver(t, group)
	}
	awaitLag(t, b, topic, group, 5)
	b.SetOffset(t, "%RETRY%"+group, group, 0, 5) // It has failed them again.
	require.Contains(t, awaitLag(t, b, topic, group, 5).Note, "5 of those")
}
