package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// held is a message that was received and is not yet settled.
type held struct {
	*broker.Delivery

	serial    uint64
	notBefore time.Time // after a failure
	// turn is until when a rule holds it up, and booked the turn that it was given in its line.
	turn, booked time.Time
	failures     int
	// setbacks counts the failures that came while other messages succeeded, and strikes those of them
	// that could be this message's fault.
	setbacks, strikes int
	// successesSeen is the lane's count of successes when this message last failed.
	successesSeen uint64
	charged       bool // against the budget
	// uncharge takes back its latest charge under the rules, if there are any.
	uncharge func()
}

// ordered reports whether the message has a place in some order, which it would lose if it were given back.
func (m *held) ordered() bool { return m.OrderKey != "" || m.Partition != "" }

// hand keeps the held messages, and knows which may go next without breaking their order.
type hand struct {
	waiting []*held         // in the order received
	busy    map[string]bool // order keys with a message under way
	serial  uint64
	size    int // messages waiting, under way, or sent and not yet acknowledged
	bytes   int
}

func newHand() hand { return hand{busy: make(map[string]bool)} }

func (h *hand) add(d *broker.Delivery) {
	h.serial++
	h.waiting = append(h.waiting, &held{Delivery: d, serial: h.serial})
	h.size++
	h.bytes += len(d.Body)
}

// next returns up to n messages that are due and that have nothing ahead of them. Any leading part
// of the result may be taken.
func (h *hand) next(n int, due func(*held) bool) []*held {
	var (
		ready   []*held
		keys    = make(map[string]bool) // order keys met so far
		stalled = make(map[string]bool) // partitions with a message passed over
	)
	for _, m := range h.waiting {
		if len(ready) == n {
			break
		}
		behind := m.OrderKey != "" && (h.busy[m.OrderKey] || keys[m.OrderKey]) || stalled[m.Partition]
		if !behind && due(m) {
			ready = append(ready, m)
		} else if m.Partition != "" {
			stalled[m.Partition] = true
		}
		if m.OrderKey != "" {
			keys[m.OrderKey] = true
		}
	}
	return ready
}

// heads returns the messages that could each go alone: those of next that lead their partition.
func (h *hand) heads(due func(*held) bool) []*held {
	met := make(map[string]bool)
	return slices.DeleteFunc(h.next(len(h.waiting), due), func(m *held) bool {
		follows := met[m.Partition]
		met[m.Partition] = m.Partition != ""
		return follows
	})
}

// heldUp counts the messages that wait for their turn under a rule, or stand behind one that does.
func (h *hand) heldUp(now time.Time) (n int) {
	keys, partitions := make(map[string]bool), make(map[string]bool)
	for _, m := range h.waiting {
		if m.turn.After(now) || keys[m.OrderKey] || partitions[m.Partition] {
			keys[m.OrderKey], partitions[m.Partition] = m.OrderKey != "", m.Partition != ""
			n++
		}
	}
	return n
}

// take marks a waiting message as under way.
func (h *hand) take(m *held) {
	if i := h.position(m); i == 0 {
		h.waiting[0], h.waiting = nil, h.waiting[1:]
	} else {
		h.waiting = slices.Delete(h.waiting, i, i+1)
	}
	if m.OrderKey != "" {
		h.busy[m.OrderKey] = true
	}
}

// putBack returns a message that was under way to its old place.
func (h *hand) putBack(m *held) {
	h.waiting = slices.Insert(h.waiting, h.position(m), m)
	h.pass(m)
}

// pass lets the next message of m's group go.
func (h *hand) pass(m *held) { delete(h.busy, m.OrderKey) }

// drop forgets a settled message.
func (h *hand) drop(d *broker.Delivery) {
	h.size--
	h.bytes -= len(d.Body)
}

func (h *hand) position(m *held) int {
	i, _ := slices.BinarySearchFunc(h.waiting, m, func(a, b *held) int { return cmp.Compare(a.serial, b.serial) })
	return i
}
