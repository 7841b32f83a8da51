package rocketmq

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestMessagesDeletedBeforeAnOpeningAreReportedOnce(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options, pool := newBuffer(t, b, false), newPool(t)
	b.Store(t, options.Topic, numbered(40)...)
	b.Expire(options.Topic, 3)
	require.NoError(t, openSource(t, pool, options).Close(), "the check before an opening receives nothing")

	first, second := openSource(t, pool, options), openSource(t, pool, options)
	_, err := first.Receive(t.Context(), 1)
	require.Equal(t, &broker.LostError{Messages: 12, Where: "topic " + options.Topic}, err)
	require.Len(t, conformance.Receive(t, second, 28), 28)
}

func TestMessagesDeletedWhileALaneReceivesAreReported(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options := newBuffer(t, b, false)
	options.Polls = 1
	b.Store(t, options.Topic, numbered(40)...)
	source := openSource(t, newPool(t), options)
	conformance.Receive(t, source, 2)
	b.Expire(options.Topic, 5)
	conformance.Receive(t, source, 20) // These polls move the offsets past the gap.

	var loss *broker.LostError
	testenv.Eventually(t, "the loss is reported", func() bool {
		_, err := source.Receive(t.Context(), 1)
		return errors.As(err, &loss)
	})
	require.EqualValues(t, 18, loss.Messages)
}

func TestWhatCountsAsLost(t *testing.T) {
	t.Parallel()
	type position = remoting.Position
	waiting := position{Next: 10, End: 50, Pinned: true}
	for name, c := range map[string]struct {
		before, after position
		gap           time.Duration
		lost          int64
	}{
		"read long ago":           {waiting, position{First: 10, Next: 20, End: 50, Pinned: true}, time.Second, 0},
		"read by another worker":  {waiting, position{First: 30, Next: 50, End: 50, Pinned: true}, time.Hour, 0},
		"stepped over by a poll":  {waiting, position{First: 30, Next: 50, End: 50, Pinned: true}, time.Second, 20},
		"not yet stepped over":    {waiting, position{First: 30, Next: 30, End: 50, Lost: 20, Pinned: true}, time.Hour, 20},
		"counted in part already": {waiting, position{First: 30, Next: 30, End: 50, Lost: 25, Pinned: true}, time.Hour, 20},
		"from before the group":   {position{}, position{First: 30, Next: 30, End: 50}, time.Second, 0},
	} {
		began := time.Now()
		survey := brokerSurvey{at: began, positions: map[remoting.QueueID]position{{}: c.before}}
		require.Equal(t, c.lost, survey.update(map[remoting.QueueID]position{{}: c.after}, began.Add(c.gap)), name)
	}
}

func TestTheNextLaneNamesABrokerThatLeftWithABacklog(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	options, pool := newBuffer(t, b, false), newPool(t)
	b.CreateTopic(options.Topic, fakerocketmq.TopicOptions{Brokers: 2})
	b.Store(t, options.Topic, numbered(80)...)
	require.NoError(t, openSource(t, pool, options).Close())

	b.SetFaults(fakerocketmq.Faults{AbsentBroker: "broker-1"})
	faults := openSource(t, pool, options).Faults()
	require.Len(t, faults, 1)
	require.Equal(t, "broker broker-1", faults[0].Part)
	require.ErrorContains(t, faults[0].Err, "with 40 waiting")
}
