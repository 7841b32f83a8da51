package control

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	// confirmTimeout allows for a lane to drain, or for its heartbeat timeout if its worker has died.
	confirmTimeout = 20 * time.Second
	// followTimeout is how long follow waits for an answer. It allows for a worker that is slow, or is being replaced.
	followTimeout = 20 * time.Second
	// briefFollow is enough to see the end of a small release or redrive.
	briefFollow = 5 * time.Second
)

// send sends a signal, and waits for it to take effect. A refusal is an error. Otherwise it returns the last status, and
// why the signal is not in effect yet, if it is not. The scheduler will then carry it out when it can.
func (o Operator) send(ctx context.Context, r Request, name string) (latest status.Scheduler, pending string, err error) {
	r.ID = rand.Text()
	r.By = o.By
	if err := r.Check(r.Signal, time.Now()); err != nil {
		return latest, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	e, err := o.Queue.Describe(ctx, name)
	switch {
	case err != nil:
		return latest, "", err
	case e.HaltedOnPurpose() && r.Signal == workflows.SignalStop:
		return latest, "", nil
	case e.HaltedOnPurpose():
		return latest, "", fmt.Errorf("it is not running: start it with `bufferbridge apply --force %s`", name)
	case !e.Running():
		return latest, "", fmt.Errorf("its workflow has failed, and is not running: `bufferbridge status %s` says why", name)
	}
	if err := o.Queue.Client.SignalWorkflow(ctx, workflows.ID(name), "", r.Signal, r.Control); err != nil {
		return latest, "", fmt.Errorf(
			"the signal may or may not be recorded; see `bufferbridge status %s` before sending it again: %w", name, err)
	}
	return o.confirm(ctx, r, name)
}

// confirm polls the status until the signal is in effect, is refused or is known to be held up, or until ctx ends.
func (o Operator) confirm(ctx context.Context, r Request, name string) (s status.Scheduler, pending string, _ error) {
	pending = "no worker has been seen to take it"
	handled := false // It stays true even if later signals push this one out of the status's Controls.
	for {
		answers, err := status.Ask(ctx, o.Queue, name)
		if err == nil {
			s = answers[0]
			i := slices.IndexFunc(s.Controls, func(record workflows.Record) bool { return record.ID == r.ID })
			handled = handled || i >= 0
			switch {
			case i >= 0 && s.Controls[i].Refusal != "":
				return s, "", errors.New(s.Controls[i].Refusal)
			case s.State == status.StateNoWorker && r.Signal != workflows.SignalSeek: // A seek waits, in case the worker is only slow.
				return s, "is a worker running?", nil
			case i >= 0 && r.Signal != workflows.SignalRedrive && r.Signal != workflows.SignalSeek && !s.UnheardAt.Before(s.Controls[i].At):
				return s, "a lane's worker did not answer. If it is cut off rather than dead, it goes on as before: see that it is stopped", nil
			case s.State == workflows.StateStopped && r.Signal == workflows.SignalStop:
				return s, "", nil
			case s.State == workflows.StateStopped:
				return s, "", errors.New("the scheduler has stopped")
			case s.State == workflows.StatePaused && handled && r.Rate > 0 && r.Signal == workflows.SignalOverride:
				return s, "the scheduler is paused", nil
			case handled:
				pending = awaited(s, r.Signal)
				if pending == "" {
					return s, "", nil
				}
			}
		}
		select {
		case <-ctx.Done():
			return s, pending, nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// awaited returns what a signal that the workflow has handled is still waiting for, or "" if it is in effect.
func awaited(s status.Scheduler, signal string) string {
	unready := func(l status.Lane) bool {
		return !l.Ahead && (l.Reading == nil || l.State == report.Connecting || l.State == report.CannotConnect)
	}
	switch {
	case !s.Measured():
		return s.Reason
	case signal == workflows.SignalCancelled || signal == workflows.SignalKeyPaused || signal == workflows.SignalKeyResumed:
		return ""
	case signal == workflows.SignalRedrive && s.Redrive != nil && !s.Redrive.Begun && !s.Redrive.Ended:
		return "no worker has reached the dead letters"
	case signal == workflows.SignalRedrive || signal == workflows.SignalSeek: // The status shows their progress.
		return ""
	case signal == workflows.SignalStop || slices.ContainsFunc(s.Lanes, func(l status.Lane) bool { return l.Dismissed }):
		return "a lane has not ended; if its worker has died, that takes the --failover-timeout"
	case signal != workflows.SignalPause && signal != workflows.SignalResume && slices.ContainsFunc(s.Lanes, unready):
		return s.Reason
	default:
		return ""
	}
}

// follow reports progress until over returns true, and returns the last status. If ctx ends first, the work continues.
func (o Operator) follow(ctx context.Context, r Request, latest status.Scheduler, over func(status.Scheduler) bool) status.Scheduler {
	if o.Progress == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, briefFollow)
		defer cancel()
		o.Progress = func(string, string) {}
	}
	var (
		shown   string
		shownAt time.Time
		heardAt = time.Now()
	)
	for !over(latest) {
		if text := r.outcome(latest); text != shown && time.Since(shownAt) >= time.Second {
			shown = text
			shownAt = time.Now()
			o.Progress(latest.Scheduler, text)
		}
		time.Sleep(250 * time.Millisecond)
		next, err := status.Ask(ctx, o.Queue, latest.Scheduler)
		stopped := err == nil && next[0].State == workflows.StateStopped
		if err == nil && !stopped && len(next[0].Controls) > 0 {
			latest = next[0]
			heardAt = time.Now()
		} else if stopped || ctx.Err() != nil || time.Since(heardAt) > followTimeout {
			o.Progress(latest.Scheduler, "no longer following; `bufferbridge status` shows how it goes on")
			break
		}
	}
	return latest
}

// releaseSettled returns a condition for follow. It becomes true when a release has ended, or has made no progress for
// longer than it takes to poll the buffer and get a token.
func releaseSettled() func(status.Scheduler) bool {
	var used int64
	movedAt := time.Now()
	return func(s status.Scheduler) bool {
		r := s.Release
		maxIdle := 8 * time.Second
		if r.Used != used {
			used = r.Used
			movedAt = time.Now()
		}
		if r.Limit != nil {
			maxIdle += time.Duration(min(1/r.Limit.Rate, 60) * float64(time.Second))
		}
		running := slices.ContainsFunc(s.Lanes, func(l status.Lane) bool { return l.Released })
		return r.Ended && !running || time.Since(movedAt) > maxIdle
	}
}
