// Package activities is the work that the Scheduler workflow hands to workers: Plan, Prepare,
// ForwardBatch, Redrive, TakeDeadLetters, Seek and SaveRegistration.
package activities

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/forward"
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

// Progress is what an activity heartbeats, and what ForwardBatch and Redrive return.
type Progress struct {
	Generation int `json:"generation"`
	report.Reading
	// Warmth is a copy of Reading.Warmth for the workflow. The Reading leaves it out of its own JSON, because the
	// status does not need it.
	Warmth  report.Warmth   `json:"warmth,omitzero"`
	Redrive broker.Redriven `json:"redrive,omitzero"`
	// Tallies are a lane's part of the history.
	Tallies []Tally `json:"tallies,omitempty"`
	// HeartbeatPeriod is the longest time until the next heartbeat.
	HeartbeatPeriod report.Seconds `json:"heartbeat_seconds,omitempty"`
}

// Began returns when a lane began forwarding, or zero if it has not begun. The results that the first release stored have
// neither that time nor a HeartbeatPeriod. For those Began returns opens, so that their lanes count as on time.
func (p Progress) Began(opens time.Time) time.Time {
	if p.State != "" && p.HeartbeatPeriod == 0 {
		return opens
	}
	return p.BeganAt
}

// activityRun is one run of an activity on this worker.
type activityRun struct {
	driver.Lane
	generation int
	meter      forward.Meter
	redriven   atomic.Pointer[broker.Redriven]
	log        *slog.Logger
	// tallier is nil unless the activity is a lane.
	tallier *tallier

	ceiling         heartbeatCeiling
	heartbeatPeriod time.Duration
}

func (a activities) newRun(ctx context.Context, lane driver.Lane, generation int) *activityRun {
	run := &activityRun{
		Lane: lane, generation: generation, log: a.connector.Log.With("scheduler", lane.Config.Name),
		ceiling: a.ceiling, heartbeatPeriod: heartbeatPeriodFor(activity.GetInfo(ctx).HeartbeatTimeout),
	}
	run.meter.SetState(report.Connecting)
	return run
}

func (run *activityRun) progress() Progress {
	progress := Progress{
		Generation: run.generation, Reading: run.meter.Read(), HeartbeatPeriod: report.Seconds(run.heartbeatPeriod.Seconds()),
	}
	progress.Warmth = progress.Reading.Warmth
	progress.Tallies = run.tallier.tallies()
	if redriven := run.redriven.Load(); redriven != nil {
		progress.Redrive = *redriven
	}
	return progress
}

// failure logs err, and returns the error with which the activity fails. That error carries the progress, so that the
// workflow loses no counts.
func (run *activityRun) failure(err error) error {
	run.log.Error("cannot go on", "error", err)
	return temporal.NewApplicationError(err.Error(), "", run.progress())
}

// supervise runs work with a context that ends when the workflow or the worker asks the activity to stop. Heartbeats
// continue until work returns, so that a lane is not replaced while it drains.
func (run *activityRun) supervise(ctx context.Context, work func(context.Context)) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	alive, finished := context.WithCancel(ctx)
	defer finished()
	working, stop := context.WithCancel(alive)
	defer stop()

	helpers.Go(func() {
		select {
		case <-activity.GetWorkerStopChannel(ctx):
			stop()
		case <-working.Done():
		}
	})
	helpers.Go(func() { run.keepAlive(alive, stop) })
	if activity.GetInfo(ctx).ActivityType.Name != PrepareName { // Nobody waits for a cancelled Prepare.
		helpers.Go(func() {
			run.awaitCancellation(working)
			stop()
		})
	}
	work(working)
}

// secretsPeriod is how often an activity checks whether its secrets have been rotated.
const secretsPeriod = 2 * time.Second

// withEnds runs work on the lane's source and sink, and then closes them. The context of work ends if their secrets
// change, so that the activity is started again with the new ones.
func (run *activityRun) withEnds(ctx context.Context, connector *connect.Connector, work func(context.Context, connect.Ends)) {
	var ends connect.Ends
	ok := run.retry(ctx, "cannot set up the buffer and the target", func(ctx context.Context) (err error) {
		ends, err = connector.Ends(ctx, run.Lane)
		return err
	})
	if !ok {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		ticks := time.Tick(secretsPeriod)
		for ends.SecretRotated != nil && ctx.Err() == nil {
			if ends.SecretRotated() {
				run.log.Info("a secret has changed; starting again")
				stop()
			}
			<-ticks
		}
	}()
	work(ctx, ends)
	if err := ends.Close(); err != nil {
		const what = "cannot close the buffer or the target"
		run.log.Warn(what, "error", err)
		run.meter.Fail(what, err)
	}
}

// open opens both ends concurrently, so that each reports its own failure. It retries until both are open, and returns
// false if ctx ends first.
func (run *activityRun) open(ctx context.Context, source, sink func(context.Context) error) bool {
	var both sync.WaitGroup
	both.Go(func() { run.retry(ctx, "cannot open the buffer", source) })
	both.Go(func() { run.retry(ctx, "cannot open the target", sink) })
	both.Wait()
	return ctx.Err() == nil
}
