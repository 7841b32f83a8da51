// Package taskqueue asks Temporal about the schedulers of one task queue: which there are, how their workflows stand, and
// which workers serve them.
package taskqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Queue is a task queue in the client's namespace.
type Queue struct {
	Client client.Client
	Name   string
}

const (
	// CallTimeout bounds the calls to Temporal for one scheduler.
	CallTimeout = 10 * time.Second
	// QueryTimeout is how long a query may go unanswered before no worker is assumed to be polling. Temporal's list of
	// pollers cannot show that, because it keeps a worker for minutes after its death.
	QueryTimeout = 3 * time.Second
	// MaxConcurrent is how many schedulers are worked on at the same time.
	MaxConcurrent = 16
)

// ErrNoConfig means that a workflow has refused its first config.
var ErrNoConfig = errors.New("the scheduler has no valid config")

// Names lists the schedulers on the task queue, sorted. Temporal's list can be a moment out of date.
func (q Queue) Names(ctx context.Context, runningOnly bool) ([]string, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: "WorkflowType = '" + workflows.Type + "' AND ExecutionStatus != 'ContinuedAsNew'",
	}
	if runningOnly {
		request.Query += " AND ExecutionStatus = 'Running'"
	} else {
		request.Query = "(" + request.Query + ") OR (WorkflowType = '" + activities.RegistrationType + "' AND ExecutionStatus = 'Running')"
	}
	var names []string
	for {
		call, cancel := context.WithTimeout(ctx, CallTimeout)
		page, err := q.Client.ListWorkflow(call, request)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("list the schedulers: %w", err)
		}
		for _, e := range page.GetExecutions() {
			if name := listedName(e); name != "" && e.GetTaskQueue() == q.Name {
				names = append(names, name)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			slices.Sort(names)
			return slices.Compact(names), nil
		}
	}
}

// listedName returns the scheduler that a workflow or a registration in Temporal's list stands for. It returns "" for
// the registration of a removed scheduler, which would otherwise be read at every status for ever.
func listedName(info *workflowpb.WorkflowExecutionInfo) string {
	id := info.GetExecution().GetWorkflowId()
	name, isRegistration := strings.CutPrefix(id, activities.RegistrationIDPrefix)
	switch {
	case !isRegistration:
		return workflows.Name(id)
	case memoValue(info.GetMemo(), workflows.MemoStopReason) == ReasonRemoved:
		return ""
	default:
		return name
	}
}

// Query asks a scheduler's workflow, which needs a worker, and decodes its answer.
func (q Queue) Query(ctx context.Context, name, query string, into any, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	answer, err := q.Client.QueryWorkflow(ctx, workflows.ID(name), "", query, args...)
	if err != nil {
		return err
	}
	return answer.Get(into)
}

// Config returns the config that is in force. It needs a worker.
func (q Queue) Config(ctx context.Context, name string) (*config.Scheduler, error) {
	var current *config.Scheduler
	err := q.Query(ctx, name, workflows.QueryConfig, &current)
	if err == nil && current == nil {
		return nil, ErrNoConfig
	}
	return current, err
}

// History returns a scheduler's latest openings, overrides and releases, newest first. It needs a worker, unless the
// scheduler has been stopped.
func (q Queue) History(ctx context.Context, name string) ([]workflows.HistoryRow, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	e, err := q.Describe(ctx, name)
	if err != nil {
		return nil, err
	}
	return q.HistoryOf(ctx, name, e)
}

// HistoryOf is History for a workflow that has been described already.
func (q Queue) HistoryOf(ctx context.Context, name string, e Execution) (workflows.History, error) {
	history := workflows.History{}
	if e.Forgotten {
		return history, nil
	}
	switch e.status() { //nolint:exhaustive // The others are asked by a query.
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED, enums.WORKFLOW_EXECUTION_STATUS_FAILED:
		err := endedWith(q.Client.GetWorkflow(ctx, workflows.ID(name), e.RunID()).Get(ctx, &history), &history)
		return history, err
	}

	request := workflows.HistoryRequest{Lanes: make(map[string][]activities.Tally)}
	for _, activity := range e.GetPendingActivities() {
		var progress activities.Progress
		_ = converter.GetDefaultDataConverter().FromPayloads(activity.GetHeartbeatDetails(), &progress) // On an error, it has no tallies.
		request.Lanes[activity.GetActivityId()] = progress.Tallies
	}
	if err := q.Query(ctx, name, workflows.QueryHistory, &history, request); err != nil {
		return nil, fmt.Errorf("the history needs a worker on task queue %q, and none answered: %w", q.Name, err)
	}
	return history, nil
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
