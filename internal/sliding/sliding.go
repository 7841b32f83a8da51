// Package sliding keeps logs of admitted events, by key, and checks new events against them. It is the
// storage under packages frequency, apilimit and limits.
package sliding

import (
	"context"
	"encoding/binary"
	"math"
	"time"
)

// Store keeps logs. It is safe for concurrent use.
type Store interface {
	// Apply does op for each claim in order, and fills in the claims' answers. Each claim is applied atomically.
	// All their logs must be in the same namespace.
	Apply(ctx context.Context, op Op, claims []Claim) error
	// Draw adds amounts to tallies, and fills in the answer. It is atomic.
	Draw(ctx context.Context, draw *Draw) error
	Correct(ctx context.Context, correction Correction) error
}

// Handle is an opaque Store: other modules can pass it around, but cannot call it. The zero value holds no store.
type Handle struct{ store Store }

// Wrap returns the handle of a store.
func Wrap(store Store) Handle { return Handle{store} }

// Unwrap returns a handle's store, or a new one in memory if it has none.
func Unwrap(h Handle) Store {
	if h.store == nil {
		return NewMemory()
	}
	return h.store
}

// Op is what to do with a claim.
type Op struct {
	Verb Verb
	// Detail is the most entries to return for a window that is full. With Describe, it applies to every window.
	Detail int
	// Lead is added to the time of each entry that Record makes, until Confirm sets the real time. With a Lead,
	// a Reading's Wait assumes that such entries are confirmed at once, so it is at most a sliding window's length.
	Lead time.Duration
}

// Verb is the kind of an Op.
type Verb int

// The verbs. apply.lua refers to them by number, so their order must not change.
const (
	// Record adds the event to all its logs if every window has room, and otherwise to none.
	Record Verb = iota
	// Look answers as Record does, but adds nothing.
	Look
	// Describe is like Look, but also returns the entries of windows that are not full.
	Describe
	// Forget removes the event from its logs. It gives no answer.
	Forget
	// Confirm adds the event, or moves its entry, whether or not there is room. In an advisory log it only moves
	// an existing entry. It gives no answer.
	Confirm
)

// Answers reports whether a store fills in the claims' answers.
func (v Verb) Answers() bool { return v != Forget && v != Confirm }

// MaxClaims is the most claims in one call.
const MaxClaims = 10_000

// Claim is one event, the logs that it counts in, and the store's answer.
type Claim struct {
	// ID and Note together identify an event. An event never counts against itself: recording it again moves its
	// entry. An event with no ID is always treated as a new one.
	ID, Note string
	// Copy, unless empty, distinguishes events that share an ID and Note: each copy has its own entry. The store
	// remembers the last copy that was recorded and then neither confirmed nor forgotten. Once the Lead of that entry
	// has passed, the next copy to be recorded takes the entry over, since it may be the same event delivered again.
	Copy string
	// FormerID, unless empty, is the ID that an older build gave the event. Record takes over an entry that has it.
	// A store in memory ignores FormerID, because it has no entries from such a build.
	FormerID string
	// At is the event's time. Zero means now, by the store's clock.
	At   time.Time
	Logs []Log

	Answer
}

func (c *Claim) isCopy() bool { return c.Copy != "" && c.ID != "" && len(c.Logs) > 0 }

// Allow fills in an answer in which every window is empty and has room.
func (c *Claim) Allow() {
	c.Answer = Answer{Readings: c.Readings[:0]}
	for _, l := range c.Logs {
		c.Readings = append(c.Readings, make([]Reading, len(l.Windows))...)
	}
}

// Answer is what a store found.
type Answer struct {
	// Repeated is true if a log already had the event.
	Repeated bool
	// Readings has one element for each window of each log, in order. The caller may preallocate its capacity.
	Readings []Reading
}

// Log identifies the list of one key's events.
type Log struct {
	*Shape
	Key []string
}

// appendIdentity appends the log's name and key, which identify it within its namespace.
func (l Log) appendIdentity(text []byte) []byte {
	text = appendPart(text, l.Name)
	for _, part := range l.Key {
		text = appendPart(text, part)
	}
	return text
}

// appendPart appends a part's length and then the part. A separator would be ambiguous, since a part can contain any text.
func appendPart(text []byte, part string) []byte {
	return append(binary.AppendUvarint(text, uint64(len(part))), part...)
}

// Shape is what the logs of many keys have in common.
type Shape struct {
	// Namespace and Name identify a log together with its key. The windows are not part of that identity,
	// so they can change without losing the entries.
	Namespace, Name string
	Windows         []Window
	// Advisory marks a log that refuses nothing. When it is full, the event is left out of this log
	// but still added to the others.
	Advisory bool
}

// Reading is the state of a window before the event was added.
type Reading struct {
	// Count leaves out the event's own entry.
	Count int
	// Wait is how long until there is room: 0 if there is, and Never for a threshold of 0.
	Wait time.Duration
	// Entries are sorted newest first.
	Entries []Entry
}

// Never is a wait that has no end.
const Never = time.Duration(math.MaxInt64)

// Entry is an admitted event.
type Entry struct {
	At   time.Time
	Note string
}

// detailFor returns how many entries to include in a reading.
func (op Op) detailFor(r Reading) int {
	if r.Wait > 0 || op.Verb == Describe {
		return min(op.Detail, r.Count)
	}
	return 0
}
