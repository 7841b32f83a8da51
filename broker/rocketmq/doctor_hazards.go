package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// checkHazards names the settings of the buffer, its group and the topics beside it that can lose messages.
func (c *client) checkHazards(ctx context.Context, r *driver.Checkup, source *settings, brokers []remoting.Broker) {
	const name = "buffer settings"
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	var (
		hazards []report.Hazard
		lastErr error
	)
	for _, b := range brokers {
		topic, err := b.Topic(ctx)
		groups, errGroups := c.groupsOf(ctx, b, source)
		failure := errors.Join(err, errGroups)
		if failure != nil {
			lastErr = failure
		}
		hazards = append(hazards, b.BufferHazards(topic, groups[source.Group])...)
	}
	cluster, _ := c.clusterOf(source) // A missing secret has been reported.
	for _, topic := range append(r.Config.DivertTopics(), r.Config.DeadLetterTopic, r.Config.ReplyTopic) {
		found, err := hazardsOfTopic(ctx, cluster, topic)
		if err != nil {
			lastErr = err
		}
		hazards = append(hazards, found...)
	}

	for i, hazard := range hazards {
		if !slices.Contains(hazards[:i], hazard) {
			r.Warn(name, hazard.Problem, hazard.Fix)
		}
	}
	switch {
	case lastErr != nil:
		r.Skip(name, strings.ReplaceAll(lastErr.Error(), "\n", "; "), "")
	case len(hazards) == 0 && !source.usesProxy():
		r.OK(name, "no topic is compacted")
	case len(hazards) == 0:
		r.OK(name, "no topic is compacted, and the group has enough delivery attempts")
	}
}

// hazardsOfTopic returns nothing for an empty name. It also returns nothing for a missing topic, which another check
// reports.
func hazardsOfTopic(ctx context.Context, cluster remoting.Cluster, name string) ([]report.Hazard, error) {
	if name == "" {
		return nil, nil
	}
	brokers, err := cluster.Brokers(ctx, name)
	if errors.Is(err, remoting.ErrNoTopic) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var hazards []report.Hazard
	for _, b := range brokers {
		topic, err := b.Topic(ctx)
		if err != nil {
			return hazards, err
		}
		hazards = append(hazards, topic.Hazards()...)
	}
	return hazards, nil
}

// checkOrder warns if the target needs an order that the group does not keep. It is for a buffer that is not FIFO,
// since only such a buffer can be read by a group that is not orderly.
func (c *client) checkOrder(ctx context.Context, r *driver.Checkup, buffer *Topic, brokers []remoting.Broker) {
	const name = "order"
	source, target := settingsOf(r.Config.Source), settingsOf(r.Config.Target)
	var risk string
	switch {
	case target.GroupByKey:
		risk = "the messages of one queue can reach the FIFO target out of order"
	case buffer != nil && buffer.FIFO && buffer.Normal && !source.IgnoreMessageGroup && !target.IgnoreMessageGroup:
		risk = "the messages of one message group in the MIXED buffer can leave out of order"
	default:
		return
	}
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	for _, b := range brokers {
		groups, err := c.groupsOf(ctx, b, source)
		if err != nil {
			r.Skip(name, err.Error(), "")
			return
		}
		group := groups[source.Group]
		if group == nil || !group.Orderly {
			r.Warn(name, fmt.Sprintf("%s is not orderly on %s, so %s", source.Group, b.Name, risk),
				fmt.Sprintf("run `mqadmin updateSubGroup -n NAME_SERVER -c CLUSTER -g %s -o true`", source.Group))
			return
		}
	}
	r.OK(name, "%s is orderly on every broker", source.Group)
}

// checkDurability names two settings with which the brokers themselves can lose messages. Both are RocketMQ's
// defaults, so they do not count as a warning.
func checkDurability(ctx context.Context, r *driver.Checkup, brokers []remoting.Broker) {
	const name = "durability"
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	var unflushed, forced []string
	for _, b := range brokers {
		settings, err := b.Settings(ctx)
		if err != nil {
			r.Skip(name, err.Error(), "")
			return
		}
		if settings.FlushesLater {
			unflushed = append(unflushed, b.Name)
		}
		if settings.CleansForcibly {
			forced = append(forced, b.Name)
		}
	}
	var notes []string
	if len(unflushed) > 0 {
		notes = append(notes, "a power cut can lose the latest messages on "+strings.Join(unflushed, ", ")+" (flushDiskType is ASYNC_FLUSH)")
	}
	if len(forced) > 0 {
		notes = append(notes, "a nearly full disk deletes messages early on "+strings.Join(forced, ", ")+" (cleanFileForciblyEnable)")
	}
	if len(notes) == 0 {
		r.OK(name, "the brokers flush before they confirm, and delete nothing early")
		return
	}
	r.OK(name, "as by RocketMQ's defaults, %s", strings.Join(notes, ", and "))
}
