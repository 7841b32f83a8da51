package store

import (
	"slices"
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
	messages  map[*broker.Delivery]*holding
	followers int
	// sureUntil is when another lane may take the messages, unless the lease is renewed.
	sureUntil time.Time
	// unsure means that the topic may have other messages under the lease.
	unsure bool
	// heardAt is when the lane last knew of all that it must not send.
	heardAt time.Time

	// reports are those that have not been made yet. turn is the highest that the lane has reached.
	reports permitReports
	turn    int64
	// wantsPermits is set if a retry has asked for a permit since the last request.
	wantsPermits bool
	passedOver   []broker.KeyID
	// wantsMore is set if a key is no longer passed over since the last claim.
	wantsMore bool
}

type holding struct {
	messageID
	grantedTurn
	group    int64
	follower bool
	// isSpent is set while the message has no permit, and wantsPermit once a retry has asked for one.
	isSpent, wantsPermit bool
	// isRecalled is set if the message must go back to the topic, unless its send has begun.
	isRecalled bool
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
	for _, m := range h.messages {
		if r.recount {
			r.holding = append(r.holding, m.id)
		}
		if m.Key != 0 {
			r.keys = append(r.keys, int64(m.Key))
		}
		if m.wantsPermit {
			r.retries = append(r.retries, m.id)
		}
	}
	r.passedOver = []int64{}
	for _, key := range h.passedOver {
		r.passedOver = append(r.passedOver, int64(key))
	}
	h.unsure, h.wantsPermits = false, false
	h.wantsMore = h.wantsMore && r.messages == 0
}

// renewed records that the lease lasts until a time. The zero time says that it is lost.
func (h *holdings) renewed(until time.Time) {
	h.lock()
	defer h.mu.Unlock()
	h.sureUntil = until
}

// heard records that the lane has had the news up to a time, and which retries have got permits.
func (h *holdings) heard(at time.Time, permitted []int64) {
	h.lock()
	defer h.mu.Unlock()
	h.heardAt = at
	if len(permitted) == 0 {
		return
	}
	for _, m := range h.messages {
		if m.wantsPermit && slices.Contains(permitted, m.id) {
			m.isSpent, m.wantsPermit = false, false
		}
	}
}

// add returns a delivery for each message that was just claimed.
func (h *holdings) add(claimed []loaded, turns map[int64]grantedTurn) []*broker.Delivery {
	h.lock()
	defer h.mu.Unlock()
	deliveries := make([]*broker.Delivery, len(claimed))
	for i, m := range claimed {
		deliveries[i] = &broker.Delivery{Message: m.Message, Attempt: m.lapses + 1, KeepsPlace: true, Defect: m.damage, Turn: turns[m.id].Turn}
		h.messages[deliveries[i]] = &holding{messageID: m.messageID(), grantedTurn: turns[m.id], group: m.group, follower: m.state == behind}
		if m.state == behind {
			h.followers++
		}
	}
	return deliveries
}

func (h *holdings) get(d *broker.Delivery) (_ holding, ok bool) {
	h.lock()
	defer h.mu.Unlock()
	if m := h.messages[d]; m != nil {
		return *m, true
	}
	return holding{}, false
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
		m := h.messages[d]
		if m == nil {
			continue
		}
		if m.follower {
			h.followers--
		}
		if !m.isRecalled { // It has had its turn, even if it was not sent.
			h.turn = max(h.turn, m.Number)
		}
		delete(h.messages, d)
	}
}

// recall marks the messages that must go back.
func (h *holdings) recall(mustGoBack func(*broker.Delivery, *holding) bool) {
	h.lock()
	defer h.mu.Unlock()
	for d, m := range h.messages {
		m.isRecalled = m.isRecalled || mustGoBack(d, m)
	}
}

// permits is true for a message that is no longer the lane's, so that the lane comes to give it back.
func (h *holdings) permits(d *broker.Delivery) bool {
	h.lock()
	defer h.mu.Unlock()
	m := h.messages[d]
	switch {
	case m == nil || m.isRecalled:
		return true
	case m.isSpent:
		m.wantsPermit, h.wantsPermits = true, true
		return false
	default:
		return time.Since(h.heardAt) < newsLife
	}
}

func (h *holdings) began(d *broker.Delivery) {
	h.lock()
	defer h.mu.Unlock()
	m := h.messages[d]
	if m == nil {
		return
	}
	h.turn = max(h.turn, m.Number)
	h.report(m, time.Now())
}

// returnPermits is for messages that leave the lane. One that was not sent uses none of its key's rate.
func (h *holdings) returnPermits(deliveries ...*broker.Delivery) {
	h.lock()
	defer h.mu.Unlock()
	for _, d := range deliveries {
		if m := h.messages[d]; m != nil {
			h.report(m, time.Time{})
		}
	}
}

// report needs the lock.
func (h *holdings) report(m *holding, began time.Time) {
	if m.hasRate && !m.isSpent {
		m.isSpent = true
		h.reports[m.id] = began
	}
}

func (h *holdings) takeReports() (reports permitReports, turn int64) {
	h.lock()
	defer h.mu.Unlock()
	reports, h.reports = h.reports, make(permitReports)
	return reports, h.turn
}

// passOver reports whether a key that was passed over no longer is.
func (h *holdings) passOver(keys []broker.KeyID) (wantsMore bool) {
	h.lock()
	defer h.mu.Unlock()
	wantsMore = slices.ContainsFunc(h.passedOver, func(key broker.KeyID) bool { return !slices.Contains(keys, key) })
	h.passedOver = keys
	h.wantsMore = h.wantsMore || wantsMore
	return wantsMore
}

// holdingsState says what the holdings need of the topic.
type holdingsState struct {
	count   int
	heardAt time.Time
	// wantsClaim is set if a claim is needed even though the topic has not changed.
	wantsClaim, hasReports bool
}

func (h *holdings) state() holdingsState {
	h.lock()
	defer h.mu.Unlock()
	return holdingsState{count: len(h.messages), heardAt: h.heardAt, wantsClaim: h.unsure || h.wantsMore, hasReports: len(h.reports) > 0 || h.wantsPermits}
}
