package specimen

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Temporal stands in for a server that has one running scheduler. It is safe for concurrent use.
type Temporal struct {
	client.Client
	// Handle plays the workflow's part when a signal arrives, after the signal has been recorded. It may be nil.
	Handle func(s *workflows.Status, signal string, input workflows.Control)

	mu       sync.Mutex
	status   workflows.Status
	reading  *report.Reading
	ended    enums.WorkflowExecutionStatus
	noWorker bool
	signals  []workflows.Control
}

// NewTemporal returns one whose scheduler is closed, and is named "a".
func NewTemporal() *Temporal {
	return &Temporal{status: Closed("a").Status}
}

// Queue returns the scheduler's task queue.
func (t *Temporal) Queue() taskqueue.Queue { return taskqueue.Queue{Client: t, Name: "queue"} }

// Change changes what the workflow answers.
func (t *Temporal) Change(change func(*workflows.Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status)
}

// Open opens the window, with one lane whose heartbeats have the reading.
func (t *Temporal) Open(reading report.Reading) {
	t.Change(func(s *workflows.Status) {
		s.State = workflows.StateOpen
		s.Lanes = []workflows.LaneStatus{{ActivityID: "lane", Window: s.Window}}
		t.reading = &reading
	})
}

// End ends the workflow.
func (t *Temporal) End(how enums.WorkflowExecutionStatus) {
	t.Change(func(*workflows.Status) { t.ended = how })
}

// LoseWorker leaves all queries unanswered from now on.
func (t *Temporal) LoseWorker() { t.Change(func(*workflows.Status) { t.noWorker = true }) }

// Signals returns the inputs of the signals so far.
func (t *Temporal) Signals() []workflows.Control {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.signals)
}

// DescribeWorkflowExecution implements client.Client.
func (t *Temporal) DescribeWorkflowExecution(_ context.Context, id, _ string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id != workflows.ID(t.status.Scheduler) {
		return nil, serviceerror.NewNotFound(id)
	}
	answer := &workflowservice.DescribeWorkflowExecutionResponse{
		ExecutionConfig: &workflowpb.WorkflowExecutionConfig{TaskQueue: &taskqueuepb.TaskQueue{Name: t.Queue().Name}},
		WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{
			Status: cmp.Or(t.ended, enums.WORKFLOW_EXECUTION_STATUS_RUNNING), HistoryLength: int64(len(t.signals)),
		},
	}
	if t.reading == nil {
		return answer, nil
	}
	details, err := converter.GetDefaultDataConverter().ToPayloads(activities.Progress{Reading: *t.reading})
	answer.PendingActivities = []*workflowpb.PendingActivityInfo{
		{ActivityId: "lane", HeartbeatDetails: details, LastHeartbeatTime: timestamppb.Now(), LastWorkerIdentity: "7@pod-a@"},
	}
	return answer, err
}

// QueryWorkflow implements client.Client, for the status query alone.
func (t *Temporal) QueryWorkflow(context.Context, string, string, string, ...any) (converter.EncodedValue, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.noWorker {
		return nil, serviceerror.NewFailedPrecondition("no poller")
	}
	answer, err := converter.GetDefaultDataConverter().ToPayloads(t.status)
	return client.NewValue(answer), err
}

// SignalWorkflow implements client.Client, for an operator's signals.
func (t *Temporal) SignalWorkflow(_ context.Context, _, _, signal string, arg any) error {
	input := arg.(workflows.Control)
	t.Change(func(s *workflows.Status) {
		t.signals = append(t.signals, input)
		s.Controls = append(s.Controls, workflows.Record{At: time.Now(), Signal: signal, ID: input.ID})
		if t.Handle != nil {
			t.Handle(s, signal, input)
		}
	})
	return nil
}
