package forward

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// queue tracks the messages in flight: those that were received and are not settled yet. It knows which may be sent
// next without breaking their order. Each message is in one of three states:
//
//   - waiting: it is in the waiting list. add and putBack put it there.
//   - active: a call is sending, diverting, dead-lettering or deferring it. This lasts from activate until finish
//     or putBack. Meanwhile no other message of its order is picked, unless this one was set aside.
//   - awaiting its ack: it only counts towards size and bytes, until forget.
type queue struct {
	// waiting is in the order of the messages' turns, and otherwise in that in which they were received.
	waiting []*heldMessage
	// failed has the waiting and active messages that have evidence.
	failed map[*heldMessage]bool
	// active counts the active messages of each order.
	active map[string]int
	// batching is set if several messages of one order may be sent together, in one batch.
	batching   bool
	lastSerial uint64
	// size and bytes count the messages in all three states, and the bytes of their bodies.
	size, bytes int
	// stuck counts the messages that could not be dead-lettered, and are waiting for another attempt.
	stuck int

	// heldUp counts the waiting messages that cannot use a token. Among them, heldByFailures have failed or are behind one
	// that has, and unpartitionedBlocked wait for a blocked part and have no partition. See countHeldUp.
	heldUp, heldByFailures, unpartitionedBlocked int
	// lastHeldUntil is the latest heldUntil that any message was given. After it, no rule holds up a message.
	lastHeldUntil time.Time
}

func newQueue(batching bool) *queue {
	return &queue{failed: make(map[*heldMessage]bool), active: make(map[string]int), batching: batching}
}

// add puts a message that was just received into the waiting list.
func (q *queue) add(m *heldMessage) {
	q.lastSerial++
	m.serial = q.lastSerial
	if last := len(q.waiting) - 1; last < 0 || q.waiting[last].Turn.Number <= m.Turn.Number {
		q.waiting = append(q.waiting, m)
	} else {
		q.waiting = slices.Insert(q.waiting, q.position(m), m)
	}
	q.size++
	q.bytes += len(m.Body)
}

// next returns up to n waiting messages that are eligible, and that would overtake no message of their order or their
// partition. The caller may activate any prefix of the result.
func (q *queue) next(n int, eligible func(*heldMessage) bool) []*heldMessage {
	var ready []*heldMessage
	// No more messages may be picked from these.
	closedOrders := make(map[string]bool)
	closedPartitions := make(map[string]bool)
	for _, m := range q.waiting {
		if len(ready) == n {
			break
		}
		if closedPartitions[m.gaplessPartition()] {
			continue
		}
		order := m.Order()
		orderIsFree := order == "" || (q.active[order] == 0 && !closedOrders[order])
		picked := orderIsFree && eligible(m)
		if picked {
			ready = append(ready, m)
		} else if m.gaplessPartition() != "" {
			closedPartitions[m.gaplessPartition()] = true
		}
		if order != "" && (!picked || !q.batching) {
			closedOrders[order] = true
		}
	}
	return ready
}

// heads returns the messages of which any one could be sent alone. They are those that next would return, and that
// come first in their partition and in their order.
func (q *queue) heads(eligible func(*heldMessage) bool) []*heldMessage {
	seen := newSequenceSet()
	return slices.DeleteFunc(q.next(len(q.waiting), eligible), func(m *heldMessage) bool {
		follows := seen.contains(m)
		seen.add(m)
		return follows
	})
}

// delayed yields each waiting message for which mustWait is true, and each that is behind such a message in its order
// or its partition. The second value is the message that causes the wait, which may be the same message.
func (q *queue) delayed(mustWait func(*heldMessage) bool) iter.Seq2[*heldMessage, *heldMessage] {
	return func(yield func(m, cause *heldMessage) bool) {
		causeByOrder := make(map[string]*heldMessage)
		causeByPartition := make(map[string]*heldMessage)
		for _, m := range q.waiting {
			cause := cmp.Or(causeByPartition[m.gaplessPartition()], causeByOrder[m.Order()])
			if cause == nil && mustWait(m) {
				cause = m
			}
			if cause == nil {
				continue
			}
			if m.Order() != "" {
				causeByOrder[m.Order()] = cause
			}
			if m.gaplessPartition() != "" {
				causeByPartition[m.gaplessPartition()] = cause
			}
			if !yield(m, cause) {
				return
			}
		}
	}
}

// countHeldUp counts the waiting messages that cannot use a token. Such a message waits for a rule, for a retry or for
// a blocked part of the target, or is behind a message that does.
func (q *queue) countHeldUp(troubled map[*part]bool, now time.Time) {
	q.heldUp = 0
	q.heldByFailures = 0
	q.unpartitionedBlocked = 0
	if len(troubled) == 0 && len(q.failed) == 0 && !q.lastHeldUntil.After(now) {
		return
	}
	for p := range troubled {
		p.held = 0
	}
	mustWait := func(m *heldMessage) bool { return m.heldUntil.After(now) || m.part.blocked() || m.evidence != nil }
	for m, cause := range q.delayed(mustWait) {
		if m == cause {
			cause.behind = 0
		} else {
			cause.behind++
		}
		switch {
		case cause.part.blocked():
			q.heldUp++
			cause.part.held++
			if m.Partition == "" {
				q.unpartitionedBlocked++
			}
		case cause.heldUntil.After(now):
			q.heldUp++
		case !cause.part.failing: // Otherwise it is a probe, or waits to be one.
			q.heldUp++
			q.heldByFailures++
		}
	}
}

// holdUp leaves a message in the waiting list, and keeps it from being sent before until.
func (q *queue) holdUp(m *heldMessage, until time.Time) {
	m.heldUntil = until
	q.lastHeldUntil = window.Later(q.lastHeldUntil, until)
	q.heldUp++
}

// ready returns how many waiting messages could use a token.
func (q *queue) ready() int { return len(q.waiting) - q.heldUp }

// letPass lets the other orders of a partition go past a message that has failed, and past the rest of its order. They
// may be the only messages that can show whose fault it is. The price is that a stop meanwhile may repeat them.
func (q *queue) letPass(m *heldMessage) {
	if m.GapsKept || m.Partition == "" {
		return
	}
	m.passable = true
	for _, later := range q.waiting[q.position(m):] {
		later.passable = later.passable || (m.Order() != "" && later.Order() == m.Order())
	}
}

// nextOfOrder returns the first waiting message that comes after m in its order, or nil.
func (q *queue) nextOfOrder(m *heldMessage) *heldMessage {
	if m.Order() == "" {
		return nil
	}
	for _, later := range q.waiting[q.position(m):] {
		if later != m && later.Order() == m.Order() {
			return later
		}
	}
	return nil
}

// activate takes messages out of the waiting list, and makes them active. They must be given in the order of that list.
func (q *queue) activate(messages ...*heldMessage) {
	for _, m := range messages {
		m.holdsOrder = m.Order() != ""
		if m.holdsOrder {
			q.active[m.Order()]++
		}
	}
	q.setAside(messages...)
}

// setAside is like activate, but lets the next messages of their orders be picked meanwhile.
func (q *queue) setAside(messages ...*heldMessage) {
	// The messages are usually near the front of a long list. So the gaps are closed by moving the few messages ahead
	// of them towards the back, and then cutting off the front.
	from := q.position(messages[len(messages)-1])
	to := from
	for ; from >= 0; from-- {
		last := len(messages) - 1
		if last >= 0 && q.waiting[from] == messages[last] {
			messages = messages[:last]
		} else {
			q.waiting[to] = q.waiting[from]
			to--
		}
	}
	clear(q.waiting[:to+1])
	q.waiting = q.waiting[to+1:]
}

// deactivate ends a message's active state, so that the next message of its order may be picked.
func (q *queue) deactivate(m *heldMessage) {
	switch order := m.Order(); {
	case !m.holdsOrder:
	case q.active[order] > 1:
		q.active[order]--
	default:
		delete(q.active, order)
	}
	m.holdsOrder = false
}

// putBack returns an active message to its old place in the waiting list.
func (q *queue) putBack(m *heldMessage) {
	q.waiting = slices.Insert(q.waiting, q.position(m), m)
	q.deactivate(m)
}

// forget stops counting a message that is settled.
func (q *queue) forget(d *broker.Delivery) {
	q.size--
	q.bytes -= len(d.Body)
}

// finish deactivates a message that will not be sent again.
func (q *queue) finish(m *heldMessage) {
	q.deactivate(m)
	q.setStuck(m, false)
	delete(q.failed, m)
}

// remove finishes and forgets an active message that needs no ack, because it was dead-lettered or given back.
func (q *queue) remove(m *heldMessage) {
	q.finish(m)
	q.forget(m.Delivery)
}

func (q *queue) setStuck(m *heldMessage, stuck bool) {
	switch {
	case stuck && !m.stuck:
		q.stuck++
	case !stuck && m.stuck:
		q.stuck--
	}
	m.stuck = stuck
}

// position returns the index that a message has, or would have, in the waiting list.
func (q *queue) position(m *heldMessage) int {
	i, _ := slices.BinarySearchFunc(q.waiting, m, func(a, b *heldMessage) int {
		return cmp.Or(cmp.Compare(a.Turn.Number, b.Turn.Number), cmp.Compare(a.serial, b.serial))
	})
	return i
}

// sequenceSet is a set of partitions and orders. It serves to find the messages that are behind certain others.
type sequenceSet struct {
	partitions, orders map[string]bool
}

func newSequenceSet() sequenceSet {
	return sequenceSet{partitions: make(map[string]bool), orders: make(map[string]bool)}
}

// add adds the partition and the order of a message, where it has them.
func (s sequenceSet) add(m *heldMessage) {
	if m.gaplessPartition() != "" {
		s.partitions[m.gaplessPartition()] = true
	}
	s.addOrder(m)
}

func (s sequenceSet) addOrder(m *heldMessage) {
	if m.Order() != "" {
		s.orders[m.Order()] = true
	}
}

// contains reports whether the set has the partition or the order of a message.
func (s sequenceSet) contains(m *heldMessage) bool {
	return s.partitions[m.gaplessPartition()] || s.orders[m.Order()]
}
