package starter

import (
	"context"
	"fmt"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Backlogs can read what waits in a scheduler's buffer.
type Backlogs interface {
	// RemovalWarning says what a removed scheduler leaves in its buffer, or returns "" if it leaves nothing.
	RemovalWarning(ctx context.Context, name string) string
	// FormerBufferWarning is the same for a scheduler that is about to get another buffer.
	FormerBufferWarning(ctx context.Context, next *config.Scheduler) string
}

// unlisted returns a removal step for each scheduler that is not among the entries, and still shows in the status.
func (s Starter) unlisted(ctx context.Context, entries []load.Entry) ([]step, error) {
	names, err := s.Names(ctx, false)
	named := make(map[string]bool, len(entries))
	for _, entry := range entries {
		named[entry.Name] = true
	}
	var steps []step
	for _, name := range names {
		if named[name] {
			continue
		}
		// On an error, the step meets it again and reports it.
		e, err := s.Describe(ctx, name)
		if err != nil || e.Running() || s.awaitsRemoval(e) {
			steps = append(steps, step{Entry: load.Entry{Name: name}, removed: true})
		}
	}
	return steps, err
}

// awaitsRemoval reports whether a scheduler came from a file, has stopped, and is not yet marked as removed.
func (s Starter) awaitsRemoval(e taskqueue.Execution) bool {
	return e.CameFromFile() && e.HaltedOnPurpose() && e.GetExecutionConfig().GetTaskQueue().GetName() == s.Name
}

// stopScheduler stops a scheduler that has been disabled in the config files, or removed from them.
func (s Starter) stopScheduler(ctx context.Context, step step, e taskqueue.Execution) (Outcome, error) {
	control := workflows.Control{Reason: taskqueue.ReasonDisabled, ByFile: true}
	if step.removed {
		control.Reason = taskqueue.ReasonRemoved
	}
	stopped := Outcome{Action: Stopped, Detail: control.Reason}
	switch {
	case step.removed && s.awaitsRemoval(e):
		if err := s.stopAgain(ctx, step.Name, e, control); err != nil {
			// It forwards nothing, so this must not fail a deployment.
			return Outcome{Action: Unchanged, Detail: "it is stopped, and still listed", Warning: err.Error()}, nil //nolint:nilerr // See above.
		}
		return stopped, nil
	case !e.Running():
		return Outcome{Action: Disabled}, nil
	case step.removed && e.Memo(workflows.MemoFileDigest) == "" && e.Memo(workflows.MemoStopReason) == "":
		return Outcome{Action: Unchanged, Detail: "it was started by hand, and not from a file"}, nil
	}
	if err := s.Client.SignalWorkflow(ctx, workflows.ID(step.Name), "", workflows.SignalStop, control); err != nil {
		return Outcome{}, fmt.Errorf("signal the workflow: %w", err)
	}
	return stopped, nil
}

// stopAgain gives a stopped scheduler another stop reason. A workflow that has ended cannot be changed, and deleting it
// would lose its quotas and its history. So this starts a run whose first signal is the stop, and which starts no lane.
func (s Starter) stopAgain(ctx context.Context, name string, e taskqueue.Execution, control workflows.Control) error {
	if e.Forgotten {
		memo := registrationMemo(e)
		memo[workflows.MemoFileDigest] = ""
		memo[workflows.MemoStopReason] = control.Reason
		return s.saveRegistration(ctx, name, memo)
	}
	last, err := s.Config(ctx, name)
	if err != nil {
		return fmt.Errorf("removing a stopped scheduler needs a worker that can give its config: %w", err)
	}
	input := fileInput{last, workflows.Origin{File: &workflows.File{}}, e.Memo(workflows.MemoBuffer)}
	if err := s.inherit(ctx, &input, e); err != nil {
		return err
	}
	// That run registers its own end. A registration from here would hold it up, since Temporal replaces one only once a second.
	return s.start(ctx, input, workflows.SignalStop, control)
}
