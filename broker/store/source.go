package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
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
	policy       policy
	// run is how many messages a key gives in one turn, so that they can fill a batch.
	run                   int
	holder                int64
	lease                 time.Duration
	holdings              holdings
	withholds, isSweeping atomic.Bool

	// leasing is held during an exchange with the topic, so that the results are recorded in order. It guards the fields below.
	leasing   sync.Mutex
	renewedAt time.Time
	// recalls is the topic's as last heard, and cancellations are those that were in force then.
	recalls       int64
	cancellations []cancellation
	// stop ends the background work. It is nil until the first claim.
	stop       context.CancelFunc
	background sync.WaitGroup

	// Receive need not ask the database before quietUntil, unless changed is closed.
	quietUntil time.Time
	changed    <-chan struct{}
}

var _ interface {
	broker.Source
	broker.Opener
	broker.Lender
	broker.Sharer
	driver.Steerer
	broker.Diverter
	broker.Replier
	broker.Redriver
	broker.DeadLetterStore
	broker.Searcher
} = (*source)(nil)

func newSource(t *topic, maxBytes int64, divertTopics []string, p policy) *source {
	return &source{
		topic: t, maxBytes: maxBytes, divertTopics: divertTopics, policy: p, run: 1, holder: newHolder(), lease: leaseLength,
		holdings: holdings{messages: make(map[*broker.Delivery]*holding), reports: make(permitReports)},
	}
}

// Open stores max_bytes and the policy with the topic, where they bind everything that writes to it. It returns once the
// backlog is sorted by the policy.
func (s *source) Open(ctx context.Context) error {
	var (
		isSorted bool
		serial   int64
	)
	err := s.topic.write(ctx, func(c *change) {
		c.maxBytes = s.maxBytes
		c.adopt(s.policy)
		isSorted, serial = c.sortedTo == 0, c.serial
	})
	for err == nil && !isSorted {
		err = s.topic.write(ctx, func(c *change) {
			isSorted = c.sortSome(sortedAtOnce + c.serial - serial) // It must gain on what is added meanwhile.
			serial = c.serial
		})
	}
	return err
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
	switch {
	case time.Now().After(giveUpAt):
		return false
	case s.holdings.state().wantsClaim || !time.Now().Before(s.quietUntil):
		return true
	case s.quietUntil.After(giveUpAt):
		return s.topic.await(ctx, s.changed, time.Until(giveUpAt))
	default:
		s.topic.await(ctx, s.changed, time.Until(s.quietUntil))
		return true
	}
}

// take claims messages. It reads their contents outside that transaction, so that the topic is not locked meanwhile.
func (s *source) take(ctx context.Context, n int) (_ []*broker.Delivery, quietFor time.Duration, _ error) {
	s.leasing.Lock()
	defer s.leasing.Unlock()
	if s.stop == nil {
		var untilClosed context.Context
		untilClosed, s.stop = context.WithCancel(context.Background())
		s.background.Go(func() { s.keepInTouch(untilClosed) })
	}
	got, err := s.exchange(ctx, n)
	s.withholds.Store(got.withholds)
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
	messages, err = s.dropCancelled(ctx, messages)
	if err != nil {
		return nil, 0, err
	}
	return s.holdings.add(messages, got.turns), got.quietFor, nil
}

func (s *source) Expired(d *broker.Delivery) bool {
	m, held := s.holdings.get(d)
	return !held || m.isRecalled
}

// Ack tries until ctx ends, so that a database that restarts causes no duplicates. It also removes a message whose lease
// has lapsed, unless another lane has that by now.
func (s *source) Ack(ctx context.Context, deliveries []*broker.Delivery) []error {
	ids := make([]int64, len(deliveries))
	outcomes := make(map[messageID]broker.State, len(deliveries))
	var probed []int64
	s.holdings.returnPermits(deliveries...)
	for i, d := range deliveries {
		m, held := s.holdings.get(d)
		if !held {
			m.messageID = parseMessageID(d.ID)
		}
		ids[i] = m.id
		outcomes[m.messageID] = cmp.Or(d.Outcome, broker.Sent)
		if d.Turn.IsProbe && outcomes[m.messageID] == broker.Sent {
			probed = append(probed, int64(d.Turn.Key))
		}
	}
	ack := func() (struct{}, error) {
		return struct{}{}, s.write(ctx, func(c *change) {
			c.endHolds(probed)
			c.ack(s.holder, ids, outcomes)
		})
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
	s.holdings.returnPermits(d)
	followers, followerIDs := s.holdings.after(m)
	err := s.write(ctx, func(c *change) {
		if m.isRecalled {
			c.requeue(c.stillHeld(s.holder, m.id), 0)
		} else {
			// The wait is measured here and added to the database's clock, which may differ from this one.
			c.postpone(c.stillHeld(s.holder, m.id), c.now+max(time.Until(until).Milliseconds(), 0)+1)
		}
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
	s.holdings.returnPermits(d)
	answer := *cmp.Or(d.Answer, new(broker.Answer))
	var rows []row
	err = s.write(ctx, func(c *change) {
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
	if s.stop == nil {
		return nil
	}
	s.stop()
	defer s.background.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return s.write(ctx, func(c *change) { c.release(s.holder) })
}
