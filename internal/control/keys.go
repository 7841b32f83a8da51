package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Steerer returns what lists, pauses and cancels the messages that wait. It works on the buffer itself, so no key passes
// through Temporal.
func (s Subject) Steerer() (driver.Steerer, error) {
	steerer, ok := s.Source.(driver.Steerer)
	if !ok {
		return nil, errors.New("only the store can pick out waiting messages: `bufferbridge init --via-store` shows how a broker feeds it")
	}
	return steerer, nil
}

// SteerKey carries out a pause or a resume for one key. The remark is empty unless that may not do what was meant.
func SteerKey(ctx context.Context, steerer driver.Steerer, key string, r Request) (remark string, _ error) {
	const checkSpelling = "; if that is a surprise, check its spelling and its letter case"
	before, _ := steerer.Key(ctx, key) // It serves only the remark. The change fails too if the store does.
	if r.Signal == workflows.SignalResume {
		if before.State != driver.KeyPaused && before.State != driver.KeyHeld {
			remark = "the key was neither paused nor held" + checkSpelling
		}
		return remark, steerer.ResumeKey(ctx, key)
	}
	isShorter := !r.Until.IsZero() && (before.Until.IsZero() || r.Until.Before(before.Until))
	switch {
	case before.State == driver.KeyPaused && isShorter && !r.Shorten:
		remark = "a longer pause holds, unless you give --shorten"
	case before.Waiting == 0:
		remark = "no message of the key waits" + checkSpelling
	}
	return remark, steerer.PauseKey(ctx, key, driver.KeyPause{Until: r.Until, Reason: r.Reason, Shorten: r.Shorten})
}

// RecordCancelled adds a count of cancelled messages to a scheduler's history.
func (o Operator) RecordCancelled(ctx context.Context, name string, count int64, reason string) error {
	input := workflows.Control{Count: count, Reason: reason}
	_, _, err := o.send(ctx, Request{Signal: workflows.SignalCancelled, Control: input}, name)
	return err
}

// DescribeMatches says what a cancellation would do.
func DescribeMatches(m driver.Matches) string {
	text := status.Plural(m.Messages, "waiting message") + " would be cancelled"
	if m.Unjudged > 0 {
		text += fmt.Sprintf("; the expression fails for %d others, which stay: %s", m.Unjudged, m.Failure)
	}
	return text
}

// DescribeCancelled says what it has done.
func DescribeCancelled(c driver.Cancelled) string {
	text := status.Plural(c.Removed, "message") + " cancelled"
	if c.UnderWay > 0 {
		text += fmt.Sprintf("; the sends of %d more had begun, and each is cancelled only if that fails", c.UnderWay)
	}
	return text
}
