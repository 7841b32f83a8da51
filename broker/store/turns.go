package store

import (
	"cmp"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Queues take turns by start-time fair queueing. The queue with the lowest turn gives the next message, and its turn then
// rises by 1 ÷ weight. The topic's turn follows the messages that lanes begin to send. No queue goes on from a lower turn
// than that, so one that has been idle or held has no credit, but goes ahead of all that the lanes have yet to send.

const (
	// oneTurn is what a message costs at a weight of 1.
	oneTurn = 1 << 20
	// The topic's turn also creeps on with each key that runs empty. Otherwise an endless stream of new keys, which all
	// begin at the topic's turn, would starve the old ones.
	creep = oneTurn / 1024
	// The queues of a zone whose hours begin get turns that are morningStep apart. So they take no more than 16 keys would,
	// however many they are, and keep no other zone waiting.
	morningStep = oneTurn / 16
)

// contender is a queue that may get turns in a claim.
type contender struct {
	*queue
	// rows are its first ready messages. There may be more if it has as many as were asked for.
	rows         []row
	asked, taken int
}

func compareContenders(a, b *contender) int {
	return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.id, b.id))
}

// takeTurns chooses the messages of a claim, and charges their queues.
func (c *change) takeTurns(r request) (got claim, quietUntil int64) {
	moreToWake := c.wakeQueues()
	line := c.contenders(r)
	// unseen is the first of the queues that the claim leaves out. None may get a turn that comes after that one's.
	var unseen *contender
	if len(line) > r.messages {
		unseen, line = line[r.messages], line[:r.messages]
	}
	c.readFirstRows(line, r.messages/max(len(line), 1)+2)

	got.turns = make(map[int64]grantedTurn)
	var bytes int64
	lowest := c.turn
	hasRoom := func() bool { return len(got.rows) < r.messages && bytes < mostLoaded }
	for len(line) > 0 && hasRoom() && (unseen == nil || compareContenders(line[0], unseen) < 0) {
		next, number := line[0], max(line[0].turn, lowest)
		line = line[1:]
		for run := 0; run < r.run && hasRoom() && c.staysAwake(next); run++ {
			m := next.rows[next.taken]
			next.taken++
			got.rows = append(got.rows, m)
			got.turns[m.id] = c.charge(next.queue, number)
			bytes += m.size
		}
		if c.staysAwake(next) {
			i, _ := slices.BinarySearchFunc(line, next, compareContenders)
			line = slices.Insert(line, i, next)
		}
	}
	if len(line) > 0 || unseen != nil || moreToWake {
		return got, c.now
	}
	c.saveQueues()
	quietUntil = drained
	c.Query(`SELECT wakes FROM queues WHERE topic = $1 AND wakes BETWEEN 1 AND $2 ORDER BY wakes LIMIT 1`, c.id, blocked).One(&quietUntil)
	got.withholds = quietUntil <= blocked
	return got, quietUntil
}

// wakeQueues wakes some of those whose time has come, and reports whether there may be more. The latest go first, so that a key
// that waits for its rate is not kept waiting by a million whose hours have begun.
func (c *change) wakeQueues() (more bool) {
	c.saveQueues()
	woken := c.loadQueues(`topic = $1 AND wakes BETWEEN 1 AND $2 ORDER BY wakes DESC LIMIT $3`, c.id, c.now, wokenAtOnce)
	mornings := make(map[string][]*queue)
	for _, q := range woken {
		if q.zone != "" && c.policy.notBefore(q.zone, 0, q.wakes-1) == q.wakes {
			mornings[q.zone] = append(mornings[q.zone], q)
		}
		q.wakes = awake
	}
	for zone, queues := range mornings {
		var turn int64
		c.Query(`SELECT turn FROM zones WHERE topic = $1 AND zone = $2`, c.id, zone).One(&turn)
		turn = max(turn, c.turn)
		for _, q := range queues {
			turn += morningStep
			q.turn = max(q.turn, turn)
		}
		c.Exec(`UPDATE zones SET turn = $3 WHERE topic = $1 AND zone = $2`, c.id, zone, turn)
	}
	c.saveQueues()
	return len(woken) == wokenAtOnce
}

// contenders returns the queues that are first in line, and one more than could get a turn.
func (c *change) contenders(r request) (line []*contender) {
	for _, q := range c.loadQueues(`topic = $1 AND wakes = 0 AND main NOT IN each($2) ORDER BY turn, id LIMIT $3`, c.id, r.passedOver, r.messages+1) {
		line = append(line, &contender{queue: q})
	}
	return line
}

// readFirstRows reads up to n ready messages of each contender.
func (c *change) readFirstRows(contenders []*contender, n int) {
	if len(contenders) == 0 {
		return
	}
	ids, byID := make([]int64, len(contenders)), make(map[int64]*contender, len(contenders))
	for i, each := range contenders {
		ids[i], byID[each.id] = each.id, each
		each.rows, each.asked = nil, n
	}
	for _, r := range selectRows(c.Tx, `id IN (SELECT firsts.value FROM each($1) AS queues,
		ids(SELECT id FROM messages WHERE queue = queues.value AND queue <> 0 AND state = 1 ORDER BY due, id LIMIT $2) AS firsts)`, ids, n) {
		byID[r.queue].rows = append(byID[r.queue].rows, r)
	}
	for _, each := range contenders {
		slices.SortFunc(each.rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.id, b.id)) })
	}
}

// staysAwake reports whether a contender can give another message now. If not, it puts the queue to sleep.
func (c *change) staysAwake(next *contender) bool {
	if next.taken == next.asked {
		c.readFirstRows([]*contender{next}, 2*next.asked)
	}
	if next.taken >= len(next.rows) {
		next.wakes = drained
		return false
	}
	at := c.readyAt(next.queue, next.rows[next.taken].dueBy(c.now))
	if at > c.now {
		next.wakes = at
	}
	return at <= c.now
}

// grantedTurn is what a lane is told of a message's turn.
type grantedTurn struct {
	broker.Turn
	// hasRate is set if each send of the message needs a permit.
	hasRate bool
}

// charge records that a queue gives a message to a lane, in the turn with a number.
func (c *change) charge(q *queue, number int64) grantedTurn {
	key := q.main
	key.turn = max(key.turn, number) + int64(oneTurn/q.terms.Weight)
	q.turn = key.turn
	key.held++
	if q.terms.Rate > 0 {
		key.permits++
	}
	if key.held == key.waiting {
		c.turn += creep
	}
	turn := broker.Turn{Key: broker.KeyID(key.id), Number: number, IsProbe: key.strikes > 0, IsOrdered: q.terms.Ordered}
	return grantedTurn{turn, q.terms.Rate > 0}
}
