package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
)

// A cancellation is in force from the one write that stores it: each lane then drops the messages that it selects. A sweep
// removes those at its own pace, and deletes the cancellation when none is left.

const (
	// sweptAtOnce keeps each write of a sweep short.
	sweptAtOnce = 250
	// recallTime is how long a sweep waits for the lanes to give back what they hold.
	recallTime = 3 * time.Second
	// After abandonedAfter, a lane sweeps too, in case the command that began the sweep has gone.
	abandonedAfter = 5 * time.Minute
)

// cancellation is a row of the table cancellations.
type cancellation struct {
	driver.Selection
	// Field is the one that has the Key.
	Field string `json:"field,omitempty"`

	id        int64
	storedAt  time.Time
	keyField  lookup.Set
	condition *expr.Condition
}

var errNoKeys = errors.New("the scheduler has no per_key, so its messages have no keys")

func (s *source) newCancellation(selection driver.Selection) (x cancellation, err error) {
	x.Selection = selection
	if x.Key != nil && s.policy.PerKey == nil {
		return x, errNoKeys
	}
	if x.Key != nil {
		x.Field = s.policy.PerKey.Field
	}
	return x, x.compile()
}

func (x *cancellation) compile() error {
	var errField, errCondition error
	if x.Key != nil {
		x.keyField, errField = lookup.NewSet(x.Field)
	}
	if x.Where != "" {
		x.condition, errCondition = expr.CompileFilter(x.Where)
	}
	return cmp.Or(errField, errCondition)
}

func readCancellations(tx *database.Tx, topic int64) (all []cancellation) {
	var (
		id, age int64
		text    []byte
		errs    []error
	)
	tx.Query(`SELECT id, now_ms() - stored, selection FROM cancellations WHERE topic = $1`, topic).Each(func() {
		x := cancellation{id: id, storedAt: time.Now().Add(-time.Duration(age) * time.Millisecond)}
		errs = append(errs, json.Unmarshal(text, &x), x.compile())
		all = append(all, x)
	}, &id, &age, &text)
	tx.Fail(errors.Join(errs...))
	return all
}

// selects fails if the condition does. The message is then not selected.
func (x *cancellation) selects(id int64, m *broker.Message) (bool, error) {
	switch {
	case id > x.Through, x.Key != nil && keyOf(x.keyField, m) != shortKey(*x.Key):
		return false, nil
	case x.condition == nil:
		return true, nil
	default:
		return x.condition.Holds(&expr.Input{Message: *m})
	}
}

// cancellationOf returns nil if no cancellation selects a message. It needs the lock leasing.
func (s *source) cancellationOf(id int64, m *broker.Message) *cancellation {
	for i := range s.cancellations {
		if selected, _ := s.cancellations[i].selects(id, m); selected {
			return &s.cancellations[i]
		}
	}
	return nil
}

// dropCancelled removes those of the messages just claimed that are cancelled, and returns the others.
func (s *source) dropCancelled(ctx context.Context, claimed []loaded) ([]loaded, error) {
	dropped := make(map[int64][]int64)
	claimed = slices.DeleteFunc(claimed, func(m loaded) bool {
		x := s.cancellationOf(m.id, &m.Message)
		if x != nil {
			dropped[x.id] = append(dropped[x.id], m.id)
		}
		return x != nil
	})
	if len(dropped) == 0 {
		return claimed, nil
	}
	return claimed, s.write(ctx, func(c *change) {
		for id, messages := range dropped {
			c.cancel(id, c.stillHeld(s.holder, messages...))
		}
	})
}

// cancel removes messages, and returns how many the cancellation has removed in all.
func (c *change) cancel(id int64, rows []row) (removed int64) {
	c.removeCancelled(rows)
	c.Query(`UPDATE cancellations SET removed = removed + $2 WHERE id = $1 RETURNING removed`, id, len(rows)).One(&removed)
	return removed
}

func (c *change) removeCancelled(rows []row) {
	c.remove(rows, broker.Cancelled)
	for _, r := range rows {
		if q := c.queues[r.queue]; q != nil && q.terms.Ordered && q.messages > 0 {
			q.endPostponement()
			c.stir(q, c.now)
		}
	}
}

// selected yields the ids of the messages that a cancellation selects, a page at a time. It adds the others to unjudged.
func (s *source) selected(ctx context.Context, x *cancellation, unjudged *driver.Matches) iter.Seq2[[]int64, error] {
	return func(yield func([]int64, error) bool) {
		var after int64
		for more := true; more; {
			var page []loaded
			more = false
			err := s.topic.read(ctx, func(tx *database.Tx, t topicRow) {
				first, _ := t.idRange()
				rows := loadable(selectRows(tx, `id > $1 AND id <= $2 ORDER BY id LIMIT $3`, max(after, first), x.Through, sweptAtOnce))
				more = len(rows) > 0
				if more {
					after = rows[len(rows)-1].id
					page = load(tx, s.candidates(tx, t, x, rows))
				}
			})
			var ids []int64
			for _, m := range page {
				selected, errCondition := x.selects(m.id, &m.Message)
				if selected {
					ids = append(ids, m.id)
				} else if errCondition != nil {
					unjudged.Unjudged++
					unjudged.Failure = errCondition.Error()
				}
			}
			if !yield(ids, err) || err != nil {
				return
			}
		}
	}
}

// candidates leaves out the dead letters, and the rows that are known to be of another key. That saves reading their contents.
func (s *source) candidates(tx *database.Tx, t topicRow, x *cancellation, rows []row) []row {
	rows = slices.DeleteFunc(rows, func(r row) bool { return r.state == dead })
	if x.Key == nil || s.policy.PerKey == nil || x.Field != s.policy.PerKey.Field || t.policyHash != s.policy.hash || t.sortedTo != 0 {
		return rows
	}
	queues := s.queuesOfKey(tx, *x.Key)
	return slices.DeleteFunc(rows, func(r row) bool {
		return !slices.ContainsFunc(queues, func(q queueRow) bool { return q.id == r.queue })
	})
}

func (s *source) CountMatches(ctx context.Context, selection driver.Selection) (matches driver.Matches, _ error) {
	x, err := s.newCancellation(selection)
	if err != nil {
		return matches, err
	}
	err = s.topic.read(ctx, func(_ *database.Tx, t topicRow) { x.Through = t.lastID() })
	if err != nil {
		return matches, err
	}
	matches.Through = x.Through
	for ids, err := range s.selected(ctx, &x, &matches) {
		if err != nil {
			return matches, err
		}
		matches.Messages += int64(len(ids))
	}
	return matches, nil
}

func (s *source) Cancel(ctx context.Context, selection driver.Selection, progress func(int64)) (driver.Cancelled, error) {
	x, err := s.newCancellation(selection)
	if err != nil {
		return driver.Cancelled{}, err
	}
	err = s.topic.write(ctx, func(c *change) {
		c.recall()
		x.id = newHolder()
		x.Through = cmp.Or(selection.Through, c.lastID())
		text, _ := json.Marshal(x) // It has only texts and numbers.
		c.Exec(`INSERT INTO cancellations VALUES ($1, $2, $3, $4, 0)`, x.id, c.id, c.now, text)
	})
	if err != nil {
		return driver.Cancelled{}, err
	}
	progress(0)
	return s.sweep(ctx, x, progress)
}

// sweep leaves the cancellation in force if lanes still hold some of its messages.
func (s *source) sweep(ctx context.Context, x cancellation, progress func(int64)) (done driver.Cancelled, _ error) {
	var withLanes []int64
	remove := func(ids []int64, isLast bool) error {
		var (
			removed int64
			left    []int64
		)
		began := time.Now()
		err := s.topic.write(ctx, func(c *change) { removed, left = c.sweep(x.id, ids, isLast) })
		if err != nil {
			return err
		}
		withLanes = append(withLanes, left...)
		done = driver.Cancelled{Removed: max(done.Removed, removed), UnderWay: int64(len(withLanes))}
		progress(done.Removed)
		time.Sleep(time.Since(began)) // The lanes need the topic too.
		return nil
	}
	for ids, err := range s.selected(ctx, &x, new(driver.Matches)) {
		if err == nil && len(ids) > 0 {
			err = remove(ids, false)
		}
		if err != nil {
			return done, err
		}
	}
	for giveUpAt := time.Now().Add(recallTime); ; time.Sleep(touchPeriod) {
		ids := withLanes
		withLanes = nil
		if err := remove(ids, true); err != nil || len(withLanes) == 0 || time.Now().After(giveUpAt) {
			return done, err
		}
	}
}

// sweep removes messages, and returns the ids of those that it must leave to their lanes. If there are none, and these are
// the last, it ends the cancellation.
func (c *change) sweep(id int64, ids []int64, isLast bool) (removed int64, withLanes []int64) {
	c.takeBackLapsed(request{})
	var waiting []row
	for _, r := range rowsByID(c.Tx, ids...) {
		switch r.state {
		case held:
			withLanes = append(withLanes, r.id)
		case ready, behind:
			waiting = append(waiting, r)
		}
	}
	removed = c.cancel(id, waiting)
	if isLast && len(withLanes) == 0 {
		c.Exec(`DELETE FROM cancellations WHERE id = $1`, id)
		c.recall()
	}
	return removed, withLanes
}

// sweepAbandoned needs the lock leasing.
func (s *source) sweepAbandoned(ctx context.Context) {
	i := slices.IndexFunc(s.cancellations, func(x cancellation) bool { return time.Since(x.storedAt) > abandonedAfter })
	if i < 0 || !s.isSweeping.CompareAndSwap(false, true) {
		return
	}
	x := s.cancellations[i]
	s.cancellations[i].storedAt = time.Now() // If this sweep fails or leaves some, another follows after as long.
	s.background.Go(func() {
		defer s.isSweeping.Store(false)
		_, _ = s.sweep(ctx, x, func(int64) {})
	})
}
