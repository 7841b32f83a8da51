// Package store is BufferBridge's own buffer: topics of messages in SQLite or PostgreSQL.
//
// A topic has one writer at a time, which commits together all that has queued up (topic.go). Each operation is a method
// of change: it adds messages (add.go), gives them to a lane (claim.go), or moves and removes them (change.go).
// The source, the sink and the other abilities are thin layers over those.
//
// Under per_key or local_hours, a topic's policy (policy.go) sorts its messages into queues (queue.go), which take turns
// (turns.go). A key can be limited (key_rate.go), held (hold.go) or paused (keys.go).
package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// location is either a SQLite file or a PostgreSQL URL.
type location struct{ file, url string }

// stores has the stores that a process uses. All of its clients share them, so that the ingress and the lanes share
// their commits, and so that a lane learns of a new message at once.
type stores struct {
	mu      sync.Mutex
	clients int
	open    map[location]*store
}

func (s *stores) join() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients++
}

// leave closes the stores once no client is left.
func (s *stores) leave() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients--
	if s.clients > 0 {
		return nil
	}
	for _, open := range s.open {
		err = errors.Join(err, open.close())
	}
	clear(s.open)
	return err
}

// at returns a store, and does not connect to it.
func (s *stores) at(l location) *store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[l] == nil {
		s.open[l] = &store{location: l, topics: make(map[string]*topic)}
	}
	return s.open[l]
}

// store is one database. It is safe for concurrent use.
type store struct {
	location
	// migrated is set once the schema is known to be the latest.
	migrated atomic.Bool

	mu     sync.Mutex
	db     *database.DB
	topics map[string]*topic
	// waiting counts the calls of topic.await. The store is polled while there are any.
	waiting int
	polling bool
}

var (
	errNotMade     = errors.New("nothing has been stored there yet")
	errNotMigrated = errors.New("the store has an earlier release's schema, until a worker or an ingress of this one has used it")
)

// topic returns a topic, which need not exist.
func (s *store) topic(name string) *topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[name] == nil {
		s.topics[name] = &topic{store: s, name: name, changed: make(chan struct{})}
	}
	return s.topics[name]
}

// forWriting returns the database with the latest schema, and creates what is missing.
func (s *store) forWriting() (*database.DB, error) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	db, err := s.forReading(ctx)
	if !errors.Is(err, errNotMade) && !errors.Is(err, errNotMigrated) {
		return db, err
	}
	db, err = s.database()
	if err != nil {
		return nil, err
	}
	err = db.Migrate(context.Background(), migrations) // With a large backlog, this may take minutes.
	s.migrated.Store(err == nil)
	return db, err
}

// forReading is like forWriting, but changes nothing. It returns errNotMade or errNotMigrated instead.
func (s *store) forReading(ctx context.Context) (*database.DB, error) {
	if s.migrated.Load() {
		return s.database()
	}
	if _, err := os.Stat(s.file); s.file != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, errNotMade
	}
	db, err := s.database()
	if err != nil {
		return nil, err
	}
	version, err := db.Version(ctx, migrations)
	switch {
	case err != nil:
		return nil, err
	case version == 0:
		return nil, errNotMade
	case version < len(migrations):
		return nil, errNotMigrated
	default:
		s.migrated.Store(true)
		return db, nil
	}
}

func (s *store) database() (_ *database.DB, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.db != nil:
	case s.file != "":
		s.db, err = database.OpenSQLite(s.file)
	default:
		s.db, err = database.OpenPostgres(s.url)
	}
	return s.db, err
}

func (s *store) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
