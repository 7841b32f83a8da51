package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/localhours"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// policy says how a topic's messages take turns. The topic's scheduler stores it with the topic, where it binds all that
// write to it. With the zero value, messages leave in the order in which they became due.
type policy struct {
	PerKey     *config.PerKey     `json:"per_key,omitempty"`
	LocalHours *config.LocalHours `json:"local_hours,omitempty"`

	// text is the policy as it is stored, and hash is a hash of that. Both are zero for the zero policy.
	text     string
	hash     int64
	keyField lookup.Set
	zones    *localhours.Zones
}

func newPolicy(perKey *config.PerKey, hours *config.LocalHours) (p policy, err error) {
	if perKey == nil && hours == nil {
		return p, nil
	}
	p = policy{PerKey: perKey, LocalHours: hours}
	text, errText := json.Marshal(p)
	p.text = string(text)
	p.hash, _ = hashOf("", usePolicy, p.text)
	var errField error
	if perKey != nil {
		p.keyField, errField = lookup.NewSet(perKey.Field)
	}
	p.zones, err = localhours.New(hours)
	return p, errors.Join(errText, errField, err)
}

func parsePolicy(text string) (p policy, err error) {
	if text != "" {
		err = json.Unmarshal([]byte(text), &p)
	}
	if err != nil {
		return p, fmt.Errorf("the topic's per_key and local_hours are damaged: %w", err)
	}
	return newPolicy(p.PerKey, p.LocalHours)
}

func (p policy) takesTurns() bool { return p.hash != 0 }

// longestKey bounds what a queue's row takes. A longer key goes by its digest.
const longestKey = 256

// keyOf returns the key of a message, by a set of one field.
func keyOf(field lookup.Set, m *broker.Message) string {
	if len(field) == 0 {
		return ""
	}
	return shortKey(field.Of(m)[field[0].Name])
}

func shortKey(key string) string {
	if len(key) > longestKey {
		return config.KeyDigest(key)
	}
	return key
}

// place names the queue of a message.
type place struct{ key, zone string }

// placeOf gives all the messages of an ordered key one queue, whatever their zones. Only the lane then keeps their hours.
func (p policy) placeOf(m *broker.Message) place {
	at := place{key: keyOf(p.keyField, m)}
	if p.zones != nil && !p.PerKey.For(at.key).Ordered {
		at.zone = backlog.UnknownZone
		if hours, isOwn := p.zones.Of(m); isOwn {
			at.zone = hours.Zone.String()
		}
	}
	return at
}

// hashOfPlace keeps the one key that all have without per_key apart from the key "", which an operator may have paused.
func (p policy) hashOfPlace(topic string, at place) int64 {
	use := useQueue
	if p.PerKey == nil {
		use = useZone
	}
	hash, _ := hashOf(topic, use, at.zone+"\x00"+at.key)
	return hash
}

// groupOf returns a row's group. Each key has its own groups, so that no key can hold up another.
func groupOf(topic, key string, m *broker.Message) (group int64) {
	switch {
	case m.Order() == "":
	case key == "":
		group, _ = hashOf(topic, useGroup, m.Order())
	default:
		group, _ = hashOf(topic, useKeysGroup, fmt.Sprint(len(key), " ", key, m.Order()))
	}
	return group
}

// notBefore returns the first time, from now on, at which a message may leave that is due at a time and in a queue's zone.
func (p policy) notBefore(zone string, due, now int64) int64 {
	if due >= blocked {
		return due
	}
	terms := window.Terms{Due: timeOf(due)}
	if zone != "" && p.zones != nil {
		terms.Hours, _ = p.zones.In(zone)
	}
	return terms.Next(timeOf(now)).NotBefore.UnixMilli()
}

// placing has all that decides the places of messages.
func (p policy) placing() (parts []string) {
	if p.PerKey != nil {
		parts = append(parts, "key", p.PerKey.Field)
	}
	if p.LocalHours == nil {
		return parts
	}
	usual := p.PerKey != nil && p.PerKey.Ordered
	parts = append(parts, "zone", p.LocalHours.ZoneField, fmt.Sprint(usual))
	if p.PerKey != nil {
		others := slices.Sorted(maps.Keys(p.PerKey.Overrides))
		parts = append(parts, slices.DeleteFunc(others, func(key string) bool { return p.PerKey.Overrides[key].Ordered == usual })...)
	}
	return parts
}

// readPolicy sets the change's policy. known is that of an earlier change, which saves reading it if it is still the same.
func (c *change) readPolicy(known policy) {
	c.policy = known
	if c.policyHash == known.hash {
		return
	}
	var text string
	c.Query(`SELECT policy FROM policies WHERE topic = $1`, c.id).One(&text)
	p, err := parsePolicy(text)
	c.Fail(err)
	c.policy = p
}

// adopt makes a policy the topic's. No message is claimed until sortSome has done its work.
func (c *change) adopt(p policy) {
	if p.hash == c.policy.hash {
		return
	}
	first, last := c.idRange()
	switch {
	case !slices.Equal(p.placing(), c.policy.placing()):
		c.sortedTo = first
	case c.sortedTo == 0:
		c.sortedTo = last
	}
	c.saveQueues()
	clear(c.queues)
	clear(c.queuesByHash)
	c.policy, c.policyHash = p, p.hash
	c.Exec(`INSERT INTO policies VALUES ($1, $2) ON CONFLICT (topic) DO UPDATE SET policy = $2`, c.id, p.text)
}

// sortedAtOnce keeps a step of sorting short, so that the topic takes new messages meanwhile.
const sortedAtOnce = 1000

// sortSome applies a new policy to up to n more messages of the backlog, and reports whether all is done. It puts the
// messages into their queues, and then wakes the queues that sleep by the old terms.
func (c *change) sortSome(n int64) (done bool) {
	if c.sortedTo == 0 {
		return true
	}
	_, last := c.idRange()
	rows := loadable(selectRows(c.Tx, `id > $1 AND id <= $2 ORDER BY id LIMIT $3`, c.sortedTo, last, n))
	c.sort(slices.DeleteFunc(load(c.Tx, rows), func(m loaded) bool { return m.state == dead }))
	if len(rows) > 0 && rows[len(rows)-1].id < c.lastID() {
		c.sortedTo = rows[len(rows)-1].id
		return false
	}
	c.sortedTo = last
	c.saveQueues()
	asleep := c.loadQueues(`topic = $1 AND wakes BETWEEN 1 AND $2 ORDER BY wakes LIMIT $3`, c.id, blocked, n)
	for _, q := range asleep {
		q.main.endPostponement()
		q.wakes = awake
	}
	if int64(len(asleep)) == n {
		return false
	}
	c.sortedTo = 0
	c.wake()
	return true
}

// sort gives messages the queues and the groups that they have under the topic's policy, and returns their new rows.
func (c *change) sort(messages []loaded) []row {
	rows, contents := make([]row, len(messages)), make([]*broker.Message, len(messages))
	for i := range messages {
		rows[i], contents[i] = messages[i].row, &messages[i].Message
	}
	c.loadQueuesOf(rows)
	for i, q := range c.queuesFor(contents) {
		r := &rows[i]
		c.count(*r, -1)
		r.permit = false
		r.queue, r.group = q.idAndGroup(c.name, contents[i])
		if r.state == ready || r.state == behind {
			r.state = c.waitingState(*r)
		}
		c.count(*r, 1)
		c.Exec(`UPDATE messages SET queue = $2, grp = $3, state = $4, permit = FALSE WHERE id = $1`, r.id, r.queue, r.group, r.state)
	}
	return rows
}
