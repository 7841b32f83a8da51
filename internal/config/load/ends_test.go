package load

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const endsFile = `source:
  type: Kafka
  address: a:9092, b:9092
  topic: orders.buffer
  group: bridge
  commit_interval: 200ms
  sasl: {mechanism: SCRAM-SHA-512, username: u, password_ref: "env:BUFFERBRIDGE_P"}
target:
  type: nsq
  lookupd: l:4161
  topic: orders
  envelope: json
dead_letter_topic: orders.dead
time_windows: [{id: 1, start: "00:00", end: "24:00", enable: true, rate_limiter_config: {rate: 1}}]
`

const kafkaSource = "  type: Kafka\n  address: a:9092, b:9092\n  topic: orders.buffer\n  group: bridge\n  commit_interval: 200ms\n  sasl: {"

func withEnds(t *testing.T, edits ...string) Loader {
	t.Helper()
	text := strings.NewReplacer(edits...).Replace(endsFile)
	require.True(t, len(edits) == 0 || text != endsFile, "the edit matches nothing")
	return inFolder(t, map[string]string{"conf.yml": mainFile, "schedulers/nightly.yml": text})
}

func jsonOf[T any](t *testing.T, value T) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func TestEndsLoad(t *testing.T) {
	require.Empty(t, withEnds(t).Load().Problems)
	s := schedulerOf(t, withEnds(t))
	require.JSONEq(t, `{"type": "kafka", "address": "a:9092,b:9092", "topic": "orders.buffer", "group": "bridge", "ordering": "partition",
		"sasl": {"mechanism": "scram-sha-512", "username": "u", "password_ref": "env:BUFFERBRIDGE_P"}, "commit_interval": "200ms"}`, jsonOf(t, s.Source))

	require.Equal(t, s, schedulerOf(t, withEnds(t, "a:9092, b:9092", "[a:9092, 'b:9092']")))

	s = schedulerOf(t, withEnds(t, kafkaSource, "  {type: nsq, address: 'n:4150', topic: t, channel: c}\n#", "dead_letter_topic: orders.dead", ""))
	require.Equal(t, []string{"c", "t.c.dead"}, []string{builtIn.Buffer(s).Group, s.DeadLetterTopic})
}

func TestAKafkaBufferKeepsTheOrderOfKeysForAnAPI(t *testing.T) {
	const nsq, api = "type: nsq\n  lookupd: l:4161\n  topic: orders\n  envelope: json", "type: http\n  url: https://api.example.com/sms"
	require.Contains(t, jsonOf(t, schedulerOf(t, withEnds(t, nsq, api))), `"ordering":"key"`)
	require.Contains(t, jsonOf(t, schedulerOf(t, withEnds(t, nsq, api, "commit_interval: 200ms", "ordering: partition"))), `"ordering":"partition"`)
}

func TestBothFormsNameOneRocketMQBuffer(t *testing.T) {
	legacy := mustLoad(t).Scheduler
	s := schedulerOf(t, withEnds(t, "orders.dead", "DEAD",
		kafkaSource, "  {type: rocketmq, address: '127.0.0.1:8081', topic: ORDERS_BUFFER, group: ORDERS_BRIDGE, batch_size: 64}\n#"))
	require.JSONEq(t, jsonOf(t, legacy.Source), jsonOf(t, s.Source))
	require.Equal(t, "127.0.0.1:8081/ORDERS_BUFFER/ORDERS_BRIDGE", builtIn.BufferID(s))
}

func TestWhatIsWrongWithEnds(t *testing.T) {
	const rule = "frequency_rules: {rules: [{period: 1s, threshold: 1, fields: [uid]}]}\ndead_"
	for _, c := range [][3]string{
		{"Kafka", "pulsar", `:2: source.type is "pulsar": write one of: kafka, nsq, rocketmq`},
		{"  group: bridge\n", "", ":1: source.group: is missing"},
		{"group: bridge", "group: bridge\n  channel: c", ":6: source.channel: unknown key"},
		{"a:9092, b:9092", "[a:9092, b]", `:3: source.address[1] is "b": write host:port`},
		{"a:9092, b:9092", "[]", ":3: source.address: write at least one"},
		{"orders.buffer", "orders/buffer", `:4: source.topic is "orders/buffer"`},
		{"envelope: json", "ordering: key", `:12: target.ordering is "key": NSQ keeps no order: partitions and ordered consumption exist only in Youzan's fork`},
		{"envelope: json", "address: n:4150", ":12: target.address is \"n:4150\": give one of address"},
		{"  envelope: json\n", "", ":8: warning: target: has no envelope, so only bodies arrive: tags, keys"},
		{"type: nsq\n  lookupd: l:4161\n  topic: orders\n  envelope: json", "type: kafka\n  address: b:9092\n  topic: orders.buffer", ":11: target.topic is \"orders.buffer\": that is the buffer"},
		{"orders.dead", "orders.buffer", ":13: dead_letter_topic is \"orders.buffer\": name a topic that is neither"},
		{"dead_letter_topic: orders.dead", "", "warning: dead_letter_topic: is not given, so a message that the target refuses holds up those behind it"},
		{"dead_", rule, ":1: source: has no defer_topic, and a rule defers"},
		{"commit_interval: 200ms", "defer_topic: orders.buffer", "give defer_topic a topic that is neither"},
		{"dead_", "rocketmq: {}\ndead_", ":13: rocketmq: give this block, or source and target; not both"},
		{"target:", "x-target:", "target: is missing"},
		{`password_ref: "env:BUFFERBRIDGE_P"`, "password_ref: hunter2", "source.sasl.password_ref: names a secret and does not hold it"},
	} {
		problems := withEnds(t, c[:2]...).Load().Problems.String()
		require.Contains(t, problems, c[2])
		require.NotContains(t, problems, "hunter2")
	}
}
