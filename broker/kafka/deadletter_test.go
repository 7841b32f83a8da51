package kafka

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// bury writes a letter for each body, as Reject does.
func (b *buffer) bury(bodies ...string) {
	sink := b.sink(b.DeadLetterTopic)
	for _, body := range bodies {
		d := &broker.Delivery{Message: broker.Message{ID: body, Body: []byte(body)}}
		require.NoError(b.t, NewSource(b.SourceOptions).owner().Publish(d, body[:2], func(notes []broker.Header) error {
			_, err := sink.Send(b.t.Context(), letters.Dated(&d.Message, notes))
			return err
		}))
	}
}

// deadLetters lists the letters that wait.
func (b *buffer) deadLetters() (listed []broker.DeadLetter) {
	coverage, err := NewSource(b.SourceOptions).ReadDeadLetters(b.t.Context(), func(l *broker.DeadLetter) { listed = append(listed, *l) })
	require.NoError(b.t, err)
	require.Empty(b.t, coverage.Missed)
	return listed
}

func (b *buffer) deadBodies() (bodies []string) {
	for _, letter := range b.deadLetters() {
		bodies = append(bodies, string(letter.Body))
	}
	return bodies
}

func TestSchedulersThatShareADeadLetterTopicKeepEachOthersLetters(t *testing.T) {
	t.Parallel()
	for _, groups := range []string{"one group", "two groups"} {
		t.Run(groups, func(t *testing.T) {
			t.Parallel()
			a, b := newBuffer(t), newBuffer(t)
			a.DeadLetterTopic = a.TopicWith(t, 1)
			b.DeadLetterTopic = a.DeadLetterTopic
			if groups == "one group" {
				b.SourceOptions.Group = a.SourceOptions.Group
			}
			a.bury("a1")
			b.bury("b1")
			a.Produce(t, &kgo.Record{ // An earlier release named no group.
				Topic: a.DeadLetterTopic, Value: []byte("b2"), Headers: []kgo.RecordHeader{{Key: letters.Buffer, Value: []byte(b.topic())}},
			})
			a.bury("a2", "a3")

			source := NewSource(a.SourceOptions)
			discard := broker.Taking{Choice: broker.Choice{Cause: "a3"}, Discard: true}
			require.NoError(t, source.TakeDeadLetters(t.Context(), discard, func(broker.Redriven) {}))
			require.Equal(t, []string{"a1", "a2"}, a.deadBodies())
			require.Equal(t, []string{"b1", "b2"}, b.deadBodies())

			require.NoError(t, source.Redrive(t.Context(), 2, func(broker.Redriven) {}))
			require.Empty(t, a.deadBodies())
			require.Equal(t, []string{"b1", "b2"}, b.deadBodies())
			require.Equal(t, 2, a.Count(t, a.topic()))
		})
	}
}

func TestALetterThatTheBufferCannotTakeStaysListed(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.SourceOptions.Topic, b.DeadLetterTopic = b.TopicWith(t, 1, "max.message.bytes", "1000"), b.TopicWith(t, 1)
	b.Endpoint.Compression = NoCompression
	b.bury("l1", strings.Repeat("large", 1000), "l3")
	large := b.deadLetters()[1]

	var last broker.Redriven
	require.NoError(t, NewSource(b.SourceOptions).Redrive(t.Context(), 0, func(so broker.Redriven) { last = so }))
	require.Equal(t, broker.Redriven{Moved: 2, Note: "1 stay among the dead letters, since the buffer cannot take them as they were published"}, last)
	large.ID = b.DeadLetterTopic + "/0/3"
	require.Equal(t, []broker.DeadLetter{large}, b.deadLetters())
}

func TestDeletedLettersAreLostUntilTheNextRedrive(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.DeadLetterTopic = b.TopicWith(t, 1, "retention.ms", "3600000")
	measure := func() backlog.DeadLetters {
		dead, err := kafkaapi.DeadLetters(t.Context(), b.Client, b.DeadLetterTopic, b.SourceOptions.Group)
		require.NoError(t, err)
		return dead
	}
	source := NewSource(b.SourceOptions)
	b.bury("an earlier user's")
	b.deleteBefore(b.DeadLetterTopic, 1)
	require.Equal(t, backlog.DeadLetters{Lost: 1}, measure(), "without an offset, it may have been ours")
	require.NoError(t, source.PrepareRedrive(t.Context()))
	require.Zero(t, measure())

	b.bury("l1", "l2", "l3")
	listed := b.deadLetters()
	b.deleteBefore(b.DeadLetterTopic, 2)
	require.NoError(t, source.PrepareRedrive(t.Context()))
	require.Equal(t, backlog.DeadLetters{Waiting: 2, Lost: 1, Oldest: listed[1].At, Retention: time.Hour}, measure())
	require.NoError(t, source.TakeDeadLetters(t.Context(), broker.Taking{Choice: broker.Choice{Cause: "none"}}, func(broker.Redriven) {}))
	require.Zero(t, measure().Lost)

	b.deleteBefore(b.DeadLetterTopic, 4)
	require.Equal(t, backlog.DeadLetters{Lost: 2}, measure())
	require.NoError(t, source.Redrive(t.Context(), 0, func(broker.Redriven) {}))
	require.Zero(t, measure())
}

func TestDeferredRecordsCountAsWaiting(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.DeferTopic = b.TopicWith(t, 4)
	b.fill(5, 1, 0)
	source := b.open()
	for range 3 {
		require.NoError(t, source.Defer(t.Context(), conformance.Receive(t, source, 1)[0], time.Now().Add(time.Hour)))
	}
	require.NoError(t, source.Close())
	deferTopic := kafkaapi.Use{Role: kafkaapi.Defer, Topic: b.DeferTopic}
	standing, err := kafkaapi.Measure(t.Context(), b.Client, b.topic(), b.SourceOptions.Group, 0, deferTopic)
	require.NoError(t, err)
	require.Equal(t, []int64{5, 3}, []int64{standing.Messages(), standing.Deferred})
}
