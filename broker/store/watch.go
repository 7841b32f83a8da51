package store

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// A lane that has found nothing waits for its topic's version to change. Its own process tells it of that at once. For
// the writes of other processes, one query reads the versions of all topics, however many lanes wait.
const (
	postgresPoll = 15 * time.Millisecond
	// sqlitePoll is slow, because the only other writers are commands such as publish.
	sqlitePoll = 250 * time.Millisecond
)

// saw wakes the lanes that wait, if the version is new. It may be a lower one, from a restored database.
func (t *topic) saw(version int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if version != t.version {
		t.version = version
		t.wakeLanes()
	}
}

// nudge wakes the lanes of this process, although the version is the same.
func (t *topic) nudge() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakeLanes()
}

// wakeLanes needs the lock.
func (t *topic) wakeLanes() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// nextChange returns a channel that is closed when the version next changes.
func (t *topic) nextChange() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed
}

// await waits until a channel from nextChange is closed, and reports whether that happened within a time.
func (t *topic) await(ctx context.Context, changed <-chan struct{}, longest time.Duration) bool {
	t.store.addWaiting(1)
	defer t.store.addWaiting(-1)
	select {
	case <-changed:
		return true
	case <-time.After(longest):
	case <-ctx.Done():
	}
	return false
}

func (s *store) addWaiting(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting += n
	if s.waiting > 0 && !s.polling {
		s.polling = true
		go s.poll()
	}
}

func (s *store) poll() {
	period := postgresPoll
	if s.file != "" {
		period = sqlitePoll
	}
	for s.keepPolling() {
		time.Sleep(period)
		if err := s.readVersions(); err != nil {
			s.wakeAll() // Each lane then meets the error itself, and reports it.
			time.Sleep(time.Second)
		}
	}
}

func (s *store) keepPolling() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.polling = s.waiting > 0
	return s.polling
}

func (s *store) readVersions() error {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	db, err := s.forReading(ctx)
	if err != nil {
		return err
	}
	versions := make(map[string]int64)
	err = db.Read(ctx, func(tx *database.Tx) {
		var (
			name    string
			version int64
		)
		tx.Query(`SELECT name, version FROM topics`).Each(func() { versions[name] = version }, &name, &version)
	})
	for name, version := range versions {
		s.topic(name).saw(version)
	}
	return err
}

func (s *store) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.topics {
		t.saw(-1)
	}
}
