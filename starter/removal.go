package starter

import (
	"context"
	"fmt"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The stop reasons that the config files give. Statuses leaves removed schedulers out of its list.
const (
	reasonDisabled = "disabled in the config files"
	reasonRemoved  = "removed from the config files"
)

// Backlogs can read what waits in a scheduler's buffer.
type Backlogs interface {
	// RemovalWarning says what a removed scheduler leaves in its buffer, or returns "" if it leaves nothing.
	RemovalWarning(ctx context.Context, name string) string
}

// unlisted returns a removal step for each scheduler that is not among the entries, and still shows in the status.
func (s Starter) unlisted(ctx context.Context, entries []config.Entry) ([]step, error) {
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
		e, err := s.describe(ctx, name)
		if err != nil || e.running() || s.awaitsRemoval(e) {
			steps = append(steps, step{Entry: config.Entry{Name: name}, removed: true})
		}
	}
	return steps, err
}

// awaitsRemoval reports whether a scheduler came from a file, has stopped, and is not yet marked as removed.
func (s Starter) awaitsRemoval(e execution) bool {
	fromFile := e.memo(workflows.MemoFileDigest) != "" || e.memo(workflows.MemoStopReason) == reasonDisabled
	return fromFile && e.haltedOnPurpose() && e.GetExecutionConfig().GetTaskQueue().GetName() == s.TaskQueue
}

// stopScheduler stops a scheduler that has been disabled in the config files, or removed from them.
func (s Starter) stopScheduler(ctx context.Context, step step, e execution) (Outcome, error) {
	control := workflows.Control{Reason: reasonDisabled, ByFile: true}
	if step.removed {
		control.Reason = reasonRemoved
	}
	stopped := Outcome{Action: Stopped, Detail: control.Reason}
	switch {
	case step.removed && s.awaitsRemoval(e):
		if err := s.stopAgain(ctx, step.Name, e, control); err != nil {
			// It forwards nothing, so this must not fail a deployment.
			return Outcome{Action: Unchanged, Detail: "it is stopped, and still listed", Warning: err.Error()}, nil //nolint:nilerr // See above.
		}
		return stopped, nil
	case !e.running():
		return Outcome{Action: Disabled}, nil
	case step.removed && e.memo(workflows.MemoFileDigest) == "" && e.memo(workflows.MemoStopReason) == "":
		return Outcome{Action: Unchanged, Detail: "it was started by hand, and not from a file"}, nil
	}
	if err := s.Client.SignalWorkflow(ctx, workflows.ID(step.Name), "", workflows.SignalStop, control); err != nil {
		return Outcome{}, fmt.Errorf("signal the workflow: %w", err)
	}
	return stopped, nil
}

// stopAgain gives a stopped scheduler another stop reason. A workflow that has ended cannot be changed, and deleting it
// would lose its quotas and its history. So this starts a run whose first signal is the stop, and which starts no lane.
func (s Starter) stopAgain(ctx context.Context, name string, e execution, control workflows.Control) error {
	if e.forgotten {
		memo := e.registrationMemo()
		memo[workflows.MemoFileDigest] = ""
		memo[workflows.MemoStopReason] = control.Reason
		return s.saveRegistration(ctx, name, memo)
	}
	last, err := s.configOf(ctx, name)
	if err != nil {
		return fmt.Errorf("removing a stopped scheduler needs a worker that can give its config: %w", err)
	}
	input := fileInput{last, workflows.Origin{File: &workflows.File{}}}
	if err := s.inherit(ctx, &input, e); err != nil {
		return err
	}
	// That run registers its own end. A registration from here would hold it up, since Temporal replaces one only once a second.
	return s.start(ctx, input, workflows.SignalStop, control)
}
