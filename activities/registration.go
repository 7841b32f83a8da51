package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
)

// Registration is what stays of a scheduler when its workflow has ended, and the namespace's retention has passed.
// Without it, a scheduler that was stopped long ago would look like a new one, and be started.
//
// Temporal keeps a workflow for as long as it has not ended. So a registration is the memo of a second workflow, whose
// start is put off for good. It needs no worker, and has no code.
type Registration struct {
	Scheduler string            `json:"scheduler"`
	TaskQueue string            `json:"task_queue"`
	Memo      map[string]string `json:"memo"`
}

// The workflow type of a registration, and what its id has before the scheduler's name.
const (
	RegistrationType     = "SchedulerRegistration"
	RegistrationIDPrefix = "registration/"
)

const registrationLife = 100 * 365 * 24 * time.Hour

// Save replaces the scheduler's registration.
func (r Registration) Save(ctx context.Context, temporal client.Client) error {
	options := client.StartWorkflowOptions{
		ID: RegistrationIDPrefix + r.Scheduler, TaskQueue: r.TaskQueue, StartDelay: registrationLife,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
		StaticSummary:            "keeps a stop and a pause beyond the namespace's retention; it never runs",
		Memo:                     make(map[string]any, len(r.Memo)),
	}
	for key, value := range r.Memo {
		options.Memo[key] = value
	}
	if _, err := temporal.ExecuteWorkflow(ctx, options, RegistrationType); err != nil {
		return fmt.Errorf("save the scheduler's registration: %w", err)
	}
	return nil
}

func saveRegistration(ctx context.Context, r Registration) error {
	return r.Save(ctx, activity.GetClient(ctx))
}
