package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

const (
	// A sink describes its topic every describePeriod, and every faultyDescribePeriod while something is wrong.
	describePeriod       = 10 * time.Second
	faultyDescribePeriod = time.Second
	// settingsLife is how long a topic's last known settings are used once they can no longer be read.
	settingsLife = time.Minute
)

// topicState is an immutable snapshot of what a sink knows about its topic.
type topicState struct {
	kafkaapi.Topic
	// err is why the latest describe request failed. Topic then comes from the previous snapshot.
	err      error
	writable []int32
	// askedAt is when the latest describe request began, and configuredAt is when the settings were last read.
	askedAt, configuredAt time.Time
	// outdated is closed when there is a newer state.
	outdated chan struct{}
}

// fault returns why a write to a partition would fail now, or nil.
func (t *topicState) fault(partition int32) error {
	if errors.Is(t.err, kafkaapi.ErrNoTopic) {
		return kafkaapi.ErrNoTopic
	}
	return t.WriteFault(partition)
}

// topicWatch keeps a topicState up to date, because a topic's settings, partitions and leaders can change while a lane
// runs.
type topicWatch struct {
	describe func(context.Context, *kgo.Client) (kafkaapi.Topic, error)

	state atomic.Pointer[topicState] // nil until the watch has started
	wake  chan struct{}
}

// start describes the topic once. If that succeeds, it goes on doing so until life ends.
func (w *topicWatch) start(ctx, life context.Context, endpoint Endpoint) error {
	client, err := endpoint.NewClient()
	if err != nil {
		return err
	}
	first := w.next(ctx, client, new(topicState))
	if first.err != nil {
		client.Close()
		return first.err
	}
	w.wake = make(chan struct{}, 1)
	w.state.Store(first)
	go w.run(life, client)
	return nil
}

func (w *topicWatch) run(life context.Context, client *kgo.Client) {
	defer client.Close()
	for {
		last := w.state.Load()
		period := describePeriod
		if last.err != nil || len(last.writable) < last.Partitions {
			period = faultyDescribePeriod
		}
		select {
		case <-life.Done():
			return
		case <-w.wake:
		case <-time.After(period):
		}
		w.state.Store(w.next(life, client, last))
		close(last.outdated)
	}
}

func (w *topicWatch) next(ctx context.Context, client *kgo.Client, last *topicState) *topicState {
	state := &topicState{askedAt: time.Now(), configuredAt: last.configuredAt, outdated: make(chan struct{})}
	state.Topic, state.err = w.describe(ctx, client)
	switch {
	case state.err != nil:
		state.Topic = last.Topic
	case state.Configured:
		state.configuredAt = state.askedAt
	case state.ID == last.ID && time.Since(last.configuredAt) < settingsLife:
		state.Topic = state.WithSettingsOf(last.Topic)
	}
	for partition := int32(0); int(partition) < state.Partitions; partition++ {
		if state.fault(partition) == nil {
			state.writable = append(state.writable, partition)
		}
	}
	return state
}

// requestRefresh asks for the topic to be described again, unless the latest snapshot was requested after the given
// time. It does not wait.
func (w *topicWatch) requestRefresh(unlessAfter time.Time) {
	if w.state.Load().askedAt.After(unlessAfter) {
		return
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// refresh waits for a snapshot that was requested after this call began, or until ctx or life ends.
func (w *topicWatch) refresh(ctx, life context.Context) {
	called := time.Now()
	for state := w.state.Load(); !state.askedAt.After(called); state = w.state.Load() {
		w.requestRefresh(called)
		select {
		case <-state.outdated:
		case <-ctx.Done():
			return
		case <-life.Done():
			return
		}
	}
}
