package rocketmq

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// Pool shares RocketMQ clients among the sources and sinks of a process. It keeps each client for a while after its
// last use, so that the next lane can take over the messages that a closing lane had in flight.
type Pool struct {
	log       *slog.Logger
	consumers clientCache[consumerKey, *consumer]
	producers clientCache[producerKey, *producer]
	admin     remoting.Client
}

// NewPool returns an empty pool, which must be closed.
func NewPool(log *slog.Logger) *Pool { return &Pool{log: log} }

// Close waits for open polls to end, gives the messages that they receive back to the broker, and stops the clients.
// The pool's sources and sinks must have been closed first.
func (p *Pool) Close() {
	p.consumers.close()
	p.producers.close()
	p.admin.Close()
}

// idleTimeout is how long an unused client is kept. It covers an open poll and then the wait for the adoption of that
// poll's messages. It is no longer than that, because an idle client still calls its proxy.
const idleTimeout = 30 * time.Second

type stoppable interface{ stop() }

// clientCache holds started clients by key. It counts each client's users, and stops a client that has had none for idleTimeout.
type clientCache[K comparable, C stoppable] struct {
	mu       sync.Mutex
	entries  map[K]*cachedClient[C]
	stopping sync.WaitGroup
}

type cachedClient[C stoppable] struct {
	users int
	idle  *time.Timer

	starting sync.Mutex
	client   C
	started  bool
}

// acquire returns the client for key, starting it if need be, and a function to call when done with it.
func (s *clientCache[K, C]) acquire(ctx context.Context, key K, start func(context.Context) (C, error)) (C, func(), error) {
	entry := s.addUser(key)
	release := sync.OnceFunc(func() { s.removeUser(entry) })

	entry.starting.Lock()
	defer entry.starting.Unlock()
	if !entry.started {
		client, err := start(ctx)
		if err != nil {
			release()
			return client, nil, err
		}
		entry.client = client
		entry.started = true
	}
	return entry.client, release, nil
}

// retain keeps a client that is in use from being stopped for idleness, until release is called.
func (s *clientCache[K, C]) retain(key K) (release func()) {
	entry := s.addUser(key)
	return func() { s.removeUser(entry) }
}

func (s *clientCache[K, C]) addUser(key K) *cachedClient[C] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = make(map[K]*cachedClient[C])
	}
	entry := s.entries[key]
	if entry == nil {
		entry = new(cachedClient[C])
		entry.idle = time.AfterFunc(idleTimeout, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.evict(key)
		})
		s.entries[key] = entry
	}
	entry.users++
	return entry
}

func (s *clientCache[K, C]) removeUser(entry *cachedClient[C]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry.users > 0 {
		entry.users--
		entry.idle.Reset(idleTimeout)
	}
}

// evict stops a client, unless it is in use. It must be called with s.mu held.
func (s *clientCache[K, C]) evict(key K) {
	entry := s.entries[key]
	if entry == nil || entry.users > 0 {
		return
	}
	delete(s.entries, key)
	entry.idle.Stop()
	if entry.started {
		s.stopping.Go(entry.client.stop)
	}
}

func (s *clientCache[K, C]) close() {
	s.mu.Lock()
	for key, entry := range s.entries {
		entry.users = 0 // Stop a retained client too. It then gives back the messages that it was keeping.
		s.evict(key)
	}
	s.mu.Unlock()
	s.stopping.Wait()
}
