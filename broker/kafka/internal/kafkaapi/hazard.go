package kafkaapi

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Role is what a scheduler keeps in a topic.
type Role string

// The roles.
const (
	Buffer     Role = "buffer"
	Defer      Role = "defer"
	DeadLetter Role = "dead-letter"
	Divert     Role = "divert"
	Reply      Role = "reply"
)

// Use is a topic and its role.
type Use struct {
	Role  Role
	Topic string
}

const (
	// minDeadLetterRetention is long enough for a dead letter from Friday to be seen on Monday.
	minDeadLetterRetention = 72 * time.Hour
	// minDeferRetention is the longest that a partition of the defer topic holds a record, rounded up.
	minDeferRetention = time.Hour
)

// hazardsOf checks a topic's settings and replication. Most checks find nothing if the user may not describe the
// settings.
func hazardsOf(use Use, layout Layout, topic, buffer Topic) (hazards []report.Hazard) {
	add := func(fix, format string, args ...any) {
		problem := fmt.Sprintf("the %s topic %s ", use.Role, use.Topic) + fmt.Sprintf(format, args...)
		hazards = append(hazards, report.Hazard{Problem: problem, Fix: fix})
	}
	if topic.Compacted {
		add("set cleanup.policy=delete", "is compacted, so Kafka deletes a waiting message once a later one has the same key")
	}
	if topic.RetentionBytes > 0 {
		add("set retention.bytes=-1",
			"has retention.bytes=%d, so Kafka deletes the oldest messages of a larger partition, read or not", topic.RetentionBytes)
	}
	if use.Role != Buffer && topic.Configured && buffer.Configured {
		needed, why := neededRetention(use.Role, buffer)
		if topic.Retention != 0 && (needed == 0 || topic.Retention < needed) {
			add(fmt.Sprintf("set retention.ms=%d", cmp.Or(needed.Milliseconds(), -1)),
				"keeps a message for only %.4g hours, %s", topic.Retention.Hours(), why)
		}
		if topic.MaxMessageBytes < buffer.MaxMessageBytes {
			add(fmt.Sprintf("set max.message.bytes above the buffer's %d", buffer.MaxMessageBytes),
				"has max.message.bytes=%d, so a larger message that must go there holds up its order", topic.MaxMessageBytes)
		}
	}

	if layout.Replicas == 1 && layout.Brokers > 1 {
		add("add replicas with kafka-reassign-partitions.sh",
			"has a replication factor of 1, so its messages are lost with one broker's disk")
	}
	if layout.Replicas > 1 && topic.uncleanElection {
		add("set unclean.leader.election.enable=false",
			"allows unclean leader election, so a replica that lacks the latest messages can take over")
	}
	// With only two replicas, requiring both would stop all writes whenever a broker restarts.
	if layout.Replicas > 2 && topic.minInSync == 1 {
		add("set min.insync.replicas=2", "has min.insync.replicas=1, so Kafka can confirm a message that only one broker has")
	}
	return hazards
}

// neededRetention returns the retention that a side topic needs, and the reason. A retention of 0 means for ever.
func neededRetention(role Role, buffer Topic) (needed time.Duration, why string) {
	if role != Defer {
		return minDeadLetterRetention, "so it may be deleted before anyone has looked at it"
	}
	if buffer.Retention != 0 {
		needed = max(buffer.Retention, minDeferRetention)
	}
	return needed, "and deferred messages wait there through every closure and pause"
}
