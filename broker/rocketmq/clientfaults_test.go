// The bare client has data races of its own.
//go:build !race

package rocketmq

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Each test here shows a fault in the bare client, and then that this package does not have it. When a
// new release of the client fails the first half, the code that makes up for the fault can go.

func bareConsumer(t *testing.T, options SourceOptions) rmq.SimpleConsumer {
	t.Helper()
	consumer, err := rmq.NewSimpleConsumer(&rmq.Config{Endpoint: options.Endpoint.Address, ConsumerGroup: options.Group},
		rmq.WithSimpleAwaitDuration(5*time.Second),
		rmq.WithSimpleSubscriptionExpressions(map[string]*rmq.FilterExpression{options.Topic: rmq.SUB_ALL}))
	require.NoError(t, err)
	require.NoError(t, consumer.Start())
	t.Cleanup(func() { _ = consumer.GracefulStop() })
	return consumer
}

func bareReceive(t *testing.T, consumer rmq.SimpleConsumer) *rmq.MessageView {
	t.Helper()
	views, err := consumer.Receive(t.Context(), 1, time.Minute)
	require.NoError(t, err)
	return views[0]
}

func TestBareClient(t *testing.T) {
	rmq.EnableSsl = false // Only bare clients read it.
	t.Parallel()
	for name, test := range map[string]func(*testing.T, testenv.StandIn, SourceOptions){
		"takes a refused ack for success":         refusedAck,
		"sends three times in one call":           hiddenRetries,
		"passes on LZ4 undecoded":                 undecodedBody,
		"cannot receive after a proxy restart":    proxyRestart,
		"loses the handle when a change fails":    lostHandle,
		"waits on an empty broker beside backlog": emptyBroker,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testenv.StartStandIn(t)
			test(t, b, newBuffer(t, b, false))
		})
	}
}

func refusedAck(t *testing.T, b testenv.StandIn, options SourceOptions) {
	b.Store(t, options.Topic, numbered(2)...)
	b.SetFaults(fakerocketmq.Faults{Ack: func() v2.Code { return v2.Code_INVALID_RECEIPT_HANDLE }})
	bare := bareConsumer(t, options)
	require.NoError(t, bare.Ack(t.Context(), bareReceive(t, bare)))

	source := openSource(t, newPool(t), options)
	require.ErrorIs(t, source.Ack(t.Context(), conformance.Receive(t, source, 1))[0], broker.ErrExpired)
}

func hiddenRetries(t *testing.T, b testenv.StandIn, options SourceOptions) {
	var sends atomic.Int32
	b.SetFaults(fakerocketmq.Faults{Send: func(*v2.Message) v2.Code {
		sends.Add(1)
		return v2.Code_PROXY_TIMEOUT
	}})
	bare, err := rmq.NewProducer(&rmq.Config{Endpoint: b.Address()}, rmq.WithTopics(options.Topic), rmq.WithMaxAttempts(1))
	require.NoError(t, err)
	require.NoError(t, bare.Start())
	defer func() { _ = bare.GracefulStop() }()
	_, err = bare.Send(t.Context(), &rmq.Message{Topic: options.Topic, Body: []byte("x")})
	require.Error(t, err)
	require.EqualValues(t, 3, sends.Swap(0))

	_, err = openSink(t, options.Endpoint, options.Topic).Send(t.Context(), &broker.Message{Body: []byte("x")})
	require.ErrorIs(t, err, broker.ErrUnavailable)
	require.EqualValues(t, 1, sends.Load())
}

func undecodedBody(t *testing.T, b testenv.StandIn, options SourceOptions) {
	message := testenv.Stored{ID: "1", Body: testenv.Compress(t, "lz4", []byte("plain")), Compressed: true}
	b.Store(t, options.Topic, message, message)
	require.Equal(t, message.Body, bareReceive(t, bareConsumer(t, options)).GetBody())

	require.Equal(t, "plain", string(conformance.Receive(t, openSource(t, newPool(t), options), 1)[0].Body))
}

func proxyRestart(t *testing.T, b testenv.StandIn, options SourceOptions) {
	bare := bareConsumer(t, options)
	time.Sleep(3 * time.Second) // It sends its settings once more, a second after it starts.

	source := openSource(t, newPool(t), options)
	b.Stop()
	require.NoError(t, b.Resume())
	b.Store(t, options.Topic, numbered(2)...)

	testenv.Eventually(t, "the source receives again", func() bool {
		deliveries, _ := source.Receive(t.Context(), 1)
		return len(deliveries) > 0
	})
	testenv.Eventually(t, "the bare client reaches the proxy", func() bool {
		_, err := bare.Receive(t.Context(), 1, time.Minute)
		require.Error(t, err)
		return hasCode(explain(err), v2.Code_INTERNAL_SERVER_ERROR)
	})

}

func lostHandle(t *testing.T, b testenv.StandIn, options SourceOptions) {
	b.Store(t, options.Topic, numbered(2)...)
	bare := bareConsumer(t, options)
	view := bareReceive(t, bare)
	view.ReceiptHandle = "stale"
	require.Error(t, bare.ChangeInvisibleDuration(view, time.Minute))
	require.Empty(t, view.ReceiptHandle)

	source := openSource(t, newPool(t), options)
	l := source.settle(conformance.Receive(t, source, 1)...)[0]
	l.finish()
	l.handle = "stale"
	require.Error(t, l.hide(t.Context(), time.Minute))
	require.Equal(t, "stale", l.handle)
}

func emptyBroker(t *testing.T, b testenv.StandIn, options SourceOptions) {
	b.CreateTopic(options.Topic, fakerocketmq.TopicOptions{Brokers: 2})
	b.Pin(t, options.Topic, options.Group)
	messages := numbered(60)
	for i := range messages {
		messages[i].Group = "one queue"
	}
	b.Store(t, options.Topic, messages...)
	bare, empty := bareConsumer(t, options), false
	for turn := 0; turn < 8 && !empty; turn++ {
		_, err := bare.Receive(t.Context(), 1, time.Minute)
		empty = err != nil && hasCode(explain(err), v2.Code_MESSAGE_NOT_FOUND)
	}
	require.True(t, empty)

	source, misses := openSource(t, newPool(t), options), 0
	for range 40 {
		deliveries, err := source.Receive(t.Context(), 1)
		require.NoError(t, err)
		misses += 1 - len(deliveries)
	}
	require.Less(t, misses, 10, "only the rare end of the empty broker's own poll may return nothing")
}

// Not parallel: it sets a variable of the library.
func TestBareClientTrustsAnyCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.EnableHTTP2, server.TLS = true, &tls.Config{MinVersion: tls.VersionTLS12}
	server.StartTLS()
	defer server.Close()
	address := server.Listener.Addr().String()

	plaintext := rmq.EnableSsl
	rmq.EnableSsl = true
	conn, err := rmq.NewClientConn(address, rmq.WithZapLogger(zap.NewNop()))
	rmq.EnableSsl = plaintext
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	err = newPool(t).Sink(Endpoint{Address: address, UseTLS: true}, "topic").Open(context.Background())
	require.ErrorContains(t, err, "unknown authority")
}
