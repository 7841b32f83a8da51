package rules

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// Store is a sliding.Store that wraps another. While the wrapped store fails, it does what on_error says.
type Store struct {
	// Name is the store's name in errors.
	Name string
	// Usual is the wrapped store. Local is the fallback for on_error: local.
	Usual, Local sliding.Store
	OnError      config.OnError

	outage atomic.Pointer[outage]
}

type outage struct {
	err     error
	retryAt time.Time
}

// retryDelay is how long the fallback is used after a failure, before the usual store is tried again. Without the delay,
// every call would first wait for a timeout.
const retryDelay = time.Second

// Apply implements sliding.Store.
func (s *Store) Apply(ctx context.Context, op sliding.Op, claims []sliding.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	for i := range claims {
		claims[i].FormerID = formerEventID(claims[i].ID)
	}
	return s.call(func(store sliding.Store) error { return store.Apply(ctx, op, claims) }, func() {
		for i := range claims {
			claims[i].Allow()
		}
	})
}

// Draw implements sliding.Store.
func (s *Store) Draw(ctx context.Context, d *sliding.Draw) error {
	return s.call(func(store sliding.Store) error { return store.Draw(ctx, d) }, d.Allow)
}

// Correct implements sliding.Store.
func (s *Store) Correct(ctx context.Context, c sliding.Correction) error {
	return s.call(func(store sliding.Store) error { return store.Correct(ctx, c) }, func() {})
}

// call asks the usual store, or else the fallback. allow gives the answer for on_error: allow.
func (s *Store) call(ask func(sliding.Store) error, allow func()) error {
	failing := s.outage.Load()
	if failing == nil || s.OnError == config.OnErrorHold || time.Now().After(failing.retryAt) {
		err := ask(s.Usual)
		if err == nil {
			s.outage.Store(nil)
			return nil
		}
		failing = &outage{
			err:     fmt.Errorf("%s (on_error: %s): %w", s.Name, s.OnError, err),
			retryAt: time.Now().Add(retryDelay),
		}
		s.outage.Store(failing)
	}
	switch s.OnError {
	case config.OnErrorLocal:
		return ask(s.Local)
	case config.OnErrorAllow:
		allow()
		return nil
	default:
		return failing.err
	}
}

// Fault returns the usual store's error if its last call failed, and that was recent. Otherwise it returns nil.
func (s *Store) Fault() error {
	failing := s.outage.Load()
	if failing != nil && time.Now().Before(failing.retryAt.Add(retryDelay)) {
		return failing.err
	}
	return nil
}
