package nsqhttp

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// UserAgent is how BufferBridge's connections name themselves to nsqd.
const UserAgent = "bufferbridge"

// BufferHazards returns the current hazards of using the topic and the channel as a buffer.
func (s Stats) BufferHazards() []report.Hazard {
	var hazards []report.Hazard
	for _, node := range s.perNode {
		hazards = append(hazards, node.topicHazards(s.topic)...)
		c, exists := node.channel(s.channel)
		if c.Paused {
			hazards = append(hazards, node.pausedChannel(s.topic, s.channel))
		}
		if !exists && len(node.Channels) > 0 {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("topic %s has other channels on %s but not %s, which misses all that is published there",
					s.topic, node, s.channel),
				Fix: node.post("/channel/create?topic=" + s.topic + "&channel=" + s.channel),
			})
		}
		if slices.ContainsFunc(c.Clients, func(client clientStats) bool { return client.UserAgent != UserAgent }) {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("another program reads channel %s on %s, and what it takes is never forwarded", s.channel, node),
				Fix:     "give that program a channel of its own",
			})
		}
		if node.inMemory > 0 {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("%d waiting messages are only in the memory of %s, and a crash would lose them", node.inMemory, node),
				Fix:     memQueueFix,
			})
		}
	}
	return hazards
}

// TargetHazards returns the current hazards of using the topic as a target. A sampled or ephemeral channel is no hazard if
// another channel keeps every message.
func (s Stats) TargetHazards() []report.Hazard {
	var hazards []report.Hazard
	for _, node := range s.perNode {
		hazards = append(hazards, node.topicHazards(s.topic)...)
		for _, c := range node.Channels {
			if c.Paused {
				hazards = append(hazards, node.pausedChannel(s.topic, c.Name))
			}
		}
		switch {
		case len(node.Channels) == 0: // The topic keeps its messages for its first channel.
		case !slices.ContainsFunc(node.Channels, channelStats.durable):
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("topic %s has only ephemeral channels on %s, which drop messages when their readers lag or leave", s.topic, node),
				Fix:     "give its consumer a channel without #ephemeral",
			})
		case !slices.ContainsFunc(node.Channels, channelStats.keepsAll):
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("every non-ephemeral channel of topic %s on %s has a reader with a sample_rate, so nsqd drops the other messages",
					s.topic, node),
				Fix: "set its consumer's sample_rate to 0",
			})
		}
	}
	return hazards
}

func (c channelStats) keepsAll() bool {
	return c.durable() && !slices.ContainsFunc(c.Clients, func(client clientStats) bool { return client.SampleRate > 0 })
}

func (s nodeStats) topicHazards(topic string) []report.Hazard {
	var hazards []report.Hazard
	if s.Paused {
		hazards = append(hazards, report.Hazard{
			Problem: fmt.Sprintf("topic %s is paused on %s, so its channels get no messages there", topic, s),
			Fix:     s.post("/topic/unpause?topic=" + topic),
		})
	}
	if s.health != "OK" {
		hazards = append(hazards, report.Hazard{
			Problem: fmt.Sprintf("%s cannot write to its disk (%s), and drops what it cannot pass from a topic to a channel", s, s.health),
			Fix:     "free up or repair its --data-path",
		})
	}
	return hazards
}

func (n Node) pausedChannel(topic, channel string) report.Hazard {
	return report.Hazard{
		Problem: fmt.Sprintf("channel %s of topic %s is paused on %s, so its readers get no messages there", channel, topic, n),
		Fix:     n.post("/channel/unpause?" + url.Values{"topic": {topic}, "channel": {channel}}.Encode()),
	}
}

func (n Node) post(path string) string {
	return fmt.Sprintf("run `curl -X POST 'http://%s%s'`", n.HTTP, path)
}

// These are nsqd's flags, as its /config names them.
const (
	memQueueSize  = "mem_queue_size"
	maxMsgSize    = "max_msg_size"
	maxMsgTimeout = "max_msg_timeout"
	nodeID        = "id"
)

const memQueueFix = "run nsqd with --mem-queue-size=0"

// The defaults of nsqd that BufferBridge relies on.
const (
	DefaultMaxMessageBytes   = 1 << 20
	DefaultMaxMessageTimeout = 15 * time.Minute
)

func (n Node) setting(ctx context.Context, name string) (value int64, err error) {
	err = getJSON(ctx, n.HTTP, "/config/"+name, &value)
	if err != nil {
		return 0, fmt.Errorf("the settings of %s: %w", n, err)
	}
	return value, nil
}

// SettingHazards reads the flags of the nsqds that have the topic, and returns the hazards in them. If the stats are for a
// channel, it also checks the flags that matter only to a buffer. With an error it returns the hazards that it has found
// so far.
func (s Stats) SettingHazards(ctx context.Context, maxMessageBytes int) ([]report.Hazard, error) {
	var hazards []report.Hazard
	nodesByID := make(map[int64]Node)
	for _, node := range s.perNode {
		settings := make(map[string]int64)
		for _, name := range []string{memQueueSize, maxMsgSize, maxMsgTimeout, nodeID} {
			value, err := node.setting(ctx, name)
			if err != nil {
				return hazards, err
			}
			settings[name] = value
		}
		if settings[memQueueSize] > 0 {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("%s keeps up to %d messages of each topic and channel only in memory, and a crash would lose them",
					node, settings[memQueueSize]),
				Fix: memQueueFix,
			})
		}
		if settings[maxMsgSize] < int64(maxMessageBytes) {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("%s takes messages of up to %d bytes, and max_message_bytes is %d. "+
					"It closes the connection on a larger one, which may look like an outage", node, settings[maxMsgSize], maxMessageBytes),
				Fix: fmt.Sprintf("set max_message_bytes: %d, or raise nsqd's --max-msg-size", settings[maxMsgSize]),
			})
		}
		if s.channel == "" {
			continue
		}
		longest := time.Duration(settings[maxMsgTimeout])
		if longest < DefaultMaxMessageTimeout {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("%s takes a message back after %s, so a longer outage of the target repeats messages", node, longest),
				Fix:     "run nsqd with --max-msg-timeout=15m or more",
			})
		}
		other, taken := nodesByID[settings[nodeID]]
		if taken {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("%s and %s have one node id, so two messages with one body can get one dedup id", other, node),
				Fix:     "give each nsqd a --node-id of its own",
			})
		}
		nodesByID[settings[nodeID]] = node.Node
	}
	return hazards, nil
}
