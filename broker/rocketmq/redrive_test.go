package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// rejectNext dead-letters the next n messages, and returns them by their source ids.
func rejectNext(t *testing.T, source *Source, n int) map[string]broker.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	rejected := make(map[string]broker.Message)
	for len(rejected) < n {
		batch, err := source.Receive(ctx, n-len(rejected))
		require.NoError(t, err)
		for _, d := range batch {
			_, err := source.Reject(ctx, d, "for the test")
			require.NoError(t, err)
			essence := *d.Stamped()
			essence.Sequence = "" // A copy may be in another queue.
			essence.Timestamp = essence.Timestamp.UTC()
			slices.SortFunc(essence.Headers, func(a, b broker.Header) int { return strings.Compare(a.Name, b.Name) })
			rejected[d.SourceID()] = essence
		}
	}
	return rejected
}

func redriveAll(t *testing.T, source *Source) (last broker.Redriven) {
	t.Helper()
	require.NoError(t, source.Redrive(t.Context(), 0, func(so broker.Redriven) { last = so }))
	return last
}

// takeOneAndThenTheRest has some letters written to their queue again before they are moved.
func takeOneAndThenTheRest(t *testing.T, source *Source) (total broker.Redriven) {
	t.Helper()
	choice := broker.Choice{Until: time.Now()}
	for _, count := range []int64{1, 0} {
		var last broker.Redriven
		require.NoError(t, source.TakeDeadLetters(t.Context(), broker.Taking{Choice: choice, Count: count}, func(so broker.Redriven) { last = so }))
		total.Moved += last.Moved
	}
	return total
}

func TestARedrivenMessageIsAsItWas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind                              string
		topic, admin, ignoreOrder, chosen bool
	}{
		"from the topic":                        {kind: "NORMAL", topic: true},
		"from the topic, FIFO":                  {kind: "FIFO", topic: true},
		"from the topic, DELAY":                 {kind: "DELAY", topic: true, ignoreOrder: true},
		"from the group's queue":                {kind: "NORMAL", admin: true},
		"from the group's queue, group ignored": {kind: "FIFO", admin: true, ignoreOrder: true},
		"chosen from the topic":                 {kind: "FIFO", topic: true, admin: true, chosen: true},
		"chosen from the group's queue":         {kind: "FIFO", admin: true, chosen: true},
		"chosen, group ignored":                 {kind: "NORMAL", admin: true, ignoreOrder: true, chosen: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.RocketMQ(t)
			options := newBufferOf(t, cluster, c.kind, cluster.Group(t, c.kind == "FIFO" && !c.ignoreOrder))
			options.IgnoreOrder = c.ignoreOrder
			if c.topic {
				options.DeadLetterTopic = cluster.Topic(t, false)
			}
			if c.admin {
				options.AdminAddress = cluster.NameServer
			}
			source := openSource(t, newPool(t), options)
			require.NoError(t, source.PrepareRedrive(t.Context()))
			messages := numbered(12)
			for i := range messages {
				messages[i].Tag, messages[i].Keys, messages[i].Properties = "paid", []string{"k"}, map[string]string{"tenant": "acme"}
				if c.kind == "FIFO" && i > 1 {
					messages[i].Group = fmt.Sprint("customer-", i%3)
				}
				if i%2 == 0 { // Only a classic producer can store these.
					messages[i].Tag = "a|b"
					messages[i].Group = strings.Repeat("long", 20)
					messages[i].Properties = map[string]string{"note": "two\nlines", groupProperty: "own", metadataProperty: "e30="}
				}
			}
			cluster.Store(t, options.Topic, messages...)
			before := rejectNext(t, source, len(messages))
			if c.topic {
				cluster.Store(t, options.DeadLetterTopic, testenv.Stored{ID: "X", Body: []byte("x"), Properties: map[string]string{"bufferbridge_buffer": "another"}})
			}

			// They fail again while the redrive runs, and must not go round.
			done := make(chan broker.Redriven, 1)
			go func() {
				defer close(done)
				if c.chosen {
					done <- takeOneAndThenTheRest(t, source)
				} else {
					done <- redriveAll(t, source)
				}
			}()
			require.Equal(t, before, rejectNext(t, source, len(messages)))
			require.EqualValues(t, len(messages), (<-done).Moved)
			require.Equal(t, 2*len(messages), cluster.Count(t, options.Topic))
		})
	}
}

func TestAnUndecodedBodyIsNotRedriven(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newBuffer(t, cluster, false)
	options.DeadLetterTopic, options.AdminAddress = cluster.Topic(t, false), cluster.NameServer
	cluster.Store(t, options.Topic, testenv.Stored{ID: "X", Body: []byte("not zlib"), Compressed: true})
	source := openSource(t, newPool(t), options)
	rejectNext(t, source, 1)
	listed := listLetters(t, source)
	require.Len(t, listed, 1)
	require.Contains(t, redriveAll(t, source).Note, "1 stay")
	testenv.Eventually(t, "its copy has been returned", func() bool { return len(listLetters(t, source)) > 0 })
	require.Equal(t, listed, listLetters(t, source))
	require.Equal(t, 1, cluster.Count(t, options.Topic))
}

func listLetters(t *testing.T, source *Source) (listed []broker.DeadLetter) {
	t.Helper()
	coverage, err := source.ReadDeadLetters(t.Context(), func(l *broker.DeadLetter) { listed = append(listed, *l) })
	require.NoError(t, err)
	require.Empty(t, coverage.Missed)
	return listed
}

func TestSchedulersOfOneGroupKeepEachOthersLetters(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"topic", "group's queue"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.RocketMQ(t)
			group := cluster.Group(t, false)
			var dead string
			if place == "topic" {
				dead = cluster.Topic(t, false)
			}
			reject := func() *Source {
				options := newBufferOf(t, cluster, "NORMAL", group)
				options.DeadLetterTopic, options.AdminAddress = dead, cluster.NameServer
				cluster.Store(t, options.Topic, numbered(3)...)
				source := openSource(t, newPool(t), options)
				rejectNext(t, source, 3)
				return source
			}
			theirs, ours := reject(), reject()
			testenv.Eventually(t, "each has its own three", func() bool { return len(listLetters(t, ours)) == 3 })
			before := listLetters(t, theirs)
			require.Len(t, before, 3)

			require.NoError(t, ours.TakeDeadLetters(t.Context(), broker.Taking{Count: 1, Discard: true}, func(broker.Redriven) {}))
			require.EqualValues(t, 2, redriveAll(t, ours).Moved)
			testenv.Eventually(t, "the copies have been returned", func() bool { return len(listLetters(t, theirs)) == 3 })
			require.ElementsMatch(t, before, listLetters(t, theirs))
			require.Empty(t, listLetters(t, ours))
			require.Equal(t, 5, cluster.Count(t, ours.options.Topic))
		})
	}
}

func TestALetterWithNoDeliveryAttemptLeftIsRedriven(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newBufferOf(t, cluster, "NORMAL", cluster.GroupAllowing(t, 1, false))
	options.AdminAddress = cluster.NameServer
	cluster.Store(t, options.Topic, numbered(1)...)
	source := openSource(t, newPool(t), options)
	before := rejectNext(t, source, 1)
	testenv.Eventually(t, "it is listed", func() bool { return len(listLetters(t, source)) == 1 })
	require.Equal(t, broker.Redriven{Moved: 1}, redriveAll(t, source))
	require.Equal(t, before, rejectNext(t, source, 1))
}
