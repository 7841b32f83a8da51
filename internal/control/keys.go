package control

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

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

// SteerKey carries out a pause or a resume for one key, and records in the scheduler who has done so. Each remark tells of
// something that may not be what was meant.
func (o Operator) SteerKey(ctx context.Context, s Subject, key string, r Request) (remarks []string, err error) {
	steerer, err := s.Steerer()
	if err != nil {
		return nil, err
	}
	before, _ := steerer.Key(ctx, key) // It serves only the remark. The change fails too if the store does.
	record := Request{Signal: workflows.SignalKeyResumed}
	if r.Signal == workflows.SignalResume {
		err = steerer.ResumeKey(ctx, key)
	} else {
		record.Signal = workflows.SignalKeyPaused
		err = steerer.PauseKey(ctx, key, driver.KeyPause{Until: r.Until, Reason: o.signed(r.Reason), Shorten: r.Shorten})
	}
	if err != nil {
		return nil, err
	}
	if remark := r.surpriseFor(before); remark != "" {
		remarks = append(remarks, remark)
	}
	record.Reason = withoutKey(r.Reason, key)
	return append(remarks, o.record(ctx, s, record)...), nil
}

// withoutKey makes a reason fit for Temporal and for viewers, who must not learn a key.
func withoutKey(reason, key string) string {
	if key == "" {
		return reason
	}
	named := regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(key, "\uFFFD")))
	return named.ReplaceAllLiteralString(reason, "*")
}

func (o Operator) signed(reason string) string {
	if o.By == "" {
		return reason
	}
	return strings.TrimSpace(reason + " (by " + o.By + ")")
}

func (r Request) surpriseFor(key driver.KeyStanding) string {
	const checkSpelling = "; if that is a surprise, check its spelling and its letter case"
	isResume := r.Signal == workflows.SignalResume
	switch {
	case isResume && key.State != driver.KeyPaused && key.State != driver.KeyHeld:
		return "the key was neither paused nor held" + checkSpelling
	case isResume:
		return ""
	case key.State == driver.KeyPaused && r.YieldsTo(key.Until):
		return "a longer pause holds, unless you give --shorten"
	case key.Waiting == 0:
		return "no message of the key waits" + checkSpelling
	default:
		return ""
	}
}

// record tells the scheduler of something that was done in its store. That is done all the same if this fails.
func (o Operator) record(ctx context.Context, s Subject, r Request) (remarks []string) {
	const unrecorded = "this is missing from the scheduler's status and history: "
	if o.Queue.Client == nil {
		return []string{unrecorded + "Temporal cannot be reached"}
	}
	if _, _, err := o.send(context.WithoutCancel(ctx), r, s.Config.Name); err != nil {
		return []string{unrecorded + err.Error()}
	}
	return nil
}

// Cancel removes waiting messages, and counts them in the scheduler's history. It calls progress first when none of them
// is sent any more.
func (o Operator) Cancel(ctx context.Context, s Subject, which driver.Selection, reason string, progress func(removed int64)) (
	done driver.Cancelled, remarks []string, err error,
) {
	steerer, err := s.Steerer()
	if err != nil {
		return done, nil, err
	}
	isInForce := false
	done, err = steerer.Cancel(ctx, which, func(removed int64) {
		isInForce = true
		progress(removed)
	})
	if which.Key != nil {
		reason = withoutKey(reason, *which.Key)
	}
	if done.Removed > 0 {
		remarks = o.record(ctx, s, Request{Signal: workflows.SignalCancelled, Control: workflows.Control{Count: done.Removed, Reason: reason}})
	}
	if err != nil && isInForce {
		err = fmt.Errorf("they stay cancelled, but only %d are removed yet, and the lanes will remove the rest: %w", done.Removed, err)
	}
	return done, remarks, err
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
