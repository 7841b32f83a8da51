package forward

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// heldMessage is one message in flight: the lane has received it, and has not settled it yet.
type heldMessage struct {
	*broker.Delivery

	// serial numbers the messages in the order in which they were received.
	serial uint64
	// part is the part of the target that the message goes to.
	part *part
	// defect is why the message must be dead-lettered. It comes with the delivery, or is found later.
	defect error
	// givenUp is set if the defect is that its sends have failed. Unlike other defects, that one can pass.
	givenUp bool
	// stuck is set if the last attempt to dead-letter the message failed.
	stuck bool
	// mayHaveArrived is set once a send has failed in a way that does not rule out that the target took the message.
	mayHaveArrived bool

	// deadline is when it becomes too old to send, or zero. expired is set once the lane has begun to settle it for that.
	deadline time.Time
	expired  bool

	// failures counts its failed sends, and failed attempts to dead-letter it or give it back.
	failures int
	// retryAt is when its back-off ends, after a failed attempt to dead-letter it or give it back.
	retryAt time.Time
	// evidence is nil until a send has failed.
	evidence *evidence
	// behind counts the messages that wait behind it since it failed. See countHeldUp.
	behind int
	// passable is set if the other orders of its partition may go past it, even though that leaves a gap. See letPass.
	passable bool
	// hurried is set if its last attempt must not wait, because too much would wait with it.
	hurried bool

	// heldUntil is the time until which a rule holds the message up.
	heldUntil time.Time
	// slot is the time that postpone reserved for it among the messages of its key. It is zero if there is none.
	slot time.Time
	// refundRules takes back its latest charge under the rules. It is nil if there are no rules.
	refundRules func()

	// charged is set once the message counts against the portion.
	charged bool
}

// ordered reports whether the message belongs to an order or to a partition.
func (m *heldMessage) ordered() bool { return m.Order() != "" || m.Partition != "" }

// gaplessPartition returns the partition whose sends must begin in order, or "" if there is none.
func (m *heldMessage) gaplessPartition() string {
	if m.GapsKept || m.passable {
		return ""
	}
	return m.Partition
}

// pinned reports whether the message must wait in the lane. Giving it back would lose its place in its order, and its
// source cannot move it aside.
func (m *heldMessage) pinned() bool { return m.ordered() && !m.Movable }

// inFlight tracks the messages that were received and are not settled yet. It knows which of them may be sent next
// without breaking their order. Each message is in one of three states:
//
//   - waiting: it is in the waiting list. add and putBack put it there.
//   - active: a call is sending, diverting, dead-lettering or deferring it. This lasts from activate until finish
//     or putBack. Meanwhile no other message of its order is picked, unless this one has expired.
//   - awaiting its ack: it only counts towards size and bytes, until forget.
type inFlight struct {
	// waiting is in the order in which the messages were received.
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
}

func newInFlight(batching bool) inFlight {
	return inFlight{failed: make(map[*heldMessage]bool), active: make(map[string]int), batching: batching}
}

// add puts a message that was just received at the end of the waiting list.
func (f *inFlight) add(d *broker.Delivery, p *part) {
	f.lastSerial++
	f.waiting = append(f.waiting, &heldMessage{Delivery: d, part: p, defect: d.Defect, serial: f.lastSerial})
	f.size++
	f.bytes += len(d.Body)
}

// next returns up to n waiting messages that are eligible, and that would overtake no message of their order or their
// partition. The caller may activate any prefix of the result.
func (f *inFlight) next(n int, eligible func(*heldMessage) bool) []*heldMessage {
	var ready []*heldMessage
	// No more messages may be picked from these.
	closedOrders := make(map[string]bool)
	closedPartitions := make(map[string]bool)
	for _, m := range f.waiting {
		if len(ready) == n {
			break
		}
		if closedPartitions[m.gaplessPartition()] {
			continue
		}
		order := m.Order()
		orderIsFree := order == "" || (f.active[order] == 0 && !closedOrders[order])
		picked := orderIsFree && eligible(m)
		if picked {
			ready = append(ready, m)
		} else if m.gaplessPartition() != "" {
			closedPartitions[m.gaplessPartition()] = true
		}
		if order != "" && (!picked || !f.batching) {
			closedOrders[order] = true
		}
	}
	return ready
}

// heads returns the messages of which any one could be sent alone. They are those that next would return, and that
// come first in their partition and in their order.
func (f *inFlight) heads(eligible func(*heldMessage) bool) []*heldMessage {
	seen := newSequenceSet()
	return slices.DeleteFunc(f.next(len(f.waiting), eligible), func(m *heldMessage) bool {
		follows := seen.contains(m)
		seen.add(m)
		return follows
	})
}

// heldUp yields each waiting message for which mustWait is true, and each that is behind such a message in its order
// or its partition. The second value is the message that causes the wait, which may be the same message.
func (f *inFlight) heldUp(mustWait func(*heldMessage) bool) iter.Seq2[*heldMessage, *heldMessage] {
	return func(yield func(m, cause *heldMessage) bool) {
		causeByOrder := make(map[string]*heldMessage)
		causeByPartition := make(map[string]*heldMessage)
		for _, m := range f.waiting {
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

// letPass lets the other orders of a partition go past a message that has failed, and past the rest of its order. They
// may be the only messages that can show whose fault it is. The price is that a stop meanwhile may repeat them.
func (f *inFlight) letPass(m *heldMessage) {
	if m.GapsKept || m.Partition == "" {
		return
	}
	m.passable = true
	for _, later := range f.waiting[f.position(m):] {
		later.passable = later.passable || (m.Order() != "" && later.Order() == m.Order())
	}
}

// nextOfOrder returns the first waiting message that comes after m in its order, or nil.
func (f *inFlight) nextOfOrder(m *heldMessage) *heldMessage {
	if m.Order() == "" {
		return nil
	}
	for _, later := range f.waiting[f.position(m):] {
		if later != m && later.Order() == m.Order() {
			return later
		}
	}
	return nil
}

// activate takes messages out of the waiting list, and makes them active. They must be given in the order of that list.
func (f *inFlight) activate(messages ...*heldMessage) {
	for _, m := range messages {
		if order := m.Order(); order != "" && !m.expired {
			f.active[order]++
		}
	}
	// The messages are usually near the front of a long list. So the gaps are closed by moving the few messages ahead
	// of them towards the back, and then cutting off the front.
	from := f.position(messages[len(messages)-1])
	to := from
	for ; from >= 0; from-- {
		last := len(messages) - 1
		if last >= 0 && f.waiting[from] == messages[last] {
			messages = messages[:last]
		} else {
			f.waiting[to] = f.waiting[from]
			to--
		}
	}
	clear(f.waiting[:to+1])
	f.waiting = f.waiting[to+1:]
}

// deactivate ends a message's active state, so that the next message of its order may be picked.
func (f *inFlight) deactivate(m *heldMessage) {
	switch order := m.Order(); {
	case m.expired:
	case f.active[order] > 1:
		f.active[order]--
	default:
		delete(f.active, order)
	}
}

// putBack returns an active message to its old place in the waiting list.
func (f *inFlight) putBack(m *heldMessage) {
	f.waiting = slices.Insert(f.waiting, f.position(m), m)
	f.deactivate(m)
}

// forget stops counting a message that is settled.
func (f *inFlight) forget(d *broker.Delivery) {
	f.size--
	f.bytes -= len(d.Body)
}

// finish deactivates a message that will not be sent again.
func (f *inFlight) finish(m *heldMessage) {
	f.deactivate(m)
	delete(f.failed, m)
}

// remove finishes and forgets an active message that needs no ack, because it was dead-lettered or given back.
func (f *inFlight) remove(m *heldMessage) {
	f.finish(m)
	f.forget(m.Delivery)
}

// position returns the index that a message has, or would have, in the waiting list.
func (f *inFlight) position(m *heldMessage) int {
	i, _ := slices.BinarySearchFunc(f.waiting, m, func(a, b *heldMessage) int { return cmp.Compare(a.serial, b.serial) })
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
