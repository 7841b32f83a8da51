// Package control is what an operator can do: send controls, with their safety rules and the meaning of their outcomes,
// and look into a scheduler's buffer, target and rules. It prints nothing and asks nothing.
package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Operator sends controls to the schedulers of one task queue.
type Operator struct {
	Queue     taskqueue.Queue
	Catalog   config.Catalog
	Retention PauseGuard
	// By is who acts, for the record.
	By string
	// Progress is told now and then how far a release, a redrive or a seek has come. If it is nil, they are followed only
	// for a moment.
	Progress func(scheduler, text string)
}

// PauseGuard knows how long brokers keep messages.
type PauseGuard interface {
	// CheckPause returns why a pause is sure to lose messages, or nil.
	CheckPause(ctx context.Context, c *config.Scheduler, until time.Time) error
}

// Request is a signal with its input.
type Request struct {
	Signal string
	workflows.Control
	// AcceptRetentionLoss allows a pause so long that the broker deletes messages meanwhile.
	AcceptRetentionLoss bool
}

// Result is what became of a request for one scheduler.
type Result struct {
	Scheduler string `json:"scheduler"`
	Signal    string `json:"signal"`
	// InEffect is false if the signal is recorded but has not been seen to take effect. Pending then says why.
	InEffect bool               `json:"in_effect"`
	Pending  string             `json:"pending,omitempty"`
	Release  *workflows.Release `json:"release,omitempty"`
	Redrive  *workflows.Redrive `json:"redrive,omitempty"`
	Seek     *workflows.Seek    `json:"seek,omitempty"`
	// Error is set if the request was refused or has failed. A signal that is only pending is no error, except a seek.
	Error string `json:"error,omitempty"`
	// Text puts the result into words.
	Text string `json:"-"`
}

// errSeekUnconfirmed makes an unconfirmed seek fail, so that a script stops. The seek may still be refused.
var errSeekUnconfirmed = errors.New("the seek is recorded, and has not been seen to end: see `bufferbridge status` before sending it again")

// Do sends a request to each named scheduler, and waits for it to take effect. The results are in the order of the names.
func (o Operator) Do(ctx context.Context, r Request, names ...string) []Result {
	results := make([]Result, len(names))
	var group errgroup.Group
	group.SetLimit(256)
	for i, name := range names {
		group.Go(func() error {
			results[i] = Result{Scheduler: name, Signal: r.Signal, Text: "not done"}
			if err := o.do(ctx, r, &results[i]); err != nil {
				results[i].Error = err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is in its result.
	return results
}

func (o Operator) do(ctx context.Context, r Request, result *Result) error {
	if err := o.check(ctx, r, result.Scheduler); err != nil {
		return err
	}
	latest, pending, err := o.send(ctx, r, result.Scheduler)
	switch {
	case err != nil:
		return err
	case pending != "":
		result.Pending = pending
		result.Text = "recorded, but not yet in effect: " + pending
		if r.Signal == workflows.SignalSeek {
			return errSeekUnconfirmed
		}
		return nil
	}
	result.InEffect = true
	switch r.Signal {
	case workflows.SignalRelease:
		latest = o.follow(ctx, r, latest, releaseSettled())
		result.Release = latest.Release
	case workflows.SignalRedrive:
		latest = o.follow(ctx, r, latest, func(s status.Scheduler) bool { return s.Redrive.Ended })
		result.Redrive = latest.Redrive
		if latest.Redrive.Failure != "" {
			err = errors.New(latest.Redrive.Failure)
		}
	case workflows.SignalSeek:
		latest = o.follow(ctx, r, latest, func(s status.Scheduler) bool { return s.Seek.Ended })
		result.Seek = latest.Seek
		result.InEffect = len(latest.Seek.Moves) > 0
		if latest.Seek.Failure != "" {
			return errors.New(latest.Seek.Failure)
		}
		if !latest.Seek.Ended {
			err = errSeekUnconfirmed
		}
	}
	result.Text = r.outcome(latest)
	return err
}

// outcome describes a request that has taken effect.
func (r Request) outcome(s status.Scheduler) string {
	clock := status.NewClock(s.Timezone, time.Now())
	switch r.Signal {
	case workflows.SignalPause:
		return r.pauseOutcome(s, clock)
	case workflows.SignalResume:
		return "resumed"
	case workflows.SignalOverride:
		return overrideOutcome(s, clock)
	case workflows.SignalRelease:
		return clock.Say(s.ReleaseNotice().Text)
	case workflows.SignalRedrive:
		return clock.Say(s.RedriveNotice().Text)
	case workflows.SignalSeek:
		return clock.Say(s.SeekNotice().Text)
	case workflows.SignalSkip:
		return fmt.Sprintf("message %q is tried once more, and dead-lettered if that fails", r.SourceID)
	default:
		return "stopped"
	}
}

func (r Request) pauseOutcome(s status.Scheduler, clock status.Clock) string {
	if s.Pause == nil {
		return "the pause has ended already"
	}
	text := "paused"
	if !s.Pause.Until.IsZero() {
		text += " until " + clock.At(s.Pause.Until)
	}
	if !s.Pause.Until.Equal(r.Until) {
		text += fmt.Sprintf("; a longer pause holds (%s), unless you give --shorten", status.FirstLine(s.Reason))
	}
	return text
}

func overrideOutcome(s status.Scheduler, clock status.Clock) string {
	if s.Override == nil {
		return "no override: the windows' own rates hold"
	}
	text := clock.Say(s.OverrideNotice().Text)
	if s.State != workflows.StateClosed {
		return text
	}
	text += "; nothing flows now: " + s.Reason
	switch {
	case s.Quota != nil && s.Quota.Left() == 0:
		return text + " (raise it, or use release)"
	case !s.Override.Open:
		return text + " (--open needs no window)"
	default:
		return text
	}
}
