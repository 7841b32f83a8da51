package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

var errNotSorted = errors.New("the buffer is not yet sorted by this per_key: try again once `bufferbridge status` shows that the scheduler is prepared")

// isStoppedSQL is the condition of the index queues_stopped.
const isStoppedSQL = `topic = $1 AND (strikes > 0 OR paused_until > 0)`

func (s *source) PauseKey(ctx context.Context, key string, pause driver.KeyPause) error {
	return s.changeKey(ctx, key, func(c *change, main *queue) {
		until := blocked
		if !pause.Until.IsZero() {
			until = c.now + time.Until(pause.Until).Milliseconds()
		}
		if until >= main.pausedUntil || pause.Shorten {
			main.pausedUntil, main.reason = until, report.Shorten(pause.Reason, longestReason)
			c.recall()
		}
	})
}

func (s *source) ResumeKey(ctx context.Context, key string) error {
	return s.changeKey(ctx, key, func(_ *change, main *queue) {
		main.pausedUntil, main.heldUntil, main.strikes = 0, 0, 0
	})
}

// changeKey then wakes the key's queues, if the change lets them go sooner.
func (s *source) changeKey(ctx context.Context, key string, apply func(*change, *queue)) error {
	if s.policy.PerKey == nil {
		return errNoKeys
	}
	var refusal error
	err := s.topic.write(ctx, func(c *change) {
		if c.policy.PerKey == nil {
			refusal = errNotSorted
			return
		}
		main := c.queuesAt(place{key: shortKey(key)})[0]
		apply(c, main)
		for _, q := range append(c.loadQueues(`main = $1 AND main <> id`, main.id), main) {
			if q.messages > 0 {
				c.stir(q, c.now)
			}
		}
	})
	if err != nil {
		return err
	}
	return refusal
}

// queuesOfKey returns the main queue first, or none.
func (s *source) queuesOfKey(tx *database.Tx, key string) []queueRow {
	queues := selectQueues(tx, `hash = $1`, s.policy.hashOfPlace(s.topic.name, place{key: shortKey(key)}))
	if len(queues) == 0 {
		return nil
	}
	return append(queues, selectQueues(tx, `main = $1 AND main <> id`, queues[0].id)...)
}

// readKeys calls queries if the topic's queues are by the scheduler's per_key.
func (s *source) readKeys(ctx context.Context, queries func(*database.Tx, topicRow)) error {
	if s.policy.PerKey == nil {
		return errNoKeys
	}
	return s.topic.read(ctx, func(tx *database.Tx, t topicRow) {
		if t.policyHash == 0 || t.sortedTo != 0 {
			tx.Fail(errNotSorted)
		}
		queries(tx, t)
	})
}

func (s *source) Key(ctx context.Context, key string) (driver.KeyStanding, error) {
	standing := driver.KeyStanding{Key: key}
	err := s.readKeys(ctx, func(tx *database.Tx, t topicRow) { standing = s.standingOfKey(tx, t, key) })
	return standing, err
}

// ListKeys reads every queue's row, and so takes a few seconds for a million keys.
func (s *source) ListKeys(ctx context.Context, n int) (list driver.KeyList, err error) {
	err = s.readKeys(ctx, func(tx *database.Tx, t topicRow) {
		standings := func(mains []queueRow) []driver.KeyStanding {
			all := []driver.KeyStanding{}
			for _, main := range mains {
				all = append(all, s.standingOfKey(tx, t, main.key))
			}
			return all
		}
		tx.Query(`SELECT count(*) FROM queues WHERE topic = $1 AND wakes < $2 AND waiting > 0`, t.id, unused).One(&list.Keys)
		list.Held = standings(selectQueues(tx, isStoppedSQL+` AND (paused_until > $2 OR strikes > 0 AND waiting > 0) ORDER BY waiting DESC, id LIMIT $3`, t.id, t.now, n))
		list.Largest = standings(selectQueues(tx, `topic = $1 AND wakes < $2 AND waiting > 0 ORDER BY waiting DESC, id LIMIT $3`, t.id, unused, n))
		list.Oldest = standings(selectQueues(tx, `id IN (SELECT main FROM (
			SELECT main, (SELECT due FROM messages WHERE queue = queues.id AND queue <> 0 AND state = 1 ORDER BY due LIMIT 1) AS due
			FROM queues WHERE topic = $1 AND wakes < $2) AS firsts WHERE due IS NOT NULL GROUP BY main ORDER BY min(due), main LIMIT $3)`, t.id, drained, n))
		slices.SortStableFunc(list.Oldest, func(a, b driver.KeyStanding) int { return a.Oldest.Compare(b.Oldest) })
	})
	return list, err
}

func (s *source) standingOfKey(tx *database.Tx, t topicRow, key string) driver.KeyStanding {
	queues := s.queuesOfKey(tx, key)
	if len(queues) == 0 {
		return driver.KeyStanding{Key: key}
	}
	main := &queue{queueRow: queues[0], terms: s.policy.PerKey.For(key)}
	main.main = main
	standing := driver.KeyStanding{Key: key, Waiting: main.waiting, IsFull: main.isFull(0)}
	oldest, next := blocked, blocked
	for _, q := range queues {
		var due int64
		if tx.Query(`SELECT due FROM messages WHERE queue = $1 AND queue <> 0 AND state = 1 ORDER BY due LIMIT 1`, q.id).One(&due) {
			oldest = min(oldest, due, firstStored(tx, q, main.strikes > 1))
			next = min(next, s.policy.notBefore(q.zone, max(due, main.heldUntil), t.now))
		}
	}
	if oldest <= t.now {
		standing.Oldest = timeOf(oldest)
	}
	until := blocked
	switch {
	case t.now < main.pausedUntil:
		standing.State, standing.Reason, until = driver.KeyPaused, main.reason, main.pausedUntil
	case main.strikes > 0 && main.waiting > 0:
		standing.State, standing.Reason, until = driver.KeyHeld, main.reason, max(main.heldUntil, t.now)
	case next == blocked:
	case next > t.now+time.Second.Milliseconds():
		standing.State, standing.Reason, until = driver.KeyNotDue, "its next message waits for its time or its hours", next
	case main.isAtMaxInFlight():
		standing.State, standing.Reason = driver.KeyLimited, "it has as many messages under way as it may"
	case main.terms.Rate > 0 && main.permitAt(main.terms.Limit(), t.now) > t.now:
		standing.State, standing.Reason = driver.KeyLimited, "it is at its rate"
	}
	if until < blocked {
		standing.Until = timeOf(until)
	}
	return standing
}

// firstStored returns when the oldest of a queue's due messages was stored, if its probes may have moved that back.
func firstStored(tx *database.Tx, q queueRow, wasProbed bool) int64 {
	stored := blocked
	if wasProbed {
		tx.Query(`SELECT stored FROM messages WHERE id = (
			SELECT min(id + 0) FROM messages WHERE queue = $1 AND queue <> 0 AND state = 1 AND due <= now_ms())`, q.id).One(&stored)
	}
	return stored
}

// isFull reports whether a key has no room for a message, after so many others.
func (q *queue) isFull(others int64) bool {
	return q.terms.MaxWaiting > 0 && q.main.waiting+others >= q.terms.MaxWaiting
}

const (
	// forecastKeys is how many of the largest keys a forecast goes by.
	forecastKeys = 50
	// mostStopped bounds a reading of the keys that are paused or held.
	mostStopped = 10_000
)

// measureKeys names no key. Its cost does not grow with the number of keys or messages.
func measureKeys(tx *database.Tx, t topicRow, perKey *config.PerKey) *backlog.Keys {
	k := &backlog.Keys{Zones: make(map[string]int64)}
	var latest int64
	for _, key := range selectQueues(tx, isStoppedSQL+` LIMIT $2`, t.id, mostStopped) {
		switch {
		case t.now < key.pausedUntil:
			k.Paused.Add(key.waiting)
		case key.strikes > 0 && key.waiting > 0:
			k.Held.Add(key.waiting)
			if key.heldUntil > latest {
				latest, k.HeldFor = key.heldUntil, key.reason
			}
		}
	}
	for _, key := range selectQueues(tx, `topic = $1 AND waiting > 1 ORDER BY waiting DESC LIMIT $2`, t.id, forecastKeys) {
		if key.key == "" && perKey != nil {
			k.Keyless = key.waiting
		}
		if terms := perKey.For(key.key); t.now >= key.pausedUntil && key.strikes == 0 {
			k.Largest = append(k.Largest, backlog.KeyLoad{Messages: key.waiting, Rate: terms.Rate, Weight: terms.Weight})
		}
	}
	var (
		zone    string
		waiting int64
	)
	tx.Query(`SELECT zone, waiting FROM zones WHERE topic = $1 AND waiting > 0`, t.id).Each(func() { k.Zones[zone] = waiting }, &zone, &waiting)
	return k
}
