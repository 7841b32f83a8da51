package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
)

// A seek ends the lanes first, because their offset commits would undo it. The lanes start again after the seek.

func (s *scheduler) wantSeek(now time.Time, c Control) error {
	switch {
	case s.seekWanted():
		return errors.New("a seek is under way: wait for it")
	case s.refusesSeek():
		return errors.New("only a Kafka buffer can seek")
	default:
		s.Seek = &Seek{Position: c.Position, Since: now, Reason: c.Reason, By: c.By}
		s.forgetSkips()
		return nil
	}
}

// refusesSeek reports whether the buffer is of a type for which the first release refused a seek in the workflow
// itself. Replaying its histories needs the same answer. For any other type, the Seek activity finds out whether the
// buffer can seek.
func (s *scheduler) refusesSeek() bool {
	source := s.config.Source
	return source != nil && (source.Type == "rocketmq" || source.Type == "nsq")
}

func (s *scheduler) seekWanted() bool { return s.Seek != nil && !s.Seek.Ended }

// startSeekIfReady starts the Seek activity once a seek is wanted and all lanes have ended.
func (s *scheduler) startSeekIfReady(ctx workflow.Context) {
	if !s.seekWanted() || s.seeking != nil || len(s.lanes) > 0 {
		return
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             "set the buffer's position",
		StartToCloseTimeout: 2 * time.Minute,
		HeartbeatTimeout:    activities.HeartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 3}, // A worker may die. Seeking twice is harmless.
	})
	s.seeking = workflow.ExecuteActivity(ctx, activities.SeekName,
		activities.SeekInput{Config: s.configWithoutWindows(), To: s.Seek.Position})
}

func (s *scheduler) seekEnded(ctx workflow.Context) {
	if err := s.seeking.Get(ctx, &s.Seek.SeekResult); err != nil {
		s.Seek.Failure = "the position may or may not have been set: " + causeOf(err)
	}
	s.Seek.Ended = true
	s.seeking = nil
}
