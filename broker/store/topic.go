package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

const (
	// writeTimeout bounds one transaction. It allows for a wait until a frozen process has lost its lock.
	writeTimeout = 10 * time.Second
	// One commit takes no more adds once it has this many messages or bytes. A longer one would hold up the lanes'
	// renewals, and could pass the disk's last room.
	messagesPerCommit = 4000
	bytesPerCommit    = 8 << 20
)

// topic is one queue in a store. It is safe for concurrent use.
type topic struct {
	store *store
	name  string

	mu      sync.Mutex
	queued  []*operation
	writing bool
	// changed is closed and replaced when the version changes.
	changed chan struct{}
	version int64

	// These belong to the goroutine that is writing. tidied is the topic's row after the last tidy, and policy is that of the
	// last change.
	tidied topicRow
	policy policy
}

// operation is a call of write.
type operation struct {
	ctx   context.Context
	apply func(*change)
	// adds are the messages that it may add.
	adds []entry
	done chan error
}

// write applies an operation, and returns once that is on disk. The operations that come during one commit share the
// next, so the syncs do not limit how many there can be.
//
// After an error the operation may have been applied, or may still be running. So the caller must not read what it sets.
func (t *topic) write(ctx context.Context, apply func(*change)) error { return t.add(ctx, nil, apply) }

// add is write for an operation that adds messages. Other operations may overtake it.
func (t *topic) add(ctx context.Context, entries []entry, apply func(*change)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	op := &operation{ctx: ctx, apply: apply, adds: entries, done: make(chan error, 1)}
	t.mu.Lock()
	t.queued = append(t.queued, op)
	if !t.writing {
		t.writing = true
		go t.writeQueued()
	}
	t.mu.Unlock()

	select {
	case err := <-op.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *topic) writeQueued() {
	for ops := t.takeQueued(); len(ops) > 0; ops = t.takeQueued() {
		err := t.commit(ops)
		for _, op := range ops {
			op.done <- err
		}
	}
}

// takeQueued returns the next operations whose callers still wait. If there are none, it ends the writing.
func (t *topic) takeQueued() (taken []*operation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var (
		left            []*operation
		messages, bytes int64
	)
	for _, op := range t.queued {
		switch {
		case op.ctx.Err() != nil:
		case len(op.adds) > 0 && (messages >= messagesPerCommit || bytes >= bytesPerCommit):
			left = append(left, op)
		default:
			taken = append(taken, op)
			for _, e := range op.adds {
				messages++
				bytes += e.size()
			}
		}
	}
	t.queued = left
	t.writing = len(taken) > 0
	return taken
}

func (t *topic) commit(ops []*operation) error {
	db, err := t.store.forWriting()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	var c *change
	err = db.Write(ctx, func(tx *database.Tx) {
		c = beginChange(tx, db, t.name)
		c.readPolicy(t.policy)
		for _, op := range ops {
			op.apply(c)
		}
		t.policy = c.policy
		if timeOf(c.now).Sub(timeOf(t.tidied.now)).Abs() >= tidyPeriod {
			c.tidy(t.tidied)
			t.tidied = c.topicRow
		}
		c.finish()
	})
	if err == nil {
		t.saw(c.version)
	}
	return err
}

// topicRow is a row of the table topics, and the time at which it was read.
type topicRow struct {
	id, maxBytes, serial, bytes, dead, outcomes, version int64
	// recalls rises whenever lanes may hold messages that they must no longer send.
	recalls int64
	// turn is the lowest that a queue can have. lastQueue is to the ids of queues what serial is to those of messages.
	turn, lastQueue int64
	// sortedTo is the id up to which the messages are in the queues of a new policy. It is 0 once all are.
	sortedTo, policyHash int64
	now                  int64
}

func (r *topicRow) read(tx *database.Tx, name, lock string) (found bool) {
	return tx.Query(`SELECT id, max_bytes, serial, bytes, dead, outcomes, version, recalls, turn, last_queue, sorted_to, policy_hash, now_ms()
		FROM topics WHERE name = $1`+lock, name).
		One(&r.id, &r.maxBytes, &r.serial, &r.bytes, &r.dead, &r.outcomes, &r.version, &r.recalls, &r.turn, &r.lastQueue, &r.sortedTo, &r.policyHash, &r.now)
}

// idRange returns the lowest and the highest id that a message of the topic can have.
func (r *topicRow) idRange() (first, last int64) { return r.id << serialBits, (r.id+1)<<serialBits - 1 }

// lastID returns the id of the newest message that the topic has had.
func (r *topicRow) lastID() int64 { return r.id<<serialBits | r.serial }

// read calls queries, unless the topic does not exist.
func (t *topic) read(ctx context.Context, queries func(*database.Tx, topicRow)) error {
	db, err := t.store.forReading(ctx)
	if errors.Is(err, errNotMade) {
		return nil
	}
	if err != nil {
		return err
	}
	return db.Read(ctx, func(tx *database.Tx) {
		var r topicRow
		if r.read(tx, t.name, "") {
			queries(tx, r)
		}
	})
}
