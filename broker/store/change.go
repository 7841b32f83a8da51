package store

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

// change is one transaction on a topic, which it has locked. Its methods keep the topic's counts and its groups right.
type change struct {
	*database.Tx
	topicRow
	name   string
	policy policy
	// before is the topic's row as it was. began is by this process's clock, and is no later than the row's now.
	before topicRow
	began  time.Time
	// These return an error if the disk has no room to add a message, or to move one from another topic.
	roomToAdd, roomToMove func() error

	// minutes has what to add to that table.
	minutes map[int64]minuteCounts
	// stirred has the groups that may need a new first message.
	stirred []int64
	// queues has those that have been read, by id. zones has what to add to that table.
	queues, queuesByHash map[int64]*queue
	zones                map[string]int64
	// freed has the main queues of the keys whose other queues may be blocked no longer.
	freed []int64
}

type minuteCounts struct{ arrived, waiting int64 }

// beginChange locks a topic, and creates it if there is none.
func beginChange(tx *database.Tx, db *database.DB, name string) *change {
	c := &change{
		Tx: tx, name: name, began: time.Now(), minutes: make(map[int64]minuteCounts),
		queues: make(map[int64]*queue), queuesByHash: make(map[int64]*queue), zones: make(map[string]int64),
		roomToAdd:  sync.OnceValue(func() error { return db.Room(datadir.RoomToAdd) }),
		roomToMove: sync.OnceValue(func() error { return db.Room(datadir.RoomToMove) }),
	}
	for !c.read(tx, name, " FOR UPDATE") && !tx.Failed() { // Another process may take the id first, for another topic.
		tx.Exec(`INSERT INTO topics (id, name, max_bytes) VALUES ((SELECT coalesce(max(id), 0) + 1 FROM topics), $1, $2) ON CONFLICT DO NOTHING`,
			name, int64(defaultMaxBytes))
	}
	c.before = c.topicRow
	return c
}

func (c *change) finish() {
	c.promote()
	c.saveQueues()
	for at, counts := range c.minutes {
		if counts != (minuteCounts{}) {
			c.Exec(`INSERT INTO minutes VALUES ($1, $2, $3, $4) ON CONFLICT (topic, minute)
				DO UPDATE SET arrived = minutes.arrived + $3, waiting = minutes.waiting + $4`, c.id, at, counts.arrived, counts.waiting)
		}
	}
	if c.topicRow != c.before {
		c.Exec(`UPDATE topics SET max_bytes = $2, serial = $3, bytes = $4, dead = $5, outcomes = $6, version = $7, recalls = $8,
			turn = $9, last_queue = $10, sorted_to = $11, policy_hash = $12 WHERE id = $1`,
			c.id, c.maxBytes, c.serial, c.bytes, c.dead, c.outcomes, c.version, c.recalls, c.turn, c.lastQueue, c.sortedTo, c.policyHash)
	}
}

// wake tells the lanes that wait, once the change is committed, that they may find something to receive.
func (c *change) wake() { c.version = c.before.version + 1 }

// count adds a message to the counts if n is 1, and takes it from them if n is -1.
func (c *change) count(r row, n int64) {
	c.bytes += n * r.size
	if r.state == dead {
		c.dead += n
		return
	}
	counts := c.minutes[r.due/minute]
	counts.waiting += n
	c.minutes[r.due/minute] = counts
	c.countInQueue(r, n)
	if r.group != 0 {
		c.stirred = append(c.stirred, r.group)
	}
}

// promote makes the first message of each stirred group ready, unless the group has one that is ready or held.
func (c *change) promote() {
	if len(c.stirred) == 0 {
		return
	}
	slices.Sort(c.stirred)
	var (
		promoted []row
		r        row
	)
	c.Query(`UPDATE messages SET state = $2 WHERE state = $3 AND id IN (
		SELECT (SELECT id FROM messages WHERE grp = groups.value AND grp <> 0 ORDER BY state, id LIMIT 1) FROM each($1) AS groups)
		RETURNING queue, due`, slices.Compact(c.stirred), ready, behind).Each(func() { promoted = append(promoted, r) }, &r.queue, &r.due)
	c.stirred = nil
	c.loadQueuesOf(promoted)
	for _, r := range promoted {
		if q := c.queues[r.queue]; q != nil {
			c.stir(q, r.due)
		} else {
			c.wake()
		}
	}
}

// waitingState is the state in which a message joins the queue. promote then finds the first of each group.
func (c *change) waitingState(r row) state {
	if r.group != 0 {
		return behind
	}
	if r.queue == 0 { // A queue wakes the lanes when it wakes itself.
		c.wake()
	}
	return ready
}

// requeue makes held messages or dead letters wait again. They become due at a time, or keep theirs if that is 0.
func (c *change) requeue(rows []row, due int64) {
	byState := make(map[state][]row)
	for _, r := range rows {
		to := c.waitingState(r)
		byState[to] = append(byState[to], r)
	}
	for to, rows := range byState {
		c.move(rows, to, due)
	}
}

// move takes messages from their holder, and gives them a state. Unless due is 0, they get that too.
func (c *change) move(rows []row, to state, due int64) {
	c.loadQueuesOf(rows)
	c.Exec(`UPDATE messages SET state = $2, holder = 0, permit = FALSE, due = coalesce(nullif(CAST($3 AS BIGINT), 0), due) WHERE id IN each($1)`,
		idsOf(rows), to, due)
	for _, r := range rows {
		c.count(r, -1)
		r.state, r.permit = to, false
		if due != 0 {
			r.due = due
		}
		c.count(r, 1)
	}
}

// remove deletes messages, and records how they left.
func (c *change) remove(rows []row, outcome broker.State) {
	if len(rows) == 0 {
		return
	}
	ids := idsOf(rows)
	c.loadQueuesOf(rows)
	c.Exec(`INSERT INTO outcomes SELECT id, stored, CAST($2 AS TEXT), CAST($3 AS BIGINT) FROM messages WHERE id IN each($1)`,
		ids, string(outcome), c.now)
	c.Exec(`DELETE FROM messages WHERE id IN each($1)`, ids)
	c.Exec(`DELETE FROM contents WHERE id IN each($1)`, ids)
	c.outcomes += int64(len(rows))
	for _, r := range rows {
		c.count(r, -1)
	}
}

const (
	// A topic remembers its messages' outcomes for outcomeLife, and at most mostOutcomes of them.
	outcomeLife  = 7 * 24 * time.Hour
	mostOutcomes = 1_000_000
	// inflowSpan is the longest time over which the inflow is measured.
	inflowSpan = 24 * time.Hour
	tidyPeriod = 250 * time.Millisecond
)

// tidy deletes old outcomes, labels, minutes, dedup keys and queues. since is the topic's row after the last tidy. The more the
// topic has gained since then, the more tidy may delete, so that it keeps up. It runs only as part of a commit.
func (c *change) tidy(since topicRow) {
	most := 1000 + 2*min(max(c.serial-since.serial, 0)+max(c.outcomes-since.outcomes, 0), 10*messagesPerCommit)
	first, last := c.idRange()
	limit, endedBefore := most, c.now-outcomeLife.Milliseconds()
	if excess := c.outcomes - mostOutcomes; excess > 0 {
		limit, endedBefore = min(most, excess), math.MaxInt64
	}
	forgotten := c.Query(`DELETE FROM outcomes WHERE ended < $4 AND id IN (SELECT id FROM outcomes WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3)
		RETURNING id`, first, last, limit, endedBefore).Integers()
	c.outcomes -= int64(len(forgotten))
	c.Exec(`DELETE FROM labels WHERE id IN each($1)`, forgotten)

	c.Exec(`DELETE FROM minutes WHERE topic = $1 AND waiting = 0 AND minute IN (
		SELECT minute FROM minutes WHERE topic = $1 AND minute < $2 ORDER BY minute LIMIT 1000)`,
		c.id, (c.now-inflowSpan.Milliseconds())/minute)
	c.Exec(`DELETE FROM dedup_keys WHERE (hash, rest) IN (
		SELECT hash, rest FROM dedup_keys WHERE topic = $1 AND expires = 0 AND id <= $2 ORDER BY id LIMIT $3)`,
		c.id, first+c.serial-mostForwardedKeys, most)
	c.Exec(`DELETE FROM dedup_keys WHERE (hash, rest) IN (
		SELECT hash, rest FROM dedup_keys WHERE topic = $1 AND expires BETWEEN 1 AND $2 ORDER BY expires LIMIT $3)`, c.id, c.now, most)

	if c.lastQueue > 0 {
		c.saveQueues()
		c.Exec(`DELETE FROM queues WHERE id IN (SELECT id FROM queues WHERE topic = $1 AND wakes BETWEEN $2 AND $3 ORDER BY wakes LIMIT $4)`,
			c.id, unused, unused+c.now, most)
	}
}
