package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// While a lane holds messages, it keeps in touch with its topic. It renews its lease, reports the sends that have begun,
// asks for the permits of retries, and hears which messages it must no longer send. Each claim does all of that too.

const (
	touchPeriod = 100 * time.Millisecond
	// A lane looks for news after newsPeriod, and begins no send once its news is older than newsLife. So a pause or a
	// cancellation stops every lane within a second, even one that is cut off.
	newsPeriod = 300 * time.Millisecond
	newsLife   = 750 * time.Millisecond
	// retryLead, in milliseconds, is for how long a permit is kept for a retry that has asked for it.
	retryLead = 300
)

// news is what a lane hears with a claim.
type news struct {
	// recalls is the topic's. Unless it is new to the lane, stopped and cancellations are not read.
	recalls       int64
	stopped       map[broker.KeyID]bool
	cancellations []cancellation
	// permitted has the ids of the messages whose retries have got permits.
	permitted []int64
}

// recall makes each lane look for the messages that it must no longer send.
func (c *change) recall() { c.recalls++ }

func (c *change) newsFor(r request) news {
	n := news{recalls: c.recalls, permitted: c.permitRetries(r.holder, r.retries)}
	if c.recalls == r.recalls {
		return n
	}
	n.cancellations = readCancellations(c.Tx, c.id)
	n.stopped = make(map[broker.KeyID]bool)
	c.loadQueuesByID(slices.Clone(r.keys))
	for _, id := range r.keys {
		n.stopped[broker.KeyID(id)] = c.queues[id] != nil && c.queues[id].isStopped(c.now)
	}
	return n
}

// permitRetries returns the ids of the messages that get permits.
func (c *change) permitRetries(holder int64, ids []int64) (permitted []int64) {
	if len(ids) == 0 {
		return nil
	}
	lost := make(permitReports) // A lane asks only for a message whose permit it has used.
	for _, id := range ids {
		lost[id] = c.began
	}
	c.settlePermits(holder, lost)
	rows := c.stillHeld(holder, ids...)
	c.loadQueuesOf(rows)
	for _, r := range rows {
		if q := c.queues[r.queue]; q != nil && q.terms.Rate > 0 {
			key := q.main
			if at := key.permitAt(q.terms.Limit(), c.now); at > c.now {
				key.heldUntil = max(key.heldUntil, at+retryLead) // Otherwise the key's other messages could take every permit.
				continue
			}
			key.permits++
			c.Exec(`UPDATE messages SET permit = TRUE WHERE id = $1`, r.id)
		}
		permitted = append(permitted, r.id)
	}
	return permitted
}

// permitReports has when the send of each message began, by its id. The time is zero for a permit that was not used.
type permitReports map[int64]time.Time

// settlePermits passes over a report that has been made before.
func (c *change) settlePermits(holder int64, reports permitReports) {
	if len(reports) == 0 {
		return
	}
	var (
		rows []row
		r    row
	)
	c.Query(`UPDATE messages SET permit = FALSE WHERE id IN each($1) AND holder = $2 AND permit RETURNING id, queue`,
		slices.Collect(maps.Keys(reports)), holder).Each(func() { rows = append(rows, r) }, &r.id, &r.queue)
	c.loadQueuesOf(rows)
	slices.SortFunc(rows, func(a, b row) int { return reports[a.id].Compare(reports[b.id]) })
	for _, r := range rows {
		switch q, began := c.queues[r.queue], reports[r.id]; {
		case q == nil:
		case began.IsZero():
			q.main.permits--
			c.stir(q, c.now)
		default:
			q.main.spend(q.terms, c.now-c.began.Sub(began).Milliseconds())
		}
	}
}

// write first reports on the permits, and on the turn that the lane has reached. A report that is lost only makes its permit
// count for longer.
func (s *source) write(ctx context.Context, apply func(*change)) error {
	return s.topic.write(ctx, func(c *change) {
		reports, turn := s.holdings.takeReports()
		c.turn = max(c.turn, turn-1) // One less lets a key that returns win a tie.
		c.settlePermits(s.holder, reports)
		apply(c)
	})
}

func (s *source) keepInTouch(ctx context.Context) {
	ticker := time.NewTicker(touchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.touch(ctx)
		}
	}
}

// touch writes only if it has to. If it keeps failing, the lease lapses. The lane's other calls report the error.
func (s *source) touch(ctx context.Context) {
	s.leasing.Lock()
	defer s.leasing.Unlock()
	s.sweepAbandoned(ctx)
	state := s.holdings.state()
	mustWrite := state.hasReports || time.Since(s.renewedAt) > s.lease/5
	switch {
	case state.count == 0:
	case mustWrite || time.Since(state.heardAt) > newsPeriod && s.hasNews(ctx):
		_, _ = s.exchange(ctx, 0)
	}
}

// hasNews asks without a write. It counts as hearing if there is none.
func (s *source) hasNews(ctx context.Context) (has bool) {
	began := time.Now()
	err := s.topic.read(ctx, func(_ *database.Tx, t topicRow) { has = t.recalls != s.recalls })
	if err == nil && !has {
		s.holdings.heard(began, nil)
	}
	return has
}

// exchange claims up to n messages, and takes in the news. It needs the lock leasing.
func (s *source) exchange(ctx context.Context, n int) (claim, error) {
	r := request{holder: s.holder, lease: s.lease, messages: n, run: s.run, recalls: s.recalls, soleProcess: s.topic.store.file != ""}
	s.holdings.fill(&r)
	began := time.Now()
	var got claim
	if err := s.write(ctx, func(c *change) { got = c.claim(r) }); err != nil {
		s.holdings.settled(err)
		return claim{}, err
	}
	s.renewedAt = began
	if got.leaseLost {
		s.holdings.renewed(time.Time{})
		return got, nil
	}
	s.holdings.renewed(began.Add(s.lease * 4 / 5)) // The rest leaves time for a send that has just begun.
	if got.recalls != s.recalls {
		s.recalls, s.cancellations = got.recalls, got.cancellations
		s.holdings.recall(func(d *broker.Delivery, m *holding) bool {
			return got.stopped[m.Key] || s.cancellationOf(m.id, &d.Message) != nil
		})
	}
	s.holdings.heard(began, got.permitted)
	return got, nil
}

func (s *source) Permits(d *broker.Delivery) bool { return s.holdings.permits(d) }

func (s *source) Began(d *broker.Delivery) { s.holdings.began(d) }

func (s *source) Withholds() bool { return s.withholds.Load() }

func (s *source) PassOver(keys []broker.KeyID) {
	if s.holdings.passOver(keys) {
		s.topic.nudge()
	}
}
