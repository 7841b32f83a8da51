package check

import (
	"context"
	"fmt"
	"sync"
)

// Cache computes a value once for each key, so that a server is asked only once for what many schedulers share.
// The zero value is ready, and safe for concurrent use.
type Cache[K comparable, V any] struct{ values sync.Map }

// Get returns the key's value. Only the first caller computes it, and the others wait for that one.
func (c *Cache[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	once, _ := c.values.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}

// Unreachable remembers the servers that did not answer, so that doctor waits only once for each. It is safe for
// concurrent use.
type Unreachable[Server comparable] struct {
	// Means reports whether an error shows that the server cannot be reached.
	Means  func(error) bool
	causes sync.Map
}

// Call makes a call within the Timeout, unless its server has failed to answer an earlier one.
func (u *Unreachable[Server]) Call(ctx context.Context, server Server, call func(context.Context) error) error {
	cause, known := u.causes.Load(server)
	if known {
		return cause.(error)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err := call(ctx)
	if err != nil && u.Means(err) {
		u.causes.Store(server, fmt.Errorf("as it was for another topic: %w", err))
	}
	return err
}
