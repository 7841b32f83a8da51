package remoting

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func clusterAt(t *testing.T, nameServers string) Cluster {
	t.Helper()
	c := Cluster{Client: new(Client), NameServers: nameServers}
	t.Cleanup(c.Client.Close)
	return c
}

func brokerOf(t *testing.T, c Cluster, topic string) Broker {
	t.Helper()
	brokers, err := c.Brokers(t.Context(), topic)
	require.NoError(t, err)
	require.Len(t, brokers, 1)
	return brokers[0]
}

// fill returns once the messages can be read, which is a moment after they are stored.
func fill(t *testing.T, b testenv.Broker, topic string, n int) {
	t.Helper()
	had, messages := b.Count(t, topic), make([]testenv.Stored, n)
	for i := range messages {
		messages[i] = testenv.Stored{ID: testenv.Unique("ID"), Body: fmt.Append(nil, i)}
	}
	b.Store(t, topic, messages...)
	testenv.Eventually(t, "the messages are indexed", func() bool { return b.Count(t, topic) == had+n })
}

func TestTheBacklogOfAGroupWithNoOffsetsIsTheWholeTopic(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		c, topic := clusterAt(t, b.AdminAddress(t)), b.Topic(t, false)
		empty, err := c.Backlog(t.Context(), topic, "nobody", time.Hour, 0)
		require.NoError(t, err)
		require.Empty(t, empty.Cohorts)
		require.Zero(t, empty.Inflow)

		before := time.Now().Truncate(time.Millisecond)
		fill(t, b, topic, 36)
		r, err := c.Backlog(t.Context(), topic, "nobody", time.Hour, 0)
		require.NoError(t, err)
		require.EqualValues(t, 36, r.Messages())
		require.WithinRange(t, r.Oldest(), before, b.Read(t, topic)[0].Arrived)
		require.InDelta(t, 36.0/3600, r.Inflow.Hour, 1e-9)
		require.InDelta(t, 36.0/86400, r.Inflow.Day, 1e-9)
		require.Equal(t, 72*time.Hour, r.Retention)
		require.False(t, r.RetentionAssumed)

		_, err = c.Backlog(t.Context(), testenv.Unique("missing"), "nobody", time.Hour, 0)
		require.ErrorIs(t, err, ErrNoTopic)
	})
}

func TestTheOldestIsTheFirstThatTheGroupHasNotHad(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	c, topic, group := clusterAt(t, b.NameServer), b.Topic(t, false), b.Group(t, false)
	fill(t, b, topic, 8)
	time.Sleep(5 * time.Millisecond) // Store times are in milliseconds.
	between := time.Now()
	time.Sleep(5 * time.Millisecond)
	fill(t, b, topic, 12)
	for queue := range 4 {
		b.SetOffset(t, topic, group, queue, 2)
	}
	asked := time.Now()
	r, err := c.Backlog(t.Context(), topic, group, time.Hour, 0)
	require.NoError(t, err)
	require.EqualValues(t, 12, r.Messages())
	// The broker gives an age, so the time is late by as long as its answer took.
	require.WithinRange(t, r.Oldest(), between, b.Read(t, topic)[2].Arrived.Add(time.Since(asked)+time.Millisecond))
	require.InDelta(t, 20.0/3600, r.Inflow.Hour, 1e-9)

	offset, err := Queue{brokerOf(t, c, topic), 0}.offsetAt(t.Context(), between)
	require.NoError(t, err)
	require.EqualValues(t, 2, offset)
}

func TestEveryBrokerIsCountedAndPinned(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	b.CreateTopic("wide", fakerocketmq.TopicOptions{Brokers: 3})
	fill(t, b, "wide", 50)
	c := clusterAt(t, b.AdminAddress(t))
	waiting, err := c.Waiting(t.Context(), "wide", "g")
	require.NoError(t, err)
	require.EqualValues(t, 50, waiting)

	brokers, err := c.Brokers(t.Context(), "wide")
	require.NoError(t, err)
	require.Len(t, brokers, 3)
	require.NoError(t, brokers[1].Pin(t.Context(), "g"))
	for i, want := range []int{4, 0, 4} {
		unpinned, err := brokers[i].Unpinned(t.Context(), "g")
		require.NoError(t, err)
		require.Equal(t, want, unpinned)
	}
}

func TestPinningMovesNoStoredOffset(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	topic := b.Topic(t, false)
	fill(t, b, topic, 40)
	broker := brokerOf(t, clusterAt(t, b.NameServer), topic)
	all := []Queue{{broker, 0}, {broker, 1}, {broker, 2}, {broker, 3}}
	// Each is given every queue, as if another worker had stored an offset since they were looked at.
	for name, pin := range map[string]func(group string) error{
		"an empty pop": func(group string) error { return broker.popNothing(t.Context(), group) },
		"writing":      func(group string) error { return writeOffsets(t.Context(), all, group) },
	} {
		group := b.Group(t, false)
		b.SetOffset(t, topic, group, 2, 7)
		require.NoError(t, pin(group), name)
		require.Equal(t, []int{0, 0, 7, 0}, b.Offsets(t, topic, group), name)
	}
}

func TestOnlyPinningCreatesAGroup(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	c, topic, group := clusterAt(t, b.NameServer), b.Topic(t, false), testenv.Unique("group")
	broker := brokerOf(t, c, topic)
	_, err := c.Backlog(t.Context(), topic, group, time.Hour, 0)
	require.NoError(t, err)
	before := time.Now()
	theirs, err := broker.Now(t.Context())
	require.NoError(t, err)
	require.WithinRange(t, theirs, before.Add(-2*time.Millisecond), time.Now().Add(2*time.Millisecond))
	groups, err := broker.Groups(t.Context())
	require.NoError(t, err)
	require.NotContains(t, groups, group)
	require.NotContains(t, groups, noSuchGroup)

	require.NoError(t, broker.Pin(t.Context(), group))
	require.Equal(t, []int{0, 0, 0, 0}, b.Offsets(t, topic, group))
	groups, err = broker.Groups(t.Context())
	require.NoError(t, err)
	require.Equal(t, &Group{Name: group, Retries: 16, Enabled: true}, groups[group])
}

func TestCallsAreSigned(t *testing.T) {
	t.Parallel()
	b := testenv.SecureRocketMQ(t)
	c, topic := clusterAt(t, b.ProxyRemoting), b.Topic(t, false)
	_, err := c.Brokers(t.Context(), topic)
	require.ErrorContains(t, err, "username cannot be null")
	c.AccessKey, c.SecretKey = b.AccessKey, "wrong"
	_, err = c.Brokers(t.Context(), topic)
	require.ErrorContains(t, err, "signature")
	c.SecretKey = b.SecretKey
	brokerOf(t, c, topic)
}

func TestOneNameServerThatAnswersIsEnough(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	topic, good := b.Topic(t, false), b.AdminAddress(t)
	silent, absent := testenv.StartRelay(t, good), testenv.FreeAddress(t)
	silent.Set(testenv.Fault{Delay: time.Hour})
	brokerOf(t, clusterAt(t, silent.Address+";"+absent+";"+good), topic)

	_, err := clusterAt(t, absent+";"+good).Brokers(t.Context(), "missing")
	require.ErrorIs(t, err, ErrNoTopic)
	_, err = clusterAt(t, absent).Brokers(t.Context(), topic)
	require.ErrorIs(t, err, ErrAway)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = clusterAt(t, silent.Address).Brokers(ctx, topic)
	require.ErrorIs(t, err, ErrAway)
}

func TestAConnectionThatWasCutIsMadeAgain(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	topic, relay := b.Topic(t, false), testenv.StartRelay(t, b.AdminAddress(t))
	c := clusterAt(t, relay.Address)
	for range 20 {
		brokerOf(t, c, topic)
		relay.Set(testenv.Fault{Cut: true})
		relay.Set(testenv.Fault{})
	}
}

func TestAnotherProtocolIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		if standIn, ok := b.(testenv.StandIn); ok {
			standIn.SetFaults(fakerocketmq.Faults{GRPCOnly: true})
		}
		_, err := clusterAt(t, b.Address()).Brokers(t.Context(), "any")
		require.ErrorContains(t, err, "usually 9876")
	})
	for _, sizes := range [][2]uint32{{maxFrame + 5, 2}, {0, 0}, {6, 3}, {1<<32 - 1, 0}, {6, 2}} {
		wire := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, sizes[0]), sizes[1])
		_, err := readFrame(bytes.NewReader(append(wire, "no"...)))
		require.ErrorIs(t, err, errWrongProtocol, sizes)
	}
}

func TestSettingsAreRead(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]Settings{
		"a=b\r\nfileReservedTime=48\r\nautoCreateSubscriptionGroup=true\r\n": {Retention: 48 * time.Hour, CreatesGroups: true},
		"fileReservedTime=0\nautoCreateSubscriptionGroup=false":              {Retention: time.Minute},
		"fileReservedTime=2147483647":                                        {Retention: 100 * 365 * 24 * time.Hour},
		"tieredStoreFileReservedTime=9\nfileReservedTime=soon":               {},
	} {
		require.Equal(t, want, parseSettings(config), config)
	}
}
