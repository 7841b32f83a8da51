package store

import (
	"context"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// A key that the target has turned away is held. When the hold ends, one of its messages goes as a probe. Each probe that
// fails doubles the hold, from firstHold to longestHold.
const (
	firstHold     = time.Second
	longestHold   = 5 * time.Minute
	longestReason = 600
)

func (s *source) HoldKey(ctx context.Context, d *broker.Delivery, hold broker.Hold) error {
	m, held := s.holdings.get(d)
	if !held {
		return nil // It is back in the topic, or soon will be.
	}
	s.holdings.recall(func(_ *broker.Delivery, other *holding) bool { return other.Key == m.Key })
	err := s.write(ctx, func(c *change) {
		for _, r := range c.stillHeld(s.holder, m.id) {
			c.strike(r, hold)
		}
	})
	s.holdings.settled(err, d)
	return err
}

// strike holds the key of a message that the target has turned away, and gives the message back.
func (c *change) strike(r row, hold broker.Hold) {
	c.loadQueuesOf([]row{r})
	q := c.queues[r.queue]
	if q == nil { // The topic's policy has changed.
		c.requeue([]row{r}, 0)
		return
	}
	key := q.main
	if key.strikes == 0 || c.now >= key.heldUntil { // Sends that fail together are one strike.
		key.strikes++
		if hold.IsGeneral {
			key.strikes = 1
		}
		key.heldUntil = max(key.heldUntil, c.now+min(firstHold<<min(key.strikes-1, 20), longestHold).Milliseconds())
		c.recall()
	}
	key.heldUntil = max(key.heldUntil, c.now+hold.RetryAfter.Milliseconds())
	if c.now >= key.pausedUntil {
		key.reason = report.Shorten(hold.Reason, longestReason)
	}
	// The target may deny only this message. So another is the next probe, unless that would break the key's order.
	var due int64
	if key.strikes > 1 && !q.terms.Ordered {
		due = c.now
	}
	c.requeue([]row{r}, due)
}

// endHolds is for the keys whose probes the target has confirmed.
func (c *change) endHolds(keys []int64) {
	c.loadQueuesByID(slices.Clone(keys))
	for _, id := range keys {
		if key := c.queues[id]; key != nil {
			key.strikes = 0
		}
	}
}

// postpone gives back a held message until a time. That of an ordered key keeps its place, and the key waits with it.
func (c *change) postpone(rows []row, until int64) {
	c.loadQueuesOf(rows)
	for _, r := range rows {
		due := until
		if q := c.queues[r.queue]; q != nil && q.terms.Ordered {
			q.main.heldUntil = max(q.main.heldUntil, until)
			due = 0
		}
		c.requeue([]row{r}, due)
	}
}

// endPostponement is for when the message that a key waits with may have gone, or may have other terms.
func (q *queue) endPostponement() {
	if q.strikes == 0 {
		q.heldUntil = 0
	}
}

// isStopped reports whether a key is paused or held.
func (q queueRow) isStopped(now int64) bool {
	return now < q.pausedUntil || q.strikes > 0 && now < q.heldUntil
}
