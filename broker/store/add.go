package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// largestMessage is above what any of the brokers takes by default, and far below either database's own limit.
const largestMessage = 32 << 20

// The dedup id of a forwarded message counts for forwardedWindow. It is deleted once the topic has had mostForwardedKeys
// more messages, which is far more than a crash can repeat.
const (
	forwardedWindow   = 24 * time.Hour
	mostForwardedKeys = 1_000_000
)

// entry is a message that is ready to be added. Its caller prepares it, so that the topic's one writer need not.
type entry struct {
	content []byte
	message *broker.Message
	labels  []int64
	// notBefore and delay are in milliseconds.
	notBefore, delay int64

	// key is zero unless repeats are to be removed.
	key dedupKey
	// window is in milliseconds. It is 0 for a message that a lane has forwarded.
	window   int64
	digest   int64
	sameBody bool
}

type dedupKey struct{ hash, rest int64 }

func (e entry) size() int64 { return int64(len(e.content)) + rowOverhead }

func newEntry(topic string, offer driver.Offer) (entry, error) {
	m := &offer.Message
	if m.Timestamp.IsZero() {
		m.Timestamp = time.Now()
	}
	e := entry{content: encode(m), message: m, labels: labelsOf(topic, m), delay: offer.Delay.Milliseconds()}
	if e.size() > largestMessage {
		return entry{}, fmt.Errorf("%w: it has %d bytes, and the store takes %s", broker.ErrRefused, e.size(), keys.Bytes(largestMessage))
	}
	if !offer.NotBefore.IsZero() {
		e.notBefore = offer.NotBefore.Add(time.Millisecond - 1).UnixMilli()
	}
	if offer.DedupKey != "" {
		e.key.hash, e.key.rest = hashOf(topic, useDedupKey, offer.DedupKey)
		e.window = offer.DedupWindow.Milliseconds()
		e.digest = int64(xxhash.Sum64(m.Body)) //nolint:gosec // Any bits will do.
		e.sameBody = offer.SameBody
	}
	return e, nil
}

func labelsOf(topic string, m *broker.Message) (labels []int64) {
	for _, key := range m.Keys {
		label, _ := hashOf(topic, useKey, key)
		labels = append(labels, label)
	}
	if id, forwarded := m.Header(broker.SourceIDHeader); forwarded {
		label, _ := hashOf(topic, useSourceID, string(id))
		labels = append(labels, label)
	}
	return labels
}

// original is the first message that came with a dedup key.
type original struct {
	id     messageID
	digest int64
}

// addAll adds all of the entries, or none.
func (c *change) addAll(entries []entry) ([]driver.Acceptance, error) {
	originals, queues := c.originals(entries), c.queuesOf(entries)
	var size int64
	added := make(map[*queue]int64) // by main queue
	digests := make(map[dedupKey]int64)
	for key, first := range originals {
		digests[key] = first.digest
	}
	for i, e := range entries {
		digest, repeat := digests[e.key]
		switch {
		case repeat && e.sameBody && digest != e.digest:
			return nil, driver.ErrKeyReused
		case repeat:
			continue
		case e.key != dedupKey{}:
			digests[e.key] = e.digest
		}
		size += e.size()
		if queues[i] != nil {
			added[queues[i].main]++
		}
	}
	for key, n := range added {
		if most := key.terms.MaxWaiting; most > 0 && n > most {
			return nil, fmt.Errorf("%w: one key has more messages in the batch than its max_waiting, %d", broker.ErrRefused, most)
		}
		if key.isFull(n - 1) {
			return nil, driver.ErrKeyFull
		}
	}
	if err := c.room(size, c.roomToAdd); err != nil {
		return nil, err
	}
	accepted := make([]driver.Acceptance, len(entries))
	for i, e := range entries {
		accepted[i] = c.add(e, queues[i], originals)
	}
	return accepted, nil
}

// addWhatFits adds entries until the topic is full. It passes over one that could never fit. Entries that are moving are
// about to be removed from another topic of the store. It ignores max_waiting: in a broker, the messages of a full key would
// hold up those of all the others.
func (c *change) addWhatFits(entries []entry, moving bool) []broker.Receipt {
	diskRoom := c.roomToAdd
	if moving {
		diskRoom = c.roomToMove
	}
	originals, queues := c.originals(entries), c.queuesOf(entries)
	receipts := make([]broker.Receipt, len(entries))
	var full error
	for i, e := range entries {
		err := cmp.Or(full, c.room(e.size(), diskRoom))
		if _, repeat := originals[e.key]; repeat || err == nil {
			receipts[i].ID = c.add(e, queues[i], originals).ID
			continue
		}
		receipts[i].Err = err
		if e.size() <= c.maxBytes {
			full = err // A smaller one must not overtake it.
		}
	}
	return receipts
}

func (c *change) queuesOf(entries []entry) []*queue {
	messages := make([]*broker.Message, len(entries))
	for i, e := range entries {
		messages[i] = e.message
	}
	return c.queuesFor(messages)
}

// room returns an error unless the topic can take so many more bytes.
func (c *change) room(size int64, diskRoom func() error) error {
	switch {
	case size == 0:
		return nil
	case size > c.maxBytes:
		return fmt.Errorf("%w: it takes %d bytes, which is more than the store's max_bytes", broker.ErrRefused, size)
	case c.bytes+size > c.maxBytes:
		return fmt.Errorf("%w: it has reached its max_bytes, %s", driver.ErrFull, keys.Bytes(c.maxBytes))
	case diskRoom() != nil:
		return fmt.Errorf("%w: %w", driver.ErrFull, diskRoom())
	default:
		return nil
	}
}

// originals returns what is stored under the entries' dedup keys.
func (c *change) originals(entries []entry) map[dedupKey]original {
	var hashes []int64
	for _, e := range entries {
		if e.key != (dedupKey{}) {
			hashes = append(hashes, e.key.hash)
		}
	}
	if len(hashes) == 0 {
		return nil
	}
	var (
		found = make(map[dedupKey]original)
		key   dedupKey
		first original
	)
	c.Query(`SELECT hash, rest, id, stored, digest FROM dedup_keys WHERE hash IN each($1) AND CASE expires WHEN 0 THEN stored + $3 ELSE expires END > $2`,
		hashes, c.now, forwardedWindow.Milliseconds()).
		Each(func() { found[key] = first }, &key.hash, &key.rest, &first.id.id, &first.id.stored, &first.digest)
	return found
}

// add stores an entry, unless it repeats one of the originals. It then becomes one of those itself. The queue may be nil.
func (c *change) add(e entry, q *queue, originals map[dedupKey]original) driver.Acceptance {
	if first, repeat := originals[e.key]; repeat {
		return driver.Acceptance{ID: first.id.String(), Repeat: true}
	}
	c.serial++
	r := row{id: c.lastID(), stored: c.now, due: max(c.now+e.delay, e.notBefore), size: e.size()}
	r.queue, r.group = q.idAndGroup(c.name, e.message)
	r.state = c.waitingState(r)
	c.Exec(`INSERT INTO messages VALUES ($1, $2, $3, $4, $5, $6, 0, 0, $7, $8, FALSE)`, r.id, c.id, r.state, r.due, r.stored, r.group, r.size, r.queue)
	c.Exec(`INSERT INTO contents VALUES ($1, $2)`, r.id, e.content)
	for _, label := range e.labels {
		c.Exec(`INSERT INTO labels VALUES ($1, $2) ON CONFLICT DO NOTHING`, r.id, label)
	}
	if e.key != (dedupKey{}) {
		originals[e.key] = original{r.messageID(), e.digest}
		var expires int64
		if e.window > 0 {
			expires = c.now + e.window
		}
		c.Exec(`INSERT INTO dedup_keys VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (hash, rest)
			DO UPDATE SET id = $4, stored = $5, digest = $6, expires = $7`, e.key.hash, e.key.rest, c.id, r.id, r.stored, e.digest, expires)
	}
	c.count(r, 1)
	counts := c.minutes[c.now/minute]
	counts.arrived++
	c.minutes[c.now/minute] = counts
	return driver.Acceptance{ID: r.messageID().String()}
}
