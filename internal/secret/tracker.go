package secret

import (
	"maps"
	"sync"
)

// Resolver reads secrets. It is a Store or a Tracker.
type Resolver interface {
	Resolve(ref Ref) (string, error)
	ResolveTLS(settings TLS) (PEM, error)
}

// Tracker remembers the secrets that it has resolved, so that it can tell when one is rotated. It is safe for
// concurrent use.
type Tracker struct {
	store Store

	mu           sync.Mutex
	values       map[Ref]string
	certificates map[TLS]PEM
	// missing has the references that could not be resolved.
	missing map[Ref]bool
}

// Track returns a tracker that has resolved nothing yet.
func (s Store) Track() *Tracker {
	return &Tracker{store: s, values: make(map[Ref]string), certificates: make(map[TLS]PEM), missing: make(map[Ref]bool)}
}

// Resolve calls Store.Resolve, and remembers the value.
func (t *Tracker) Resolve(ref Ref) (string, error) {
	value, err := t.store.Resolve(ref)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil:
		t.missing[ref] = true
		return "", err
	case ref != "":
		t.values[ref] = value
	}
	return value, nil
}

// ResolveTLS calls Store.ResolveTLS, and remembers the certificates and the key.
func (t *Tracker) ResolveTLS(settings TLS) (PEM, error) {
	pem, err := t.store.ResolveTLS(settings)
	if err != nil {
		return PEM{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.certificates[settings] = pem
	return pem, nil
}

// Rotated reports whether any secret has changed since it was resolved, or has come that was missing. It is false while a
// rotation is incomplete: while a secret cannot be read, or a certificate does not match its key.
func (t *Tracker) Rotated() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.store.Track()
	for ref := range t.values {
		_, err := current.Resolve(ref)
		if err != nil {
			return false
		}
	}
	for ref := range t.missing {
		_, _ = current.Resolve(ref) // One that has come is among the values then.
	}
	for settings := range t.certificates {
		pem, err := current.ResolveTLS(settings)
		if err != nil {
			return false
		}
		_, err = pem.Config()
		if err != nil {
			return false
		}
	}
	return !maps.Equal(current.values, t.values) || !maps.Equal(current.certificates, t.certificates)
}
