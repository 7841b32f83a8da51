package kafkaapi

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka deletes an empty group's offsets after offsets.retention.minutes, and a group is empty whenever its scheduler
// is closed or paused. Committing regularly would not help a scheduler whose workers are down. But versions 2 to 4 of
// OffsetCommit carry a retention, which Kafka stores with each offset and applies in place of its own.
const (
	// RetentionCommitVersion is the last version of OffsetCommit that carries a retention.
	RetentionCommitVersion = 4
	// OffsetRetention is what those commits ask for.
	OffsetRetention = 100 * 365 * 24 * time.Hour
)

// TakesOffsetRetention reports whether a cluster accepts the commits that carry a retention.
func TakesOffsetRetention(ctx context.Context, client *kgo.Client) (bool, error) {
	answer, err := ask[*kmsg.ApiVersionsResponse](ctx, client, kmsg.NewPtrApiVersionsRequest())
	if err == nil {
		err = kerr.ErrorForCode(answer.ErrorCode)
	}
	if err != nil {
		return false, fmt.Errorf("ask for the cluster's API versions: %w", err)
	}
	for _, api := range answer.ApiKeys {
		if api.ApiKey == kmsg.OffsetCommit.Int16() {
			return api.MinVersion <= RetentionCommitVersion && api.MaxVersion >= 2, nil
		}
	}
	return false, nil
}

// Expiring returns how many of a group's offsets in the given topics may expire, and how many offsets the group has
// there in all. An offset may expire unless its metadata shows that it was committed with a retention.
func Expiring(ctx context.Context, client *kgo.Client, group string, topics ...string) (expiring, all int, err error) {
	committed, err := committedBy(ctx, kadm.NewClient(client), group)
	if err != nil {
		return 0, 0, err
	}
	topics = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return committed[topic] == nil })
	if len(topics) == 0 {
		return 0, 0, nil
	}
	layouts, err := Layouts(ctx, client, topics...)
	if err != nil {
		return 0, 0, err
	}
	for topic, layout := range layouts {
		for _, c := range committed[topic] {
			bookmark := layout.Bookmark(c.At, c.LeaderEpoch, c.Metadata)
			if bookmark.Offset < 0 {
				continue
			}
			all++
			if !bookmark.Kept {
				expiring++
			}
		}
	}
	return expiring, all, committed.Error()
}

// RedriveGroup returns the consumer group in which a scheduler's redrives read its dead letters.
func RedriveGroup(group string) string { return group + ".redrive" }
