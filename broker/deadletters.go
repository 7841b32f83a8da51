package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"time"
)

// DeadLetterStore is a Source whose dead letters can be looked at, and taken out one by one. Its methods may be called
// without Open.
type DeadLetterStore interface {
	// ReadDeadLetters calls visit for each dead letter that waits, and leaves it waiting. The letter is valid only
	// during the call.
	ReadDeadLetters(ctx context.Context, visit func(*DeadLetter)) (Coverage, error)
	// TakeDeadLetters moves the chosen dead letters back to the buffer, or discards them. The others keep waiting. It
	// calls report as Redriver.Redrive does, and calls the same hook.
	TakeDeadLetters(ctx context.Context, what Taking, report func(Redriven)) error
}

// Coverage says how complete a reading is.
type Coverage struct {
	// Missed has a sentence for each place that could not be read.
	Missed []string
	// Note, unless empty, tells the operator of a side effect of the reading.
	Note string
}

// Taking says which dead letters to take, and what to do with them.
type Taking struct {
	Choice Choice
	// Count is the most letters to take, or 0 for all that are chosen.
	Count int64
	// Discard drops the letters, in place of moving them to the buffer.
	Discard bool
}

// DeadLetter is a message that was given up.
type DeadLetter struct {
	// Message is in its original form, unless the letter is Unfit.
	Message
	// Unfit means that the original form cannot be restored, so the letter cannot go back to the buffer.
	Unfit bool
	// At is when the message was dead-lettered.
	At time.Time
	// Reason is empty if the broker keeps none.
	Reason string
	// Answer is nil unless the target answered, and the letter keeps that.
	Answer *Answer
	// Topic is where the letter waits.
	Topic string
}

// particulars matches what differs between the reasons of letters that have one cause: times, sizes, counts and ids.
// Short numbers stay, because a status such as 404 is part of the cause.
var particulars = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:\d\d| [+-]\d{4} \S+)?|\d+(?P<unit> bytes| times)|\b[[:xdigit:]-]{16,}\b|\d{6,}`)

// Cause returns the Reason without its particulars, so that letters can be grouped by it.
func (l *DeadLetter) Cause() string {
	if l.Reason == "" {
		return "no reason was recorded"
	}
	return particulars.ReplaceAllString(l.Reason, "…${unit}")
}

// Choice selects the dead letters that meet all of its conditions. The zero value selects all.
type Choice struct {
	// KeyDigest is the KeyDigest of one of the letter's keys. A Choice is stored in Temporal, where no key may go.
	KeyDigest string `json:"key_digest,omitempty"`
	SourceID  string `json:"source_id,omitempty"`
	// Cause is a part of the letter's Reason or Cause, in any letter case.
	Cause string `json:"cause,omitempty"`
	// Since and Until are the earliest and the latest time of dead-lettering.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// KeyDigest returns a key's SHA-256, in hexadecimal.
func KeyDigest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// Includes reports whether a letter is chosen.
func (c Choice) Includes(l *DeadLetter) bool {
	isChosenKey := func(key string) bool { return KeyDigest(key) == c.KeyDigest }
	hasCause := func(text string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(c.Cause)) }
	switch {
	case l.At.Before(c.Since), !c.Until.IsZero() && l.At.After(c.Until):
		return false
	case c.SourceID != "" && l.SourceID() != c.SourceID:
		return false
	case c.KeyDigest != "" && !slices.ContainsFunc(l.Keys, isChosenKey):
		return false
	default:
		return c.Cause == "" || hasCause(l.Reason) || hasCause(l.Cause())
	}
}

// Redriver is a Source that can move its dead letters back into its buffer. Its methods may be called without Open.
type Redriver interface {
	// PrepareRedrive makes sure that a later Redrive does not skip messages that are dead-lettered from now on.
	PrepareRedrive(ctx context.Context) error
	// Redrive moves up to n of the dead letters that existed when it began, or all of them if n is 0. It calls report
	// once it has begun, and again as it makes progress.
	Redrive(ctx context.Context, n int64, report func(Redriven)) error
}

// Redriven is the progress of a redrive.
type Redriven struct {
	// Moved is how many dead letters are back in the buffer.
	Moved int64 `json:"moved"`
	// Discarded is how many were dropped, at an operator's request.
	Discarded int64 `json:"discarded,omitempty"`
	// Expired is how many of the Moved have expired, and will not be sent. A Redriver leaves it at 0.
	Expired int64 `json:"expired,omitempty"`
	// Total is how many dead letters the redrive expects to move, or 0 if that is not known.
	Total int64 `json:"total,omitempty"`
	// Note says which dead letters were not moved, and why.
	Note string `json:"note,omitempty"`
}

type redriveHookKey struct{}

// WithRedriveHook returns a context for Redriver.Redrive that carries a hook. The hook sees each message just before it
// goes back to the buffer, and may add headers to it. It is called concurrently.
func WithRedriveHook(ctx context.Context, hook func(*Message)) context.Context {
	return context.WithValue(ctx, redriveHookKey{}, hook)
}

// CallRedriveHook calls the context's hook, if it has one. The message must have the Timestamp of its first publication.
func CallRedriveHook(ctx context.Context, m *Message) {
	if hook, ok := ctx.Value(redriveHookKey{}).(func(*Message)); ok {
		hook(m)
	}
}
