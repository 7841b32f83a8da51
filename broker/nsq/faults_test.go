package nsq

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func awaitFaults(t *testing.T, source *Source, parts ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("the faults are ", parts), func() bool {
		var got []string
		for _, fault := range source.Faults() {
			require.Error(t, fault.Err)
			got = append(got, fault.Part)
		}
		return fmt.Sprint(got) == fmt.Sprint(parts)
	})
}

func (b *buffer) waitingAt(d *testenv.NSQD) int64 {
	stats, err := nsqhttp.Cluster{Address: d.TCP, HTTPAddress: d.HTTP}.Inspect(b.t.Context(), b.Topic, b.Channel)
	require.NoError(b.t, err)
	return stats.Waiting
}

func TestASourceNamesTheServersThatItCannotReach(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	b, absent := newBuffer(t, c), testenv.FreeAddress(t)
	b.Endpoint.Lookupd += "," + absent
	b.send(b.sink(), 10)
	nsqd, lookupd := "nsqd at "+c.Nodes[0].TCP, "nsqlookupd at "+absent

	thaw := c.Nodes[0].Freeze(t)
	source := b.open()
	awaitFaults(t, source, nsqd, lookupd)
	conformance.Receive(t, source, 5)
	thaw()
	conformance.Receive(t, source, 5)
	awaitFaults(t, source, lookupd)

	c.Nodes[0].Stop(t) // nsqlookupd forgets it at once.
	awaitFaults(t, source, nsqd, lookupd)
	c.Nodes[0].Start(t)
	awaitFaults(t, source, lookupd)
}

func TestAnNSQDThatHangsGetsNoMessageUntilItAnswersAProbe(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	b := newBuffer(t, c)
	sink, hung := b.sink(), c.Nodes[0]
	state := func() health {
		sink.pool.mu.Lock()
		defer sink.pool.mu.Unlock()
		return *sink.pool.healthOf(hung.TCP)
	}
	thaw := hung.Freeze(t)

	// The send that finds it hung goes on to the other nsqd.
	for !state().unhealthy {
		b.send(sink, 1)
	}

	// Its rest ends, and it still hangs. A send that tried it would outlast its context.
	for backOffEnds := state().probeAt; !state().probeAt.After(backOffEnds); time.Sleep(100 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
		_, err := sink.Send(ctx, &broker.Message{Body: []byte("x")})
		cancel()
		require.NoError(t, err)
	}
	require.True(t, state().unhealthy)

	thaw()
	testenv.Eventually(t, "it is written again", func() bool {
		b.send(sink, 2)
		return b.waitingAt(hung) > 2
	})
}

func TestTheNSQDWithFewestCallsUnderWayIsPicked(t *testing.T) {
	t.Parallel()
	pool := newPublishers(Endpoint{}, "topic")
	pool.nodes = []nsqhttp.Node{{TCP: "hung"}, {TCP: "well"}}
	pool.healthOf("hung").calls = 1
	for range 4 {
		require.Equal(t, "well", pool.pick(nil))
		pool.healthOf("well").calls--
	}
}

func TestAnNSQDThatCannotWriteFailsNoMessage(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	b := newBuffer(t, c)
	// A topic with no channel writes each message to its disk queue.
	b.Topic = c.Topic(t, false)
	require.NoError(t, os.RemoveAll(c.Nodes[0].Data))
	b.send(b.sink(), 20)
	require.EqualValues(t, 20, b.waitingAt(c.Nodes[1]))

	stats, err := b.Endpoint.cluster().Inspect(t.Context(), b.Topic, "")
	require.NoError(t, err)
	require.Len(t, stats.TargetHazards(), 1)
	require.Contains(t, stats.TargetHazards()[0].Problem, "nsqd at "+c.Nodes[0].TCP+" cannot write to its disk")
}

func TestAMessageGoesToTheNSQDThatTakesItsSize(t *testing.T) {
	t.Parallel()
	strict, lenient := testenv.StartNSQ(t, 1, "--max-msg-size", "100"), testenv.StartNSQ(t, 1, "--max-body-size", "400")
	sink := NewSink(SinkOptions{Endpoint: Endpoint{Address: strict.Nodes[0].TCP + "," + lenient.Nodes[0].TCP}, Topic: "topic"})
	defer sink.Close()
	large := &broker.Message{Body: make([]byte, 500)}
	for _, receipt := range sink.SendBatch(t.Context(), []*broker.Message{large, large, large}) {
		require.NoError(t, receipt.Err)
	}

	lenient.Nodes[0].Stop(t)
	_, err := sink.Send(t.Context(), large)
	require.ErrorIs(t, err, broker.ErrUnavailable, "it must wait for that nsqd")
}

func TestEqualMessagesWithOneIDHaveDifferentLocations(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2, "--node-id", "7")
	b := newBuffer(t, c)
	b.send(b.sink(), 2)
	source := b.open()
	first := conformance.Receive(t, source, 2)
	for _, d := range c.Nodes {
		at := func(got *broker.Delivery) bool { return strings.HasPrefix(got.Location, d.TCP+"/") }
		require.NotEqual(t, at(first[0]), at(first[1]))
	}
	require.NoError(t, source.Defer(t.Context(), first[0], time.Now()))
	require.Equal(t, first[0].Location, conformance.Receive(t, source, 1)[0].Location)

	// What differs in its body or its time has its own dedup id, whatever its id.
	otherBody, otherTime := first[0].Message, first[0].Message
	otherBody.Body = []byte("other")
	otherTime.Timestamp = otherTime.Timestamp.Add(time.Millisecond)
	require.NotContains(t, []string{otherBody.DedupID(), otherTime.DedupID()}, first[0].DedupID())
}

func (b *buffer) rejectAll(n int) {
	source := b.open()
	for _, d := range conformance.Receive(b.t, source, n) {
		_, err := source.Reject(b.t.Context(), d, "a reason")
		require.NoError(b.t, err)
	}
	require.NoError(b.t, source.Close())
}

func TestAnotherReaderOfTheDeadLettersTakesNoneFromARedrive(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	b := newBuffer(t, c)
	require.NoError(t, NewSource(b.SourceOptions).PrepareRedrive(t.Context()))
	c.Pin(t, b.DeadLetterTopic, "alerts")
	b.send(b.sink(), 4)
	b.rejectAll(4)
	var done broker.Redriven
	require.NoError(t, NewSource(b.SourceOptions).Redrive(t.Context(), 4, func(so broker.Redriven) { done = so }))
	require.EqualValues(t, 4, done.Moved)
}

func TestARedriveGetsTheDeadLettersThatACrashedRedriveHadInFlight(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1))
	b.send(b.sink(), 4)
	b.rejectAll(4)
	dying := NewSource(b.SourceOptions).deadLetters()
	require.NoError(t, dying.Open(t.Context()))
	conformance.Receive(t, dying, 4)
	dying.mu.Lock()
	dying.setReady(0)
	dying.mu.Unlock()
	dying.end() // It touches no more, and gives nothing back.

	var done broker.Redriven
	require.NoError(t, NewSource(b.SourceOptions).Redrive(t.Context(), 4, func(so broker.Redriven) { done = so }))
	require.EqualValues(t, 4, done.Moved)
}

func TestARedriveStopsAlthoughItsNSQDHangsAndLosesNothing(t *testing.T) {
	t.Parallel()
	const count = 100
	c := testenv.StartNSQ(t, 1)
	b := newBuffer(t, c)
	sink := b.sink()
	for i := range count {
		_, err := sink.Send(t.Context(), &broker.Message{Body: fmt.Append(nil, i), OrderKey: "group"})
		require.NoError(t, err)
	}
	b.rejectAll(count)

	var (
		thaw  func()
		moved int64
	)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := NewSource(b.SourceOptions).Redrive(ctx, 0, func(so broker.Redriven) {
		moved = so.Moved
		if so.Moved > 0 && thaw == nil {
			thaw = c.Nodes[0].Freeze(t)
			time.AfterFunc(time.Second, stop)
		}
	})
	require.Error(t, err)
	require.Less(t, moved, int64(count))

	thaw()
	require.NoError(t, NewSource(b.SourceOptions).Redrive(t.Context(), 0, func(broker.Redriven) {}))
	source, bodies := b.open(), make(map[string]bool)
	for len(bodies) < count {
		d := conformance.Receive(t, source, 1)[0]
		bodies[string(d.Body)] = true
	}
}
