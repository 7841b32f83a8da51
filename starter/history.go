package starter

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// History returns a scheduler's latest openings, overrides and releases, newest first. It needs a worker, unless the
// scheduler has been stopped.
func (s Starter) History(ctx context.Context, name string) ([]workflows.HistoryRow, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	e, err := s.describe(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.historyOf(ctx, name, e)
}

func (s Starter) historyOf(ctx context.Context, name string, e execution) (workflows.History, error) {
	history := workflows.History{}
	if e.forgotten {
		return history, nil
	}
	switch e.status() { //nolint:exhaustive // The others are asked by a query.
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED, enums.WORKFLOW_EXECUTION_STATUS_FAILED:
		err := endedWith(s.Client.GetWorkflow(ctx, workflows.ID(name), e.runID()).Get(ctx, &history), &history)
		return history, err
	}

	request := workflows.HistoryRequest{Lanes: make(map[string][]activities.Tally)}
	for _, activity := range e.GetPendingActivities() {
		var progress activities.Progress
		_ = converter.GetDefaultDataConverter().FromPayloads(activity.GetHeartbeatDetails(), &progress) // On an error, it has no tallies.
		request.Lanes[activity.GetActivityId()] = progress.Tallies
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	answer, err := s.Client.QueryWorkflow(ctx, workflows.ID(name), "", workflows.QueryHistory, request)
	if _, unknown := errors.AsType[*serviceerror.QueryFailed](err); unknown {
		return nil, fmt.Errorf("the worker cannot tell the history, so it may be of an older build: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("the history needs a worker on task queue %q, and none answered: %w", s.TaskQueue, err)
	}
	err = answer.Get(&history)
	return history, err
}

// endedWith reads the history from the error with which a workflow has ended, if it has one there.
func endedWith(err error, history *workflows.History) error {
	var carrier interface {
		HasDetails() bool
		Details(into ...any) error
	}
	switch {
	case !temporal.IsCanceledError(err) && !temporal.IsApplicationError(err):
		return err
	case errors.As(err, &carrier) && carrier.HasDetails():
		return carrier.Details(history)
	default:
		return nil
	}
}
