package nsqhttp

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// Stats has a topic's statistics, summed over a cluster's nsqds.
type Stats struct {
	// Nodes is how many nsqds have the topic, and Channels how many of those have the channel.
	Nodes, Channels int
	// Unread is how many nsqds have the topic but no durable channel of it. The first channel to be created there, even
	// an ephemeral one, takes all the messages that the topic has accumulated.
	Unread int
	// Waiting counts the channel's messages that are queued, in flight or deferred.
	Waiting int64
	// Deferred is how many of those are deferred.
	Deferred int64
	// Published counts the messages that were published since each nsqd started.
	Published int64
	// Inflow is the average number of messages published per second since each nsqd started.
	Inflow float64
	// Outages are the servers that did not answer. The other fields leave out what only those servers know.
	Outages []Outage
	// Silent is the error of an nsqd among the Outages. It is nil if only nsqlookupds are.
	Silent error
	// Missing are the nsqds that had waiting messages, and that neither answer nor are listed now. The other fields leave
	// them out. Only a Roster knows of them.
	Missing []Missing

	topic, channel string
	perNode        []nodeStats
	silent         []Node
}

// nodeStats has one nsqd's statistics for a topic.
type nodeStats struct {
	Node
	topicStats
	// health is "OK" unless the last write to disk failed.
	health  string
	started time.Time
	// inMemory is how many of the channel's queued messages are not on disk.
	inMemory int64
}

type topicStats struct {
	queueStats
	Published int64          `json:"message_count"`
	Channels  []channelStats `json:"channels"`
}

type channelStats struct {
	queueStats
	Name     string        `json:"channel_name"`
	InFlight int64         `json:"in_flight_count"`
	Deferred int64         `json:"deferred_count"`
	Clients  []clientStats `json:"clients"`
}

type queueStats struct {
	Depth  int64 `json:"depth"`
	OnDisk int64 `json:"backend_depth"`
	Paused bool  `json:"paused"`
}

type clientStats struct {
	UserAgent string `json:"user_agent"`
	// SampleRate is the percentage of its messages that a client gets, or 0 for all. nsqd drops the rest.
	SampleRate int `json:"sample_rate"`
}

func (c channelStats) durable() bool { return !strings.HasSuffix(c.Name, "#ephemeral") }

func (t topicStats) channel(name string) (channelStats, bool) {
	i := slices.IndexFunc(t.Channels, func(c channelStats) bool { return c.Name == name })
	if i < 0 {
		return channelStats{}, false
	}
	return t.Channels[i], true
}

// HasOtherChannels reports whether some nsqd has another channel of the topic.
func (s Stats) HasOtherChannels() bool {
	return slices.ContainsFunc(s.perNode, func(node nodeStats) bool {
		return slices.ContainsFunc(node.Channels, func(c channelStats) bool { return c.Name != s.channel })
	})
}

// waiting counts a channel's messages that are queued, in flight or deferred.
func (t topicStats) waiting(channel string) int64 {
	c, _ := t.channel(channel)
	return t.Depth + c.Depth + c.InFlight + c.Deferred
}

// Inspect reads a topic's statistics from the nsqds' HTTP ports. It fails if no nsqlookupd answers, or if none of the
// nsqds that may have the topic answers.
func (c Cluster) Inspect(ctx context.Context, topic, channel string) (Stats, error) {
	nodes, outages, err := c.Nodes(ctx, topic)
	if err != nil {
		return Stats{}, err
	}
	nodes = slices.DeleteFunc(nodes, func(n Node) bool { return n.Lacks })
	var (
		perNode = make([]*nodeStats, len(nodes))
		errs    = make([]error, len(nodes))
		asking  sync.WaitGroup
	)
	for i, n := range nodes {
		asking.Go(func() { perNode[i], errs[i] = n.stats(ctx, topic, channel) })
	}
	asking.Wait()

	stats := Stats{Outages: outages, topic: topic, channel: channel}
	for i, n := range nodes {
		if errs[i] != nil {
			stats.Outages = append(stats.Outages, Outage{Server: n.String(), Err: errs[i]})
			stats.Silent = errs[i]
			stats.silent = append(stats.silent, n)
		} else if perNode[i] != nil {
			stats.add(*perNode[i])
		}
	}
	if len(nodes) > 0 && !slices.Contains(errs, nil) {
		return Stats{}, errs[0]
	}
	return stats, nil
}

// stats returns nil if the nsqd does not have the topic.
func (n Node) stats(ctx context.Context, topic, channel string) (*nodeStats, error) {
	var answer struct {
		Health  string       `json:"health"`
		Started int64        `json:"start_time"`
		Topics  []topicStats `json:"topics"`
	}
	query := url.Values{"format": {"json"}, "topic": {topic}, "include_mem": {"false"}}
	err := getJSON(ctx, n.HTTP, "/stats?"+query.Encode(), &answer)
	if err != nil {
		return nil, fmt.Errorf("the HTTP port of nsqd, at %s: %w", n.HTTP, err)
	}
	if len(answer.Topics) == 0 {
		return nil, nil
	}
	s := &nodeStats{Node: n, topicStats: answer.Topics[0], health: answer.Health, started: time.Unix(answer.Started, 0)}
	c, _ := s.channel(channel)
	inMemory := s.Depth - s.OnDisk + c.Depth - c.OnDisk
	// nsqd does not read the two depths atomically, so they can differ even if it has no in-memory queue. Check the
	// setting.
	if channel != "" && inMemory > 0 {
		size, _ := n.setting(ctx, memQueueSize)
		if size > 0 {
			s.inMemory = inMemory
		}
	}
	return s, nil
}

func (s *Stats) add(node nodeStats) {
	s.perNode = append(s.perNode, node)
	s.Nodes++
	s.Published += node.Published
	// Average over at least an hour, so that a burst just after a start does not inflate the rate.
	uptime := max(time.Since(node.started), time.Hour)
	s.Inflow += float64(node.Published) / uptime.Seconds()
	c, exists := node.channel(s.channel)
	s.Waiting += node.waiting(s.channel)
	s.Deferred += c.Deferred
	if exists {
		s.Channels++
	}
	if !slices.ContainsFunc(node.Channels, channelStats.durable) {
		s.Unread++
	}
}
