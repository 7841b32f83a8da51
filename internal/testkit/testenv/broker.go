package testenv

import (
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
)

// Broker is a RocketMQ cluster, real or stand-in, seen from behind its proxy.
type Broker interface {
	System
	// Address returns the proxy's address.
	Address() string
	// AdminAddress returns a name server's address.
	AdminAddress(tb testing.TB) string
	// IsClassic reports whether Keys names the classic protocol.
	IsClassic() bool
}

// Target is a server to which a scheduler can send. Nothing here shares code with the product, so what it reads is
// independent evidence.
type Target interface {
	// Keys returns the config keys that name this server in a source or a target block.
	Keys() string
	// Topic creates a topic with a new name.
	Topic(tb testing.TB, fifo bool) string
	// Read returns all of a topic, each queue in order.
	Read(tb testing.TB, topic string) []Stored
	// Count is the number of messages in a topic.
	Count(tb testing.TB, topic string) int
}

// System is a message system of any kind. It can be a buffer too.
type System interface {
	Target
	// Group creates a consumer group with a new name, and no offsets.
	Group(tb testing.TB, orderly bool) string
	// Pin makes a group start at a topic's earliest message.
	Pin(tb testing.TB, topic, group string)
	// Store writes messages without the proxy's checks, as a remoting client does.
	Store(tb testing.TB, topic string, messages ...Stored)
}

// Stored is a message as a broker keeps it.
type Stored struct {
	ID, Tag, Group string
	Keys           []string
	// Properties has the user's properties, and TRACE_CONTEXT.
	Properties map[string]string
	Body       []byte
	Compressed bool
	// Sent is the time at which the send began, by the sender's clock. Arrived is the time of arrival, by the broker's
	// clock. Only RocketMQ keeps the send time. For other brokers, Sent equals Arrived.
	Sent, Arrived time.Time
}

// EachBroker runs a test against the stand-in and against a real cluster.
func EachBroker(t *testing.T, test func(*testing.T, Broker)) {
	t.Helper()
	t.Run("stand-in", func(t *testing.T) {
		t.Parallel()
		test(t, StartStandIn(t))
	})
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		test(t, RocketMQ(t))
	})
}

// StandIn is a Broker in memory.
type StandIn struct{ *fakerocketmq.Proxy }

// StartStandIn runs a stand-in until the test ends.
func StartStandIn(tb testing.TB) StandIn {
	tb.Helper()
	proxy, err := fakerocketmq.Start()
	require.NoError(tb, err)
	tb.Cleanup(proxy.Stop)
	return StandIn{proxy}
}

// Keys implements Broker.
func (s StandIn) Keys() string { return Cluster{Proxy: s.Address()}.Keys() }

// IsClassic implements Broker.
func (StandIn) IsClassic() bool { return false }

// AdminAddress implements Broker. It starts a name server, until the test ends.
func (s StandIn) AdminAddress(tb testing.TB) string {
	tb.Helper()
	nameServer, err := s.StartNameServer()
	require.NoError(tb, err)
	tb.Cleanup(nameServer.Stop)
	return nameServer.Address()
}

// Topic implements Broker.
func (s StandIn) Topic(_ testing.TB, fifo bool) string {
	name := Unique("topic")
	s.CreateTopic(name, fakerocketmq.TopicOptions{FIFO: fifo})
	return name
}

// Group implements Broker.
func (s StandIn) Group(_ testing.TB, orderly bool) string {
	name := Unique("group")
	s.CreateGroup(name, orderly)
	return name
}

// Pin implements Broker.
func (s StandIn) Pin(_ testing.TB, topic, group string) { s.PinGroup(topic, group) }

// Store implements Broker.
func (s StandIn) Store(_ testing.TB, topic string, messages ...Stored) {
	for _, m := range messages {
		system := &v2.SystemProperties{MessageId: m.ID, Keys: m.Keys, BornTimestamp: timestamppb.Now(), BodyEncoding: v2.Encoding_IDENTITY}
		if m.Tag != "" {
			system.Tag = &m.Tag
		}
		if m.Group != "" {
			system.MessageGroup = &m.Group
		}
		if m.Compressed {
			system.BodyEncoding = v2.Encoding_GZIP
		}
		s.Proxy.Store(topic, &v2.Message{Topic: &v2.Resource{Name: topic}, SystemProperties: system, UserProperties: m.Properties, Body: m.Body})
	}
}

// Read implements Broker.
func (s StandIn) Read(_ testing.TB, topic string) []Stored {
	var stored []Stored
	for _, m := range s.Messages(topic) {
		system := m.GetSystemProperties()
		stored = append(stored, Stored{
			ID: system.GetMessageId(), Tag: system.GetTag(), Group: system.GetMessageGroup(), Keys: system.GetKeys(),
			Properties: userProperties(m.GetUserProperties()), Body: m.GetBody(), Compressed: system.GetBodyEncoding() == v2.Encoding_GZIP,
			Sent: system.GetBornTimestamp().AsTime(), Arrived: system.GetStoreTimestamp().AsTime(),
		})
	}
	return stored
}

// Count implements Broker.
func (s StandIn) Count(_ testing.TB, topic string) int { return len(s.Messages(topic)) }

// userProperties relies on the tests' habit of naming their own properties in lower case.
func userProperties(all map[string]string) map[string]string {
	own := make(map[string]string)
	for name, value := range all {
		if name[0] >= 'a' || name == "TRACE_CONTEXT" {
			own[name] = value
		}
	}
	return own
}
