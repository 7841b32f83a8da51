// Package inspect answers an operator's questions about single messages: which dead letters wait, and where a message
// is. It changes no offset, and its memory does not grow with the topics that it reads.
package inspect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Letters is the output of `dead-letters --json`.
type Letters struct {
	// Waiting counts all of the scheduler's dead letters, and Chosen those that the choice includes.
	Waiting int64 `json:"waiting"`
	Chosen  int64 `json:"chosen"`
	// Letters are the newest of the chosen letters, newest first.
	Letters []Letter `json:"letters"`
	// Causes cover all of the chosen letters, the most frequent first.
	Causes []Cause `json:"causes"`
	// NotRead has a sentence for each place whose letters are left out of the counts.
	NotRead []string `json:"not_read,omitempty"`
	Note    string   `json:"note,omitempty"`
}

// Letter is one dead letter.
type Letter struct {
	At       time.Time `json:"time"`
	SourceID string    `json:"source_id"`
	Keys     []string  `json:"keys"`
	// Size is that of the body, in bytes.
	Size   int    `json:"size"`
	Cause  string `json:"cause"`
	Reason string `json:"reason,omitempty"`
	Topic  string `json:"topic"`
	// Unfit means that a redrive cannot restore the message.
	Unfit bool `json:"unfit,omitempty"`
	// Refused means that the target refused the message, so a redrive gives it a new dedup id.
	Refused bool `json:"refused,omitempty"`
	// Body and Answer are set only if bodies were asked for. Answer is the start of what the target answered.
	Body   []byte `json:"body_base64,omitempty"`
	Answer []byte `json:"answer_base64,omitempty"`
}

// Cause counts the letters that were dead-lettered for the same thing.
type Cause struct {
	Cause   string    `json:"cause"`
	Letters int64     `json:"count"`
	Oldest  time.Time `json:"oldest"`
	Newest  time.Time `json:"newest"`
}

// Listing says which letters to list.
type Listing struct {
	Choice broker.Choice
	// Limit is the most letters to list. The counts cover the others too.
	Limit  int
	Bodies bool
	// Progress, unless nil, is called for each letter that is read.
	Progress func()
}

const (
	// maxCauses bounds the memory when every letter has a reason of its own. Further causes are counted as otherCauses.
	maxCauses   = 100
	otherCauses = "(other causes)"
)

// ErrNoDeadLetterStore is the error for a source that is not a broker.DeadLetterStore.
var ErrNoDeadLetterStore = errors.New("this type of buffer cannot list or choose its dead letters")

// ListLetters reads all of the dead letters that wait.
func ListLetters(ctx context.Context, source broker.Source, listing Listing) (Letters, error) {
	store := broker.AbilitiesOf(source, nil).DeadLetterStore
	if store == nil {
		return Letters{}, ErrNoDeadLetterStore
	}
	t := tally{listing: listing, causes: make(map[string]*Cause), result: Letters{Letters: []Letter{}, Causes: []Cause{}}}
	coverage, err := store.ReadDeadLetters(ctx, t.add)
	if err != nil {
		return Letters{}, err
	}
	result := t.result
	result.NotRead = coverage.Missed
	result.Note = coverage.Note
	slices.Reverse(result.Letters)
	for _, cause := range t.causes {
		result.Causes = append(result.Causes, *cause)
	}
	slices.SortFunc(result.Causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Cause, b.Cause))
	})
	return result, nil
}

// Newest returns the time of the newest chosen letter.
func (l Letters) Newest() (newest time.Time) {
	for _, cause := range l.Causes {
		if cause.Newest.After(newest) {
			newest = cause.Newest
		}
	}
	return newest
}

// tally builds a Letters. Its list is oldest first, because letters mostly arrive in that order.
type tally struct {
	listing Listing
	result  Letters
	causes  map[string]*Cause
	// Neighbours often have the same reason, and working out a cause costs more than reading a letter.
	lastReason, lastCause string
}

func (t *tally) add(letter *broker.DeadLetter) {
	t.result.Waiting++
	if t.listing.Progress != nil {
		t.listing.Progress()
	}
	if !t.listing.Choice.Includes(letter) {
		return
	}
	t.result.Chosen++
	if t.lastCause == "" || letter.Reason != t.lastReason {
		t.lastReason = letter.Reason
		t.lastCause = letter.Cause()
	}
	t.count(t.lastCause, letter.At)
	t.list(letter, t.lastCause)
}

func (t *tally) count(name string, at time.Time) {
	if t.causes[name] == nil && len(t.causes) >= maxCauses {
		name = otherCauses
	}
	cause := t.causes[name]
	if cause == nil {
		cause = &Cause{Cause: name, Oldest: at, Newest: at}
		t.causes[name] = cause
	}
	cause.Letters++
	if at.Before(cause.Oldest) {
		cause.Oldest = at
	}
	if at.After(cause.Newest) {
		cause.Newest = at
	}
}

func (t *tally) list(letter *broker.DeadLetter, cause string) {
	listed := t.result.Letters
	i := sort.Search(len(listed), func(i int) bool { return listed[i].At.After(letter.At) })
	if i == 0 && len(listed) == t.listing.Limit {
		return
	}
	answer := cmp.Or(letter.Answer, new(broker.Answer))
	entry := Letter{
		At: letter.At, SourceID: letter.SourceID(), Keys: append([]string{}, letter.Keys...), Size: len(letter.Body),
		Cause: cause, Reason: letter.Reason, Topic: letter.Topic, Unfit: letter.Unfit, Refused: answer.Refused,
	}
	if t.listing.Bodies {
		entry.Body = bytes.Clone(letter.Body)
		entry.Answer = bytes.Clone(answer.Body)
	}
	listed = slices.Insert(listed, i, entry)
	if len(listed) > t.listing.Limit {
		listed[0] = Letter{}
		listed = listed[1:]
	}
	t.result.Letters = listed
}
