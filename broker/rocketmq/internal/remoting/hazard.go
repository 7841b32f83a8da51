package remoting

import (
	"context"
	"fmt"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Topic is a topic's settings on one broker.
type Topic struct {
	Name       string `json:"topicName"`
	Attributes struct {
		Type    string `json:"message.type"`
		Cleanup string `json:"cleanup.policy"`
	}
}

// Topic returns the settings of the topic that the broker was found for.
func (b Broker) Topic(ctx context.Context) (topic Topic, err error) {
	answer, err := b.call(ctx, getTopicConfig, fields{"topic": b.topic, "lo": "false"})
	if refusedWith(err, notSupported) {
		return Topic{Name: b.topic}, nil // A 4.x topic has no attributes.
	}
	if err != nil {
		return Topic{}, err
	}
	err = answer.decode(&topic)
	return topic, err
}

// Hazards returns the hazards that apply to any topic in which messages wait, whether or not it is a buffer.
func (t Topic) Hazards() []report.Hazard {
	if t.Attributes.Cleanup != "COMPACTION" {
		return nil
	}
	return []report.Hazard{{
		Problem: fmt.Sprintf("topic %s has cleanup.policy COMPACTION, "+
			"so a message is deleted when a later one has the same key", t.Name),
		Fix: "use a topic whose cleanup.policy is DELETE",
	}}
}

// defaultRetries is RocketMQ's default for a group's retryMaxTimes.
const defaultRetries = 16

// BufferHazards returns the hazards of a topic that is a buffer on this broker, and of its group. The group is nil if
// it does not exist, or cannot be read.
func (b Broker) BufferHazards(topic Topic, group *Group) []report.Hazard {
	hazards := topic.Hazards()
	if group == nil || b.cluster.Pulls { // A pull uses no delivery attempt.
		return hazards
	}
	if group.Retries < defaultRetries {
		hazards = append(hazards, report.Hazard{
			Problem: fmt.Sprintf("group %[1]s has retryMaxTimes %[2]d, "+
				"so the broker moves a message to %%DLQ%%%[1]s after %[3]d deliveries. "+
				"A worker's crash uses one, and so can a close or a pause if the message must keep its order",
				group.Name, group.Retries, group.Retries+1),
			Fix: fmt.Sprintf("run `mqadmin updateSubGroup -n NAME_SERVER -c CLUSTER -g %s -r %d -o %t`",
				group.Name, defaultRetries, group.Orderly),
		})
	}
	if topic.Attributes.Type == "TRANSACTION" && group.Orderly {
		hazards = append(hazards, report.Hazard{
			Problem: fmt.Sprintf("topic %[1]s has message.type TRANSACTION and group %[2]s is orderly, "+
				"so no message can be published to the buffer again. "+
				"One that is given back often ends in %%DLQ%%%[2]s, and `redrive` fails", topic.Name, group.Name),
			Fix: "use a group that is not orderly, or a MIXED buffer",
		})
	}
	return hazards
}

// hazards returns the buffer's hazards on this broker. It skips settings that cannot be read, which `doctor` reports as
// not checked.
func (b Broker) hazards(ctx context.Context, group string) []report.Hazard {
	topic := b.cluster.Client.topics.Get(ctx, b.Address()+"/"+b.topic, settingsTerms, b.Topic).Value
	settings, _ := b.group(ctx, group)
	return b.BufferHazards(topic, settings)
}

// group returns nil for a group that does not exist. A group's settings can be fetched only with those of all groups, so
// all schedulers share one cached answer.
func (b Broker) group(ctx context.Context, name string) (*Group, error) {
	groups := b.cluster.Client.groups.Get(ctx, b.Address(), settingsTerms, b.Groups)
	return groups.Value[name], groups.Err
}
