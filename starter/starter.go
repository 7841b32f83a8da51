// Package starter makes Temporal match the config files. It is also the operator's interface to a running scheduler: it
// sends signals and reads the status.
//
// Apply and Watch take types that are internal to this module, and are meant only for the bufferbridge command.
package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Starter works on the schedulers of one namespace and task queue.
type Starter struct {
	Client    client.Client
	TaskQueue string

	answers *answers // nil unless it is Frugal
}

const (
	callTimeout = 10 * time.Second
	// maxConcurrent is how many schedulers are worked on at the same time.
	maxConcurrent = 16
)

// execution is the latest run of a scheduler's workflow, as the server sees it.
type execution struct {
	*workflowservice.DescribeWorkflowExecutionResponse
	// forgotten is true if Temporal no longer has the workflow. The description is then that of the registration.
	forgotten bool
}

// ErrUnknown means that Temporal has no workflow for a scheduler.
var ErrUnknown = errors.New("no such scheduler in Temporal: check the name, or start it with `bufferbridge apply`")

func (s Starter) describe(ctx context.Context, name string) (execution, error) {
	answer, err := s.Client.DescribeWorkflowExecution(ctx, workflows.ID(name), "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return s.describeRegistration(ctx, name)
	}
	if err != nil {
		return execution{}, fmt.Errorf("ask Temporal: %w", err)
	}
	e := execution{DescribeWorkflowExecutionResponse: answer}
	if queue := e.GetExecutionConfig().GetTaskQueue().GetName(); e.running() && queue != s.TaskQueue {
		return execution{}, fmt.Errorf("it runs on task queue %q, not %q; a name is unique within a namespace", queue, s.TaskQueue)
	}
	return e, nil
}

func (e execution) status() enums.WorkflowExecutionStatus {
	if e.forgotten {
		return enums.WORKFLOW_EXECUTION_STATUS_COMPLETED
	}
	return e.GetWorkflowExecutionInfo().GetStatus()
}

func (e execution) runID() string { return e.GetWorkflowExecutionInfo().GetExecution().GetRunId() }

func (e execution) running() bool { return e.status() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING }

// haltedOnPurpose reports whether the workflow ended by a stop, a cancellation or a termination, and not by a failure.
func (e execution) haltedOnPurpose() bool {
	return slices.Contains([]enums.WorkflowExecutionStatus{
		enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED, enums.WORKFLOW_EXECUTION_STATUS_TERMINATED,
	}, e.status())
}

// stoppedByOperator reports whether the workflow was ended on purpose, and not by the config files.
func (e execution) stoppedByOperator() bool {
	reason := e.memo(workflows.MemoStopReason)
	return e.haltedOnPurpose() && reason != reasonDisabled && reason != reasonRemoved
}

func (e execution) memo(key string) string {
	return memoValue(e.GetWorkflowExecutionInfo().GetMemo(), key)
}

func memoValue(memo *commonpb.Memo, key string) (value string) {
	if payload := memo.GetFields()[key]; payload != nil {
		_ = converter.GetDefaultDataConverter().FromPayload(payload, &value) // A value that is not a string reads as empty.
	}
	return value
}

// Names lists the schedulers on the task queue, sorted. Temporal's list can be a moment out of date.
func (s Starter) Names(ctx context.Context, runningOnly bool) ([]string, error) {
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
		call, cancel := context.WithTimeout(ctx, callTimeout)
		page, err := s.Client.ListWorkflow(call, request)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("list the schedulers: %w", err)
		}
		for _, e := range page.GetExecutions() {
			if name := listedName(e); name != "" && e.GetTaskQueue() == s.TaskQueue {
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
