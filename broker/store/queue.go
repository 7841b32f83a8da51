package store

import (
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// queue has the messages of one key in one zone. Each key has a main queue, with no zone, whose row also holds the state of
// the key. Without local_hours that is its only one.
type queue struct {
	queueRow
	// saved is the row as the database has it, or zero if it has none yet.
	saved queueRow
	// main is the main queue of the key, which may be this one.
	main  *queue
	terms config.KeyTerms
}

// queueRow is a row of the table queues.
type queueRow struct {
	id, hash, mainID int64
	zone             string
	queueCounts

	// The rest is only in a main queue.

	key string
	keyRate
	// strikes counts the holds since the target last confirmed a message of the key.
	strikes                int64
	heldUntil, pausedUntil int64
	reason                 string
}

// queueCounts are the columns that change with every message. They leave out the dead letters.
type queueCounts struct {
	messages int64
	// turn is the queue's place in line. It rises by 1 ÷ weight with each message of its key.
	turn int64
	// wakes is awake if the queue may have a message to give. Otherwise it is when to look again.
	wakes int64
	// In a main queue, waiting counts the messages of all the key's queues, and held those among them that lanes have.
	waiting, held int64
}

// These are the values of wakes that are no times.
const (
	awake int64 = 0
	// blocked is for a queue that waits for an operator or for an ack, and drained for one that has no ready message.
	blocked int64 = 1 << 59
	drained int64 = blocked + 1
	// An empty queue has unused plus the time from which its row may be deleted. So one index serves all of these.
	unused int64 = 1 << 60
)

const (
	// keptUnused is how long a key's row outlasts its messages and its debts, in milliseconds.
	keptUnused = minute
	// wokenAtOnce bounds one statement.
	wokenAtOnce = 500
)

func selectQueues(tx *database.Tx, condition string, args ...any) (rows []queueRow) {
	var (
		q                   queueRow
		key, recent, reason []byte
	)
	tx.Query(`SELECT id, hash, main, zone, messages, turn, wakes, name, waiting, held, permits, debt, debt_at, recent, strikes, held_until,
		paused_until, reason FROM queues WHERE `+condition, args...).Each(func() {
		q.key, q.recent, q.reason = string(key), string(recent), string(reason)
		rows = append(rows, q)
	}, &q.id, &q.hash, &q.mainID, &q.zone, &q.messages, &q.turn, &q.wakes, &key, &q.waiting, &q.held, &q.permits, &q.debt, &q.debtAt, &recent,
		&q.strikes, &q.heldUntil, &q.pausedUntil, &reason)
	return rows
}

// loadQueues returns the queues that meet a condition. The change keeps them, with their main queues, and saves them at
// its end.
func (c *change) loadQueues(condition string, args ...any) (queues []*queue) {
	var mains []int64
	for _, row := range selectQueues(c.Tx, condition, args...) {
		if c.queues[row.id] == nil {
			c.keep(&queue{queueRow: row, saved: row})
		}
		queues = append(queues, c.queues[row.id])
		mains = append(mains, row.mainID)
	}
	c.loadQueuesByID(mains)
	for _, q := range queues {
		q.main = c.queues[q.mainID]
		if q.main == nil { // It has been deleted just before this one, or the transaction has failed.
			q.main = q
		}
		q.terms = c.policy.PerKey.For(q.main.key)
	}
	return queues
}

func (c *change) keep(q *queue) {
	c.queues[q.id] = q
	c.queuesByHash[q.hash] = q
}

func (c *change) loadQueuesByID(ids []int64) {
	ids = slices.DeleteFunc(ids, func(id int64) bool { return id == 0 || c.queues[id] != nil })
	if len(ids) > 0 {
		slices.Sort(ids)
		c.loadQueues(`id IN each($1)`, slices.Compact(ids))
	}
}

// loadQueuesOf must be called before the rows are counted.
func (c *change) loadQueuesOf(rows []row) {
	var ids []int64
	for _, r := range rows {
		if r.queue != 0 && r.state != dead {
			ids = append(ids, r.queue)
		}
	}
	c.loadQueuesByID(ids)
}

// queuesFor returns the queue of each message, or nils if the topic's messages take no turns.
func (c *change) queuesFor(messages []*broker.Message) []*queue {
	if !c.policy.takesTurns() {
		return make([]*queue, len(messages))
	}
	places := make([]place, len(messages))
	for i, m := range messages {
		places[i] = c.policy.placeOf(m)
	}
	return c.queuesAt(places...)
}

// queuesAt makes the queues that do not exist. Such a queue is saved only if it is used.
func (c *change) queuesAt(places ...place) []*queue {
	var (
		hashes  = make(map[place]int64)
		missing []int64
	)
	for _, at := range places {
		for _, each := range []place{at, {key: at.key}} {
			if hashes[each] == 0 {
				hashes[each] = c.policy.hashOfPlace(c.name, each)
				missing = append(missing, hashes[each])
			}
		}
	}
	c.loadQueues(`hash IN each($1)`, missing)

	queues := make([]*queue, len(places))
	for i, at := range places {
		main, q := c.queueWith(hashes[place{key: at.key}]), c.queueWith(hashes[at])
		main.key, q.zone = at.key, at.zone
		for _, each := range []*queue{main, q} {
			each.main, each.mainID, each.terms = main, main.id, c.policy.PerKey.For(at.key)
		}
		queues[i] = q
	}
	return queues
}

func (c *change) queueWith(hash int64) *queue {
	if c.queuesByHash[hash] == nil {
		c.lastQueue++
		c.keep(&queue{queueRow: queueRow{id: c.id<<serialBits | c.lastQueue, hash: hash, queueCounts: queueCounts{wakes: unused}}})
	}
	return c.queuesByHash[hash]
}

// idAndGroup returns those columns for a message of the queue, which may be nil.
func (q *queue) idAndGroup(topic string, m *broker.Message) (id, group int64) {
	if q == nil {
		return 0, groupOf(topic, "", m)
	}
	return q.id, groupOf(topic, q.main.key, m)
}

// countInQueue is the part of count that is about the row's queue.
func (c *change) countInQueue(r row, n int64) {
	q := c.queues[r.queue]
	if q == nil {
		return
	}
	if q.messages == 0 && n > 0 {
		q.turn = max(q.turn, q.main.turn, c.turn) // It has saved up no credit.
	}
	q.messages += n
	q.main.waiting += n
	c.zones[q.zone] += n
	if r.state == held && q != q.main && q.isAtMaxInFlight() {
		c.freed = append(c.freed, q.mainID)
	}
	if r.state == held {
		q.main.held += n
	}
	if r.permit { // Its lane may have died after using it.
		q.main.spend(q.terms, c.now)
	}
	switch {
	case r.state == ready && n > 0:
		c.stir(q, r.due)
	case r.state == held && q.wakes == blocked:
		c.stir(q, c.now)
	}
}

// stir has a queue wake in time for a message that is due then.
func (c *change) stir(q *queue, due int64) {
	at := c.readyAt(q, due)
	if at <= c.now {
		at = awake
	}
	if at < q.wakes {
		q.wakes = at
		c.wake()
	}
}

// readyAt returns when a queue may give a message that is due at a time, as far as that can be told now.
func (c *change) readyAt(q *queue, due int64) int64 {
	key := q.main
	if q.isAtMaxInFlight() {
		return blocked
	}
	at := max(due, key.heldUntil, key.pausedUntil)
	if q.terms.Rate > 0 {
		at = max(at, key.permitAt(q.terms.Limit(), c.now))
	}
	return c.policy.notBefore(q.zone, at, c.now)
}

// isAtMaxInFlight allows one message at a time to an ordered key, and to one that has been held.
func (q *queue) isAtMaxInFlight() bool {
	most := q.terms.MaxInFlight
	if q.terms.Ordered || q.main.strikes > 0 {
		most = 1
	}
	return most > 0 && q.main.held >= most
}

// unblockFreed wakes the queues that have waited for an ack in another zone of their key.
func (c *change) unblockFreed() {
	if len(c.freed) == 0 {
		return
	}
	for _, q := range c.loadQueues(`main IN each($1) AND main <> id`, c.freed) {
		if q.wakes == blocked {
			c.stir(q, c.now)
		}
	}
	c.freed = nil
}

// saveQueues writes in one statement the queues whose counts are all that has changed, and are the same. In a backlog of
// many small keys, most are.
func (c *change) saveQueues() {
	c.unblockFreed()
	alike := make(map[queueCounts][]int64)
	for _, q := range c.queues {
		switch {
		case q.queueRow == q.saved, q.saved.id == 0 && q.messages+q.waiting+q.pausedUntil == 0:
			continue
		case q.messages+q.waiting == 0:
			q.wakes = unused + max(c.now, q.heldUntil, q.pausedUntil, q.paidAt(q.terms)) + keptUnused
		case q.messages == 0 || q.wakes > drained:
			q.wakes = drained
		}
		q.saved.queueCounts = q.queueCounts
		if q.queueRow == q.saved {
			alike[q.queueCounts] = append(alike[q.queueCounts], q.id)
		} else {
			c.saveWhole(q)
		}
	}
	for n, ids := range alike {
		c.Exec(`UPDATE queues SET messages = $2, turn = $3, wakes = $4, waiting = $5, held = $6 WHERE id IN each($1)`,
			ids, n.messages, n.turn, n.wakes, n.waiting, n.held)
	}
	for zone, n := range c.zones {
		if n != 0 && zone != "" {
			c.Exec(`INSERT INTO zones VALUES ($1, $2, $3, 0) ON CONFLICT (topic, zone) DO UPDATE SET waiting = zones.waiting + $3`, c.id, zone, n)
		}
	}
	clear(c.zones)
}

func (c *change) saveWhole(q *queue) {
	c.Exec(`INSERT INTO queues VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)
		ON CONFLICT (id) DO UPDATE SET main = $4, messages = $7, turn = $8, wakes = $9, waiting = $10, held = $11, permits = $12, debt = $13,
		debt_at = $14, recent = $15, strikes = $16, held_until = $17, paused_until = $18, reason = $19`,
		q.id, c.id, q.hash, q.mainID, q.zone, []byte(q.key), q.messages, q.turn, q.wakes, q.waiting, q.held, q.permits, q.debt,
		q.debtAt, []byte(q.recent), q.strikes, q.heldUntil, q.pausedUntil, []byte(q.reason))
	q.saved = q.queueRow
}
