package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// workflow is what Temporal says of a scheduler. The status is zero if there is an error.
type workflow struct {
	status status.Scheduler
	err    error
}

var errNoTemporal = errors.New("there is no answer from Temporal")

// checkTemporal returns a workflow for each entry.
func (c *checker) checkTemporal(ctx context.Context, r *check.Report, entries []load.Entry) []workflow {
	var listed []string
	err := c.TemporalErr
	if err == nil {
		listed, err = c.Queue.Names(ctx, false)
	}
	if err != nil {
		r.Fail("temporal", err.Error(), "start Temporal, or give the address, the namespace and the credentials that the workers use")
		r.Skip("worker", errNoTemporal.Error(), "")
		r.Skip("temporal clock", errNoTemporal.Error(), "")
		return slices.Repeat([]workflow{{err: errNoTemporal}}, len(entries))
	}
	r.OK("temporal", "it answers; schedulers on task queue %q: %d", c.Queue.Name, len(listed))

	before := c.Now()
	found := c.readWorkflows(ctx, entries, listed)
	after := c.Now()
	c.checkWorker(ctx, r, found)
	checkTemporalClock(r, found, before, after)
	r.Skip("workers' hosts", "their clocks, secrets and routes may differ from this host's", "run `bufferbridge doctor` there, with the worker's flags")
	return found
}

// readWorkflows reads all the listed workflows in one call, so that it waits only once for a missing worker.
// Temporal's list lags, so it then asks for each entry that is not listed.
func (c *checker) readWorkflows(ctx context.Context, entries []load.Entry, listed []string) []workflow {
	var names []string
	for _, entry := range entries {
		if _, is := slices.BinarySearch(listed, entry.Name); is {
			names = append(names, entry.Name)
		}
	}
	known := make(map[string]status.Scheduler)
	if len(names) > 0 {
		statuses, _ := status.Ask(ctx, c.Queue, names...) // After an error, each workflow is read alone below.
		for _, status := range statuses {
			known[status.Scheduler] = status
		}
	}
	found := make([]workflow, len(entries))
	var group errgroup.Group
	group.SetLimit(concurrentChecks)
	for i, entry := range entries {
		if status, is := known[entry.Name]; is {
			found[i].status = status
			continue
		}
		group.Go(func() error {
			statuses, err := status.Ask(ctx, c.Queue, entry.Name)
			found[i].err = err
			if err == nil {
				found[i].status = statuses[0]
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is in its workflow.
	return found
}

// checkWorker relies first on whether a query was answered. Temporal's list of workers keeps one that has died.
func (c *checker) checkWorker(ctx context.Context, r *check.Report, found []workflow) {
	const name = "worker"
	answered := slices.ContainsFunc(found, func(w workflow) bool { return w.status.Generation > 0 })
	unanswered := slices.ContainsFunc(found, func(w workflow) bool { return w.status.State == status.StateNoWorker })
	unknown := slices.ContainsFunc(found, func(w workflow) bool { return w.status.State == status.StateUnknown })
	workers, err := c.Queue.Workers(ctx)
	switch {
	case answered:
		r.OK(name, "one has just answered on task queue %q", c.Queue.Name)
	case unknown && !unanswered:
		r.Skip(name, "none has answered, and Temporal goes on listing one that has died", "check that one is running")
	case !unanswered && err != nil:
		r.Skip(name, err.Error(), "")
	case !unanswered && len(workers) > 0:
		r.OK(name, "seen on task queue %q in the last minute or so: %s", c.Queue.Name, strings.Join(workers, ", "))
	default:
		r.Fail(name, fmt.Sprintf("none is polling task queue %q", c.Queue.Name),
			"start `bufferbridge worker` with the same Temporal, namespace and --task-queue")
	}
}

// maxUsefulHeartbeatAge is the age beyond which an old heartbeat looks the same as a clock that is behind.
const maxUsefulHeartbeatAge = 10 * time.Second

// checkTemporalClock goes by the time of a heartbeat, which is never older than its timeout. Temporal has no
// call that returns its time.
func checkTemporalClock(r *check.Report, found []workflow, before, after time.Time) {
	const name = "temporal clock"
	var latest time.Time
	timeout := activities.HeartbeatTimeout
	for _, w := range found {
		for _, lane := range w.status.Lanes {
			if lane.LastHeartbeat.After(latest) {
				latest = lane.LastHeartbeat
				timeout = max(2*lane.HeartbeatPeriod(), activities.HeartbeatTimeout)
			}
		}
	}
	if latest.IsZero() {
		r.Skip(name, "Temporal shows its time only in a lane's heartbeats, and no lane runs", "run this again while a window is open")
		return
	}
	age := before.Sub(latest)
	if age > maxUsefulHeartbeatAge && age <= timeout {
		r.Skip(name, "the last heartbeat is too old to show Temporal's time", "run this again while messages flow")
		return
	}
	r.Skew(name, "Temporal", latest, before.Add(-timeout), after)
}

func checkWorkflow(r *check.Report, entry load.Entry, w workflow) {
	const name = "workflow"
	s := w.status
	switch {
	case errors.Is(w.err, errNoTemporal):
		r.Skip(name, w.err.Error(), "")
	case errors.Is(w.err, taskqueue.ErrUnknown):
		r.Warn(name, "it has not been started", "run `bufferbridge apply`")
	case w.err != nil:
		r.Fail(name, w.err.Error(), "give the --task-queue that it was started with, or give this scheduler another name")
	case s.State == status.StateNoWorker:
		r.Skip(name, "no worker answers", "")
	case s.State == status.StateUnknown:
		r.Fail(name, s.Reason, "check that a worker is running, has the same build as this command, and is not short of CPU")
	case s.State == status.StateFailed:
		r.Fail(name, s.Reason, "give the workers the same build as this command, and run `bufferbridge apply --force "+entry.Name+"`")
	case s.State == workflows.StateStopped || s.State == workflows.StateStopping:
		r.Warn(name, "it is stopped: "+s.Reason, "run `bufferbridge apply --force "+entry.Name+"`")
	case s.AnyLane(report.Stuck) && s.LastError != nil:
		r.Fail(name, s.Reason+": "+s.LastError.Message, "give the scheduler a dead_letter_topic that can take it")
	case len(s.Faults()) > 0:
		for _, fault := range s.Faults() {
			r.Fail(name, fault.String(), "mend that part; its messages wait until then")
		}
	case (s.Failing() || s.AnyLane(report.LimiterFailing)) && s.LastError != nil:
		r.Fail(name, s.Reason+": "+s.LastError.Message, "mend what fails below; if nothing does, the worker's host differs from this one")
	case s.AnyLane(report.Silent):
		r.Warn(name, "a lane's worker has gone silent", "see to that worker; another takes the lane after the --failover-timeout")
	case s.State == workflows.StatePaused:
		r.Warn(name, "it is paused: "+s.Reason, "run `bufferbridge resume "+entry.Name+"`")
	case !runs(entry, s):
		r.Warn(name, "it runs another config than the file's, and it is the file that is checked here",
			"run `bufferbridge apply`, with --force to undo a config sent by signal; `bufferbridge status` shows a refusal")
	case !s.Prepared && s.LastError != nil:
		r.Warn(name, "it is not prepared: "+s.LastError.Message, "mend what fails below; if nothing does, the worker's host differs from this one")
	case s.Late != nil:
		r.Warn(name, s.Late.String(), "keep a worker running; if many schedulers open together, give the workers a --stagger")
	default:
		r.OK(name, "%s: %s", s.State, s.Reason)
	}
}

// runs reports whether the workflow has the file's config.
func runs(entry load.Entry, status status.Scheduler) bool {
	file := *entry.Scheduler
	if entry.HostZone {
		file.Timezone = status.Timezone
	}
	return status.ConfigDigest == file.Digest()
}
