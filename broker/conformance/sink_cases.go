package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// defaultTooLarge is more than any of the built-in brokers takes by default.
const defaultTooLarge = 5 << 20

func storedWhole(t *testing.T, g target) {
	g.send(t, outgoing(1, "id-1", "group"))
	// A new copy, in case the sink has changed the one that it was given.
	g.requireStored(t, outgoing(1, "id-1", "group"))
}

// emptyBodyIsStoredOrRefused allows no other error, because the lane would retry the message for ever.
func emptyBodyIsStoredOrRefused(t *testing.T, g target) {
	m := (&broker.Message{ID: "id-1", Timestamp: time.Now()}).Stamped()
	_, err := g.Sink.Send(t.Context(), m)
	if errors.Is(err, broker.ErrRefused) {
		g.requireStored(t)
		return
	}
	require.NoError(t, err, "store a message that has no body, or refuse it with broker.ErrRefused")
	stored := g.awaitStored(t, 1)
	require.Len(t, stored, 1)
	require.Empty(t, stored[0].Body)
}

func sendsAreConcurrent(t *testing.T, g target) {
	const count = 40
	messages := make([]*broker.Message, count)
	results := make([]error, count)
	var sends sync.WaitGroup
	for i := range count {
		messages[i] = outgoing(i, fmt.Sprint("id-", i), fmt.Sprint("group-", i))
		sends.Go(func() { _, results[i] = g.Sink.Send(t.Context(), messages[i]) })
	}
	sends.Wait()
	require.NoError(t, errors.Join(results...))
	g.requireStored(t, messages...)
}

// sharedIDsAreStored sends what a RocketMQ buffer delivers for one batch of a Java producer.
func sharedIDsAreStored(t *testing.T, g target) {
	messages := []*broker.Message{outgoing(1, "shared", ""), outgoing(2, "shared", ""), outgoing(3, "shared", "")}
	g.send(t, messages...)
	g.requireStored(t, messages...)
}

// anyIDIsStored matters because the buffer chooses the ids. Kafka's have slashes.
func anyIDIsStored(t *testing.T, g target) {
	var messages []*broker.Message
	for i, id := range []string{"orders/0/7", "orders_0_7", "../up", "..", `a\b c?d#e%`, "订单", strings.Repeat("long", 75)} {
		messages = append(messages, outgoing(i, id, ""))
	}
	g.send(t, messages...)
	g.requireStored(t, messages...)
}

// sendCanBeRepeated is what happens after a timeout or a crash. The target may keep one copy or both.
func sendCanBeRepeated(t *testing.T, g target) {
	m := outgoing(1, "id-1", "")
	g.send(t, m, m)
	stored := g.awaitStored(t, 1)
	require.LessOrEqual(t, len(stored), 2, "the target has more copies than it was sent")
	for _, copied := range stored {
		require.Equal(t, g.compared(m, m), g.compared(m, copied))
	}
}

func sendEndsWithContext(t *testing.T, g target) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := g.Sink.Send(ctx, outgoing(1, "id-1", ""))
	require.Error(t, err, "Send must fail once its context has ended")
	require.NotErrorIs(t, err, broker.ErrRefused, "the lane would dead-letter a good message")
}

func groupsAreStoredInOrder(t *testing.T, g target) {
	const count, groups = 30, 3
	messages := make([]*broker.Message, count)
	groupOf := make(map[string]string) // by body, since the target may not store the group
	for i := range messages {
		messages[i] = outgoing(i, fmt.Sprint("id-", i), fmt.Sprint("group-", i%groups))
		groupOf[string(messages[i].Body)] = messages[i].OrderKey
	}
	for _, receipt := range sendAll(t, g.Sink, messages) {
		require.NoError(t, receipt.Err)
	}
	stored := g.requireStored(t, messages...)
	for _, m := range stored {
		m.OrderKey = groupOf[string(m.Body)]
	}
	require.Equal(t, bodiesByGroup(messages), bodiesByGroup(stored), "out of order within a group")
}

func tooLargeIsRefused(t *testing.T, g target) {
	newMessage := func(n int, group string) *broker.Message { return outgoing(n, fmt.Sprint("id-", n), group) }
	accepted, _ := sendWithOneTooLarge(t, g.Sink, newMessage, cmp.Or(g.TooLarge, defaultTooLarge))
	g.requireStored(t, accepted...)
}

// batchHasReceipts reads the messages back through a source, and so can check the id in each receipt.
func batchHasReceipts(t *testing.T, b buffer) {
	accepted, idByBody := sendWithOneTooLarge(t, b.Sink, sample, defaultTooLarge)
	source, _ := b.Open()
	got := drain(t, source, len(accepted))
	require.ElementsMatch(t, contents(accepted, false), contents(got, false))
	for _, m := range got {
		id := idByBody[string(m.Body)]
		if id != "" {
			require.Equal(t, id, m.ID, "the receipt is another message's")
		}
	}
	if !b.NoOrder {
		require.Equal(t, bodiesByGroup(accepted), bodiesByGroup(got))
	}
	expectNothing(t, source, settleTime)
}

// sendWithOneTooLarge sends a batch whose middle message has a body of the given size. The sink must refuse that
// message and accept the rest.
func sendWithOneTooLarge(
	t *testing.T, sink broker.Sink, newMessage func(n int, group string) *broker.Message, size int,
) (accepted []*broker.Message, idByBody map[string]string) {
	t.Helper()
	const count, refused = 13, 6
	messages := make([]*broker.Message, count)
	for i := range messages {
		messages[i] = newMessage(i, fmt.Sprint("group-", i%3))
	}
	messages[refused].Body = noise(size)

	idByBody = make(map[string]string)
	for i, receipt := range sendAll(t, sink, messages) {
		if i == refused {
			require.ErrorIs(t, receipt.Err, broker.ErrRefused, "a body of %d bytes must be refused", size)
			require.NotErrorIs(t, receipt.Err, broker.ErrUnavailable)
			continue
		}
		require.NoError(t, receipt.Err, "message %d", i)
		accepted = append(accepted, messages[i])
		idByBody[string(messages[i].Body)] = receipt.ID
	}
	return accepted, idByBody
}

// sendAll sends as a lane does: in one call if the sink takes batches, and otherwise one by one.
func sendAll(t *testing.T, sink broker.Sink, messages []*broker.Message) []broker.Receipt {
	t.Helper()
	if batcher := broker.AbilitiesOf(nil, sink).BatchSink; batcher != nil {
		receipts := batcher.SendBatch(t.Context(), messages)
		require.Len(t, receipts, len(messages), "SendBatch must return one receipt for each message")
		return receipts
	}
	receipts := make([]broker.Receipt, len(messages))
	for i, m := range messages {
		receipts[i].ID, receipts[i].Err = sink.Send(t.Context(), m)
	}
	return receipts
}

// published is the Timestamp of every outgoing message, so that equal arguments give equal dedup ids.
var published = time.Now()

// outgoing is a sample as a lane gives it to a sink: with the buffer's id and time, and with the id headers.
func outgoing(n int, id, group string) *broker.Message {
	m := sample(n, group)
	m.ID = id
	m.Timestamp = published
	return m.Stamped()
}

func (g target) send(t *testing.T, messages ...*broker.Message) {
	t.Helper()
	for _, m := range messages {
		_, err := g.Sink.Send(t.Context(), m)
		require.NoError(t, err, "the message with the id %q", m.ID)
	}
}

// awaitStored waits for n messages, and then a while for any that should not be there. It returns them all.
func (g target) awaitStored(t *testing.T, n int) []*broker.Message {
	t.Helper()
	require.NotNil(t, g.Stored, "set Target.Stored")
	eventually(t, fmt.Sprintf("the target has stored the %d that it confirmed", n), func() bool { return len(g.Stored()) >= n })
	time.Sleep(settleTime)
	var stored []*broker.Message
	for _, m := range g.Stored() {
		stored = append(stored, &m)
	}
	return stored
}

// requireStored checks that the target has each of the messages once, and no other. Their bodies must differ. It
// returns what the target has.
func (g target) requireStored(t *testing.T, sent ...*broker.Message) []*broker.Message {
	t.Helper()
	stored := g.awaitStored(t, len(sent))
	require.Equal(t, len(sent), len(stored), "the target has more messages than it confirmed")
	for _, m := range sent {
		i := slices.IndexFunc(stored, func(s *broker.Message) bool { return slices.Equal(s.Body, m.Body) })
		require.GreaterOrEqual(t, i, 0, "the target has no message with the body %q", m.Body)
		require.Equal(t, g.compared(m, m), g.compared(m, stored[i]), "the target must store the message whole")
	}
	return stored
}

// compared is the part of a stored message that must equal what was sent. A target may add headers of its own.
func (g target) compared(sent, stored *broker.Message) broker.Message {
	if g.BodiesOnly {
		return broker.Message{Body: stored.Body}
	}
	return content(withHeadersOf(sent, stored))
}
