package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

const timestampsCheck = "target timestamps"

// CheckTarget also checks where the target is stricter than the buffer.
func (c *client) CheckTarget(ctx context.Context, r *driver.Checkup) {
	from, to := settingsOf(r.Config.Source), settingsOf(r.Config.Target)
	if to.SASL != nil {
		r.UsesLogin = true
	}
	c.checkTopic(ctx, r, to, "target", to.Topic)
	target, err := c.describe(ctx, to, to.Topic)
	if err != nil {
		return // checkTopic has reported it.
	}
	checkTimestamps(ctx, r, to.Timestamp, target)
	for partition := int32(0); int(partition) < target.Partitions; partition++ {
		fault := target.WriteFault(partition)
		if fault != nil {
			r.Fail("target partitions", fmt.Sprintf("partition %d takes no records: %v", partition, fault), "its messages wait until its brokers are back")
			break
		}
	}
	checkTargetCleanup(r, target)
	if r.Config.Source.Type != typeName {
		return
	}
	buffer, err := c.describe(ctx, from, from.Topic)
	if err != nil {
		return
	}
	if to.Partitioner == SourcePartition && target.Partitions < buffer.Partitions {
		r.Warn("target partitioner",
			fmt.Sprintf("the buffer has %d partitions and the target %d, so partition %[2]d goes to partition 0, and so on", buffer.Partitions, target.Partitions),
			fmt.Sprintf("order is kept; to keep the numbers too, give the target %d partitions", buffer.Partitions))
	}
	if buffer.Configured && target.Configured && target.MaxMessageBytes < buffer.MaxMessageBytes {
		r.Warn("target size", fmt.Sprintf("the buffer takes records of %d bytes, and the target refuses those over %d", buffer.MaxMessageBytes, target.MaxMessageBytes),
			"raise the target's max.message.bytes to a kilobyte more than the buffer's")
	}
}

func checkTargetCleanup(r *driver.Checkup, target kafkaapi.Topic) {
	const name = "target settings"
	switch {
	case target.RetentionBytes > 0:
		r.Warn(name, fmt.Sprintf("it has retention.bytes=%d, so Kafka may delete a released backlog before its consumers have read it", target.RetentionBytes),
			"keep the rate to what the consumers can read, or set retention.bytes=-1")
	case target.Compacted:
		r.Warn(name, "it is compacted, so it refuses a message that has no key, and keeps only the last of each key",
			"if that is not meant, set cleanup.policy=delete")
	}
}

func checkTimestamps(ctx context.Context, r *driver.Checkup, choice Timestamp, target kafkaapi.Topic) {
	const (
		redated  = "dated at the send, with the first time in the header bufferbridge_born"
		describe = "give the user DescribeConfigs on the target"
	)
	switch {
	case choice == SendTimestamp:
		r.OK(timestampsCheck, "every record is %s", redated)
	case !target.Configured && choice == OriginalTimestamp:
		r.Warn(timestampsCheck, "the topic's settings cannot be read, so it may refuse old records or delete them at once", describe+", or remove timestamp: original")
	case !target.Configured:
		r.Skip(timestampsCheck, fmt.Sprintf("the topic's settings cannot be read, so a record older than %s is %s", hours(target.MaxAge()), redated), describe)
	case target.DatedByBroker && choice == OriginalTimestamp:
		r.OK(timestampsCheck, "the broker dates every record as it arrives (LogAppendTime); timestamp: auto would keep the first time in a header")
	case target.DatedByBroker:
		r.OK(timestampsCheck, "the broker dates every record as it arrives (LogAppendTime), and the first time is in the header bufferbridge_born")
	case target.MaxAge() == kafkaapi.Unlimited:
		r.OK(timestampsCheck, "a record keeps its first time, however old it is")
	case choice == OriginalTimestamp:
		checkOriginalTimestamps(ctx, r, target)
	default:
		r.OK(timestampsCheck, "a record keeps its first time up to an age of %s, which is %s; an older one is %s", hours(target.MaxAge()), ageLimit(target), redated)
	}
}

// checkOriginalTimestamps judges by the oldest record that waits, and by the age that the longest closed stretch gives one.
func checkOriginalTimestamps(ctx context.Context, r *driver.Checkup, target kafkaapi.Topic) {
	age, _ := r.Config.LongGap(0, r.Now())
	cause := "the longest closed stretch is " + hours(age)
	oldest, err := oldestWaiting(ctx, r)
	if oldest > age {
		age = oldest
		cause = "the oldest message has waited " + hours(age)
	}
	const fix = "remove timestamp: original, so that old records are dated at the send; or raise the target's "
	switch {
	case age > target.MaxPast:
		r.Fail(timestampsCheck, fmt.Sprintf("%s, and the target refuses a record older than %s", cause, hours(target.MaxPast)), fix+"message.timestamp.before.max.ms")
	case age > target.MaxAge():
		r.Fail(timestampsCheck, fmt.Sprintf("%s, and the target deletes a record %s after its first time", cause, hours(target.Retention)), fix+"retention.ms")
	case err != nil:
		r.Skip(timestampsCheck, "the age of the backlog is not known: "+err.Error(), "")
	default:
		r.OK(timestampsCheck, "every record keeps its first time, which is safe up to an age of %s; %s", hours(target.MaxAge()), cause)
	}
}

// oldestWaiting returns 0 if nothing waits.
func oldestWaiting(ctx context.Context, r *driver.Checkup) (time.Duration, error) {
	reading, err := r.ReadBacklog(ctx)
	switch {
	case err != nil:
		return 0, err
	case len(reading.Unreadable) > 0:
		err = fmt.Errorf("%s cannot be read", reading.Unreadable[0])
	case reading.Messages() > 0 && reading.Oldest().IsZero():
		err = errors.New("the buffer does not tell it")
	}
	if reading.Oldest().IsZero() {
		return 0, err
	}
	return r.Now().Sub(reading.Oldest()), err
}

// ageLimit names the setting that decides the topic's MaxAge.
func ageLimit(target kafkaapi.Topic) string {
	if target.MaxAge() == target.MaxPast {
		return "the oldest that the topic accepts"
	}
	return "half the topic's retention"
}

func hours(d time.Duration) string {
	if d < time.Hour {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.4g hours", d.Hours())
}
