package remoting

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestTheBacklogWarnsOfSettingsThatLoseMessages(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	warnings := func(topic, group string) []string {
		r, err := clusterAt(t, b.NameServer).Backlog(t.Context(), topic, group, time.Hour, 0)
		require.NoError(t, err)
		return report.Sentences(r.Hazards)
	}
	plain, transactional, group := b.Topic(t, false), b.TopicOf(t, "TRANSACTION", testenv.ReadWrite), b.Group(t, false)
	require.Empty(t, warnings(plain, group))
	require.Empty(t, warnings(plain, testenv.Unique("absent")))
	require.Empty(t, warnings(transactional, group))
	for want, got := range map[string][]string{
		"retryMaxTimes 3,": warnings(plain, b.GroupOfRetries(t, 3)),
		"COMPACTION":       warnings(b.CompactedTopic(t), group),
		"TRANSACTION":      warnings(transactional, b.Group(t, true)),
	} {
		require.Len(t, got, 1, want)
		require.Contains(t, got[0], want)
	}
}

func TestASilentBrokerLeavesTheOthersCounted(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	b.CreateTopic("wide", fakerocketmq.TopicOptions{Brokers: 3})
	fill(t, b, "wide", 48)
	c := clusterAt(t, b.AdminAddress(t))
	b.SetFaults(fakerocketmq.Faults{SilentBroker: "broker-1"})

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	r, err := c.Backlog(ctx, "wide", "g", time.Hour, 0)
	require.NoError(t, err)
	require.EqualValues(t, 32, r.Messages())
	require.Equal(t, []string{"broker broker-1"}, r.Unreadable)
	require.Equal(t, 72*time.Hour, r.Retention)

	_, err = c.Waiting(ctx, "wide", "g")
	require.ErrorIs(t, err, ErrAway, "a bare number cannot say that it is short")
}
