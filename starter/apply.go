// Package starter makes Temporal match the config files, once or whenever they change.
//
// It serves the bufferbridge command, and is not a stable API.
package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Starter works on the schedulers of one task queue.
type Starter struct{ taskqueue.Queue }

// Action is what applying the files did to one scheduler.
type Action string

// The actions.
const (
	Started     Action = "started"
	Updated     Action = "updated"
	Unchanged   Action = "unchanged"
	Stopped     Action = "stopped"
	Disabled    Action = "disabled"     // it is disabled, and was not running
	LeftStopped Action = "left_stopped" // an operator stopped it, and only Force starts it
	Invalid     Action = "invalid"      // its file has errors
	Failed      Action = "failed"       // Temporal could not be made to match the file
)

// Outcome is the result for one scheduler.
type Outcome struct {
	Scheduler string `json:"scheduler"`
	Action    Action `json:"action"`
	Timezone  string `json:"timezone,omitempty"`
	// Detail explains the action, if it needs an explanation.
	Detail  string `json:"detail,omitempty"`
	Warning string `json:"warning,omitempty"`

	// unsafe is true if the action is Failed because the config would lose messages.
	unsafe bool
}

// ApplyOptions widen what Apply does.
type ApplyOptions struct {
	// Force starts stopped schedulers, and applies files that have not changed, which undoes any config sent by signal.
	Force bool
	// Prune stops the schedulers that came from files and are not among the entries.
	Prune bool
	// PauseFor, unless empty, is the reason for a pause with which each new workflow starts.
	PauseFor string
	// Paused, unless nil, is called when Watch has started all the workflows that PauseFor is for.
	Paused func()
	// Backlogs gives the warning for a scheduler that is removed. It may be nil.
	Backlogs Backlogs
	// Retention refuses a new config whose closed stretches outlast the broker's retention. It may be nil.
	Retention RetentionGuard
}

// RetentionGuard knows how long brokers keep messages.
type RetentionGuard interface {
	// CheckConfig returns why a config is refused, or nil. current returns the config that it would replace, or nil.
	CheckConfig(ctx context.Context, next *config.Scheduler, current func() *config.Scheduler) error
}

// Apply starts, signals or stops one workflow for each entry. It is idempotent.
func (s Starter) Apply(ctx context.Context, entries []load.Entry, options ApplyOptions) ([]Outcome, error) {
	var steps []step
	for _, entry := range entries {
		steps = append(steps, step{Entry: entry, force: options.Force})
	}
	var err error
	if options.Prune {
		var unlisted []step
		unlisted, err = s.unlisted(ctx, entries)
		steps = append(steps, unlisted...)
	}
	outcomes := s.applySteps(ctx, steps, options)
	s.awaitAcceptance(ctx, steps, outcomes)
	return outcomes, err
}

// step is the work for one scheduler.
type step struct {
	load.Entry
	force, removed bool
}

// applySteps applies the steps concurrently, and returns their outcomes in the same order.
func (s Starter) applySteps(ctx context.Context, steps []step, options ApplyOptions) []Outcome {
	outcomes := make([]Outcome, len(steps))
	var group errgroup.Group
	group.SetLimit(taskqueue.MaxConcurrent)
	for i, step := range steps {
		group.Go(func() error {
			call, cancel := context.WithTimeout(ctx, taskqueue.CallTimeout)
			defer cancel()
			outcome, err := s.applyOne(call, step, options)
			if err != nil {
				outcome = Outcome{Action: Failed, Detail: err.Error()}
			}
			if step.removed && outcome.Action == Stopped && options.Backlogs != nil {
				outcome.Warning = options.Backlogs.RemovalWarning(ctx, step.Name)
			}
			outcome.Scheduler = step.Name
			outcomes[i] = outcome
			return nil
		})
	}
	_ = group.Wait() // Each error is in its outcome.
	return outcomes
}

func (s Starter) applyOne(ctx context.Context, step step, options ApplyOptions) (Outcome, error) {
	e, err := s.Describe(ctx, step.Name)
	known := err == nil
	if known {
		err = s.register(ctx, step.Name, e)
	}
	switch {
	case step.Enabled && step.Scheduler == nil:
		return Outcome{Action: Invalid, Detail: "its file has errors, so nothing was changed"}, nil
	case err != nil && !errors.Is(err, taskqueue.ErrUnknown):
		return Outcome{}, err
	case !step.Enabled:
		return s.stopScheduler(ctx, step, e)
	}

	scheduler := *step.Scheduler
	if step.HostZone {
		scheduler.Timezone = cmp.Or(e.Memo(workflows.MemoTimezone), scheduler.Timezone)
	}
	outcome := Outcome{Timezone: scheduler.Timezone}
	if e.StoppedByOperator() && !step.force {
		// A changed file is no request to start: a new calendar, a variable or an upgrade can change it too.
		outcome.Action = LeftStopped
		outcome.Detail = "start it again with `bufferbridge apply --force " + step.Name + "`"
		return outcome, nil
	}
	input := fileInput{&scheduler, workflows.Origin{File: &workflows.File{Digest: step.Digest, Force: step.force}}, step.Buffer}
	sameFile := e.Memo(workflows.MemoFileDigest) == step.Digest
	// A file is reread if an earlier release applied it, with other defaults.
	reread := !sameFile && slices.Contains(step.EarlierDigests(), e.Memo(workflows.MemoFileDigest))
	if reread && e.Running() && !step.force {
		drifted, err := s.hasDrifted(ctx, step.Name)
		if drifted || err != nil {
			return Outcome{Action: Unchanged, Detail: "it keeps the config that was sent by signal"}, err
		}
	}
	if !sameFile && !reread && options.Retention != nil {
		err := options.Retention.CheckConfig(ctx, &scheduler, func() *config.Scheduler {
			current, _ := s.Config(ctx, step.Name) // Without an answer, the config is judged as a first one.
			return current
		})
		if err != nil {
			return Outcome{Action: Failed, Detail: "its config is refused: " + err.Error(), unsafe: true}, nil //nolint:nilerr // A refusal is an outcome.
		}
	}
	switch {
	case !e.Running():
		outcome.Action = Started
	case sameFile && !step.force:
		outcome.Action = Unchanged
		// The memo may be out of date while the workflow has unread signals, so the file is then sent anyway. The
		// workflow ignores a file that it already has.
		if e.GetPendingWorkflowTask() == nil {
			return outcome, nil
		}
	default:
		outcome.Action = Updated
	}
	if outcome.Action != Unchanged && e.Memo(workflows.MemoBuffer) != step.Buffer {
		outcome.Warning = step.NewBufferWarning
		if e.Running() && options.Backlogs != nil {
			outcome.Warning = cmp.Or(options.Backlogs.FormerBufferWarning(ctx, step.Scheduler), outcome.Warning)
		}
	}
	if e.Running() {
		// A plain signal cannot start the workflow again, if it has been stopped since.
		err := s.Client.SignalWorkflow(ctx, workflows.ID(step.Name), "", workflows.SignalUpdateConfig, input)
		if _, ended := errors.AsType[*serviceerror.NotFound](err); ended {
			return s.applyOne(ctx, step, options)
		}
		return outcome, err
	}
	if known {
		err := s.inherit(ctx, &input, e)
		if err != nil {
			return Outcome{}, err
		}
	}
	switch {
	case options.PauseFor != "":
		input.Pause = &workflows.KeptPause{Pause: workflows.Pause{Since: time.Now()}, Reason: options.PauseFor}
	case input.Pause != nil:
		outcome.Detail = "its pause still holds; `bufferbridge resume " + step.Name + "` ends it"
	}
	if err := s.start(ctx, input, workflows.SignalUpdateConfig, input); err != nil {
		return Outcome{}, err
	}
	started, err := s.Describe(ctx, step.Name)
	if err != nil {
		return Outcome{}, err
	}
	return outcome, s.register(ctx, step.Name, started)
}

// inherit adds to a new workflow's input what it takes over from one that has ended.
func (s Starter) inherit(ctx context.Context, input *fileInput, ended taskqueue.Execution) (err error) {
	input.Quotas = ended.Memo(workflows.MemoQuotas)
	input.Pause, err = s.pauseOf(ctx, input.Name, ended)
	if err != nil {
		return err
	}
	// Only a terminated workflow needs a worker to tell its history. Starting matters more than keeping that.
	if history, _ := s.HistoryOf(ctx, input.Name, ended); len(history) > 0 {
		input.History = &history
	}
	return nil
}

// hasDrifted reports whether a signal has changed the config since a file was applied.
func (s Starter) hasDrifted(ctx context.Context, name string) (bool, error) {
	var status workflows.Status
	if err := s.Query(ctx, name, workflows.QueryStatus, &status); err != nil {
		return false, fmt.Errorf("an earlier release applied its file, and only a worker can tell whether a signal has changed it since: %w", err)
	}
	return status.Drifted, nil
}

// fileInput is the workflow's input for a config that comes from a file.
type fileInput struct {
	*config.Scheduler
	workflows.Origin
	buffer string
}

// MarshalJSON merges the config and the origin into one object. Without it, the embedded Scheduler's MarshalJSON would
// be used, which leaves the origin out.
func (in fileInput) MarshalJSON() ([]byte, error) {
	scheduler, errScheduler := json.Marshal(in.Scheduler)
	origin, errOrigin := json.Marshal(in.Origin) // This object is never empty, because it has the file.
	if err := cmp.Or(errScheduler, errOrigin); err != nil {
		return nil, err
	}
	return slices.Concat(scheduler[:len(scheduler)-1], []byte(","), origin[1:]), nil
}

// memo returns the memo with which a workflow starts.
func (in fileInput) memo() map[string]any {
	return map[string]any{
		workflows.MemoFileDigest: in.File.Digest, workflows.MemoTimezone: in.Timezone,
		workflows.MemoBuffer: in.buffer, workflows.MemoQuotas: in.Quotas,
	}
}

// start starts the workflow with a first signal. If another starter was quicker, it only signals.
func (s Starter) start(ctx context.Context, input fileInput, signal string, signalInput any) error {
	id := workflows.ID(input.Name)
	options := client.StartWorkflowOptions{ID: id, TaskQueue: s.Name, Memo: input.memo()}
	_, err := s.Client.SignalWithStartWorkflow(ctx, id, signal, signalInput, options, workflows.Type, input)
	if err != nil {
		return fmt.Errorf("signal the workflow: %w", err)
	}
	return nil
}

// acceptance is whether a worker accepted a config file. A worker may refuse a file that is valid here, because it is of
// an older release or lacks a plug-in.
type acceptance int

const (
	undecided acceptance = iota
	accepted
	refused
)

const refusalDetail = "a worker refused the config, and `bufferbridge status` says why; do all have this build?"

func (s Starter) acceptanceOf(ctx context.Context, name, digest string) acceptance {
	ctx, cancel := context.WithTimeout(ctx, taskqueue.CallTimeout)
	defer cancel()
	e, err := s.Describe(ctx, name)
	switch {
	case err != nil || e.Running() && e.GetPendingWorkflowTask() != nil:
		return undecided
	case e.HaltedOnPurpose() || e.Running() && e.Memo(workflows.MemoFileDigest) == digest:
		return accepted
	default:
		return refused
	}
}

func (o Outcome) awaitsAcceptance() bool { return o.Action == Started || o.Action == Updated }

// awaitAcceptance turns the outcome of each refused file into a failure. It waits only briefly, since there may be no
// worker yet.
func (s Starter) awaitAcceptance(ctx context.Context, steps []step, outcomes []Outcome) {
	deadline := time.Now().Add(2 * time.Second)
	for i := range outcomes {
		for outcomes[i].awaitsAcceptance() {
			v := s.acceptanceOf(ctx, steps[i].Name, steps[i].Digest)
			if v == refused {
				outcomes[i] = Outcome{Scheduler: steps[i].Name, Action: Failed, Detail: refusalDetail}
			}
			if v != undecided || time.Now().After(deadline) {
				break
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}
