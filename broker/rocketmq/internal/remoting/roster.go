package remoting

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"
)

// roster remembers the brokers that a topic has had. The name servers forget a broker that is down, and with it the
// messages that wait there. The zero value is ready.
type roster struct {
	mu   sync.Mutex
	seen map[rosterKey]map[string]sighting // by the broker's name
}

type rosterKey struct{ cluster, topic, group string }

// sighting is what a broker last told of a group's messages.
type sighting struct {
	waiting int64
	// counted is false if the broker was in the route, and did not answer. waiting is then from an earlier sighting.
	counted  bool
	writable bool
	at       time.Time
}

// freshSighting is how long a broker that had no messages is believed to have none, although it takes new ones.
const freshSighting = time.Minute

func (s sighting) surelyEmpty(now time.Time) bool {
	return s.counted && s.waiting == 0 && (!s.writable || now.Sub(s.at) < freshSighting)
}

func (c Cluster) rosterKey(topic, group string) rosterKey {
	return rosterKey{cluster: c.Address() + c.Namespace, topic: topic, group: group}
}

// note records what the broker has just told.
func (b Broker) note(group string, s sighting) {
	r := &b.cluster.Client.roster
	key := b.cluster.rosterKey(b.topic, group)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = make(map[rosterKey]map[string]sighting)
	}
	if r.seen[key] == nil {
		r.seen[key] = make(map[string]sighting)
	}
	if !s.counted {
		s.waiting = r.seen[key][b.Name].waiting
	}
	s.writable = b.WriteQueues > 0
	s.at = time.Now()
	r.seen[key][b.Name] = s
}

// Departure is a broker that has left a topic's route, and may still hold messages for a group.
type Departure struct {
	Broker string
	// Waiting is how many waited there when it last answered.
	Waiting int64
}

func (d Departure) String() string {
	if d.Waiting == 0 {
		return fmt.Sprintf("broker %s (it has left the route)", d.Broker)
	}
	return fmt.Sprintf("broker %s (it has left the route, with %d waiting)", d.Broker, d.Waiting)
}

// Departed returns the brokers that this Client has read for the group, and that are not among the present ones. It
// forgets one that left empty, or longer ago than the retention.
func (c Cluster) Departed(topic, group string, present []string, retention time.Duration) []Departure {
	r := &c.Client.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	var departed []Departure
	now := time.Now()
	seen := r.seen[c.rosterKey(topic, group)]
	for name, s := range seen {
		switch {
		case slices.Contains(present, name):
		case s.surelyEmpty(now) || now.Sub(s.at) > retention:
			delete(seen, name)
		default:
			departed = append(departed, Departure{Broker: name, Waiting: s.waiting})
		}
	}
	slices.SortFunc(departed, func(a, b Departure) int { return cmp.Compare(a.Broker, b.Broker) })
	return departed
}

func namesOf(brokers []Broker) []string {
	names := make([]string, len(brokers))
	for i, b := range brokers {
		names[i] = b.Name
	}
	return names
}
