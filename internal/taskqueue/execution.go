package taskqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// ErrUnknown means that Temporal has no workflow for a scheduler.
var ErrUnknown = errors.New("no such scheduler in Temporal: check the name, or start it with `bufferbridge apply`")

// The stop reasons that the config files give. Memos hold them as the only record of who asked for a stop, so they are
// codes as much as words, and cannot change.
const (
	ReasonDisabled = "disabled in the config files"
	ReasonRemoved  = "removed from the config files"
)

// Execution is the latest run of a scheduler's workflow, as the server sees it.
type Execution struct {
	*workflowservice.DescribeWorkflowExecutionResponse
	// Forgotten is true if Temporal no longer has the workflow. The description is then that of the registration.
	Forgotten bool
}

// Describe returns a scheduler's latest run, or else its registration. It needs no worker.
func (q Queue) Describe(ctx context.Context, name string) (Execution, error) {
	answer, err := q.Client.DescribeWorkflowExecution(ctx, workflows.ID(name), "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return q.DescribeRegistration(ctx, name)
	}
	if err != nil {
		return Execution{}, fmt.Errorf("ask Temporal: %w", err)
	}
	e := Execution{DescribeWorkflowExecutionResponse: answer}
	if queue := e.GetExecutionConfig().GetTaskQueue().GetName(); e.Running() && queue != q.Name {
		return Execution{}, fmt.Errorf("it runs on task queue %q, not %q; a name is unique within a namespace", queue, q.Name)
	}
	return e, nil
}

// DescribeRegistration returns ErrUnknown if the scheduler has no registration.
func (q Queue) DescribeRegistration(ctx context.Context, name string) (Execution, error) {
	answer, err := q.Client.DescribeWorkflowExecution(ctx, activities.RegistrationIDPrefix+name, "")
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	switch {
	case err != nil && !missing:
		return Execution{}, fmt.Errorf("ask Temporal: %w", err)
	case answer.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		return Execution{}, ErrUnknown
	default:
		return Execution{DescribeWorkflowExecutionResponse: answer, Forgotten: true}, nil
	}
}

func (e Execution) status() enums.WorkflowExecutionStatus {
	if e.Forgotten {
		return enums.WORKFLOW_EXECUTION_STATUS_COMPLETED
	}
	return e.GetWorkflowExecutionInfo().GetStatus()
}

// RunID identifies the run.
func (e Execution) RunID() string { return e.GetWorkflowExecutionInfo().GetExecution().GetRunId() }

// Running reports whether the workflow has not ended.
func (e Execution) Running() bool { return e.status() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING }

// HaltedOnPurpose reports whether the workflow ended by a stop, a cancellation or a termination, and not by a failure.
func (e Execution) HaltedOnPurpose() bool {
	return slices.Contains([]enums.WorkflowExecutionStatus{
		enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED, enums.WORKFLOW_EXECUTION_STATUS_TERMINATED,
	}, e.status())
}

// StoppedByOperator reports whether the workflow was ended on purpose, and not by the config files.
func (e Execution) StoppedByOperator() bool {
	reason := e.Memo(workflows.MemoStopReason)
	return e.HaltedOnPurpose() && reason != ReasonDisabled && reason != ReasonRemoved
}

// Removed reports whether the workflow has ended because the config files no longer name it.
func (e Execution) Removed() bool { return e.HaltedOnPurpose() && e.StopReason() == ReasonRemoved }

// CameFromFile reports whether the config files started the workflow. Disabling a scheduler clears its digest.
func (e Execution) CameFromFile() bool {
	return e.Memo(workflows.MemoFileDigest) != "" || e.Memo(workflows.MemoStopReason) == ReasonDisabled
}

// StopReason is for a workflow that has halted on purpose.
func (e Execution) StopReason() string {
	if e.status() == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		return "the workflow was terminated"
	}
	return cmp.Or(e.Memo(workflows.MemoStopReason), "the workflow has ended, and Temporal no longer has it")
}

// LastHeartbeat returns the time of the latest heartbeat of any lane. Prepare does not count, because it still shows a
// heartbeat while it waits for a retry.
func (e Execution) LastHeartbeat() (last time.Time) {
	for _, activity := range e.GetPendingActivities() {
		if activity.GetActivityType().GetName() == activities.ForwardName && activity.GetHeartbeatDetails() != nil {
			last = window.Later(last, activity.GetLastHeartbeatTime().AsTime())
		}
	}
	return last
}

// Memo returns one value of the memo, or "".
func (e Execution) Memo(key string) string {
	return memoValue(e.GetWorkflowExecutionInfo().GetMemo(), key)
}

func memoValue(memo *commonpb.Memo, key string) (value string) {
	if payload := memo.GetFields()[key]; payload != nil {
		_ = converter.GetDefaultDataConverter().FromPayload(payload, &value) // A value that is not a string reads as empty.
	}
	return value
}
