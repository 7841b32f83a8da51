package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// redriving is a running Redrive activity. It sends nothing to the target, so it runs regardless of windows and pauses.
type redriving struct {
	result workflow.Future
	cancel workflow.CancelFunc
}

func (s *scheduler) startRedrive(ctx workflow.Context, c Control) error {
	if c.Choose != nil && !s.knows(ctx, newSignalKeys) {
		return errors.New("the worker that took this signal was too old to choose dead letters: send it again")
	}
	if s.redriving != nil {
		return errors.New("a redrive is under way: wait for it")
	}
	name := activities.RedriveName
	if c.Choose != nil {
		name = activities.TakeDeadLettersName
	}
	s.Redrive = &Redrive{
		Count: c.Count, Choose: c.Choose, Discard: c.Discard, IgnoreExpiry: c.IgnoreExpiry,
		Since: workflow.Now(ctx), Reason: c.Reason, By: c.By,
	}
	if !c.Discard {
		s.forgetSkips()
	}
	s.redriving = new(redriving)
	ctx, s.redriving.cancel = workflow.WithCancel(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             "move dead letters back to the buffer",
		StartToCloseTimeout: 24 * time.Hour,
		HeartbeatTimeout:    activities.HeartbeatTimeout,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}))
	s.redriving.result = workflow.ExecuteActivity(ctx, name, activities.RedriveInput{
		Config: s.configWithoutWindows(), Count: c.Count, IgnoreExpiry: c.IgnoreExpiry, Choose: c.Choose, Discard: c.Discard,
	})
	return nil
}

func (s *scheduler) redriveEnded(ctx workflow.Context) {
	var progress activities.Progress
	err := s.redriving.result.Get(ctx, &progress)
	readLastHeartbeat(err, &progress)
	s.redriving = nil

	r := s.Redrive
	r.Redriven = progress.Redrive
	r.Begun = progress.State == report.Forwarding
	r.Ended = true
	if err != nil {
		r.Failure = "it ended early: " + causeOf(err)
	} else if progress.LastError != nil {
		r.Failure = progress.LastError.Message
	}
}
