package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// A scheduler is registered when it starts, so that one whose workflow is gone is known to have ended, in whatever way.
// A workflow that stops adds its reason and its pause. For one that could not, because it was terminated or an earlier
// release ran it, the next apply does. See activities.Registration.

// describeRegistration returns ErrUnknown if the scheduler has no registration.
func (s Starter) describeRegistration(ctx context.Context, name string) (execution, error) {
	answer, err := s.Client.DescribeWorkflowExecution(ctx, activities.RegistrationIDPrefix+name, "")
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	switch {
	case err != nil && !missing:
		return execution{}, fmt.Errorf("ask Temporal: %w", err)
	case answer.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		return execution{}, ErrUnknown
	default:
		return execution{DescribeWorkflowExecutionResponse: answer, forgotten: true}, nil
	}
}

// register saves the scheduler's registration, unless it is there and agrees on which run has ended, if any.
func (s Starter) register(ctx context.Context, name string, e execution) error {
	if e.forgotten {
		return nil
	}
	memo := e.registrationMemo()
	if !e.running() {
		memo[workflows.MemoEndedRun] = e.runID()
		memo[workflows.MemoStopReason] = e.stopReason()
	}
	saved, err := s.describeRegistration(ctx, name)
	switch {
	case errors.Is(err, ErrUnknown):
	case err != nil:
		return err
	case saved.memo(workflows.MemoEndedRun) == memo[workflows.MemoEndedRun]:
		return nil
	}
	pause, err := s.pauseOf(ctx, name, e)
	if err != nil {
		return err
	}
	memo[workflows.MemoPause] = pause.Memo()
	return s.saveRegistration(ctx, name, memo)
}

func (e execution) registrationMemo() map[string]string {
	memo := make(map[string]string)
	for key := range e.GetWorkflowExecutionInfo().GetMemo().GetFields() {
		memo[key] = e.memo(key)
	}
	return memo
}

func (s Starter) saveRegistration(ctx context.Context, name string, memo map[string]string) error {
	return activities.Registration{Scheduler: name, TaskQueue: s.TaskQueue, Memo: memo}.Save(ctx, s.Client)
}

// pauseOf returns the scheduler's pause, or nil if none holds. It needs no worker.
func (s Starter) pauseOf(ctx context.Context, name string, e execution) (pause *workflows.KeptPause, err error) {
	if e.forgotten {
		err = json.Unmarshal([]byte(e.memo(workflows.MemoPause)), &pause)
	} else {
		pause, err = s.pauseInRun(ctx, name, e.runID())
	}
	if err != nil {
		return nil, fmt.Errorf("find out whether it is paused: %w", err)
	}
	if !pause.Holds(time.Now()) {
		return nil, nil
	}
	return pause, nil
}

func (s Starter) pauseInRun(ctx context.Context, name, runID string) (*workflows.KeptPause, error) {
	const longPoll = false
	history := s.Client.GetWorkflowHistory(ctx, workflows.ID(name), runID, longPoll, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	var events []*historypb.HistoryEvent
	for history.HasNext() {
		event, err := history.Next()
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return workflows.PauseIn(events)
}

// listedName returns the scheduler that a workflow or a registration in Temporal's list stands for. It returns "" for
// the registration of a removed scheduler, which would otherwise be read at every status for ever.
func listedName(info *workflowpb.WorkflowExecutionInfo) string {
	id := info.GetExecution().GetWorkflowId()
	name, isRegistration := strings.CutPrefix(id, activities.RegistrationIDPrefix)
	switch {
	case !isRegistration:
		return workflows.Name(id)
	case memoValue(info.GetMemo(), workflows.MemoStopReason) == reasonRemoved:
		return ""
	default:
		return name
	}
}
