package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// check may refuse a request for a scheduler before it is sent.
func (o Operator) check(ctx context.Context, r Request, name string) error {
	switch {
	case r.Signal == workflows.SignalSkip:
		return o.checkSkip(ctx, name, r.SourceID)
	case r.Discard && r.Count == 0:
		return errors.New("a discard must first count its letters")
	case r.Signal == workflows.SignalPause && !r.Until.IsZero() && !r.AcceptRetentionLoss:
		// A pause with no end is never refused, and waits for no broker. It is the way to halt in an emergency.
		return o.checkPause(ctx, name, r.Until)
	default:
		return nil
	}
}

// checkPause refuses a pause that is sure to outlast the retention. Whatever it cannot find out lets the pause through.
func (o Operator) checkPause(ctx context.Context, name string, until time.Time) error {
	s, err := status.AskWithConfig(ctx, o.Queue, name)
	if err != nil || s.Config == nil || s.State == workflows.StateStopped {
		return nil //nolint:nilerr // Sending the signal reports what is wrong.
	}
	if s.Pause != nil && (s.Pause.Until.IsZero() || !s.Pause.Until.Before(until)) {
		return nil // It makes the pause in force no longer.
	}
	if err := o.Retention.CheckPause(ctx, s.Config, until); err != nil {
		return fmt.Errorf("this pause is NOT in force: %w. To halt now, leave out --for; or give a shorter one, or --accept-retention-loss", err)
	}
	return nil
}

// checkSkip refuses a skip that would do nothing, so that a mistyped id is not taken for a cure.
func (o Operator) checkSkip(ctx context.Context, name, sourceID string) error {
	s, err := status.AskWithConfig(ctx, o.Queue, name)
	if err != nil {
		return err
	}
	var blocking []string
	for _, blocker := range s.Blockers() {
		blocking = append(blocking, strconv.Quote(blocker.ID))
	}
	switch {
	case len(s.Lanes) == 0:
		return fmt.Errorf("no lane runs, so no message is known to block its order; the scheduler is %s: %s", s.State, s.Reason)
	case len(blocking) == 0:
		return errors.New("no lane reports a message that blocks its order; `bufferbridge status` says what the lanes wait for")
	case !slices.Contains(blocking, strconv.Quote(sourceID)):
		return fmt.Errorf("no lane reports that %q blocks its order; these do: %s", sourceID, strings.Join(blocking, ", "))
	}
	if c := s.Config; c != nil && c.DeadLetterTopic == "" {
		source := c.Source
		if source != nil && o.Catalog.SourceTypes[source.Type].NeedsDeadLetterTopic {
			return errors.New("the message would have nowhere to go: give the scheduler a dead_letter_topic first")
		}
	}
	return nil
}

// ErrNoLetters means that a choice includes no dead letter.
var ErrNoLetters = errors.New("no dead letter is chosen")

// Bounded limits a redrive or a discard to the letters that were counted under its choice. It then takes no more than were
// counted, and none that died later, so an operator who has agreed to the count loses nothing else.
func (r Request) Bounded(choice broker.Choice, counted inspect.Letters) (Request, error) {
	switch {
	case len(counted.NotRead) > 0 && r.Discard:
		return Request{}, fmt.Errorf("nothing was discarded, since not all dead letters could be counted: %s", counted.NotRead[0])
	case counted.Chosen == 0:
		return Request{}, ErrNoLetters
	}
	choice.Until = counted.Newest()
	r.Choose = &choice
	r.Count = counted.Chosen
	return r, nil
}
