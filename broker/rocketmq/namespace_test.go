package rocketmq

import (
	"maps"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// namespacesIn returns the namespace of each topic and group that a request names.
func namespacesIn(request proto.Message) (namespaces []string) {
	_ = protorange.Range(request.ProtoReflect(), func(values protopath.Values) error {
		message, isMessage := values.Index(-1).Value.Interface().(protoreflect.Message)
		if !isMessage {
			return nil
		}
		if resource, ok := message.Interface().(*v2.Resource); ok {
			namespaces = append(namespaces, resource.GetResourceNamespace())
		}
		return nil
	})
	return namespaces
}

func TestEveryCallCarriesTheNamespace(t *testing.T) {
	t.Parallel()
	const namespace = "rmq-cn-1"
	b := testenv.StartStandIn(t)
	var (
		mu   sync.Mutex
		seen = make(map[string][]string) // the namespaces, by call
	)
	b.SetFaults(fakerocketmq.Faults{Observe: func(method string, headers metadata.MD, request proto.Message) {
		mu.Lock()
		defer mu.Unlock()
		call := path.Base(method)
		header := append(headers.Get("x-mq-namespace"), "no header")[0]
		seen[call] = slices.Concat(seen[call], []string{header}, namespacesIn(request))
	}})
	options := newBuffer(t, b, false)
	options.Endpoint.Namespace = namespace
	_, err := DescribeTopic(t.Context(), options.Endpoint, options.Topic)
	require.NoError(t, err)

	pool := newPool(t)
	sink := pool.Sink(options.Endpoint, options.Topic)
	require.NoError(t, sink.Open(t.Context()))
	for range 3 {
		_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x")})
		require.NoError(t, err)
	}
	source := openSource(t, pool, options)
	deliveries := conformance.Receive(t, source, 3)
	require.Equal(t, []error{nil}, source.Ack(t.Context(), deliveries[:1]))
	require.NoError(t, source.Defer(t.Context(), deliveries[1], time.Now().Add(time.Hour)))
	_, err = republisher{source}.Send(t.Context(), &deliveries[2].Message)
	require.NoError(t, err)
	_, err = source.Reject(t.Context(), deliveries[2], "a test")
	require.NoError(t, err)
	testenv.Eventually(t, "there has been a heartbeat", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return seen["Heartbeat"] != nil
	})
	require.NoError(t, source.Close())
	require.NoError(t, sink.Close())
	pool.Close()

	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []string{
		"AckMessage", "ChangeInvisibleDuration", "ForwardMessageToDeadLetterQueue", "Heartbeat", "NotifyClientTermination",
		"QueryRoute", "ReceiveMessage", "SendMessage", "Telemetry",
	}, slices.Sorted(maps.Keys(seen)))
	for call, namespaces := range seen {
		require.Equal(t, []string{namespace}, slices.Compact(namespaces), call)
	}
}
