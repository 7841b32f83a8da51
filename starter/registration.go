package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// A scheduler is registered when it starts, so that one whose workflow is gone is known to have ended, in whatever way.
// A workflow that stops adds its reason and its pause. For one that could not, because it was terminated or an earlier
// release ran it, the next apply does. See activities.Registration.

// register saves the scheduler's registration, unless it is there and agrees on which run has ended, if any.
func (s Starter) register(ctx context.Context, name string, e taskqueue.Execution) error {
	if e.Forgotten {
		return nil
	}
	memo := registrationMemo(e)
	if !e.Running() {
		memo[workflows.MemoEndedRun] = e.RunID()
		memo[workflows.MemoStopReason] = e.StopReason()
	}
	saved, err := s.DescribeRegistration(ctx, name)
	switch {
	case errors.Is(err, taskqueue.ErrUnknown):
	case err != nil:
		return err
	case saved.Memo(workflows.MemoEndedRun) == memo[workflows.MemoEndedRun]:
		return nil
	}
	pause, err := s.pauseOf(ctx, name, e)
	if err != nil {
		return err
	}
	memo[workflows.MemoPause] = pause.Memo()
	return s.saveRegistration(ctx, name, memo)
}

func registrationMemo(e taskqueue.Execution) map[string]string {
	memo := make(map[string]string)
	for key := range e.GetWorkflowExecutionInfo().GetMemo().GetFields() {
		memo[key] = e.Memo(key)
	}
	return memo
}

func (s Starter) saveRegistration(ctx context.Context, name string, memo map[string]string) error {
	return activities.Registration{Scheduler: name, TaskQueue: s.Name, Memo: memo}.Save(ctx, s.Client)
}

// pauseOf returns the scheduler's pause, or nil if none holds. It needs no worker.
func (s Starter) pauseOf(ctx context.Context, name string, e taskqueue.Execution) (pause *workflows.KeptPause, err error) {
	if e.Forgotten {
		err = json.Unmarshal([]byte(e.Memo(workflows.MemoPause)), &pause)
	} else {
		pause, err = s.pauseInRun(ctx, name, e.RunID())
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
