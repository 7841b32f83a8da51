package kafkadriver

import (
	"cmp"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/kafka"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

const (
	longestTopic               = 249
	httpTarget   config.Broker = "http"
)

// The first of each list is the default, but see setDefaultOrdering.
var (
	compressions = []string{"auto", "none", "snappy", "gzip", "lz4", "zstd"}
	orderings    = []string{"partition", "key", "none"}
	timestamps   = []string{"auto", "original", "send"}
	partitioners = []string{"murmur2", "crc32", "source"}
	mechanisms   = []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer"}
)

func readTopic(v config.Value) string { return v.DottedName(longestTopic) }

func readLagGroup(v config.Value, _ *config.Scheduler) string { return v.Text() }

// readConnection reads the keys that a buffer and a target both have.
func readConnection(b *config.Block, end *config.End) {
	end.TLS = b.Get("tls").TLS()
	end.Address = b.Require("address", `"127.0.0.1:9092"`).Addresses(",")
	readSASL(b, end)
	end.Compression = config.ChoiceUnlessDefault(b.Get("compression"), compressions...)
}

func readSource(b *config.Block, end *config.End) {
	readConnection(b, end)
	end.Group = b.Require("group", "orders-bridge").Text()
	if ordering := b.Get("ordering"); !ordering.Absent() {
		end.Ordering = config.Choice(ordering, orderings...)
	}
	end.CommitInterval = b.Get("commit_interval").Duration(10*time.Millisecond, time.Hour)
	end.PollPeriod = b.Get("poll_period").Duration(0, time.Hour)
	end.DeferTopic = readTopic(b.Get("defer_topic"))
}

// setDefaultOrdering keeps the order of a partition only for a target that can keep it too. An API has no partitions,
// and there one failing request would hold up every other key.
func setDefaultOrdering(s *config.Scheduler) {
	ordering := kafka.ByPartition
	if s.Target.Type == httpTarget {
		ordering = kafka.ByKey
	}
	s.Source.Ordering = cmp.Or(s.Source.Ordering, string(ordering))
}

func readTarget(b *config.Block, end *config.End) {
	readConnection(b, end)
	end.Timestamp = config.ChoiceUnlessDefault(b.Get("timestamp"), timestamps...)
	end.Partitioner = config.ChoiceUnlessDefault(b.Get("partitioner"), partitioners...)
}

// warnOfNoDeadLetterTopic gives no default, since Kafka often does not create a topic on first use.
func warnOfNoDeadLetterTopic(key config.Value, _ *config.End) string {
	key.Warn("is not given, so a message that the target refuses holds up those behind it: create a topic for those, and name it here")
	return ""
}

func checkSourceKeys(top *config.Block, s *config.Scheduler) {
	block, deferTopic := top.Get("source").Redacted(), s.Source.DeferTopic
	switch {
	case deferTopic == "" && s.Defers():
		block.Fail("has no defer_topic, and a rule defers, which would hold up a whole partition: " +
			"add a line such as defer_topic: orders-deferred, or give the rule another action")
	case deferTopic == "":
	case deferTopic == s.Source.Topic, deferTopic == s.Target.Topic && s.Source.SameCluster(s.Target):
		block.Fail("give defer_topic a topic that is neither the buffer nor the target")
	}
}

func checkTargetKeys(top *config.Block, s *config.Scheduler) {
	if s.Target.Partitioner == "source" && s.Source.Type != config.BrokerKafka {
		top.Get("target").Redacted().Fail("has partitioner: source, which keeps the partitions of a Kafka buffer, and this buffer is %s: "+
			"write murmur2 or crc32", s.Source.Type)
	}
}
