// Package shared lets many callers share one read, and keeps its result for a while.
package shared

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// ErrSlow means that a read has not ended within Terms.Wait, and that no earlier result could stand in for it.
var ErrSlow = errors.New("there was no answer in time")

// Terms say how old a result may be, and how long a caller waits for a newer one.
type Terms struct {
	// FreshFor is how long a result is returned without a new read. That holds for an error too, unless RetryErrors is set.
	FreshFor    time.Duration
	RetryErrors bool
	// Wait counts from the start of the read, so a server that hangs is waited for only once. With 0, a caller waits
	// until its context ends.
	Wait time.Duration
	// StandInFor is how long a result is given to the callers who stop waiting for the next one.
	StandInFor time.Duration
}

// Result is the outcome of a read. At is when the read ended, and is zero if none has.
type Result[V any] struct {
	Value V
	Err   error
	At    time.Time
}

// Cache has the latest result for each key. It is safe for concurrent use, and the zero value is ready.
type Cache[V any] struct {
	reads singleflight.Group

	mu      sync.Mutex
	entries map[string]*entry[V]
}

type entry[V any] struct {
	last    Result[V]
	keepFor time.Duration
	// readingSince is zero unless a read is under way.
	readingSince time.Time
}

// Get returns a fresh result, or else starts or joins a read and waits for it. The read outlives ctx, since other callers
// may need it, so it must have a timeout of its own.
func (c *Cache[V]) Get(ctx context.Context, key string, terms Terms, read func(context.Context) (V, error)) Result[V] {
	c.mu.Lock()
	e := c.entry(key)
	last := e.last
	if time.Since(last.At) < terms.FreshFor && (last.Err == nil || !terms.RetryErrors) {
		c.mu.Unlock()
		return last
	}
	if e.readingSince.IsZero() {
		e.readingSince = time.Now()
		e.keepFor = max(terms.FreshFor, terms.StandInFor)
	}
	var overdue <-chan time.Time
	if terms.Wait > 0 {
		overdue = time.After(time.Until(e.readingSince.Add(terms.Wait)))
	}
	done := c.reads.DoChan(key, func() (any, error) {
		value, err := read(context.WithoutCancel(ctx))
		return c.store(key, value, err), nil
	})
	c.mu.Unlock()

	var err error
	select {
	case shared := <-done:
		return shared.Val.(Result[V])
	case <-overdue:
		err = ErrSlow
	case <-ctx.Done():
		err = ctx.Err()
	}
	last = c.Last(key)
	if time.Since(last.At) < terms.StandInFor {
		return last
	}
	return Result[V]{Err: err}
}

// Last returns the latest result that is still kept, without a read. It is zero if there is none.
func (c *Cache[V]) Last(key string) Result[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && time.Since(e.last.At) < e.keepFor {
		return e.last
	}
	return Result[V]{}
}

func (c *Cache[V]) entry(key string) *entry[V] {
	if c.entries == nil {
		c.entries = make(map[string]*entry[V])
	}
	if c.entries[key] == nil {
		c.entries[key] = new(entry[V])
	}
	return c.entries[key]
}

// store ends a read, and drops the results that are too old for any caller.
func (c *Cache[V]) store(key string, value V, err error) Result[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ string, e *entry[V]) bool {
		return e.readingSince.IsZero() && time.Since(e.last.At) >= e.keepFor
	})
	e := c.entries[key]
	e.last = Result[V]{Value: value, Err: err, At: time.Now()}
	e.readingSince = time.Time{}
	c.reads.Forget(key) // Under the lock, so that no caller joins a read that has ended.
	return e.last
}
