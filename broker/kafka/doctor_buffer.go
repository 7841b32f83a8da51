package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/retention"
)

func (c *client) CheckSource(ctx context.Context, r *driver.Checkup) {
	buffer := settingsOf(r.Config.Source)
	if buffer.SASL != nil {
		r.UsesLogin = true
	}
	c.checkTopic(ctx, r, buffer, "buffer", buffer.Topic)
	for _, side := range sideTopics(r.Config) {
		c.checkTopic(ctx, r, buffer, string(side.Role), side.Topic)
	}

	topic, conn, err := c.connectToBuffer(ctx, buffer)
	if err != nil {
		for _, name := range []string{"group", "retention", "backlog"} {
			r.Skip(name, "it needs the buffer", "")
		}
		return
	}
	defer conn.Close()
	checkGroup(ctx, r, conn, topic)
	checkFormerTopics(ctx, r, conn)
	checkRetention(r, topic)
	r.CheckBacklog(ctx)
}

func (c *client) connectToBuffer(ctx context.Context, buffer settings) (kafkaapi.Topic, *kgo.Client, error) {
	topic, err := c.describe(ctx, buffer, buffer.Topic)
	if err != nil {
		return topic, nil, err
	}
	endpoint, err := c.endpoint(buffer, c.Secrets)
	if err != nil {
		return topic, nil, err
	}
	conn, err := endpoint.NewClient()
	return topic, conn, err
}

const retentionFix = "add a window in between, or raise the topic's retention.ms"

func checkGroup(ctx context.Context, r *driver.Checkup, conn *kgo.Client, topic kafkaapi.Topic) {
	s, buffer := r.Config, settingsOf(r.Config.Source)
	call, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	standing, err := kafkaapi.Measure(call, conn, buffer.Topic, buffer.Group, s.MaxAge(), sideTopics(s)...)
	switch {
	case err != nil:
		r.Fail("group", err.Error(), "let the user read the group and the topic, and this host reach the brokers at their advertised.listeners")
	case standing.Lost > 0:
		r.Fail("group", fmt.Sprintf("Kafka has deleted up to %d messages that %s had yet to forward", standing.Lost, buffer.Group), "they are gone; "+retentionFix)
	case s.Lanes > topic.Partitions:
		r.Warn("group", fmt.Sprintf("there are %d lanes, and only %d partitions to share", s.Lanes, topic.Partitions), "lower lanes, or add partitions")
	case standing.New:
		r.OK("group", "%s has no offsets, and will start at the earliest record", buffer.Group)
	default:
		r.OK("group", "%s has offsets", buffer.Group)
	}
	if err == nil {
		checkPartitions(r, standing)
		checkHazards(r, standing, topic)
		checkOffsets(ctx, r, conn)
	}
}

func checkRetention(r *driver.Checkup, topic kafkaapi.Topic) {
	gap, warning := r.Config.LongGap(topic.Retention, r.Now())
	switch {
	case !topic.Configured:
		r.Skip("retention", "the topic's settings cannot be read", "give the user DescribeConfigs on it")
	case topic.Retention == 0:
		r.OK("retention", "no record is deleted for its age")
	case warning != "" && retention.Covered(r.Config, topic.Retention):
		r.OK("retention", "%s; expiry or accept_retention_loss allows for that", warning)
	case gap >= topic.Retention:
		r.Fail("retention", warning, retentionFix)
	case warning != "":
		r.Warn("retention", warning, retentionFix)
	default:
		r.OK("retention", "Kafka keeps a record for %.4g hours, and the longest closed stretch is %.4g hours", topic.Retention.Hours(), gap.Hours())
	}
}

// checkPartitions adds a row only for a fault.
func checkPartitions(r *driver.Checkup, standing kafkaapi.Standing) {
	const name = "partitions"
	for _, cause := range standing.Causes {
		r.Fail(name, cause.Error(), "start its brokers, and let this host reach them at their advertised.listeners; the other partitions flow meanwhile")
	}
	for _, past := range standing.PastEnd {
		r.Fail(name, past.Problem(), past.Fix())
	}
}

func checkHazards(r *driver.Checkup, standing kafkaapi.Standing, buffer kafkaapi.Topic) {
	const name = "topic settings"
	for _, hazard := range standing.SettingHazards {
		r.Warn(name, hazard.Problem, hazard.Fix)
	}
	for _, err := range standing.Unchecked {
		r.Skip(name, err.Error(), "")
	}
	if !buffer.Configured {
		r.Skip(name, "the buffer's settings cannot be read", "give the user DescribeConfigs on it")
	} else if len(standing.SettingHazards)+len(standing.Unchecked) == 0 {
		r.OK(name, "no compaction, size limit or replication setting puts a message at risk")
	}
}

// checkOffsets checks that the group's offsets would outlast a long closure or pause.
func checkOffsets(ctx context.Context, r *driver.Checkup, conn *kgo.Client) {
	s, buffer := r.Config, settingsOf(r.Config.Source)
	const (
		name   = "offsets"
		expiry = "once the group has been idle for offsets.retention.minutes (7 days by default)"
	)
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	keeps, err := kafkaapi.TakesOffsetRetention(ctx, conn)
	if err != nil {
		r.Skip(name, err.Error(), "")
		return
	}
	if !keeps {
		r.Warn(name, "this cluster takes no retention with a commit, so it deletes the offsets "+expiry+", and the whole buffer is forwarded again",
			"raise offsets.retention.minutes on the brokers above the longest closure or pause")
		return
	}
	expiring, all, err := kafkaapi.Expiring(ctx, conn, buffer.Group, buffer.Topic, buffer.DeferTopic)
	switch {
	case err != nil:
		r.Skip(name, err.Error(), "")
	case expiring > 0:
		r.Warn(name, fmt.Sprintf("%d of %d offsets were committed by an older build or another tool. Kafka may delete them %s, "+
			"and their partitions are then forwarded again", expiring, all, expiry),
			"any lane renews them: let a window open before then, or run `bufferbridge release "+s.Name+" 1`")
	default:
		r.OK(name, "each commit asks Kafka to keep the offset for 100 years, in place of offsets.retention.minutes")
	}
	if s.DeadLetterTopic == "" {
		return
	}
	// A user who may not read this group cannot have redriven either.
	expiring, _, err = kafkaapi.Expiring(ctx, conn, kafkaapi.RedriveGroup(buffer.Group), s.DeadLetterTopic)
	if err == nil && expiring > 0 {
		r.Warn("redrive offsets", "the last redrive was by an older build. Kafka deletes its offsets "+expiry+", and a later redrive then moves the same dead letters again",
			"run `bufferbridge redrive "+s.Name+"` before then, which renews them")
	}
}

// checkFormerTopics warns of messages that wait for the group in a topic that the config no longer names.
func checkFormerTopics(ctx context.Context, r *driver.Checkup, conn *kgo.Client) {
	const name = "former topics"
	buffer := settingsOf(r.Config.Source)
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	left, err := kafkaapi.LeftBehind(ctx, conn, buffer.Group, buffer.Topic, buffer.DeferTopic)
	if err != nil {
		r.Skip(name, err.Error(), "")
	}
	for _, topic := range slices.Sorted(maps.Keys(left)) {
		r.Warn(name, fmt.Sprintf("up to %d messages wait for %s in %s, which the file no longer names", left[topic], buffer.Group, topic),
			"lanes still forward them if it was the defer_topic; otherwise name it again until they have left. To give them up, run `kafka-consumer-groups.sh --delete-offsets`")
	}
}
