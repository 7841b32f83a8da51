package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// A dead letter stays in its topic, with the id that it had.

// lettersPerPage keeps each read short. A long one would make SQLite's write-ahead log grow.
const lettersPerPage = 500

func (s *source) lettersPlace() string { return "the dead letters of " + s.topic.name }

// letterNotes is a row of the table letters.
type letterNotes struct {
	reason string
	answer broker.Answer
}

func readLetters(tx *database.Tx, rows []row) map[int64]letterNotes {
	var (
		notes  = make(map[int64]letterNotes, len(rows))
		id     int64
		reason []byte
		answer broker.Answer
	)
	tx.Query(`SELECT id, reason, answer, refused FROM letters WHERE id IN each($1)`, idsOf(rows)).
		Each(func() { notes[id] = letterNotes{string(reason), answer} }, &id, &reason, &answer.Body, &answer.Refused)
	return notes
}

type letter struct {
	row row
	broker.DeadLetter
}

// pages yields the dead letters that there were when it began, oldest first. It reads only those of a choice's time, and
// leaves its other conditions to the caller.
func (s *source) pages(ctx context.Context, choice broker.Choice) iter.Seq2[[]letter, error] {
	return func(yield func([]letter, error) bool) {
		var (
			began int64
			last  = row{due: max(choice.Since.UnixMilli(), 0)}
		)
		for more := true; more; {
			var page []letter
			more = false
			err := s.topic.read(ctx, func(tx *database.Tx, t topicRow) {
				began = cmp.Or(began, t.now)
				if !choice.Until.IsZero() {
					began = min(began, choice.Until.UnixMilli())
				}
				rows := loadable(selectRows(tx, `topic = $1 AND state = $2 AND (due, id) > ($3, $4) AND due <= $5 ORDER BY due, id LIMIT $6`,
					t.id, dead, last.due, last.id, began, lettersPerPage))
				more = len(rows) > 0
				if more {
					last = rows[len(rows)-1]
					page = s.loadLetters(tx, rows)
				}
			})
			if !yield(page, err) || err != nil {
				return
			}
		}
	}
}

func (s *source) loadLetters(tx *database.Tx, rows []row) (page []letter) {
	notes := readLetters(tx, rows)
	for _, m := range load(tx, rows) {
		note := notes[m.id]
		l := broker.DeadLetter{Message: m.Message, Unfit: m.damage != nil, At: timeOf(m.due), Reason: note.reason, Topic: s.topic.name}
		if note.answer.Refused || len(note.answer.Body) > 0 {
			l.Answer = &note.answer
		}
		page = append(page, letter{m.row, l})
	}
	return page
}

func (s *source) ReadDeadLetters(ctx context.Context, visit func(*broker.DeadLetter)) (broker.Coverage, error) {
	return broker.Coverage{}, s.ReadDeadLettersAround(ctx, broker.Choice{}, visit)
}

func (s *source) ReadDeadLettersAround(ctx context.Context, choice broker.Choice, visit func(*broker.DeadLetter)) error {
	for page, err := range s.pages(ctx, choice) {
		if err != nil {
			return err
		}
		for i := range page {
			visit(&page[i].DeadLetter)
		}
	}
	return nil
}

// PrepareRedrive has nothing to do, since a redrive sees every letter.
func (*source) PrepareRedrive(context.Context) error { return nil }

func (s *source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) error {
	return s.TakeDeadLetters(ctx, broker.Taking{Count: n}, report)
}

func (s *source) TakeDeadLetters(ctx context.Context, what broker.Taking, report func(broker.Redriven)) error {
	var (
		progress     broker.Redriven
		taken, unfit int64
		limit        = cmp.Or(what.Count, math.MaxInt64)
	)
	if what.Choice == (broker.Choice{}) {
		if err := s.topic.read(ctx, func(_ *database.Tx, t topicRow) { progress.Total = min(t.dead, limit) }); err != nil {
			return err
		}
	}
	report(progress)
	for page, err := range s.pages(ctx, what.Choice) {
		if err != nil || taken == limit {
			return err
		}
		page = slices.DeleteFunc(page, func(l letter) bool { return !what.Choice.Includes(&l.DeadLetter) })
		chosen := len(page)
		page = slices.DeleteFunc(page, func(l letter) bool { return l.Unfit && !what.Discard })
		unfit += int64(chosen - len(page))

		n, err := s.takeLetters(ctx, page[:min(int64(len(page)), limit-taken)], what.Discard)
		if err != nil {
			return err
		}
		taken += n
		if what.Discard {
			progress.Discarded = taken
		} else {
			progress.Moved = taken
		}
		if unfit > 0 {
			progress.Note = fmt.Sprintf("%d stay among the dead letters, since they were damaged in the store", unfit)
		}
		report(progress)
	}
	return nil
}

// takeLetters returns how many of the letters were still there to take.
func (s *source) takeLetters(ctx context.Context, page []letter, discard bool) (int64, error) {
	if len(page) == 0 {
		return 0, nil
	}
	var (
		ids      []int64
		read     = make(map[int64]loaded)
		contents = make(map[int64][]byte)
	)
	for _, l := range page {
		ids = append(ids, l.row.id)
		read[l.row.id] = loaded{row: l.row, Message: l.Message}
		if !discard {
			contents[l.row.id] = encode(revived(ctx, &l.DeadLetter))
		}
	}
	var rows []row
	err := s.topic.write(ctx, func(c *change) {
		rows = slices.DeleteFunc(rowsByID(c.Tx, ids...), func(r row) bool { return r != read[r.id].row })
		c.Exec(`DELETE FROM letters WHERE id IN each($1)`, idsOf(rows))
		if discard {
			c.remove(rows, broker.Discarded)
			return
		}
		letters := make([]loaded, len(rows))
		for i, r := range rows {
			letters[i] = read[r.id]
		}
		rows = c.sort(letters)
		for i, r := range rows {
			rows[i].size = int64(len(contents[r.id])) + rowOverhead
			c.bytes += rows[i].size - r.size
			c.Exec(`UPDATE contents SET content = $2 WHERE id = $1`, r.id, contents[r.id])
			c.Exec(`UPDATE messages SET size = $2 WHERE id = $1`, r.id, rows[i].size)
		}
		c.requeue(rows, c.now)
	})
	if err != nil {
		return 0, err
	}
	return int64(len(rows)), nil
}

// revived returns the message that a letter goes back as.
func revived(ctx context.Context, l *broker.DeadLetter) *broker.Message {
	m := l.Stamped()
	if l.Answer != nil && l.Answer.Refused {
		m = l.Renewed()
	}
	broker.CallRedriveHook(ctx, m)
	return m
}
