package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// sink adds messages to a topic, for a lane or for the ingress.
type sink struct {
	topic *topic
	// firstMaxBytes, unless 0, limits a new topic until its scheduler's source has been opened.
	firstMaxBytes int64
	// moves is set if the messages come from the same store.
	moves bool
}

var _ interface {
	broker.BatchSink
	broker.Opener
	driver.Inbox
} = sink{}

func (s sink) Open(ctx context.Context) error {
	return s.topic.write(ctx, func(c *change) {
		if c.serial == 0 {
			c.maxBytes = cmp.Or(s.firstMaxBytes, c.maxBytes)
		}
	})
}

func (s sink) Send(ctx context.Context, m *broker.Message) (string, error) {
	receipt := s.SendBatch(ctx, []*broker.Message{m})[0]
	return receipt.ID, receipt.Err
}

func (s sink) SendBatch(ctx context.Context, messages []*broker.Message) []broker.Receipt {
	var (
		receipts = make([]broker.Receipt, len(messages))
		entries  []entry
		indexes  []int
	)
	for i, m := range messages {
		e, err := newEntry(s.topic.name, driver.Offer{Message: *m, DedupKey: forwardedKey(m)})
		receipts[i].Err = err
		if err == nil {
			entries = append(entries, e)
			indexes = append(indexes, i)
		}
	}
	var added []broker.Receipt
	err := s.topic.add(ctx, entries, func(c *change) { added = c.addWhatFits(entries, s.moves) })
	for n, i := range indexes {
		receipts[i].Err = err
		if err == nil {
			receipts[i] = added[n]
		}
		if receipts[i].Err != nil && !errors.Is(receipts[i].Err, broker.ErrRefused) {
			receipts[i].Err = fmt.Errorf("%w: %w", broker.ErrUnavailable, receipts[i].Err)
		}
	}
	return receipts
}

// forwardedKey returns the dedup key of a message that a lane sends. A diverted message may be sent back to the topic
// that it came from, and be diverted again. So its key has its id in the buffer too, which is new each time.
func forwardedKey(m *broker.Message) string {
	dedupID, _ := m.Header(broker.DedupIDHeader)
	if _, diverted := m.Header(broker.RuleHeader); diverted && len(dedupID) > 0 {
		return string(dedupID) + m.ID
	}
	return string(dedupID)
}

func (s sink) Accept(ctx context.Context, offers []driver.Offer) (_ []driver.Acceptance, err error) {
	entries := make([]entry, len(offers))
	for i, offer := range offers {
		entries[i], err = newEntry(s.topic.name, offer)
		if err != nil {
			return nil, err
		}
	}
	var (
		accepted []driver.Acceptance
		refusal  error
	)
	err = s.topic.add(ctx, entries, func(c *change) { accepted, refusal = c.addAll(entries) })
	switch {
	case errors.Is(err, database.ErrDiskFull):
		return nil, fmt.Errorf("%w: %w", driver.ErrFull, err)
	case err != nil:
		return nil, err
	default:
		return accepted, refusal
	}
}

func (s sink) Lookup(ctx context.Context, id string) (driver.Standing, error) {
	var standing driver.Standing
	err := s.topic.read(ctx, func(tx *database.Tx, t topicRow) { standing = standingOf(tx, t, parseMessageID(id).id) })
	return known(standing, id, err)
}

func (s sink) Cancel(ctx context.Context, id string) (driver.Standing, error) {
	var standing driver.Standing
	err := s.topic.write(ctx, func(c *change) {
		rowID := parseMessageID(id).id
		standing = standingOf(c.Tx, c.topicRow, rowID)
		if standing.ID == id && (standing.State == broker.Waiting || standing.State == broker.Deferred) {
			c.removeCancelled(rowsByID(c.Tx, rowID))
			standing = standingOf(c.Tx, c.topicRow, rowID)
		}
	})
	if err != nil {
		return driver.Standing{}, err
	}
	return known(standing, id, nil)
}

func known(standing driver.Standing, id string, err error) (driver.Standing, error) {
	if err == nil && (standing.ID != id || id == "") {
		return driver.Standing{}, driver.ErrNoSuchMessage
	}
	return standing, err
}

// standingOf returns the zero value for an id that the topic does not know.
func standingOf(tx *database.Tx, t topicRow, id int64) driver.Standing {
	if id>>serialBits != t.id {
		return driver.Standing{}
	}
	// A message's row is read before its outcome, so that one that leaves meanwhile is not missed.
	if rows := rowsByID(tx, id); len(rows) > 0 {
		standing := rows[0].standing(t.now)
		if standing.State == broker.Dead {
			standing.Reason = readLetters(tx, rows)[id].reason
		}
		return standing
	}
	var (
		stored, ended int64
		outcome       string
	)
	if !tx.Query(`SELECT stored, outcome, ended FROM outcomes WHERE id = $1`, id).One(&stored, &outcome, &ended) {
		return driver.Standing{}
	}
	return driver.Standing{ID: messageID{stored, id}.String(), State: broker.State(outcome), AcceptedAt: timeOf(stored), EndedAt: timeOf(ended)}
}

func (r row) standing(now int64) driver.Standing {
	standing := driver.Standing{ID: r.messageID().String(), State: broker.Waiting, AcceptedAt: timeOf(r.stored)}
	switch {
	case r.state == held:
		standing.State = broker.Sending
	case r.state == dead:
		standing.State = broker.Dead
		standing.EndedAt = timeOf(r.due)
	case !r.isDue(now):
		standing.State = broker.Deferred
		standing.NotBefore = timeOf(r.due)
	}
	return standing
}

func timeOf(milliseconds int64) time.Time { return time.UnixMilli(milliseconds).UTC() }
