package store

import (
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// mostFollowers bounds how many of a lane's messages can be waiting for another of their group. Without it, one group that
// is stuck could fill the lane.
const mostFollowers = 256

// holdings are the messages that a lane holds, as far as the lane knows. It is safe for concurrent use.
type holdings struct {
	mu        sync.Mutex
	messages  map[*broker.Delivery]holding
	followers int
	// sureUntil is when another lane may take the messages, unless the lease is renewed.
	sureUntil time.Time
	// unsure means that the topic may have other messages under the lease.
	unsure bool
}

type holding struct {
	messageID
	group    int64
	follower bool
}

// lock first forgets all the messages if the lease may have lapsed. That is final even if a renewal then succeeds, so
// that the lane never sends a message after it has given up an earlier one of its group.
func (h *holdings) lock() {
	h.mu.Lock()
	if len(h.messages) > 0 && time.Now().After(h.sureUntil) {
		clear(h.messages)
		h.followers = 0
		h.unsure = true
	}
}

// fill completes a request with what the lane holds.
func (h *holdings) fill(r *request) {
	h.lock()
	defer h.mu.Unlock()
	r.holdsNothing = len(h.messages) == 0
	r.followers = (mostFollowers - h.followers) / 2 // The other half is for the groups that come later.
	r.recount = h.unsure
	h.unsure = false
	if r.recount {
		for _, m := range h.messages {
			r.holding = append(r.holding, m.id)
		}
	}
}

// renewed records that the lease lasts until a time. The zero time says that it is lost.
func (h *holdings) renewed(until time.Time) {
	h.lock()
	defer h.mu.Unlock()
	h.sureUntil = until
}

// add returns a delivery for each message that was just claimed.
func (h *holdings) add(claimed []loaded) []*broker.Delivery {
	h.lock()
	defer h.mu.Unlock()
	deliveries := make([]*broker.Delivery, len(claimed))
	for i, m := range claimed {
		deliveries[i] = &broker.Delivery{Message: m.Message, Attempt: m.lapses + 1, KeepsPlace: true, Defect: m.damage}
		h.messages[deliveries[i]] = holding{messageID: m.messageID(), group: m.group, follower: m.state == behind}
		if m.state == behind {
			h.followers++
		}
	}
	return deliveries
}

func (h *holdings) get(d *broker.Delivery) (m holding, ok bool) {
	h.lock()
	defer h.mu.Unlock()
	m, ok = h.messages[d]
	return m, ok
}

// after returns the messages that follow one in its group, with their ids.
func (h *holdings) after(first holding) (deliveries []*broker.Delivery, ids []int64) {
	if first.group == 0 {
		return nil, nil
	}
	h.lock()
	defer h.mu.Unlock()
	for d, m := range h.messages {
		if m.follower && m.group == first.group && m.id > first.id {
			deliveries = append(deliveries, d)
			ids = append(ids, m.id)
		}
	}
	return deliveries, ids
}

// settled forgets messages after a call that was to take them from the lease. If it has failed, they may still be there.
func (h *holdings) settled(err error, deliveries ...*broker.Delivery) {
	h.lock()
	defer h.mu.Unlock()
	h.unsure = h.unsure || err != nil
	for _, d := range deliveries {
		if h.messages[d].follower {
			h.followers--
		}
		delete(h.messages, d)
	}
}

func (h *holdings) state() (count int, unsure bool) {
	h.lock()
	defer h.mu.Unlock()
	return len(h.messages), h.unsure
}
