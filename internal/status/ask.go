package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Ask returns what Temporal knows of the named schedulers, without their backlogs and concerns. With no names, it returns
// all except those removed from the config files.
func Ask(ctx context.Context, queue taskqueue.Queue, names ...string) ([]Scheduler, error) {
	return (&inquiry{Queue: queue}).ask(ctx, names)
}

// AskWithConfig is Ask for one scheduler. Its Config is set if a worker has answered.
func AskWithConfig(ctx context.Context, queue taskqueue.Queue, name string) (Scheduler, error) {
	r := &inquiry{Queue: queue, request: workflows.StatusRequest{WithConfig: true}}
	schedulers, err := r.ask(ctx, []string{name})
	if err != nil {
		return Scheduler{}, err
	}
	return schedulers[0], nil
}

// inquiry is one round of questions to Temporal. It remembers whether workers answer, so that with no worker, each of
// many schedulers does not wait for its own query to time out.
type inquiry struct {
	taskqueue.Queue
	request workflows.StatusRequest
	answers *answers
	// workers is nil if idle workers are of no interest.
	workers func() ([]string, error)

	answered, timedOut atomic.Bool
	// sawHeartbeat is set if a lane heartbeated while a query was waiting, which shows that there is a worker.
	sawHeartbeat atomic.Bool
}

func (r *inquiry) ask(ctx context.Context, names []string) ([]Scheduler, error) {
	all := len(names) == 0
	if all {
		var err error
		names, err = r.Names(ctx, false)
		if err != nil {
			return nil, err
		}
	}
	schedulers := make([]Scheduler, len(names))
	// read reads the schedulers whose status so far is in one of these states. An unread one has the state "".
	read := func(states ...workflows.State) error {
		var group errgroup.Group
		group.SetLimit(taskqueue.MaxConcurrent)
		for i, name := range names {
			if !slices.Contains(states, schedulers[i].State) {
				continue
			}
			group.Go(func() (err error) {
				schedulers[i], err = r.read(ctx, name)
				if err != nil && (!all || !errors.Is(err, taskqueue.ErrUnknown)) {
					return fmt.Errorf("scheduler %q: %w", name, err)
				}
				return nil
			})
		}
		return group.Wait()
	}
	err := read("")
	if err == nil && (r.answered.Load() || r.sawHeartbeat.Load()) {
		err = read(StateNoWorker, StateUnknown) // There is a worker, so these were most likely only slow.
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(schedulers, func(s Scheduler) bool { return all && (s.Scheduler == "" || s.removed) }), nil
}

func (r *inquiry) read(ctx context.Context, name string) (Scheduler, error) {
	ctx, cancel := context.WithTimeout(ctx, taskqueue.CallTimeout)
	defer cancel()
	asked := time.Now()
	e, err := r.Describe(ctx, name)
	if err != nil {
		return Scheduler{}, err
	}
	s := Scheduler{Status: workflows.Status{Scheduler: name, Timezone: e.Memo(workflows.MemoTimezone)}, Lanes: []Lane{}}
	if e.Running() || e.HaltedOnPurpose() && !e.Forgotten {
		// The query comes after the description. A lane that ends in between is then counted once, by the query alone.
		if err := r.query(ctx, name, e, &s); err != nil && e.Running() {
			return Scheduler{}, err
		}
	}
	if !e.Running() {
		s.State, s.Reason = r.whyEnded(ctx, name, e)
		s.removed = e.Removed()
		s.Window = ""
		s.Opens, s.Closes = time.Time{}, time.Time{}
		s.Limit = nil
		s.Lanes = []Lane{}
		s.Pause, s.Override, s.Release = nil, nil, nil
		return s, nil
	}
	s.merge(e.GetPendingActivities(), asked)
	s.Late = s.lateness(asked)
	if s.State != workflows.StateOpen {
		return s, nil
	}
	var workers []string
	if r.workers != nil {
		workers, _ = r.workers() // Idle workers are only a hint, so an error here does not fail the status.
	}
	s.sumUpLanes(workers)
	for _, lane := range s.Lanes {
		if lane.Reading != nil {
			lane.Pace = nil // It is the same for all lanes, and the status has it once.
		}
	}
	return s, nil
}

// query fills in the workflow's answer, or the reason why there is none.
func (r *inquiry) query(ctx context.Context, name string, before taskqueue.Execution, into *Scheduler) error {
	into.State = StateNoWorker
	into.Reason = fmt.Sprintf("no worker is polling task queue %q: start one with `bufferbridge worker`", r.Name)
	if !before.LastHeartbeat().IsZero() { // Temporal has not yet timed that lane out.
		into.State = StateUnknown
		into.Reason = "the workflow did not answer in time: its worker has just died, or Temporal or the workers cannot keep up"
	}
	if r.timedOut.Load() && !r.answered.Load() && !r.sawHeartbeat.Load() {
		return nil
	}
	asked := time.Now()
	settled := before.GetPendingWorkflowTask() == nil
	if kept := r.answers.reusable(name, r.versionOf(before), asked); kept != nil && settled {
		return kept.Get(into)
	}
	call, cancel := context.WithTimeout(ctx, taskqueue.QueryTimeout)
	defer cancel()
	answer, err := r.Client.QueryWorkflow(call, workflows.ID(name), "", workflows.QueryStatus, r.request)
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	_, noPoller := errors.AsType[*serviceerror.FailedPrecondition](err)
	_, notReady := errors.AsType[*serviceerror.WorkflowNotReady](err)
	_, queryFailed := errors.AsType[*serviceerror.QueryFailed](err)
	switch {
	case err == nil:
		r.answered.Store(true)
		err := answer.Get(into)
		if settled {
			r.answers.keep(name, r.versionOf(before), answer, into.Opens, asked)
		}
		return err
	case notReady || queryFailed:
		into.State = StateUnknown
		into.Reason = fmt.Sprintf("the workflow cannot answer; see its history in the Temporal UI: %v", err)
		return nil
	case ctx.Err() == nil && (late || noPoller || call.Err() != nil):
		r.timedOut.Store(true)
		r.answers.forget()
		if r.sawHeartbeat.Load() || r.heartbeatedSince(ctx, name, before) {
			r.sawHeartbeat.Store(true)
			into.State = StateUnknown
			into.Reason = "the workflow did not answer in time, though lanes heartbeat: Temporal or the workers cannot keep up"
		}
		return nil
	default:
		return fmt.Errorf("query the workflow: %w", err)
	}
}

func (r *inquiry) heartbeatedSince(ctx context.Context, name string, before taskqueue.Execution) bool {
	now, err := r.Describe(ctx, name)
	return err == nil && now.LastHeartbeat().After(before.LastHeartbeat())
}

func (r *inquiry) whyEnded(ctx context.Context, name string, e taskqueue.Execution) (workflows.State, string) {
	if e.HaltedOnPurpose() {
		return workflows.StateStopped, e.StopReason()
	}
	err := r.Client.GetWorkflow(ctx, workflows.ID(name), e.RunID()).Get(ctx, nil)
	if refusal, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return StateFailed, refusal.Message()
	}
	return StateFailed, fmt.Sprint(err)
}

// Temporal Cloud bills each query, and a query is the costliest part of a status anywhere. A workflow's answer changes
// only when its history grows or a window opens. What lanes do comes from their heartbeats, which cost nothing to read.
const (
	// workerTrustedFor is how long one answer proves that a worker is there. After that, the next read asks again.
	workerTrustedFor = 10 * time.Second
	// answerKeptFor bounds how long a workflow that cannot answer any more goes unnoticed.
	answerKeptFor = 10 * time.Minute
)

// answers keeps what workflows have answered, for a process that reads statuses again and again. It is safe for
// concurrent use. Its methods may be called on nil, which keeps nothing.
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

func (r *inquiry) versionOf(e taskqueue.Execution) version {
	return version{runID: e.RunID(), historyLength: e.GetWorkflowExecutionInfo().GetHistoryLength(), request: r.request}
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
