package kafkaapi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// autoCommitInterval is the default of Kafka's auto.commit.interval.ms.
const autoCommitInterval = 5 * time.Second

// Lag reads how far a group is behind in a topic. It fails unless every partition answers.
//
// A partition in which the group has committed nothing counts from its start. Its consumer may have begun at the end,
// but Kafka does not tell, and to assume so would flood a consumer that is still working through the old records.
func Lag(ctx context.Context, client *kgo.Client, topic, group string) (backlog.Lag, error) {
	extents, err := Extents(ctx, client, topic, group)
	if err != nil {
		return backlog.Lag{}, err
	}
	var (
		lag          = backlog.Lag{UsualCommitInterval: autoCommitInterval}
		hasCommitted bool
		assumed      int64
		without      []string // the partitions that have records and no offset
	)
	for _, id := range slices.Sorted(maps.Keys(extents)) {
		e := extents[id]
		if e.Err != nil {
			return backlog.Lag{}, fmt.Errorf("partition %s/%d: %w", topic, id, e.Err)
		}
		behind := e.Committed.Finished.Missing(e.Next(), e.End)
		lag.Messages += behind
		lag.Consumed += e.End - behind
		hasCommitted = hasCommitted || e.Committed.Offset >= 0
		if e.Committed.Offset < 0 && behind > 0 {
			assumed += behind
			without = append(without, strconv.Itoa(int(id)))
		}
	}
	if assumed > 0 {
		lag.Note = fmt.Sprintf("%d of those count only because it has committed no offset in their partitions: "+
			"if its consumer starts at latest and will never read them, stop it and run `kafka-consumer-groups.sh "+
			"--bootstrap-server BROKER --group %s --topic %s:%s --reset-offsets --to-latest --execute`",
			assumed, group, topic, strings.Join(without, ","))
	}
	if hasCommitted {
		return lag, nil
	}
	// A new group may commit nothing until it gets a message, so it is enough that the group has members.
	err = checkRunning(ctx, kadm.NewClient(client), topic, group)
	if err != nil {
		return backlog.Lag{}, err
	}
	return lag, nil
}

// checkRunning returns an error unless a group is a consumer group with members. Each type of group has its own request,
// to which a group of another type is unknown.
func checkRunning(ctx context.Context, admin *kadm.Client, topic, group string) error {
	classic, err := askCoordinator(ctx, func() (kadm.DescribedGroups, error) { return admin.DescribeGroups(ctx, group) })
	if err != nil || len(classic[group].Members) > 0 {
		return err
	}
	// These two fail on a cluster that has no such groups.
	consumer, _ := admin.DescribeConsumerGroups(ctx, group)
	if len(consumer[group].Members) > 0 {
		return nil
	}
	shares, _ := admin.DescribeShareGroups(ctx, group)
	if share, found := shares[group]; found && share.Err == nil {
		return fmt.Errorf("%q is a share group, which has no committed offsets to give a lag: "+
			"follow a metric of its consumers with the type prometheus instead", group)
	}
	return cmp.Or(ctx.Err(),
		fmt.Errorf("group %q has no members, and no offsets in topic %q: start its consumer, or correct its name", group, topic))
}
