package driver

import (
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Inbox is the sink of a Publisher whose buffer can do all that the ingress offers.
type Inbox interface {
	// Accept stores all of the messages or none, and returns once they are on disk. Its error wraps broker.ErrRefused
	// if they can never fit.
	Accept(ctx context.Context, offers []Offer) ([]Acceptance, error)
	// Lookup returns what has become of a message.
	Lookup(ctx context.Context, id string) (Standing, error)
	// Cancel removes a message if it is waiting or deferred. It returns what has become of the message either way.
	Cancel(ctx context.Context, id string) (Standing, error)
}

// Offer is a message for an Inbox.
type Offer struct {
	Message broker.Message
	// NotBefore and Delay put off the message's delivery. The Delay counts from when it is stored.
	NotBefore time.Time
	Delay     time.Duration
	// DedupKey, unless empty, makes any offer with the same key a repeat, for the DedupWindow.
	DedupKey    string
	DedupWindow time.Duration
	// SameBody means that a repeat with another body is a mistake, and fails with ErrKeyReused.
	SameBody bool
}

// Acceptance says under which id a message is stored.
type Acceptance struct {
	ID string `json:"id"`
	// Repeat means that the message had been stored before.
	Repeat bool `json:"repeat"`
}

// Standing is what has become of a message.
type Standing struct {
	ID         string       `json:"id"`
	State      broker.State `json:"state"`
	AcceptedAt time.Time    `json:"accepted_at"`
	// NotBefore is set for a deferred message.
	NotBefore time.Time `json:"not_before,omitzero"`
	// EndedAt is set for a message that is dead, or that has left the buffer.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Reason is why a dead message was given up.
	Reason string `json:"reason,omitempty"`
}

// These are the errors of an Inbox.
var (
	ErrFull          = errors.New("the buffer is full")
	ErrKeyFull       = errors.New("the message's key has as many messages waiting as its max_waiting allows")
	ErrKeyReused     = errors.New("this idempotency key came with another body before")
	ErrNoSuchMessage = errors.New("the buffer knows no message with this id")
)
