package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
)

// registrationTimeout is how long a stop waits for its registration to be saved.
const registrationTimeout = 5 * time.Second

// registerEnd saves how the scheduler ends in its registration, which stays when Temporal has forgotten the workflow.
// It does so once for each state, since a signal may yet change the pause or call the stop off.
func (s *scheduler) registerEnd(ctx workflow.Context) {
	ending := ending{
		stopReason: s.stopReason, fileDigest: s.FileDigest, pause: s.keptPause().Memo(),
	}
	if ending == s.registered || !s.knows(ctx, registerEnd) {
		return
	}
	s.registered = ending
	memo := map[string]string{
		MemoFileDigest: s.FileDigest, MemoTimezone: s.config.Timezone, MemoBuffer: s.Buffer, MemoStopReason: s.stopReason,
		MemoQuotas: s.savedAccounts, MemoPause: ending.pause, MemoEndedRun: workflow.GetInfo(ctx).WorkflowExecution.RunID,
	}
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		ScheduleToCloseTimeout: registrationTimeout, Summary: "record the stop beyond the namespace's retention",
	})
	registration := activities.Registration{Scheduler: s.name, TaskQueue: workflow.GetInfo(ctx).TaskQueueName, Memo: memo}
	if err := workflow.ExecuteLocalActivity(ctx, activities.SaveRegistrationName, registration).Get(ctx, nil); err != nil {
		// The scheduler must stop all the same. Its earlier registration keeps it stopped, and an apply completes that.
		workflow.GetLogger(ctx).Warn("cannot save the registration", "scheduler", s.name, "error", err)
	}
}

// ending is the part of a registration that signals can change.
type ending struct {
	stopReason, fileDigest, pause string
}
