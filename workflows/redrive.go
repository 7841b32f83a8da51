package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/forward"
)

// redriving is a running Redrive activity. It sends nothing to the target, so no window or pause holds it.
type redriving struct {
	result workflow.Future
	cancel workflow.CancelFunc
}

func (s *scheduler) startRedrive(ctx workflow.Context, c Control) error {
	if s.redriving != nil {
		return errors.New("a redrive is under way: wait for it")
	}
	s.Redrive, s.redriving = &Redrive{Count: c.Count, Since: workflow.Now(ctx), Reason: c.Reason}, new(redriving)
	ctx, s.redriving.cancel = workflow.WithCancel(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             "move dead letters back to the buffer",
		StartToCloseTimeout: 24 * time.Hour,
		HeartbeatTimeout:    activities.HeartbeatTimeout,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	}))
	narrowed := *s.config
	narrowed.Windows = nil
	s.redriving.result = workflow.ExecuteActivity(ctx, activities.RedriveName, activities.RedriveInput{Config: &narrowed, Count: c.Count})
	return nil
}

func (s *scheduler) redriveEnded(ctx workflow.Context) {
	var progress activities.Progress
	err := s.redriving.result.Get(ctx, &progress)
	lastHeartbeat(err, &progress)
	s.redriving = nil

	r := s.Redrive
	r.Redriven, r.Begun, r.Ended = progress.Redrive, progress.State == forward.Forwarding, true
	if err != nil {
		r.Failure = "it ended early: " + causeOf(err)
	} else if progress.LastError != nil {
		r.Failure = progress.LastError.Message
	}
}
