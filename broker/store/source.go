package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

const (
	// longestReceive is how long Receive waits for a message.
	longestReceive = time.Second
	closeTimeout   = 3 * time.Second
)

// source is one lane's reader of a topic.
type source struct {
	topic        *topic
	maxBytes     int64
	divertTopics []string
	holder       int64
	lease        time.Duration
	holdings     holdings

	// leasing is held during a claim or a renewal, so that their results are recorded in order.
	leasing sync.Mutex
	// stopRenewing is nil until the first claim.
	stopRenewing context.CancelFunc

	// Receive need not ask the database before quietUntil, unless changed is closed.
	quietUntil time.Time
	changed    <-chan struct{}
}

var _ interface {
	broker.Source
	broker.Opener
	broker.Lender
	broker.Diverter
	broker.Replier
	broker.Redriver
	broker.DeadLetterStore
	broker.Searcher
} = (*source)(nil)

func newSource(t *topic, maxBytes int64, divertTopics []string) *source {
	return &source{
		topic: t, maxBytes: maxBytes, divertTopics: divertTopics, holder: newHolder(), lease: leaseLength,
		holdings: holdings{messages: make(map[*broker.Delivery]holding)},
	}
}

// Open stores max_bytes with the topic, where it binds everything that writes to it.
func (s *source) Open(ctx context.Context) error {
	return s.topic.write(ctx, func(c *change) { c.maxBytes = s.maxBytes })
}

func (s *source) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	for giveUpAt := time.Now().Add(longestReceive); s.awaitMessages(ctx, giveUpAt); {
		s.changed = s.topic.nextChange()
		deliveries, quietFor, err := s.take(ctx, n)
		s.quietUntil = time.Now().Add(quietFor)
		s.holdings.settled(err)
		if err != nil || len(deliveries) > 0 {
			return deliveries, err
		}
	}
	return nil, ctx.Err()
}

// awaitMessages waits until the topic may have messages to give, and reports whether that was before a time.
func (s *source) awaitMessages(ctx context.Context, giveUpAt time.Time) bool {
	_, unsure := s.holdings.state()
	switch {
	case time.Now().After(giveUpAt):
		return false
	case unsure || !time.Now().Before(s.quietUntil):
		return true
	case s.quietUntil.After(giveUpAt):
		return s.topic.await(ctx, s.changed, time.Until(giveUpAt))
	default:
		s.topic.await(ctx, s.changed, time.Until(s.quietUntil))
		return true
	}
}

func (s *source) claim(ctx context.Context, n int) (claim, error) {
	s.leasing.Lock()
	defer s.leasing.Unlock()
	if s.stopRenewing == nil {
		var renewing context.Context
		renewing, s.stopRenewing = context.WithCancel(context.Background())
		go s.keepRenewing(renewing)
	}
	r := request{holder: s.holder, lease: s.lease, messages: n, soleProcess: s.topic.store.file != ""}
	s.holdings.fill(&r)
	began := time.Now()
	var got claim
	if err := s.topic.write(ctx, func(c *change) { got = c.claim(r) }); err != nil {
		return claim{}, err
	}
	s.recordRenewal(began, !got.leaseLost)
	return got, nil
}

// take claims messages. It reads their contents outside that transaction, so that the topic is not locked meanwhile.
func (s *source) take(ctx context.Context, n int) (_ []*broker.Delivery, quietFor time.Duration, _ error) {
	got, err := s.claim(ctx, n)
	if err != nil || len(got.rows) == 0 {
		return nil, got.quietFor, err
	}
	db, err := s.topic.store.forReading(ctx)
	if err != nil {
		return nil, 0, err
	}
	var messages []loaded
	if err := db.Read(ctx, func(tx *database.Tx) { messages = load(tx, got.rows) }); err != nil {
		return nil, 0, err
	}
	return s.holdings.add(messages), got.quietFor, nil
}

func (s *source) keepRenewing(ctx context.Context) {
	ticker := time.NewTicker(s.lease / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.renew(ctx)
		}
	}
}

func (s *source) renew(ctx context.Context) {
	s.leasing.Lock()
	defer s.leasing.Unlock()
	if count, _ := s.holdings.state(); count == 0 {
		return
	}
	began := time.Now()
	var renewed bool
	// If this keeps failing, the lease lapses. The lane's other calls report the error.
	if err := s.topic.write(ctx, func(c *change) { renewed = c.renew(s.holder, s.lease) }); err == nil {
		s.recordRenewal(began, renewed)
	}
}

// recordRenewal trusts the lease for only most of its length, which leaves time for a send that has just begun.
func (s *source) recordRenewal(began time.Time, renewed bool) {
	if renewed {
		s.holdings.renewed(began.Add(s.lease * 4 / 5))
	} else {
		s.holdings.renewed(time.Time{})
	}
}

func (s *source) Expired(d *broker.Delivery) bool {
	_, held := s.holdings.get(d)
	return !held
}

// Ack tries until ctx ends, so that a database that restarts causes no duplicates. It also removes a message whose lease
// has lapsed, unless another lane has that by now.
func (s *source) Ack(ctx context.Context, deliveries []*broker.Delivery) []error {
	ids := make([]int64, len(deliveries))
	outcomes := make(map[messageID]broker.State, len(deliveries))
	for i, d := range deliveries {
		m, held := s.holdings.get(d)
		if !held {
			m.messageID = parseMessageID(d.ID)
		}
		ids[i] = m.id
		outcomes[m.messageID] = cmp.Or(d.Outcome, broker.Sent)
	}
	ack := func() (struct{}, error) {
		return struct{}{}, s.topic.write(ctx, func(c *change) { c.ack(s.holder, ids, outcomes) })
	}
	_, err := backoff.Retry(ctx, ack, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)))
	s.holdings.settled(err, deliveries...)
	return slices.Repeat([]error{err}, len(deliveries))
}

func (s *source) Defer(ctx context.Context, d *broker.Delivery, until time.Time) error {
	m, held := s.holdings.get(d)
	if !held {
		return nil // It is back in the topic, or soon will be.
	}
	followers, followerIDs := s.holdings.after(m)
	err := s.topic.write(ctx, func(c *change) {
		// The wait is measured here and added to the database's clock, which may differ from this one.
		c.requeue(c.stillHeld(s.holder, m.id), c.now+max(time.Until(until).Milliseconds(), 0)+1)
		c.requeue(c.stillHeld(s.holder, followerIDs...), 0)
	})
	s.holdings.settled(err, append(followers, d)...)
	return err
}

func (s *source) Reject(ctx context.Context, d *broker.Delivery, reason string) (where string, err error) {
	m, held := s.holdings.get(d)
	if !held {
		return "", broker.ErrExpired
	}
	answer := *cmp.Or(d.Answer, new(broker.Answer))
	var rows []row
	err = s.topic.write(ctx, func(c *change) {
		rows = c.stillHeld(s.holder, m.id)
		if len(rows) > 0 {
			c.move(rows, dead, c.now)
			c.Exec(`INSERT INTO letters VALUES ($1, $2, $3, $4)`, m.id, []byte(reason), answer.Body, answer.Refused)
		}
	})
	if err != nil {
		return "", err
	}
	s.holdings.settled(nil, d)
	if len(rows) == 0 {
		return "", broker.ErrExpired
	}
	return s.lettersPlace(), nil
}

func (s *source) Divert(ctx context.Context, d *broker.Delivery, topic, explanation string) error {
	_, err := sink{topic: s.topic.store.topic(topic), moves: true}.Send(ctx, letters.Dated(&d.Message, letters.DivertNotes(explanation)))
	return err
}

func (s *source) Reply(ctx context.Context, topic string, reply *broker.Message) error {
	_, err := sink{topic: s.topic.store.topic(topic)}.Send(ctx, reply)
	return err
}

func (s *source) Close() error {
	if s.stopRenewing == nil {
		return nil
	}
	s.stopRenewing()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return s.topic.write(ctx, func(c *change) { c.release(s.holder) })
}
