package store

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// A lane has one lease for all the messages that it holds. When that lapses, the next lane to look gives them back.
const leaseLength = 10 * time.Second

// process is the high half of the ids of this process's leases.
var process = rand.Int64N(1<<31-1) + 1 //nolint:gosec // It need only differ from other processes'.

func newHolder() int64 { return process<<32 | rand.Int64N(1<<32) } //nolint:gosec // As above.

// request says what a lane wants.
type request struct {
	holder int64
	lease  time.Duration
	// holdsNothing lets the lane take a new lease if its old one has gone.
	holdsNothing bool
	// soleProcess means that no other process can have a lane now, so that their leases need not be waited out.
	soleProcess bool
	// If a call has failed, the topic may have messages under the lease that the lane does not hold. With recount set,
	// those that are not among holding are given back.
	recount bool
	holding []int64
	// messages is how many the lane wants, and followers how many of them may be behind another in their group.
	messages, followers int
	// run is the most messages that a queue gives in one turn. passedOver has the keys that are to give none.
	run        int
	passedOver []int64

	// recalls is the topic's, as the lane last heard. keys are those of the messages that it holds, and retries are
	// the ids of those that need a permit.
	recalls int64
	keys    []int64
	retries []int64
}

// claim is what a lane gets.
type claim struct {
	// leaseLost means that the lane holds nothing any more, and has got nothing.
	leaseLost bool
	// rows are as they were before the claim, and in the order in which to send them.
	rows []row
	// quietFor is how long the topic will have nothing more to give, unless its version changes.
	quietFor time.Duration
	// turns is indexed by the rows' ids. withholds is set if messages wait that have no turn yet. Both are zero unless the
	// topic's messages take turns.
	turns     map[int64]grantedTurn
	withholds bool
	news
}

// longestQuiet makes a lane look again now and then, in case a clock was changed.
const longestQuiet = 30 * time.Second

func (c *change) claim(r request) claim {
	firstLapse := c.takeBackLapsed(r)
	if !r.holdsNothing && !c.renew(r.holder, r.lease) {
		return claim{leaseLost: true}
	}
	if r.recount {
		c.requeue(slices.DeleteFunc(c.heldBy(r.holder), func(m row) bool { return slices.Contains(r.holding, m.id) }), 0)
	}
	c.promote()
	heard := c.newsFor(r)

	var (
		got        claim
		quietUntil int64
	)
	switch {
	case r.messages == 0 || c.sortedTo != 0:
		quietUntil = firstLapse
	case c.policy.takesTurns():
		got, quietUntil = c.takeTurns(r)
	default:
		got.rows, quietUntil = c.takeOldest(r)
	}
	got.news = heard
	got.quietFor = time.Duration(min(quietUntil, firstLapse)-c.now) * time.Millisecond
	if len(got.rows) == 0 {
		return got
	}
	c.Exec(`UPDATE messages SET state = $2, holder = $3 WHERE id IN each($1)`, idsOf(got.rows), held, r.holder)
	if permitted := slices.DeleteFunc(idsOf(got.rows), func(id int64) bool { return !got.turns[id].hasRate }); len(permitted) > 0 {
		c.Exec(`UPDATE messages SET permit = TRUE WHERE id IN each($1)`, permitted)
	}
	if r.holdsNothing {
		c.Exec(`INSERT INTO leases VALUES ($1, $2, $3) ON CONFLICT (holder) DO UPDATE SET expires = $3`, r.holder, c.id, c.now+r.lease.Milliseconds())
	}
	return got
}

// takeOldest chooses the messages of a claim, where they take no turns.
func (c *change) takeOldest(r request) (rows []row, quietUntil int64) {
	// The query reads past what is due, because the first of the others says how long to wait.
	next := selectRows(c.Tx, `topic = $1 AND state = $2 ORDER BY due, id LIMIT $3`, c.id, ready, r.messages)
	heads := loadable(c.dueOf(next))
	quietUntil = c.now
	switch {
	case len(heads) < len(next):
		quietUntil = next[len(heads)].due
	case len(next) < r.messages:
		quietUntil = math.MaxInt64
	}
	return loadable(slices.Concat(heads, c.followersOf(heads, min(r.followers, r.messages-len(heads))))), quietUntil
}

// dueOf returns the rows before the first that is not due.
func (c *change) dueOf(rows []row) []row {
	if early := slices.IndexFunc(rows, func(r row) bool { return !r.isDue(c.now) }); early >= 0 {
		return rows[:early]
	}
	return rows
}

// mostFollowedGroups bounds the queries of one claim. With more groups than that, their first messages keep a lane busy.
const mostFollowedGroups = 16

// followersOf returns up to n messages that come next in the groups of the heads. Without them a group would send only
// one message for each two commits.
func (c *change) followersOf(heads []row, n int) (followers []row) {
	var groups []int64
	for _, head := range heads {
		if head.group != 0 {
			groups = append(groups, head.group)
		}
	}
	if len(groups) == 0 || n == 0 {
		return nil
	}
	groups = c.Query(`SELECT value FROM each($1) AS groups
		WHERE (SELECT id FROM messages WHERE grp = groups.value AND grp <> 0 AND state = $2 ORDER BY id LIMIT 1) IS NOT NULL LIMIT $3`,
		groups, behind, min(n, mostFollowedGroups)).Integers()
	for _, group := range groups {
		rest := selectRows(c.Tx, `grp = $1 AND grp <> 0 AND state = $2 ORDER BY id LIMIT $3`, group, behind, n/len(groups))
		followers = append(followers, c.dueOf(rest)...)
	}
	return followers
}

// takeBackLapsed gives back the messages of other lanes whose leases have lapsed. It returns the time at which the next
// lease will lapse, unless it is renewed.
func (c *change) takeBackLapsed(r request) (firstLapse int64) {
	var (
		holder, expires int64
		lapsed          []int64
	)
	firstLapse = c.now + longestQuiet.Milliseconds()
	c.Query(`SELECT holder, expires FROM leases WHERE topic = $1 AND holder <> $2`, c.id, r.holder).Each(func() {
		if expires <= c.now || r.soleProcess && holder>>32 != process {
			lapsed = append(lapsed, holder)
		} else {
			firstLapse = min(firstLapse, expires)
		}
	}, &holder, &expires)
	for _, holder := range lapsed {
		c.Exec(`UPDATE messages SET lapses = lapses + 1 WHERE topic = $1 AND state = $2 AND holder = $3`, c.id, held, holder)
		c.release(holder)
	}
	return firstLapse
}

// renew reports whether the lease was still there to be renewed.
func (c *change) renew(holder int64, lease time.Duration) bool {
	return c.Query(`UPDATE leases SET expires = $2 WHERE holder = $1 RETURNING holder`, holder, c.now+lease.Milliseconds()).One(&holder)
}

// release ends a lease, and gives back its messages.
func (c *change) release(holder int64) {
	c.requeue(c.heldBy(holder), 0)
	c.Exec(`DELETE FROM leases WHERE holder = $1`, holder)
}

func (c *change) heldBy(holder int64) []row {
	return selectRows(c.Tx, `topic = $1 AND state = $2 AND holder = $3`, c.id, held, holder)
}

// ack removes the messages that have outcomes, unless they are dead or another lane's. It compares the whole id, because
// after a failover of the database a new message can have the row id of one that a lane still holds.
func (c *change) ack(holder int64, ids []int64, outcomes map[messageID]broker.State) {
	byOutcome := make(map[broker.State][]row)
	for _, r := range rowsByID(c.Tx, ids...) {
		outcome, acked := outcomes[r.messageID()]
		if acked && r.state != dead && (r.state != held || r.holder == holder) {
			byOutcome[outcome] = append(byOutcome[outcome], r)
		}
	}
	for outcome, rows := range byOutcome {
		c.remove(rows, outcome)
	}
}

// stillHeld returns those of the messages that are still under a lease.
func (c *change) stillHeld(holder int64, ids ...int64) []row {
	return slices.DeleteFunc(rowsByID(c.Tx, ids...), func(r row) bool { return r.holder != holder })
}
