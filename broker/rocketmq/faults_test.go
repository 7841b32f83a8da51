package rocketmq

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestABrokerThatCannotBePolledIsNamed(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options := newBuffer(t, b, false)
	b.CreateTopic(options.Topic, fakerocketmq.TopicOptions{Brokers: 2})
	b.Pin(t, options.Topic, options.Group)
	source := openSource(t, newPool(t), options)
	var reporter broker.FaultReporter = source
	require.Empty(t, reporter.Faults())

	healthy := source.consumer.route.Load()
	cutOff, shrunk := *healthy, *healthy
	cutOff.readable = []brokerRoute{healthy.readable[0], healthy.readable[1]}
	cutOff.readable[1].address = testenv.FreeAddress(t)
	shrunk.readable = healthy.readable[:1]
	// Messages must flow meanwhile. The route is set each time, since the client refreshes it.
	await := func(what string, r *route, condition func([]broker.Fault) bool) (faults []broker.Fault) {
		testenv.Eventually(t, what, func() bool {
			source.consumer.route.Store(r)
			b.Store(t, options.Topic, numbered(8)...)
			conformance.Receive(t, source, 4)
			faults = reporter.Faults()
			return condition(faults)
		})
		return faults
	}
	one := func(faults []broker.Fault) bool { return len(faults) == 1 }

	fault := await("the broker is named", &cutOff, one)[0]
	require.Equal(t, "broker broker-1", fault.Part)
	require.ErrorContains(t, fault.Err, "cannot be reached")
	await("the fault has ended", healthy, func(faults []broker.Fault) bool { return len(faults) == 0 })
	require.ErrorIs(t, await("it has left the route", &shrunk, one)[0].Err, errLeftRoute)
}
