package rocketmq

import (
	"bytes"
	"context"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// It takes a minute, for which one of the client's goroutines sleeps before it looks at anything.
func TestStoppedClientsLeaveNoGoroutine(t *testing.T) {
	t.Parallel()
	b, label := testenv.StartStandIn(t), testenv.Unique("client")
	options, pool := newBuffer(t, b, false), newPool(t)
	running := func() bool {
		var profile bytes.Buffer
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		return strings.Contains(profile.String(), label)
	}
	pprof.Do(t.Context(), pprof.Labels("test", label), func(ctx context.Context) {
		source, sink := openSource(t, pool, options), pool.Sink(options.Endpoint, options.Topic)
		require.NoError(t, sink.Open(ctx))
		_, err := sink.Send(ctx, &broker.Message{Body: []byte("x")})
		require.NoError(t, err)
		require.NoError(t, source.Close())
		require.NoError(t, sink.Close())
	})
	pool.admin.Close() // The remoting connection is no part of a client, and stays open for longer.
	require.True(t, running())
	testenv.Eventually(t, "their goroutines have ended", func() bool {
		time.Sleep(time.Second)
		return !running()
	})
}

type countedClient struct{ stops chan struct{} }

func (c countedClient) stop() { c.stops <- struct{}{} }

func TestAClientIsKeptWhileUsedAndForAWhileAfter(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var (
			clients clientCache[string, countedClient]
			stops   = make(chan struct{}, 9)
			starts  int
		)
		use := func(d time.Duration) {
			_, release, err := clients.acquire(t.Context(), "key", func(context.Context) (countedClient, error) {
				starts++
				return countedClient{stops}, nil
			})
			require.NoError(t, err)
			time.Sleep(d)
			release()
		}
		use(time.Hour)
		time.Sleep(idleTimeout - time.Second)
		use(time.Hour)
		require.Equal(t, 1, starts)
		require.Empty(t, stops)
		time.Sleep(idleTimeout + time.Second)
		require.Len(t, stops, 1)
	})
}

func TestAGroupStaysOrderlyWhileTheProxyCannotLookItUp(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	c := openSource(t, newPool(t), newBuffer(t, b, true)).consumer
	b.Stop()
	b.SetFaults(fakerocketmq.Faults{GroupsHidden: true})
	time.Sleep(time.Second) // for the last answers of the old stream
	before := c.settings.Load()
	require.NoError(t, b.Resume())
	testenv.Eventually(t, "the proxy has answered again", func() bool { return c.settings.Load() != before })
	require.True(t, c.orderly())
}

func TestAStaleRouteRefusesNoMessage(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	topic := b.Topic(t, true)
	sink := openSink(t, Endpoint{Address: b.Address()}, topic)
	<-sink.producer.started
	b.CreateTopic(topic, fakerocketmq.TopicOptions{})
	_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x")})
	require.NoError(t, err)
}
