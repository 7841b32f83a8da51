package rocketmq

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestANewGroupSkipsNothingAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, throughProxy := range map[string]bool{"with a name server": false, "through the proxy": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
				options := newUnpinnedBuffer(t, b, 300)
				if throughProxy {
					options.AdminAddress = ""
				}
				source := openSource(t, newPool(t), options) // A lane does not wait for Prepare.
				awaitWaiting(t, source, 300)
				source.Ack(t.Context(), conformance.Receive(t, source, 300))
				awaitWaiting(t, source, 0)

				late := openSource(t, newPool(t), options)
				require.NoError(t, late.Prepare(t.Context()))
				waiting, err := late.Waiting(t.Context())
				require.NoError(t, err)
				require.Zero(t, waiting)
			})
		})
	}
}

func TestWithNoWayToItsOffsetsANewGroupReceivesNothingUntilTheUserChooses(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newUnpinnedBuffer(t, cluster, 40)
	options.AdminAddress = ""
	options.Endpoint.Address = testenv.StartRelay(t, cluster.Proxy).Address // gRPC alone, with no port beside it
	pool := newPool(t)
	held := pool.Source(options)
	err := held.Open(t.Context())
	require.ErrorIs(t, err, remoting.ErrNoAccess)
	for _, cure := range []string{"port 8080", "admin_address", "accept_skipped_backlog"} {
		require.ErrorContains(t, err, cure)
	}
	require.Error(t, held.Prepare(t.Context()))
	_, err = held.Receive(t.Context(), 1)
	require.ErrorIs(t, err, remoting.ErrNoAccess)
	require.NoError(t, held.Close())
	require.Equal(t, []int{-1, -1, -1, -1}, cluster.Offsets(t, options.Topic, options.Group))

	options.Pinning = PinIfPossible
	require.NoError(t, openSource(t, pool, options).Prepare(t.Context()))
	require.NotContains(t, cluster.Offsets(t, options.Topic, options.Group), -1)
}

func TestASchedulerThatWasPreparedGoesOnWithNoWayToItsOffsets(t *testing.T) {
	t.Parallel()
	for want, faults := range map[string]fakerocketmq.Faults{
		"does not speak the remoting protocol": {GRPCOnly: true},
		"is in local mode":                     {LocalMode: true},
	} {
		b := testenv.StartStandIn(t)
		b.SetFaults(faults)
		options, pool := newBuffer(t, b, false), newPool(t)
		b.Store(t, options.Topic, numbered(8)...)
		fresh := pool.Source(options)
		require.ErrorContains(t, fresh.Open(t.Context()), want)
		require.NoError(t, fresh.Close())

		options.Prepared = true
		require.Len(t, conformance.Receive(t, openSource(t, pool, options), 8), 8)
	}
}

func TestABrokerThatJoinsIsNotPolledUntilItIsPinned(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options := newBuffer(t, b, false)
	options.Prepared = true
	b.CreateTopic(options.Topic, fakerocketmq.TopicOptions{Brokers: 2})
	b.Store(t, options.Topic, numbered(80)...)
	b.SetFaults(fakerocketmq.Faults{AbsentBroker: "broker-1"})
	source := openSource(t, newPool(t), options)
	// A source that is Prepared gives its first pin only 2 seconds, which a busy machine can miss.
	first := source.consumer.route.Load().readable[0]
	source.setPinState(first.name, untried)
	require.NoError(t, source.pin(t.Context(), first, true))

	b.SetFaults(fakerocketmq.Faults{LocalMode: true})
	require.NoError(t, source.consumer.check(t.Context()))
	conformance.Receive(t, source, 40)
	testenv.Eventually(t, "the new broker is named", func() bool { return len(source.Faults()) == 1 })

	b.SetFaults(fakerocketmq.Faults{})
	require.Len(t, conformance.Receive(t, source, 40), 40)
}

func TestAQueueThatIsAddedIsPinned(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newUnpinnedBuffer(t, cluster, 0)
	cluster.SetQueues(t, options.Topic, 2)
	source := openSource(t, newPool(t), options)
	require.Equal(t, []int{0, 0, -1, -1}, cluster.Offsets(t, options.Topic, options.Group))

	cluster.SetQueues(t, options.Topic, 4)
	cluster.Store(t, options.Topic, numbered(40)...)
	require.NoError(t, source.survey(t.Context(), source.consumer.route.Load().readable[0], callTimeout))
	require.Len(t, conformance.Receive(t, source, 40), 40)
}
