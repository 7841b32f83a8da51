package webhook

import (
	"fmt"
	"math"
	"net/http"
	"net/mail"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// retryAfter is what an answer's Retry-After header says. It is the zero value if there is no such header.
type retryAfter struct {
	present    bool
	understood bool
	wait       time.Duration
}

// longestRetryAfter keeps a wait from overflowing.
const longestRetryAfter = 365 * 24 * time.Hour

// timeOfAnswer is what an instant in a header is compared with. It is the answer's own Date, so that a wrong clock at the
// endpoint does no harm.
func timeOfAnswer(header http.Header) time.Time {
	now, isDated := parseDate(header.Get("Date"))
	if !isDated {
		return time.Now()
	}
	return now
}

func readRetryAfter(header http.Header) retryAfter {
	text := strings.Trim(header.Get("Retry-After"), `" `)
	if text == "" {
		return retryAfter{}
	}
	wait, understood := parseWait(text, timeOfAnswer(header))
	return retryAfter{present: true, understood: understood, wait: min(max(wait, 0), longestRetryAfter)}
}

var spelledUnits = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "minutes", "m", "minute", "m")

func parseWait(text string, now time.Time) (time.Duration, bool) {
	until, isDate := parseDate(text)
	if isDate {
		return until.Sub(now), true
	}
	// A proxy that joins a repeated header writes "60, 60".
	text, _, _ = strings.Cut(text, ", ")
	number, err := strconv.ParseFloat(text, 64)
	if err == nil {
		return numberAsWait(number, now)
	}
	wait, err := time.ParseDuration(spelledUnits.Replace(strings.ToLower(text)))
	return wait, err == nil
}

// numberAsWait takes a number for seconds, unless that would be over 30 years. It is then a Unix time, in seconds or in
// a thousandth, millionth or billionth of one.
func numberAsWait(number float64, now time.Time) (time.Duration, bool) {
	const earliestUnixTime, latestUnixTime = 1e9, 1e10
	if number < earliestUnixTime {
		return time.Duration(max(number, 0) * float64(time.Second)), true
	}
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		seconds := number / perSecond
		if seconds >= earliestUnixTime && seconds < latestUnixTime {
			return time.UnixMilli(int64(math.Round(seconds * 1000))).Sub(now), true
		}
	}
	return 0, false
}

// isoLayouts read a time with no zone as UTC, which all of HTTP's dates are in.
var isoLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 Z0700 MST", "2006-01-02 15:04:05 UTC", time.DateTime,
}

func parseDate(text string) (time.Time, bool) {
	date, err := http.ParseTime(text)
	if err == nil {
		return date, true
	}
	for _, layout := range isoLayouts {
		date, err = time.Parse(layout, text)
		if err == nil {
			return date, true
		}
	}
	date, err = mail.ParseDate(text)
	// Go reads a zone's name that it does not know, such as PST, as UTC.
	zone, offset := date.Zone()
	return date, err == nil && (offset != 0 || zone == "" || zone == "UTC" || zone == "GMT" || strings.HasSuffix(text, "0000"))
}

// asked reports whether the endpoint wants a wait, even one whose length is not known.
func (r retryAfter) asked() bool { return r.wait > 0 || r.present && !r.understood }

func (r retryAfter) throttle(answered string) *broker.ThrottledError {
	switch {
	case r.wait > 0:
		answered += fmt.Sprintf(", and asks for a wait of %s", r.wait.Round(time.Second))
	case r.asked():
		answered += ", with a Retry-After that is not understood: it is neither seconds nor a time"
	}
	return &broker.ThrottledError{RetryAfter: r.wait, Reason: answered}
}

// waitHistory learns from confirmations what an endpoint means by Retry-After. Some put it on every answer, as nginx
// does with "add_header ... always". To obey those would halt a scheduler that nothing is throttling.
type waitHistory struct {
	// longest caps a wait that comes with a confirmation.
	longest time.Duration

	mu                    sync.Mutex
	seenWith, seenWithout bool
	notBefore             time.Time
}

// confirmed records the Retry-After of a confirmation. With 201 or 202, it only says when to ask for the result.
func (h *waitHistory) confirmed(status int, r retryAfter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !r.present:
		h.seenWithout = true
	case status == http.StatusCreated || status == http.StatusAccepted:
	case h.seenWithout:
		until := time.Now().Add(min(r.wait, h.longest))
		if until.After(h.notBefore) {
			h.notBefore = until
		}
	default:
		h.seenWith = true
	}
}

// isHabit reports whether every confirmation has had a Retry-After.
func (h *waitHistory) isHabit() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.seenWith && !h.seenWithout
}

// owed returns the rest of a wait that came with a confirmation. That send had to succeed, so the next one reports it.
func (h *waitHistory) owed() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	wait := time.Until(h.notBefore)
	if wait <= 0 {
		return nil
	}
	return retryAfter{wait: wait}.throttle("the endpoint confirms a message")
}
