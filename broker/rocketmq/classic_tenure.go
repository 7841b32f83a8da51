package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/logs"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// The lock only limits repeats. Whoever commits an offset has finished all that lies before it, so nothing is lost if two
// lanes read a queue for a moment.
const (
	// commitGap is the least time between commits, and so about what a crash repeats.
	commitGap = 200 * time.Millisecond
	// A busy lane renews its lock more often, to notice soon that a successor has taken the queue.
	busyRenewal = time.Second
	idleRenewal = 5 * time.Second
	// tenureGrace is how long after its last renewal a lane may still send. The broker keeps the lock far longer.
	tenureGrace = 15 * time.Second
	// lockTimeout is for a call that a closing lane waits for.
	lockTimeout = 4 * time.Second
	// usualHandover is how long a lane waits for a lock before that counts as a fault.
	usualHandover = 10 * time.Second
)

var (
	errLocked = errors.New("another lane or program of the group holds its lock. If that has died, the lock lapses within a minute")
	errLapsed = errors.New("its lock could not be renewed in time")
)

// tenure is one unbroken time for which a puller holds its queue's lock. Its fields are guarded by the source's mu.
type tenure struct {
	puller   *puller
	sequence string
	// renewedAt is zero once the tenure has ended. isTaken says that it ended because another lane has the lock.
	renewedAt time.Time
	isTaken   bool

	// ready has the messages that the lane has yet to receive, and lent counts those that it holds. Both are unfinished.
	ready      []*pulledMessage
	readyBytes int
	lent       int
	unfinished logs.Unfinished[*pulledMessage]
	// next is the offset after all that has been pulled.
	next int64

	committed    int64
	commitWanted chan struct{}
}

func (t *tenure) isValid(now time.Time) bool { return now.Sub(t.renewedAt) < tenureGrace }

func (t *tenure) add(messages []*pulledMessage, next int64) {
	for _, m := range messages {
		t.readyBytes += len(m.Body)
	}
	t.ready = append(t.ready, messages...)
	t.unfinished = append(t.unfinished, messages...)
	if next != t.next {
		t.next = next
		t.commitSoon() // Some records may have been skipped.
	}
}

func (t *tenure) lend() *pulledMessage {
	m := t.ready[0]
	t.ready[0] = nil
	t.ready = t.ready[1:]
	t.readyBytes -= len(m.Body)
	t.lent++
	return m
}

func (t *tenure) commitSoon() {
	select {
	case t.commitWanted <- struct{}{}:
	default:
	}
}

// position returns the first unfinished offset. It locks the source's mu.
func (t *tenure) position() int64 {
	t.puller.source.mu.Lock()
	defer t.puller.source.mu.Unlock()
	t.unfinished.Prune()
	if len(t.unfinished) > 0 {
		return t.unfinished[0].record.Offset
	}
	return t.next
}

// beginTenure takes the lock, and finds where to begin.
func (p *puller) beginTenure(ctx context.Context) (*tenure, error) {
	lockedAt, err := p.awaitLock(ctx)
	if err != nil {
		return nil, err
	}
	q, err := p.findQueue()
	if err != nil {
		return nil, err
	}
	from, err := p.reader.Start(ctx, q, p.source.options.Pinning == PinNever)
	if err != nil {
		return nil, err
	}
	if p.mustResume || p.resumeAt > from {
		from = p.resumeAt
	}
	p.reader.SetNext(from)
	t := &tenure{
		puller: p, sequence: broker.QueueSequence(p.name), renewedAt: lockedAt, next: from, committed: -1, commitWanted: make(chan struct{}, 1),
	}
	t.commitSoon()
	return t, nil
}

// awaitLock returns a time at which the lock was this lane's. It breaks a lock that an abandoned lane has left, and waits for
// any other holder, which is usually the lane of the window before.
func (p *puller) awaitLock(ctx context.Context) (time.Time, error) {
	abandoned := p.source.options.Lane.Abandoned
	began := time.Now()
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, pullBackoff/2) {
		asked := time.Now()
		err := p.lock()
		if !errors.Is(err, errLocked) || time.Since(began) > usualHandover {
			return asked, err
		}
		for _, id := range abandoned {
			p.unlockAs(id)
		}
		abandoned = nil
		if !sleep(ctx, wait) {
			return time.Time{}, ctx.Err()
		}
	}
}

// lockTarget returns the queue whose lock stands for this one. A retry queue is locked under a negative number of the buffer,
// since an ACL would want another right for its own topic.
func (p *puller) lockTarget() (remoting.Queue, error) {
	b, err := p.findBroker()
	if p.isRetry {
		return b.Queue(-1 - p.id), err
	}
	return b.Queue(p.id), err
}

// lock takes no context. If it were cancelled, the broker might still take the lock after the last unlock.
func (p *puller) lock() error {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	q, err := p.lockTarget()
	if err != nil {
		return err
	}
	locked, err := q.Lock(ctx, p.reader.Group, p.source.options.Lane.ID)
	if err == nil && !locked {
		return errLocked
	}
	return err
}

func (p *puller) unlock() { p.unlockAs(p.source.options.Lane.ID) }

// unlockAs ignores a failure, since the lock lapses by itself.
func (p *puller) unlockAs(holder string) {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	if q, err := p.lockTarget(); err == nil {
		_ = q.Unlock(ctx, p.reader.Group, holder)
	}
}

// serve runs a tenure until it ends, and notes where the next must begin.
func (p *puller) serve(ctx context.Context, t *tenure) {
	s := p.source
	s.mu.Lock()
	p.tenure = t
	s.mu.Unlock()

	both, running := errgroup.WithContext(ctx)
	both.Go(func() error { return p.pull(running, t) })
	both.Go(func() error { return p.keep(running, t) })
	cause := both.Wait()
	if cause == nil { // The source is closing.
		p.commitLast(t)
		return
	}
	s.pool.log.Warn("reading a queue starts over", "queue", p.name, "because", cause)

	s.mu.Lock()
	t.renewedAt = time.Time{}
	// The lane gives back what has expired, and finishes the sends that it has begun.
	s.mu.AwaitWhile(ctx, func() bool { return t.lent > 0 })
	p.tenure = nil
	p.pullErr = nil
	s.mu.Unlock()

	p.resumeAt = t.position()
	moved, isMoved := errors.AsType[*remoting.MovedError](cause)
	p.mustResume = isMoved || p.mustResume && t.committed < 0
	if isMoved && (moved.IsReset || moved.To < p.resumeAt) {
		p.resumeAt = moved.To
	}
}

// keep renews the lock and commits the offset, until ctx ends or the tenure must.
func (p *puller) keep(ctx context.Context, t *tenure) error {
	wait := idleRenewal
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-t.commitWanted:
		case <-time.After(wait):
		}
		err := p.renewAndCommit(t)
		if _, moved := errors.AsType[*remoting.MovedError](err); moved || errors.Is(err, errLocked) || errors.Is(err, errLapsed) {
			return err
		}
		p.note(&p.lockErr, err)
		wait = idleRenewal
		if err != nil {
			wait = pullBackoff
		}
		sleep(ctx, commitGap)
	}
}

// renewAndCommit is the only writer of a running tenure's renewedAt and committed, so it can read them without the mutex.
func (p *puller) renewAndCommit(t *tenure) error {
	if asked := time.Now(); asked.Sub(t.renewedAt) > busyRenewal {
		if err := p.renew(t, asked); err != nil {
			return err
		}
	}
	position := t.position()
	if position == t.committed {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	q, err := p.findQueue()
	if err == nil {
		err = p.reader.Commit(ctx, q, position)
	}
	if err == nil {
		t.committed = position
	}
	return err
}

// renew does not revive a tenure that has lapsed. Another lane may have had the queue meanwhile, and the lane has given back
// some of the messages.
func (p *puller) renew(t *tenure, asked time.Time) error {
	err := p.lock()
	p.source.mu.Lock()
	defer p.source.mu.Unlock()
	switch {
	case errors.Is(err, errLocked):
		t.renewedAt = time.Time{} // The lane must stop sending at once.
		t.isTaken = true
	case !t.isValid(time.Now()):
		return errLapsed
	case err == nil:
		t.renewedAt = asked
	}
	return err
}

// commitLast commits even an offset that has not changed. A broker that has crashed forgets its last few seconds of them.
func (p *puller) commitLast(t *tenure) {
	uncommitted := t.position() - t.committed
	t.committed = -1
	err := p.renewAndCommit(t)
	if err == nil || uncommitted == 0 {
		return
	}
	p.source.mu.Lock()
	defer p.source.mu.Unlock()
	p.source.closeErrs = append(p.source.closeErrs, fmt.Errorf("some messages of queue %s will be forwarded again: %w", p.name, err))
}
