// Package activities is the work that the Scheduler workflow hands to workers: Plan, Prepare,
// ForwardBatch, Redrive, TakeDeadLetters, Seek and SaveRegistration.
package activities

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/panics"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// The activities' names, as histories record them.
const (
	PlanName    = "Plan"
	PrepareName = "Prepare"
	ForwardName = "ForwardBatch"
	RedriveName = "Redrive"
	SeekName    = "Seek"
	// TakeDeadLettersName is a redrive that chooses or discards. It runs the same code as RedriveName, but stored
	// histories have it under this name.
	TakeDeadLettersName  = "TakeDeadLetters"
	SaveRegistrationName = "SaveRegistration"
)

type activities struct {
	connector *connect.Connector
	ceiling   heartbeatCeiling
}

// Register adds the activities to a worker. It is meant only for package worker.
func Register(registry worker.ActivityRegistry, connector *connect.Connector) {
	a := activities{connector, newHeartbeatCeiling()}
	registry.RegisterActivityWithOptions(a.plan, activity.RegisterOptions{Name: PlanName})
	registry.RegisterActivityWithOptions(a.prepare, activity.RegisterOptions{Name: PrepareName})
	registry.RegisterActivityWithOptions(a.forwardBatch, activity.RegisterOptions{Name: ForwardName})
	registry.RegisterActivityWithOptions(a.redrive, activity.RegisterOptions{Name: RedriveName})
	registry.RegisterActivityWithOptions(a.redrive, activity.RegisterOptions{Name: TakeDeadLettersName})
	registry.RegisterActivityWithOptions(a.seek, activity.RegisterOptions{Name: SeekName})
	registry.RegisterActivityWithOptions(saveRegistration, activity.RegisterOptions{Name: SaveRegistrationName})
}

// retry repeats a step with back-off until it succeeds, and reports each failure to the operator. It returns false if
// ctx ends first. Retrying here, and not through Temporal, keeps an outage from filling the history.
func (run *activityRun) retry(ctx context.Context, what string, step func(context.Context) error) bool {
	waits := backoff.NewExponentialBackOff()
	waits.MaxInterval = min(run.Config.MaxBackoff(), 5*time.Second)
	attempt := func() (_ struct{}, err error) {
		errPanic := panics.Catch(func() { err = step(ctx) }) // A step may call a plug-in.
		return struct{}{}, cmp.Or(errPanic, err)
	}
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			run.log.Warn(what, "error", err)
			run.meter.Fail(what, err)
			run.meter.SetState(report.CannotConnect)
		}))
	return err == nil
}

const updateTimeout = 10 * time.Second

// updateWorkflow sends an update to the activity's own workflow, and waits for the answer.
func updateWorkflow[Request, Answer any](ctx context.Context, name string, request Request, answer *Answer) error {
	execution := activity.GetInfo(ctx).WorkflowExecution
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()
	update, err := activity.GetClient(ctx).UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: execution.ID, RunID: execution.RunID,
		UpdateName: name, Args: []any{request}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return update.Get(ctx, answer)
}
