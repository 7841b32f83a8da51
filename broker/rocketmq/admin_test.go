package rocketmq

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// newUnpinnedBuffer has a backlog, a name server, and a group that does not exist yet.
func newUnpinnedBuffer(t *testing.T, b testenv.Broker, backlog int) SourceOptions {
	t.Helper()
	options := newBuffer(t, b, false)
	options.Group, options.AdminAddress = testenv.Unique("group"), b.AdminAddress(t)
	b.Store(t, options.Topic, numbered(backlog)...)
	return options
}

func awaitWaiting(t *testing.T, source *Source, want int64) {
	t.Helper()
	testenv.Eventually(t, "the backlog is as it should be", func() bool {
		waiting, err := source.Waiting(t.Context())
		return err == nil && waiting == want
	})
}

func TestWithoutItsNameServerOnlyAPreparedSourceReads(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options, pool := newBuffer(t, b, false), newPool(t)
	options.AdminAddress = testenv.FreeAddress(t)
	b.Store(t, options.Topic, numbered(8)...)
	source := pool.Source(options)
	require.ErrorContains(t, source.Open(t.Context()), "correct admin_address")
	require.NoError(t, source.Close())

	options.Prepared = true
	require.Len(t, conformance.Receive(t, openSource(t, pool, options), 8), 8)
}

func TestMessagesThatCameBackAndDeadLettersAreCounted(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	options := newUnpinnedBuffer(t, b, 5)
	options.Polls = 1 // So that none is left parked, to take what is given back.
	source := openSource(t, newPool(t), options)
	deliveries := conformance.Receive(t, source, 5)
	for _, d := range deliveries[:3] {
		_, err := source.Reject(t.Context(), d, "a test")
		require.NoError(t, err)
	}
	awaitWaiting(t, source, 0)
	for _, d := range deliveries[3:] {
		require.NoError(t, source.Defer(t.Context(), d, time.Now()))
	}
	awaitWaiting(t, source, 2)

	options.Topic, options.Group = "%DLQ%"+options.Group, testenv.Unique("group")
	dead := newPool(t).Source(options)
	defer dead.Close()
	awaitWaiting(t, dead, 3)
	testenv.Eventually(t, "the proxy knows the dead-letter queue", func() bool { return dead.Open(t.Context()) == nil })
	dead.Ack(t.Context(), conformance.Receive(t, dead, 3))
	awaitWaiting(t, dead, 0)
}

func TestAMissingTopicCanBeToldFromOtherFaults(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		source := newPool(t).Source(SourceOptions{
			Endpoint: Endpoint{Address: b.Address()}, AdminAddress: b.AdminAddress(t), Topic: "%DLQ%" + testenv.Unique("group"), Group: "g",
		})
		require.ErrorIs(t, source.Open(t.Context()), errNoTopic)
		_, err := source.Waiting(t.Context())
		require.ErrorIs(t, err, errNoTopic)
	})
}
