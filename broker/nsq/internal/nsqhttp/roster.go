package nsqhttp

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// rosterLife is how long an nsqd is remembered after its last answer. It may have been retired on purpose.
	rosterLife = 24 * time.Hour
	// unlistedTimeout is short, because an nsqd that is gone would otherwise slow every reading for that long.
	unlistedTimeout = 500 * time.Millisecond
)

// Roster remembers which nsqds had waiting messages. nsqlookupd drops an nsqd as soon as it loses its connection, so
// without a Roster those messages would seem to have been consumed. The zero value is ready.
type Roster struct {
	mu   sync.Mutex
	last map[rosterKey][]Missing
}

type rosterKey struct{ lookupd, topic, channel string }

// Missing is what an nsqd last said.
type Missing struct {
	Node
	SeenAt time.Time
	// Waiting and Published are as in Stats.
	Waiting, Published int64
}

// Inspect is like the cluster's, but also asks the nsqds that it remembers and that nsqlookupd does not list.
func (r *Roster) Inspect(ctx context.Context, c Cluster, topic, channel string) (Stats, error) {
	stats, err := c.Inspect(ctx, topic, channel)
	if err != nil || c.Lookupd == "" {
		return stats, err
	}
	key := rosterKey{c.Lookupd, topic, channel}
	var remembered, unlisted []Missing
	for _, known := range r.recall(key) {
		switch {
		case time.Since(known.SeenAt) > rosterLife:
		case slices.ContainsFunc(stats.perNode, func(n nodeStats) bool { return n.TCP == known.TCP }):
		case slices.ContainsFunc(stats.silent, func(n Node) bool { return n.TCP == known.TCP }):
			remembered = append(remembered, known)
		default:
			unlisted = append(unlisted, known)
		}
	}
	stats.addUnlisted(ctx, unlisted)
	remembered = append(remembered, stats.Missing...)
	for _, node := range stats.perNode {
		if waiting := node.waiting(channel); waiting > 0 && !node.Tombstoned {
			remembered = append(remembered, Missing{Node: node.Node, SeenAt: time.Now(), Waiting: waiting, Published: node.Published})
		}
	}
	r.remember(key, remembered)
	return stats, nil
}

// addUnlisted counts the nsqds that answer, and adds the others to Missing.
func (s *Stats) addUnlisted(ctx context.Context, unlisted []Missing) {
	ctx, cancel := context.WithTimeout(ctx, unlistedTimeout)
	defer cancel()
	var (
		answers = make([]*nodeStats, len(unlisted))
		errs    = make([]error, len(unlisted))
		asking  sync.WaitGroup
	)
	for i, known := range unlisted {
		asking.Go(func() { answers[i], errs[i] = known.stats(ctx, s.topic, s.channel) })
	}
	asking.Wait()
	for i, known := range unlisted {
		if errs[i] != nil {
			s.Missing = append(s.Missing, known)
		} else if answers[i] != nil {
			s.add(*answers[i])
		}
	}
}

func (r *Roster) recall(key rosterKey) []Missing {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last[key]
}

func (r *Roster) remember(key rosterKey, nodes []Missing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil {
		r.last = make(map[rosterKey][]Missing)
	}
	r.last[key] = nodes
}
