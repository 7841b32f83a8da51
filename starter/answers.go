package starter

import (
	"maps"
	"sync"
	"time"

	"go.temporal.io/sdk/converter"

	"github.com/bufferbridge/bufferbridge/workflows"
)

// Temporal Cloud bills each query, and a query is the costliest part of a status anywhere. A workflow's answer changes
// only when its history grows or a window opens. What lanes do comes from their heartbeats, which cost nothing to read.
const (
	// workerTrustedFor is how long one answer proves that a worker is there. After that, the next read asks again.
	workerTrustedFor = 10 * time.Second
	// answerKeptFor bounds how long a workflow that cannot answer any more goes unnoticed.
	answerKeptFor = 10 * time.Minute
)

// Frugal returns a Starter that reuses a workflow's answer to the status query while the workflow has not changed. It is
// for a process that reads statuses again and again.
func (s Starter) Frugal() Starter {
	s.answers = &answers{byScheduler: make(map[string]answer)}
	return s
}

// answers is safe for concurrent use. Its methods may be called on nil, which keeps nothing.
type answers struct {
	mu          sync.Mutex
	byScheduler map[string]answer
	workerSeen  time.Time
	prunedAt    time.Time
}

type answer struct {
	// value is decoded anew for each reader, who goes on to change the status.
	value   converter.EncodedValue
	version version
	expires time.Time
}

// version identifies a state of a workflow, and a question to it.
type version struct {
	runID         string
	historyLength int64
	request       workflows.StatusRequest
}

func (e execution) version(request workflows.StatusRequest) version {
	return version{runID: e.runID(), historyLength: e.GetWorkflowExecutionInfo().GetHistoryLength(), request: request}
}

// reusable returns an earlier answer that still holds, or nil.
func (a *answers) reusable(name string, v version, now time.Time) converter.EncodedValue {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	kept := a.byScheduler[name]
	switch {
	case kept.version != v || !now.Before(kept.expires):
		return nil
	case now.Sub(a.workerSeen) >= workerTrustedFor:
		// This one query finds out for all the schedulers. If it gets no answer, forget is called.
		a.workerSeen = now
		return nil
	default:
		return kept.value
	}
}

// keep stores an answer. opens is the Opens in it, because a workflow with a stagger opens without an event.
func (a *answers) keep(name string, v version, value converter.EncodedValue, opens, asked time.Time) {
	if a == nil {
		return
	}
	kept := answer{value: value, version: v, expires: asked.Add(answerKeptFor)}
	if opens.After(asked) && opens.Before(kept.expires) {
		kept.expires = opens
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byScheduler[name] = kept
	a.workerSeen = asked
	if asked.Sub(a.prunedAt) > answerKeptFor {
		a.prunedAt = asked
		maps.DeleteFunc(a.byScheduler, func(_ string, other answer) bool { return other.expires.Before(asked) })
	}
}

// forget drops all answers, when the workers may be gone.
func (a *answers) forget() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.byScheduler)
}
