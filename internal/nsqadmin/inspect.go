package nsqadmin

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// Stats is what a cluster's nsqds together have of a topic.
type Stats struct {
	// Nodes is how many nsqds have the topic, and Channels how many of those have the channel.
	Nodes, Channels int
	// Unread is how many have no lasting channel. The first to come, even an ephemeral one, takes all that has gathered there.
	Unread int
	// Waiting counts the channel's messages that are queued, in flight or deferred.
	Waiting int64
	// Inflow is messages a second, since each nsqd started.
	Inflow float64
}

// Inspect asks the nsqds' HTTP ports. It fails unless every server answers.
func (c Cluster) Inspect(ctx context.Context, topic, channel string) (Stats, error) {
	for address := range strings.FieldsFuncSeq(c.Lookupd, func(r rune) bool { return r == ',' }) {
		if _, err := lookUp(ctx, address, topic); err != nil {
			return Stats{}, err
		}
	}
	nodes, err := c.Nodes(ctx, topic)
	if err != nil {
		return Stats{}, err
	}
	var stats Stats
	for _, n := range nodes {
		if n.Lacks {
			continue
		}
		var answer nodeStats
		query := url.Values{"format": {"json"}, "topic": {topic}, "include_clients": {"false"}, "include_mem": {"false"}}
		if err := getJSON(ctx, n.HTTP, "/stats?"+query.Encode(), &answer); err != nil {
			return Stats{}, fmt.Errorf("the HTTP port of nsqd, at %s: %w", n.HTTP, err)
		}
		answer.addTo(&stats, channel)
	}
	return stats, nil
}

type nodeStats struct {
	Started int64 `json:"start_time"`
	Topics  []struct {
		Depth     int64 `json:"depth"`
		Published int64 `json:"message_count"`
		Channels  []struct {
			Name     string `json:"channel_name"`
			Depth    int64  `json:"depth"`
			InFlight int64  `json:"in_flight_count"`
			Deferred int64  `json:"deferred_count"`
		} `json:"channels"`
	} `json:"topics"`
}

func (n nodeStats) addTo(stats *Stats, channel string) {
	// A burst just after a start is no measure of the day.
	uptime := max(time.Since(time.Unix(n.Started, 0)), time.Hour)
	for _, t := range n.Topics {
		stats.Nodes++
		stats.Waiting += t.Depth
		stats.Inflow += float64(t.Published) / uptime.Seconds()
		lasting := false
		for _, c := range t.Channels {
			lasting = lasting || !strings.HasSuffix(c.Name, "#ephemeral")
			if c.Name == channel {
				stats.Channels++
				stats.Waiting += c.Depth + c.InFlight + c.Deferred
			}
		}
		if !lasting {
			stats.Unread++
		}
	}
}
