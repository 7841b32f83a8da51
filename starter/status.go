package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The states of a workflow that is not running, or does not answer.
const (
	StateStopped                  = workflows.StateStopped
	StateFailed   workflows.State = "failed"
	StateNoWorker workflows.State = "no_worker"
	StateUnknown  workflows.State = "unknown"
)

// Status is the workflow's own status, completed from the heartbeats of its lanes.
type Status struct {
	workflows.Status
	// Rate is messages forwarded per second, over the last few seconds.
	Rate float64 `json:"rate"`
	// WarmRate is the rate that the window allows at this point of its warm-up, or 0 if it is not warming up.
	WarmRate float64 `json:"warm_rate,omitempty"`
	// SlowedRate is the rate that is allowed since the target throttled the scheduler, or 0 if the window's rate is.
	SlowedRate float64 `json:"slowed_rate,omitempty"`
	// ThrottledUntil is when the pause that the target has asked for ends. It is zero outside such a pause.
	ThrottledUntil time.Time `json:"throttled_until,omitzero"`
	// Pace says what lowers the window's rate, and why. It is nil if nothing does, or if no window is open.
	Pace *report.Pace `json:"pace,omitempty"`
	// CappedByMaxInFlight reports that the target's max_in_flight holds the rate below the limit.
	CappedByMaxInFlight bool `json:"capped_by_max_in_flight,omitempty"`
	// CappedByOrder reports that the rate is below the limit because each order has only one send in flight.
	CappedByOrder bool `json:"capped_by_order,omitempty"`
	// CappedByLanes reports that the lanes are forwarding a backlog as fast as they can, and are still below the limit.
	CappedByLanes bool `json:"capped_by_lanes"`
	// IdleWorkers are the workers that run none of the open window's lanes. A worker that has stopped or died stays in
	// the list for 70 s.
	IdleWorkers []string `json:"idle_workers,omitempty"`
	// Late is set for a day after an opening that was late, or until the next opening.
	Late *Late `json:"late,omitempty"`
}

// WindowRate is the rate of the open window, or else of the next. It is 0 if there is no limit.
func (s *Status) WindowRate() float64 {
	if s.Limit == nil {
		return 0
	}
	return s.Limit.Rate
}

// AnyLane reports whether some lane is in one of these states.
func (s *Status) AnyLane(states ...report.State) bool {
	return slices.ContainsFunc(s.Lanes, func(l workflows.LaneStatus) bool {
		return l.Reading != nil && slices.Contains(states, l.State)
	})
}

// Deferring reports whether some lane holds only messages that are waiting for a rule.
func (s *Status) Deferring() bool { return s.AnyLane(report.Deferring) }

// Failing reports whether a fault holds some lane's messages back.
func (s *Status) Failing() bool {
	return s.AnyLane(report.CannotConnect, report.BufferFailing, report.TargetFailing,
		report.Degraded, report.Stuck, report.LimiterHolding)
}

// Faults lists each failing part of the buffer and the target once, with the messages that all lanes hold for it.
func (s *Status) Faults() []report.PartFault {
	var faults []report.PartFault
	for _, lane := range s.Lanes {
		if lane.Reading == nil {
			continue
		}
		for _, f := range lane.Faults {
			i := slices.IndexFunc(faults, func(known report.PartFault) bool { return known.Side == f.Side && known.Part == f.Part })
			if i < 0 {
				faults = append(faults, f)
			} else {
				faults[i].Held += f.Held
			}
		}
	}
	return faults
}

// queryTimeout is how long a query may go unanswered before no worker is assumed to be polling. Temporal's list of
// pollers cannot show that, because it keeps a worker for minutes after its death.
const queryTimeout = 3 * time.Second

// Statuses reads the named schedulers. With no names, it reads all except those removed from the config files.
func (s Starter) Statuses(ctx context.Context, names ...string) ([]Status, error) {
	return s.StatusesFor(ctx, workflows.StatusRequest{}, names...)
}

// StatusesFor is Statuses with an input for each workflow's query.
func (s Starter) StatusesFor(ctx context.Context, request workflows.StatusRequest, names ...string) ([]Status, error) {
	all := len(names) == 0
	if all {
		var err error
		names, err = s.Names(ctx, false)
		if err != nil {
			return nil, err
		}
	}
	statuses := make([]Status, len(names))
	reader := s.newStatusReader(ctx)
	reader.request = request
	// read reads the schedulers whose status so far is in one of these states. An unread one has the state "".
	read := func(states ...workflows.State) error {
		var group errgroup.Group
		group.SetLimit(maxConcurrent)
		for i, name := range names {
			if !slices.Contains(states, statuses[i].State) {
				continue
			}
			group.Go(func() (err error) {
				statuses[i], err = reader.read(ctx, name)
				if err != nil && (!all || !errors.Is(err, ErrUnknown)) {
					return fmt.Errorf("scheduler %q: %w", name, err)
				}
				return nil
			})
		}
		return group.Wait()
	}
	err := read("")
	if err == nil && (reader.answered.Load() || reader.sawHeartbeat.Load()) {
		err = read(StateNoWorker, StateUnknown) // There is a worker, so these were most likely only slow.
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(statuses, func(status Status) bool {
		return all && (status.Scheduler == "" || status.State == StateStopped && status.Reason == reasonRemoved)
	}), nil
}

// statusReader reads statuses. It remembers whether workers answer, so that with no worker, each of many schedulers
// does not wait for its own query to time out.
type statusReader struct {
	Starter
	request            workflows.StatusRequest
	answered, timedOut atomic.Bool
	workers            func() ([]string, error)
	// sawHeartbeat is set if a lane heartbeated while a query was waiting, which shows that there is a worker.
	sawHeartbeat atomic.Bool
}

func (s Starter) newStatusReader(ctx context.Context) *statusReader {
	return &statusReader{Starter: s, workers: sync.OnceValues(func() ([]string, error) { return s.Workers(ctx) })}
}

func (r *statusReader) read(ctx context.Context, name string) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	asked := time.Now()
	e, err := r.describe(ctx, name)
	if err != nil {
		return Status{}, err
	}
	status := Status{Status: workflows.Status{
		Scheduler: name, Timezone: e.memo(workflows.MemoTimezone), Lanes: []workflows.LaneStatus{},
	}}
	if e.running() || e.haltedOnPurpose() && !e.forgotten {
		// The query comes after describe. A lane that ends in between is then counted once, by the query alone.
		if err := r.query(ctx, name, e, &status.Status); err != nil && e.running() {
			return Status{}, err
		}
	}
	if !e.running() {
		status.State, status.Reason = r.whyEnded(ctx, name, e)
		status.Window = ""
		status.Opens, status.Closes = time.Time{}, time.Time{}
		status.Limit = nil
		status.Lanes = []workflows.LaneStatus{}
		status.Pause, status.Override, status.Release = nil, nil, nil
		return status, nil
	}
	status.merge(e.GetPendingActivities(), asked)
	status.Late = status.lateness(asked)
	if status.State != workflows.StateOpen {
		return status, nil
	}
	workers, _ := r.workers() // Idle workers are only a hint, so an error here does not fail the status.
	status.assess(workers)
	for _, lane := range status.Lanes {
		if lane.Reading != nil {
			lane.Pace = nil // It is the same for all lanes, and the status has it once.
		}
	}
	return status, nil
}

// query fills in the workflow's answer, or the reason why there is none.
func (r *statusReader) query(ctx context.Context, name string, before execution, into *workflows.Status) error {
	into.State = StateNoWorker
	into.Reason = fmt.Sprintf("no worker is polling task queue %q: start one with `bufferbridge worker`", r.TaskQueue)
	if !before.lastHeartbeat().IsZero() { // Temporal has not yet timed that lane out.
		into.State = StateUnknown
		into.Reason = "the workflow did not answer in time: its worker has just died, or Temporal or the workers cannot keep up"
	}
	if r.timedOut.Load() && !r.answered.Load() && !r.sawHeartbeat.Load() {
		return nil
	}
	asked := time.Now()
	settled := before.GetPendingWorkflowTask() == nil
	if kept := r.answers.reusable(name, before.version(r.request), asked); kept != nil && settled {
		return kept.Get(into)
	}
	call, cancel := context.WithTimeout(ctx, queryTimeout)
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
			r.answers.keep(name, before.version(r.request), answer, into.Opens, asked)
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

func (s Starter) heartbeatedSince(ctx context.Context, name string, before execution) bool {
	now, err := s.describe(ctx, name)
	return err == nil && now.lastHeartbeat().After(before.lastHeartbeat())
}

// lastHeartbeat returns the time of the latest heartbeat of any lane. Prepare does not count, because it still shows a
// heartbeat while it waits for a retry.
func (e execution) lastHeartbeat() (last time.Time) {
	for _, activity := range e.GetPendingActivities() {
		if activity.GetActivityType().GetName() == activities.ForwardName && activity.GetHeartbeatDetails() != nil {
			last = window.Later(last, activity.GetLastHeartbeatTime().AsTime())
		}
	}
	return last
}

// stopReason is for a workflow that has halted on purpose.
func (e execution) stopReason() string {
	if e.status() == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return "the workflow was terminated"
	}
	return cmp.Or(e.memo(workflows.MemoStopReason), "the workflow has ended, and Temporal no longer has it")
}

func (s Starter) whyEnded(ctx context.Context, name string, e execution) (workflows.State, string) {
	if e.haltedOnPurpose() {
		return StateStopped, e.stopReason()
	}
	err := s.Client.GetWorkflow(ctx, workflows.ID(name), e.runID()).Get(ctx, nil)
	if refusal, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return StateFailed, refusal.Message()
	}
	return StateFailed, fmt.Sprint(err)
}
