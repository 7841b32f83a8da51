package rocketmq

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Pool keeps a process's clients from one window to the next. A client takes a second to start, and
// leaves goroutines behind when it stops.
type Pool struct {
	log       *slog.Logger
	consumers shelf[consumerKey, *consumer]
	producers shelf[producerKey, *producer]
}

// NewPool returns an empty pool, which must be closed.
func NewPool(log *slog.Logger) *Pool { return &Pool{log: log} }

// Close waits for parked polls to end, gives back what they bring, and stops the clients. The pool's
// sources and sinks must have been closed.
func (p *Pool) Close() {
	p.consumers.close()
	p.producers.close()
}

// idleLife is how long an unused client is kept: over the gap between daily windows, but not for ever,
// since nothing tells a worker that a scheduler was removed.
const idleLife = 50 * time.Hour

type stoppable interface{ stop() }

// shelf holds started clients. One stays while it is in use, or is the last that some owner asked for.
type shelf[K comparable, C stoppable] struct {
	mu       sync.Mutex
	slots    map[K]*slot[C]
	named    map[string]K // by owner
	stopping sync.WaitGroup
}

type slot[C stoppable] struct {
	users int
	idle  *time.Timer

	starting sync.Mutex
	client   C
	started  bool
}

// acquire returns the client for key, starting it if need be, and a function to call when done with it.
func (s *shelf[K, C]) acquire(ctx context.Context, owner string, key K, start func(context.Context) (C, error)) (C, func(), error) {
	sl := s.enter(owner, key)
	release := sync.OnceFunc(func() { s.leave(key, sl) })

	sl.starting.Lock()
	defer sl.starting.Unlock()
	if !sl.started {
		client, err := start(ctx)
		if err != nil {
			release()
			return client, nil, err
		}
		sl.client, sl.started = client, true
	}
	return sl.client, release, nil
}

func (s *shelf[K, C]) enter(owner string, key K) *slot[C] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots == nil {
		s.slots, s.named = make(map[K]*slot[C]), make(map[string]K)
	}
	sl := s.slots[key]
	if sl == nil {
		sl = new(slot[C])
		sl.idle = time.AfterFunc(idleLife, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.evict(key)
		})
		s.slots[key] = sl
	}
	sl.users++
	previous, moved := s.named[owner]
	s.named[owner] = key
	if moved && previous != key && !s.isNamed(previous) {
		s.evict(previous)
	}
	return sl
}

func (s *shelf[K, C]) leave(key K, sl *slot[C]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl.users--
	sl.idle.Reset(idleLife)
	if !s.isNamed(key) {
		s.evict(key)
	}
}

func (s *shelf[K, C]) isNamed(key K) bool {
	for _, named := range s.named {
		if named == key {
			return true
		}
	}
	return false
}

// evict stops a client, unless it is in use.
func (s *shelf[K, C]) evict(key K) {
	sl := s.slots[key]
	if sl == nil || sl.users > 0 {
		return
	}
	delete(s.slots, key)
	sl.idle.Stop()
	if sl.started {
		s.stopping.Go(sl.client.stop)
	}
}

func (s *shelf[K, C]) close() {
	s.mu.Lock()
	clear(s.named)
	for key := range s.slots {
		s.evict(key)
	}
	s.mu.Unlock()
	s.stopping.Wait()
}
