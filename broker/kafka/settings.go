package kafka

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// settings are the keys of a buffer or of a target.
type settings struct {
	Address        string        `json:"address,omitempty"`
	Topic          string        `json:"topic,omitempty"`
	Group          string        `json:"group,omitempty"`
	TLS            *secret.TLS   `json:"tls,omitempty"`
	SASL           *saslSettings `json:"sasl,omitempty"`
	Ordering       Ordering      `json:"ordering,omitempty"`
	CommitInterval keys.Duration `json:"commit_interval,omitempty"`
	PollPeriod     keys.Duration `json:"poll_period,omitempty"`
	DeferTopic     string        `json:"defer_topic,omitempty"`
	Timestamp      Timestamp     `json:"timestamp,omitempty"`
	Partitioner    Partitioner   `json:"partitioner,omitempty"`
	Compression    Compression   `json:"compression,omitempty"`
	Bearer         *bearer       `json:"oauthbearer,omitempty"`
}

func settingsOf(end *config.End) settings { return config.SettingsOf[settings](end) }

// connection is the same for ends that have the same cluster and the same login.
func (s *settings) connection() string {
	encoded, _ := json.Marshal(settings{Address: s.Address, TLS: s.TLS, SASL: s.SASL, Bearer: s.Bearer}) // They were read from text.
	return string(encoded)
}

var topicName = keys.DottedName(249)

func (s *settings) connectionKeys() keys.Set {
	return slices.Concat(keys.Set{
		keys.Required(&s.Address, "address", keys.Addresses(","), `"127.0.0.1:9092"`, "A broker."),
		keys.Required(&s.Topic, "topic", topicName, "orders", "It must exist."),
		keys.Optional(&s.TLS, "tls", keys.TLS, "Encrypts the connections."),
	}, s.loginKeys(), keys.Set{
		keys.Optional(&s.Compression, "compression", keys.ChoiceUnlessFirst(AutoCompression, NoCompression, Snappy, Gzip, LZ4, Zstd),
			"For the records that are written here."),
	}).Shared("either Kafka end")
}

type bufferSettings struct{ settings }

var bufferType = config.EndType{
	New:   func() config.Settings { return new(bufferSettings) },
	Topic: topicName, NeedsDeadLetterTopic: true,
	Suggestion: "{type: kafka, address: HOST:9092, topic: orders-buffer, group: bridge}",
	Example: `address: 127.0.0.1:9092
topic: orders-buffer
group: orders-bridge # no other program may use this group`,
}

func (s *bufferSettings) Keys() keys.Set {
	return append(s.connectionKeys(),
		keys.Required(&s.Group, "group", keys.Text, "orders-bridge", "A consumer group that no other program or scheduler uses."),
		keys.Optional(&s.Ordering, "ordering", keys.Choice(ByPartition, ByKey, Unordered).WithoutDefault(), "Which records are sent in sequence.").
			ByDefault("`key` for an HTTP target, else `partition`"),
		keys.Optional(&s.CommitInterval, "commit_interval", keys.Length(10*time.Millisecond, time.Hour).Implying(keys.Duration(defaultCommitInterval)),
			"How often offsets are committed. A crash repeats up to one interval. For an HTTP target, the default stands for 50ms."),
		keys.Optional(&s.PollPeriod, "poll_period", keys.Length(0, time.Hour), "The least time between two polls that return records."),
		keys.Optional(&s.DeferTopic, "defer_topic", topicName, "Where records wait while a rule defers them."),
	)
}

func (s *bufferSettings) Facts() config.Facts {
	return config.Facts{Addresses: s.Address, Topic: s.Topic, Group: s.Group, DeferTopic: s.DeferTopic, UsualRetention: kafkaapi.DefaultRetention}
}

// Complete gives no default dead-letter topic, since Kafka often does not create a topic on first use.
func (s *bufferSettings) Complete(top *keys.Block, scheduler *config.Scheduler, target config.Facts) {
	ordering := ByPartition
	if target.FailsSingly || target.Relays {
		ordering = ByKey // One failing request would otherwise hold up every other key of its partition.
	}
	s.Ordering = cmp.Or(s.Ordering, ordering)
	if scheduler.DeadLetterTopic == "" {
		top.Get("dead_letter_topic").Warn("is not given, so a message that the target refuses holds up those behind it: " +
			"create a topic for those, and name it here")
	}
}

func (s *bufferSettings) Check(top *keys.Block, scheduler *config.Scheduler, target config.Facts) {
	block := top.Get("source").Redacted()
	isTarget := target.Type == typeName && s.DeferTopic == target.Topic && config.ShareAddress(s.Address, target.Addresses)
	switch {
	case s.DeferTopic == "" && scheduler.Defers():
		block.Fail("has no defer_topic, and a rule defers, which would hold up a whole partition: " +
			"add to this block a line such as defer_topic: orders-deferred, or give the rule another action")
	case s.DeferTopic != "" && (s.DeferTopic == s.Topic || isTarget):
		block.Fail("give defer_topic a topic that is neither the buffer nor the target")
	}
}

type targetSettings struct{ settings }

var targetType = config.EndType{
	New:        func() config.Settings { return new(targetSettings) },
	LagGroup:   keys.Text,
	Suggestion: "{type: kafka, address: HOST:9092, topic: orders}",
	Example: `address: 127.0.0.1:9092
topic: orders`,
}

func (s *targetSettings) Keys() keys.Set {
	return append(s.connectionKeys(),
		keys.Optional(&s.Timestamp, "timestamp", keys.ChoiceUnlessFirst(AutoTimestamp, OriginalTimestamp, SendTimestamp),
			"`auto` keeps a record's own, unless the topic would refuse or soon delete it."),
		keys.Optional(&s.Partitioner, "partitioner", keys.ChoiceUnlessFirst(Murmur2, CRC32, SourcePartition),
			"As in Java's client, as in librdkafka, or as in the buffer."),
	)
}

func (s *targetSettings) Facts() config.Facts {
	return config.Facts{Addresses: s.Address, Topic: s.Topic}
}

func (s *targetSettings) Check(top *keys.Block, _ *config.Scheduler, buffer config.Facts) {
	if s.Partitioner == SourcePartition && buffer.Type != typeName {
		top.Get("target").Redacted().Fail("has partitioner: source, which keeps the partitions of a Kafka buffer, and this buffer is %s: "+
			"write murmur2 or crc32", buffer.Type)
	}
}
