package testenv

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Model is a script for an Endpoint that behaves as a language model's API in OpenAI's style. It limits requests and tokens
// over a sliding period. A request is charged its max_tokens when it comes, and what it has really used when it is answered.
type Model struct {
	// Requests and Tokens are the limits in any Period.
	Requests, Tokens int
	Period           time.Duration
	// Takes, unless nil, returns how long the answer to a prompt takes.
	Takes func(prompt string) time.Duration

	mu        sync.Mutex
	calls     []*ModelCall
	throttled int
}

// ModelCall is a request that a Model has admitted.
type ModelCall struct {
	At     time.Time
	Prompt string
	Tokens int
}

// Script is the model's Script. An answer uses three quarters of max_tokens, and its text is "Re: " and the prompt.
func (m *Model) Script(w http.ResponseWriter, r *http.Request, store func()) {
	var asked struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Messages  []struct{ Role, Content string }
	}
	w.Header().Set("Content-Type", "application/json")
	err := json.NewDecoder(r.Body).Decode(&asked)
	if err != nil || asked.Model == "" || len(asked.Messages) == 0 || asked.Messages[0].Content == "" {
		http.Error(w, `{"error":{"type":"invalid_request_error"}}`, http.StatusBadRequest)
		return
	}
	call := &ModelCall{Prompt: asked.Messages[0].Content, Tokens: asked.MaxTokens}
	if !m.admit(call, w.Header()) {
		http.Error(w, `{"error":{"code":"rate_limit_exceeded"}}`, http.StatusTooManyRequests)
		return
	}
	if m.Takes != nil {
		select {
		case <-time.After(m.Takes(call.Prompt)):
		case <-r.Context().Done():
			return
		}
	}
	used := asked.MaxTokens * 3 / 4
	m.mu.Lock()
	call.Tokens = used
	m.mu.Unlock()
	store()
	text, _ := json.Marshal("Re: " + call.Prompt)
	_, _ = fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","content":%s}}],"usage":{"total_tokens":%d}}`, text, used)
}

// admit writes what is left to the headers, whether or not the call fits.
func (m *Model) admit(call *ModelCall, header http.Header) (fits bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	call.At = time.Now()
	requests, tokens, resetsIn := m.Requests, m.Tokens, m.Period
	for _, earlier := range slices.Backward(m.calls) {
		age := call.At.Sub(earlier.At)
		if age >= m.Period {
			break
		}
		requests--
		tokens -= earlier.Tokens
		resetsIn = m.Period - age
	}
	fits = requests > 0 && tokens >= call.Tokens
	if fits {
		m.calls = append(m.calls, call)
		requests--
		tokens -= call.Tokens
	} else {
		m.throttled++
	}
	reset := (resetsIn + time.Millisecond).Truncate(time.Millisecond).String()
	header.Set("X-Ratelimit-Remaining-Requests", strconv.Itoa(requests))
	header.Set("X-Ratelimit-Remaining-Tokens", strconv.Itoa(tokens))
	header.Set("X-Ratelimit-Reset-Requests", reset)
	header.Set("X-Ratelimit-Reset-Tokens", reset)
	return fits
}

// Calls returns the admitted requests in order, and how many others were throttled.
func (m *Model) Calls() (calls []ModelCall, throttled int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, call := range m.calls {
		calls = append(calls, *call)
	}
	return calls, m.throttled
}
