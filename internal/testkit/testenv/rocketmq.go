package testenv

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Cluster is a real RocketMQ from dev/stack.
type Cluster struct {
	Proxy, Broker, NameServer string
	// ProxyRemoting is the proxy's port that speaks both protocols.
	ProxyRemoting string
	// These are set for the secure cluster, whose proxy alone checks keys, also on its remoting port. They are set for
	// RocketMQ 4 too, whose broker checks them.
	CA, AccessKey, SecretKey string

	// isClassic makes Keys name the classic protocol.
	isClassic bool
}

// RocketMQ returns dev/stack's plain cluster, or skips the test.
func RocketMQ(tb testing.TB) Cluster {
	tb.Helper()
	Need(tb, "TEST_ROCKETMQ")
	return Cluster{Proxy: "127.0.0.1:8081", Broker: "127.0.0.1:10911", NameServer: "127.0.0.1:9876", ProxyRemoting: "127.0.0.1:8080"}
}

// SecureRocketMQ returns dev/stack's cluster that has a certificate and wants a key, or skips the test.
func SecureRocketMQ(tb testing.TB) Cluster {
	tb.Helper()
	ca, err := os.ReadFile(Need(tb, "TEST_ROCKETMQ_SECURE"))
	require.NoError(tb, err)
	return Cluster{
		Proxy: "127.0.0.1:8181", Broker: "127.0.0.1:11911", NameServer: "127.0.0.1:9976",
		CA: string(ca), AccessKey: "bridge", SecretKey: secretKey, ProxyRemoting: "127.0.0.1:8180",
	}
}

// All users of dev/stack's clusters have the same secret. The adminKey is that of RocketMQ 4.
const (
	adminKey  = "administrator"
	secretKey = "development-only"
)

// SecretKeyVariable gives a process the secret to which a cluster's Keys refer.
const SecretKeyVariable = "BUFFERBRIDGE_ROCKETMQ_SECRET=" + secretKey

// RocketMQ4 returns dev/stack's 4.9 cluster, or skips the test. Its key has no administrator's rights. The key "consumer"
// may send nothing.
func RocketMQ4(tb testing.TB) Cluster {
	tb.Helper()
	ca, err := os.ReadFile(Need(tb, "TEST_ROCKETMQ4"))
	require.NoError(tb, err)
	return Cluster{
		Broker: "127.0.0.1:14911", NameServer: "127.0.0.1:10176", CA: string(ca), AccessKey: "application", SecretKey: secretKey, isClassic: true,
	}
}

// ByClassic returns the cluster as a scheduler with the classic protocol has it.
func (c Cluster) ByClassic() Cluster {
	c.isClassic = true
	return c
}

// IsClassic implements Broker.
func (c Cluster) IsClassic() bool { return c.isClassic }

// EachClassicCluster runs a test against RocketMQ 5 and 4, both by the classic protocol.
func EachClassicCluster(t *testing.T, test func(*testing.T, Cluster)) {
	t.Helper()
	t.Run("5", func(t *testing.T) {
		t.Parallel()
		test(t, RocketMQ(t).ByClassic())
	})
	t.Run("4", func(t *testing.T) {
		t.Parallel()
		test(t, RocketMQ4(t))
	})
}

// FragileRocketMQ returns dev/stack's cluster that tests may kill, once for each of its two brokers, or
// skips the test.
func FragileRocketMQ(tb testing.TB) (first, second Cluster) {
	tb.Helper()
	Need(tb, "TEST_ROCKETMQ_FRAGILE")
	// Only port 8081 leads a client to the remoting port, so this cluster is reached at that port itself.
	first = Cluster{Proxy: "127.0.0.1:8280", ProxyRemoting: "127.0.0.1:8280", Broker: "127.0.0.1:12911", NameServer: "127.0.0.1:10076"}
	second = first
	second.Broker = "127.0.0.1:13911"
	return first, second
}

// Behind returns the cluster with a relay in front of its proxy.
func (c Cluster) Behind(tb testing.TB) (Cluster, *Relay) {
	tb.Helper()
	relay := StartRelay(tb, c.ProxyRemoting)
	c.Proxy = relay.Address
	return c, relay
}

const queues = 4

// Address implements Broker.
func (c Cluster) Address() string { return c.Proxy }

// Keys implements Broker.
func (c Cluster) Keys() string {
	if !c.isClassic {
		return fmt.Sprintf("type: rocketmq, address: %q", c.Proxy)
	}
	keys := fmt.Sprintf("type: rocketmq, protocol: classic, address: %q", c.NameServer)
	if c.AccessKey != "" {
		variable, _, _ := strings.Cut(SecretKeyVariable, "=")
		keys += fmt.Sprintf(", access_key: %s, secret_key_ref: \"env:%s\"", c.AccessKey, variable)
	}
	return keys
}

// AdminAddress implements Broker.
func (c Cluster) AdminAddress(testing.TB) string { return c.NameServer }

// Topic implements Broker.
func (c Cluster) Topic(tb testing.TB, fifo bool) string {
	tb.Helper()
	name := Unique("topic")
	c.CreateTopic(tb, name, fifo)
	return name
}

// CreateTopic returns once the name server knows the topic. A proxy that looked sooner would cache the miss.
func (c Cluster) CreateTopic(tb testing.TB, name string, fifo bool) {
	tb.Helper()
	kind := "NORMAL"
	if fifo {
		kind = "FIFO"
	}
	c.createTopic(tb, name, "+message.type="+kind, ReadWrite)
}

// Permission is what a topic allows.
type Permission string

// The permissions.
const (
	WriteOnly Permission = "2"
	ReadOnly  Permission = "4"
	ReadWrite Permission = "6"
)

// TopicOf is Topic with any message.type and permission.
func (c Cluster) TopicOf(tb testing.TB, kind string, permission Permission) string {
	tb.Helper()
	name := Unique("topic")
	c.createTopic(tb, name, "+message.type="+kind, permission)
	return name
}

// CompactedTopic creates a NORMAL topic that keeps only the last message of each key.
func (c Cluster) CompactedTopic(tb testing.TB) string {
	tb.Helper()
	name := Unique("topic")
	c.createTopic(tb, name, "+message.type=NORMAL,+cleanup.policy=COMPACTION", ReadWrite)
	return name
}

func (c Cluster) createTopic(tb testing.TB, name, attributes string, permission Permission) {
	tb.Helper()
	c.updateTopic(tb, name, attributes, permission, queues)
}

// SetQueues changes the number of a topic's queues, and returns once the name server knows it.
func (c Cluster) SetQueues(tb testing.TB, name string, queues int) {
	tb.Helper()
	c.updateTopic(tb, name, "", ReadWrite, queues)
}

func (c Cluster) updateTopic(tb testing.TB, name, attributes string, permission Permission, queues int) {
	tb.Helper()
	dial(tb, c.Broker).once(createTopic, fields{
		"topic": name, "defaultTopic": "TBW102", "readQueueNums": strconv.Itoa(queues), "writeQueueNums": strconv.Itoa(queues),
		"perm": string(permission), "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false", "attributes": attributes,
	}, nil)
	nameServer := dial(tb, c.NameServer)
	defer nameServer.Close()
	Eventually(tb, "the topic has a route", func() bool {
		route := nameServer.call(getRoute, fields{"topic": name}, nil).body
		return bytes.Contains(route, []byte(c.Broker)) && bytes.Contains(route, fmt.Appendf(nil, `"readQueueNums":%d,`, queues))
	})
}

// Group implements Broker.
func (c Cluster) Group(tb testing.TB, orderly bool) string {
	tb.Helper()
	name := Unique("group")
	c.CreateGroup(tb, name, orderly)
	return name
}

// CreateGroup is Group with a given name.
func (c Cluster) CreateGroup(tb testing.TB, name string, orderly bool) {
	tb.Helper()
	dial(tb, c.Broker).once(createGroup, fields{}, fmt.Appendf(nil, `{"groupName":%q,"consumeMessageOrderly":%t}`, name, orderly))
}

// DisabledGroup creates a group that may not consume.
func (c Cluster) DisabledGroup(tb testing.TB) string {
	tb.Helper()
	name := Unique("group")
	dial(tb, c.Broker).once(createGroup, fields{}, fmt.Appendf(nil, `{"groupName":%q,"consumeEnable":false}`, name))
	return name
}

// GroupOfRetries creates a group with the given retryMaxTimes.
func (c Cluster) GroupOfRetries(tb testing.TB, retries int) string {
	tb.Helper()
	name := Unique("group")
	dial(tb, c.Broker).once(createGroup, fields{}, fmt.Appendf(nil, `{"groupName":%q,"retryMaxTimes":%d}`, name, retries))
	return name
}

// HasGroup reports whether a group exists. It asks in a way that does not create the group.
func (c Cluster) HasGroup(tb testing.TB, name string) bool {
	tb.Helper()
	broker := dial(tb, c.Broker)
	defer broker.Close()
	answer := broker.call(getAllGroups, fields{}, nil)
	require.Zero(tb, answer.Code, answer.Remark)
	return bytes.Contains(answer.body, []byte(strconv.Quote(name)))
}

// Pin implements Broker.
func (c Cluster) Pin(tb testing.TB, topic, group string) {
	tb.Helper()
	for queue := range queues {
		c.SetOffset(tb, topic, group, queue, 0)
	}
}

// SetOffset sets a group's offset in one queue.
func (c Cluster) SetOffset(tb testing.TB, topic, group string, queue, offset int) {
	tb.Helper()
	dial(tb, c.Broker).once(updateOffset, fields{
		"consumerGroup": group, "topic": topic, "queueId": strconv.Itoa(queue), "commitOffset": strconv.Itoa(offset),
	}, nil)
}

// Offsets returns a group's offset in each queue, or -1 where the group has none.
func (c Cluster) Offsets(tb testing.TB, topic, group string) []int {
	tb.Helper()
	broker := dial(tb, c.Broker)
	defer broker.Close()
	offsets := make([]int, queues)
	for queue := range queues {
		answer := broker.call(getOffset, fields{"consumerGroup": group, "topic": topic, "queueId": strconv.Itoa(queue), "setZeroIfNotFound": "false"}, nil)
		if offsets[queue] = -1; answer.Code != noOffset {
			var err error
			offsets[queue], err = strconv.Atoi(answer.Fields["offset"])
			require.NoError(tb, err, answer.Remark)
		}
	}
	return offsets
}

// Count implements Broker.
func (c Cluster) Count(tb testing.TB, topic string) int {
	tb.Helper()
	return c.sumOffsets(tb, getMaxOffset, topic, "")
}

// Fetched is how many of a topic's messages the broker has handed to a group, redeliveries aside.
func (c Cluster) Fetched(tb testing.TB, topic, group string) int {
	tb.Helper()
	return c.sumOffsets(tb, getOffset, topic, group)
}

func (c Cluster) sumOffsets(tb testing.TB, code int, topic, group string) (sum int) {
	tb.Helper()
	broker := dial(tb, c.Broker)
	defer broker.Close()
	for queue := range queues {
		answer := broker.call(code, fields{"consumerGroup": group, "topic": topic, "queueId": strconv.Itoa(queue)}, nil)
		offset, err := strconv.Atoi(answer.Fields["offset"])
		require.NoError(tb, err, answer.Remark)
		sum += offset
	}
	return sum
}

// Read implements Broker. It pulls straight from the broker, and so stores no offset.
func (c Cluster) Read(tb testing.TB, topic string) (stored []Stored) {
	tb.Helper()
	for queue := range queues {
		stored = append(stored, c.ReadQueue(tb, topic, queue)...)
	}
	return stored
}

// ReadQueue is Read for one queue.
func (c Cluster) ReadQueue(tb testing.TB, topic string, queue int) (stored []Stored) {
	tb.Helper()
	broker := dial(tb, c.Broker)
	defer broker.Close()
	for offset := "0"; ; {
		answer := broker.call(pullMessages, pullFields(topic, "TOOLS_CONSUMER", queue, offset), nil)
		// A group's dead-letter or retry topic may not exist yet, and has a single queue.
		if answer.Code == nothingNew || answer.Code != 0 && strings.HasPrefix(topic, "%") {
			return stored
		}
		require.Zero(tb, answer.Code, answer.Remark)
		for body := answer.body; len(body) > 0; {
			size := binary.BigEndian.Uint32(body)
			stored = append(stored, decodeStored(body[:size]))
			body = body[size:]
		}
		offset = answer.Fields["nextBeginOffset"]
	}
}

// pullFields asks for the messages from an offset on, and neither commits nor waits.
func pullFields(topic, group string, queue int, offset string) fields {
	return fields{
		"consumerGroup": group, "topic": topic, "queueId": strconv.Itoa(queue), "queueOffset": offset,
		"maxMsgNums": "32", "sysFlag": "4", "commitOffset": "0", "suspendTimeoutMillis": "0",
		"subscription": "*", "subVersion": "0", "expressionType": "TAG",
	}
}

// Configure changes a running broker's settings, given as "name=value". No other test may use the broker meanwhile.
func (c Cluster) Configure(tb testing.TB, settings ...string) {
	tb.Helper()
	dial(tb, c.Broker).once(updateConfig, fields{}, []byte(strings.Join(settings, "\n")))
}

// Sicken makes a broker of the fragile cluster wait for a replica that it does not have, until mend is called or the test ends.
func (c Cluster) Sicken(tb testing.TB) (mend func()) {
	tb.Helper()
	mend = sync.OnceFunc(func() {
		c.Configure(tb, "brokerRole=ASYNC_MASTER", "enableSlaveActingMaster=false", "inSyncReplicas=1")
	})
	tb.Cleanup(mend)
	// In this mode the name server expects heartbeats, which a broker sends only if it was started in it.
	c.Configure(tb, "brokerRole=SYNC_MASTER", "enableSlaveActingMaster=true", "inSyncReplicas=2", "brokerNotActiveTimeoutMillis=600000")
	return mend
}

// DeleteExpired has a broker delete the files of its log that are older than its fileReservedTime, except for the last.
func (c Cluster) DeleteExpired(tb testing.TB) {
	tb.Helper()
	dial(tb, c.Broker).once(deleteExpired, fields{}, nil)
}

// Deleted is how many of a topic's messages the broker has deleted.
func (c Cluster) Deleted(tb testing.TB, topic string) int {
	tb.Helper()
	return c.sumOffsets(tb, getMinOffset, topic, "")
}

// ResetOffsets sets a group's offsets to a time, as `mqadmin resetOffsetByTime` does on RocketMQ 5.
func (c Cluster) ResetOffsets(tb testing.TB, topic, group string, to time.Time) {
	tb.Helper()
	dial(tb, c.Broker).once(resetOffsets, fields{
		"topic": topic, "group": group, "timestamp": strconv.FormatInt(to.UnixMilli(), 10), "isForce": "true", "queueId": "-1",
	}, nil)
}

// decodeStored reads one record of the commit log, as written for IPv4 hosts.
func decodeStored(record []byte) Stored {
	const flagsAt, bornAt, storedAt, bodyAt = 36, 40, 56, 88
	millis := func(at int) time.Time { return time.UnixMilli(int64(binary.BigEndian.Uint64(record[at:]))) }
	bodyEnd := bodyAt + int(binary.BigEndian.Uint32(record[bodyAt-4:]))
	topicEnd := bodyEnd + 1 + int(record[bodyEnd])
	all := make(map[string]string)
	for pair := range strings.SplitSeq(string(record[topicEnd+2:]), "\x02") {
		if name, value, ok := strings.Cut(pair, "\x01"); ok {
			all[name] = value
		}
	}
	m := Stored{
		ID: all["UNIQ_KEY"], Tag: all["TAGS"], Group: all["__SHARDINGKEY"], Properties: userProperties(all),
		Body: record[bodyAt:bodyEnd], Compressed: record[flagsAt+3]&1 != 0, Sent: millis(bornAt), Arrived: millis(storedAt),
	}
	if all["KEYS"] != "" {
		m.Keys = strings.Fields(all["KEYS"])
	}
	return m
}
