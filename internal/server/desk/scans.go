package desk

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// answerWithin is how long a request waits for its scan. A longer one goes on, and the page asks again.
	answerWithin = time.Second
	// A scan ends if nobody asks for it for abandonedAfter. Its result is kept until nobody has asked for keptFor.
	abandonedAfter = 15 * time.Second
	keptFor        = 10 * time.Minute
	longestScan    = 30 * time.Minute
	// maxScans, of each kind, bounds the memory and the load on the brokers.
	maxScans = 4
)

var errBusy = errors.New("too many others are reading messages just now: try again in a moment")

// pendingError says that a scan is under way, and how many messages it has read.
type pendingError int64

func (read pendingError) Error() string {
	if read == 0 {
		return "reading"
	}
	return humanize.Comma(int64(read)) + " read so far"
}

// scans runs readings that may take longer than a request should. The zero value is ready.
type scans[T any] struct {
	mu  sync.Mutex
	all []*scan[T] // in the order in which they were last asked for
}

type scan[T any] struct {
	question string
	read     atomic.Int64
	expiry   *time.Timer
	stop     context.CancelFunc

	done  chan struct{} // closed once the rest is set
	value T
	err   error
}

func (s *scan[T]) hasEnded() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// A scanner calls count for each message that it reads.
type scanner[T any] func(ctx context.Context, count func()) (T, error)

// get returns the answer to a question, or a pendingError. Those who ask the same question share one scan, so a question
// that must be answered anew has a new nonce in it.
func (ss *scans[T]) get(ctx context.Context, question any, run scanner[T]) (none T, _ error) {
	text, err := json.Marshal(question)
	if err != nil {
		return none, err
	}
	s, err := ss.join(string(text), run)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	select {
	case <-s.done:
		s.expiry.Reset(keptFor)
		if s.err != nil {
			ss.forget(s) // So that the next to ask tries again.
		}
		return s.value, s.err
	case <-ctx.Done():
		return none, pendingError(s.read.Load())
	}
}

// known returns the answer to a question if a scan has it, and begins none.
func (ss *scans[T]) known(question any) (answer T) {
	text, _ := json.Marshal(question) // No scan has a question that cannot be encoded.
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		if s.question == string(text) && s.hasEnded() {
			answer = s.value
		}
	}
	return answer
}

func (ss *scans[T]) join(question string, run scanner[T]) (*scan[T], error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if i := slices.IndexFunc(ss.all, func(s *scan[T]) bool { return s.question == question }); i >= 0 {
		s := ss.all[i]
		ss.all = append(slices.Delete(ss.all, i, i+1), s)
		s.expiry.Reset(abandonedAfter)
		return s, nil
	}
	if len(ss.all) == maxScans {
		i := slices.IndexFunc(ss.all, (*scan[T]).hasEnded)
		if i < 0 {
			return nil, errBusy
		}
		ss.drop(ss.all[i])
	}
	s := ss.start(question, run)
	ss.all = append(ss.all, s)
	return s, nil
}

func (ss *scans[T]) start(question string, run scanner[T]) *scan[T] {
	ctx, stop := context.WithTimeout(context.Background(), longestScan)
	s := &scan[T]{question: question, stop: stop, done: make(chan struct{})}
	s.expiry = time.AfterFunc(abandonedAfter, func() { ss.forget(s) })
	go func() {
		defer stop()
		s.value, s.err = run(ctx, func() { s.read.Add(1) })
		close(s.done)
	}()
	return s
}

func (ss *scans[T]) forget(s *scan[T]) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.drop(s)
}

// drop must be called with ss.mu held.
func (ss *scans[T]) drop(s *scan[T]) {
	s.stop()
	s.expiry.Stop()
	ss.all = slices.DeleteFunc(ss.all, func(other *scan[T]) bool { return other == s })
}
