// Package kafkaapi asks a Kafka cluster about topics and groups, and changes nothing.
package kafkaapi

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// MinDeferPartitions is the fewest partitions that a defer topic may have. With 4, each partition's delay is eight
// times the one before, so a deferred record is rewritten only a few times.
const MinDeferPartitions = 4

// Unlimited is the value of a time limit that is not set.
const Unlimited = time.Duration(math.MaxInt64)

// ErrNoTopic means that the cluster has no topic of that name.
var ErrNoTopic = errors.New("the topic does not exist")

// Topic is a topic's metadata and settings.
type Topic struct {
	// ID changes when a topic is deleted and created again. It is zero on a cluster older than Kafka 2.8.
	ID         kadm.TopicID
	Partitions int
	// MaxMessageBytes and Retention are the topic's own settings if Configured is true, and otherwise Kafka's defaults.
	// Reading the settings needs the DescribeConfigs permission. A Retention of 0 means for ever.
	MaxMessageBytes int
	Retention       time.Duration
	Configured      bool
	// Compacted is true if Kafka deletes a record once a later one has the same key.
	Compacted bool
	// RetentionBytes is the size beyond which Kafka deletes a partition's oldest records, or 0 for no limit.
	RetentionBytes int64
	// MaxPast and MaxFuture are how far from the broker's clock a record's timestamp may be. They may be Unlimited.
	MaxPast, MaxFuture time.Duration
	// DatedByBroker is true if the broker replaces each timestamp with the time of arrival, and so checks none.
	DatedByBroker bool

	uncleanElection bool
	minInSync       int
	detail          kadm.TopicDetail
}

// Describe fetches a topic's metadata and settings. It never creates the topic.
func Describe(ctx context.Context, client *kgo.Client, name string) (Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx, name)
	if err == nil {
		err = topics[name].Err
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && len(topics[name].Partitions) == 0 {
		err = ErrNoTopic
	}
	if err != nil {
		seeds, _ := client.OptValue(kgo.SeedBrokers).([]string)
		return Topic{}, fmt.Errorf("topic %q at %s: %w", name, strings.Join(seeds, ","), err)
	}

	topic := Topic{
		ID: topics[name].ID, Partitions: len(topics[name].Partitions), MaxMessageBytes: 1 << 20, Retention: 7 * 24 * time.Hour,
		MaxPast: Unlimited, MaxFuture: time.Hour, detail: topics[name],
	}
	configs, _ := admin.DescribeTopicConfigs(ctx, name) // Forwarding must work without the DescribeConfigs permission.
	for _, resource := range configs {
		values := make(settings)
		for _, c := range resource.Configs {
			values[c.Key] = c.MaybeValue()
		}
		topic.configure(values)
	}
	return topic, nil
}

// settings has a topic's configuration values by name.
type settings map[string]string

// duration reads a number of milliseconds. A setting that is missing, negative or over a century is Unlimited.
func (s settings) duration(name string) time.Duration {
	millis, err := strconv.ParseInt(s[name], 10, 64)
	if err != nil || millis < 0 || millis > 1<<42 {
		return Unlimited
	}
	return time.Duration(millis) * time.Millisecond
}

func (t *Topic) configure(values settings) {
	deletes := strings.Contains(values["cleanup.policy"], "delete")
	t.Compacted = strings.Contains(values["cleanup.policy"], "compact")
	size, err := strconv.ParseInt(values["retention.bytes"], 10, 64)
	if err == nil && size > 0 && deletes {
		t.RetentionBytes = size
	}
	t.uncleanElection = values["unclean.leader.election.enable"] == "true"
	t.minInSync, _ = strconv.Atoi(values["min.insync.replicas"]) // If it is missing, WriteFault leaves the check to the broker.
	largest, err := strconv.Atoi(values["max.message.bytes"])
	if err != nil || values["retention.ms"] == "" {
		return
	}
	t.Configured = true
	t.MaxMessageBytes = largest
	t.Retention = values.duration("retention.ms")
	if t.Retention == Unlimited || !deletes {
		t.Retention = 0
	}
	t.DatedByBroker = values["message.timestamp.type"] == "LogAppendTime"
	// Before Kafka 3.6, one setting gave both limits.
	either := values.duration("message.timestamp.difference.max.ms")
	t.MaxPast = min(values.duration("message.timestamp.before.max.ms"), either)
	t.MaxFuture = min(values.duration("message.timestamp.after.max.ms"), either)
}

// WithSettingsOf returns the topic with the settings from an earlier description of it.
func (t Topic) WithSettingsOf(earlier Topic) Topic {
	earlier.Partitions = t.Partitions
	earlier.detail = t.detail
	return earlier
}

// unknownRetention is assumed for a topic whose retention cannot be read. Assuming Kafka's default of a week would be
// unsafe: a topic that keeps one day would delete a weekend's backlog as it arrives.
const unknownRetention = time.Hour

// MaxAge returns how old a record's timestamp may be for the topic to accept the record and keep it for at least half
// its retention.
func (t Topic) MaxAge() time.Duration {
	switch {
	case !t.Configured:
		return unknownRetention / 2
	case t.DatedByBroker:
		return Unlimited
	case t.Retention == 0:
		return t.MaxPast
	default:
		return min(t.MaxPast, t.Retention/2)
	}
}

// WriteFault returns why a partition would refuse a write with acks=all, or nil if it should accept one.
func (t Topic) WriteFault(partition int32) error {
	p := t.detail.Partitions[partition]
	needed := min(t.minInSync, len(p.Replicas)) // Kafka asks for no more replicas than there are.
	switch {
	case p.Leader < 0:
		return fmt.Errorf("it has no leader: start one of the brokers %v", p.Replicas)
	case len(p.ISR) < needed:
		return fmt.Errorf("of its replicas on the brokers %v only %v are in sync, and min.insync.replicas is %d",
			p.Replicas, p.ISR, t.minInSync)
	default:
		return nil
	}
}
