package testenv

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Vendor is a script for an Endpoint that behaves as public APIs are documented to. The Endpoint then has only what the
// vendor accepted. The zero value accepts everything, with {"ok":true}.
type Vendor struct {
	// Limit, unless 0, is the most requests that it takes in any second. It throttles the others with 429.
	Limit int
	// Forbids has it throttle as GitHub does: with 403, for a Retry-After of this long.
	Forbids time.Duration
	// Judge, unless nil, may return an answer in place of accepting a request.
	Judge func(*http.Request) *Answer
	// Repeats says what it does with an Idempotency-Key that it has seen.
	Repeats Repeats
	Manners Manners

	mu         sync.Mutex
	requests   []time.Time
	admitted   []time.Time
	shutUntil  time.Time
	throttled  int
	hasBalance bool
	balance    int
	stored     map[string]Answer
}

// Answer is a status with a JSON body.
type Answer struct {
	Status int
	Body   string
}

var (
	accepted  = Answer{http.StatusOK, `{"ok":true}`}
	noBalance = Answer{http.StatusOK, `{"Code":"isv.AMOUNT_NOT_ENOUGH","Message":"账户余额不足"}`}
	conflict  = Answer{http.StatusConflict, `{"success":false,"message":"This idempotency key has been used."}`}
)

// Repeats is what a Vendor does with a key that it has seen.
type Repeats int

const (
	// IgnoresKeys accepts a message again.
	IgnoresKeys Repeats = iota
	// ReplaysAnswers gives the first answer again, even a failure, as Stripe does.
	ReplaysAnswers
	// AnswersConflict answers 409 to the key of a message that it has accepted, as Loops does.
	AnswersConflict
)

// Manners is how a Vendor treats an HTTP/1 connection.
type Manners int

const (
	// Tidy keeps to the standard.
	Tidy Manners = iota
	// NeverEnds states no length, and leaves the connection open.
	NeverEnds
	// HangsUp closes the connection 2 ms after each answer, without saying that it will.
	HangsUp
	// BodyAfterNoContent accepts with 204, and sends the body all the same.
	BodyAfterNoContent
)

// Start runs an endpoint that follows the vendor's Script.
func (v *Vendor) Start(tb testing.TB) *Endpoint {
	tb.Helper()
	endpoint := StartEndpoint(tb)
	endpoint.Follow(v.Script)
	return endpoint
}

// SetBalance has the vendor accept only n more messages. It reports the lack inside a 200, as Alibaba Cloud's SMS does.
func (v *Vendor) SetBalance(n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.hasBalance = true
	v.balance = n
}

// Requests returns when each request came, whatever its answer.
func (v *Vendor) Requests() []time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.requests)
}

// Throttled returns how many requests were over the Limit.
func (v *Vendor) Throttled() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.throttled
}

// Script is the vendor's Script.
func (v *Vendor) Script(w http.ResponseWriter, r *http.Request, store func()) {
	wait := v.admit()
	if wait == 0 {
		v.write(w, v.answer(r, store))
		return
	}
	w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	if v.Forbids > 0 {
		w.WriteHeader(http.StatusForbidden)
	} else {
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

// admit returns how long the client must wait, or 0.
func (v *Vendor) admit() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	v.requests = append(v.requests, now)
	switch {
	case now.Before(v.shutUntil):
		v.throttled++
		return v.shutUntil.Sub(now)
	case v.Limit > 0 && len(v.admitted) >= v.Limit && now.Sub(v.admitted[len(v.admitted)-v.Limit]) < time.Second:
		v.throttled++
		v.shutUntil = now.Add(v.Forbids)
		return max(v.Forbids, time.Second)
	default:
		v.admitted = append(v.admitted, now)
		return 0
	}
}

func (v *Vendor) answer(r *http.Request, store func()) Answer {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := r.Header.Get("Idempotency-Key")
	first, seen := v.stored[key]
	switch {
	case seen && v.Repeats == ReplaysAnswers:
		return first
	case first == accepted && v.Repeats == AnswersConflict:
		return conflict
	}
	answer := v.decide(r)
	if answer == accepted {
		v.balance--
		store()
	}
	if v.stored == nil {
		v.stored = make(map[string]Answer)
	}
	v.stored[key] = answer
	return answer
}

func (v *Vendor) decide(r *http.Request) Answer {
	if v.hasBalance && v.balance <= 0 {
		return noBalance
	}
	if v.Judge == nil {
		return accepted
	}
	return *cmp.Or(v.Judge(r), &accepted)
}

func (v *Vendor) write(w http.ResponseWriter, answer Answer) {
	if v.Manners == Tidy {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.Status)
		_, _ = io.WriteString(w, answer.Body)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err) // An Endpoint speaks only HTTP/1.
	}
	defer conn.Close()
	length := fmt.Sprintf("Content-Length: %d\r\n", len(answer.Body))
	if v.Manners == NeverEnds {
		length = ""
	}
	if v.Manners == BodyAfterNoContent && answer == accepted {
		answer.Status = http.StatusNoContent
	}
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\n%s\r\n%s", answer.Status, http.StatusText(answer.Status), length, answer.Body)
	if v.Manners == HangsUp {
		time.Sleep(2 * time.Millisecond)
		return
	}
	_, _ = conn.Read(make([]byte, 1)) // until the client closes the connection, or uses it again
}
