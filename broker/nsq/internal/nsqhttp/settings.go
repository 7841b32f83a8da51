package nsqhttp

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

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
				fmt.Sprintf("%s keeps up to %d messages of each topic and channel only in memory, and a crash would lose them",
					node, settings[memQueueSize]),
				memQueueFix,
			})
		}
		if settings[maxMsgSize] < int64(maxMessageBytes) {
			hazards = append(hazards, report.Hazard{
				fmt.Sprintf("%s takes messages of up to %d bytes, and max_message_bytes is %d. "+
					"It closes the connection on a larger one, which may look like an outage", node, settings[maxMsgSize], maxMessageBytes),
				fmt.Sprintf("set max_message_bytes: %d, or raise nsqd's --max-msg-size", settings[maxMsgSize]),
			})
		}
		if s.channel == "" {
			continue
		}
		longest := time.Duration(settings[maxMsgTimeout])
		if longest < DefaultMaxMessageTimeout {
			hazards = append(hazards, report.Hazard{
				fmt.Sprintf("%s takes a message back after %s, so a longer outage of the target repeats messages", node, longest),
				"run nsqd with --max-msg-timeout=15m or more",
			})
		}
		other, taken := nodesByID[settings[nodeID]]
		if taken {
			hazards = append(hazards, report.Hazard{
				fmt.Sprintf("%s and %s have one node id, so two messages with one body can get one dedup id", other, node),
				"give each nsqd a --node-id of its own",
			})
		}
		nodesByID[settings[nodeID]] = node.Node
	}
	return hazards, nil
}
