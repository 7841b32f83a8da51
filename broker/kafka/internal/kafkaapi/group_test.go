package kafkaapi_test

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// leaderless turns the first answers that name a group's coordinator into those of a new cluster.
type leaderless struct {
	net.Conn
	group string
	left  *atomic.Int32
}

func (c leaderless) Read(p []byte) (int, error) {
	const port = "\x00\x00\x23\x84" // 9092, which the error code follows
	n, err := c.Conn.Read(p)
	if at := bytes.Index(p[:n], []byte(port+"\x00\x00")); at >= 0 && bytes.Contains(p[:at], []byte(c.group)) && c.left.Add(-1) >= 0 {
		p[at+len(port)+1] = byte(kerr.CoordinatorNotAvailable.Code)
	}
	return n, err
}

func TestAGroupWithNoCoordinatorYetIsWaitedFor(t *testing.T) {
	k := testenv.Kafka(t)
	topic := k.TopicWith(t, 1)
	for name, ask := range map[string]func(client *kgo.Client, group string) error{
		"Measure": func(client *kgo.Client, group string) error {
			_, err := kafkaapi.Measure(t.Context(), client, topic, group, 0)
			return err
		},
		"LeftBehind": func(client *kgo.Client, group string) error {
			_, err := kafkaapi.LeftBehind(t.Context(), client, group)
			return err
		},
		"Stable": func(client *kgo.Client, group string) error {
			_, err := kafkaapi.Stable(t.Context(), kadm.NewClient(client), group)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			group, left := testenv.Unique("group"), new(atomic.Int32)
			left.Store(2)
			client, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return leaderless{conn, group, left}, err
			}))
			require.NoError(t, err)
			defer client.Close()
			require.NoError(t, ask(client, group))
			require.Negative(t, left.Load())
		})
	}
}
