package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/expiry"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// RedriveInput names the buffer whose dead letters are to go back into it.
type RedriveInput struct {
	// Config has no windows.
	Config *config.Scheduler `json:"config"`
	// Count is the most dead letters to move, or 0 for all.
	Count int64 `json:"count,omitempty"`
	// IgnoreExpiry has the letters sent however old they are.
	IgnoreExpiry bool `json:"ignore_expiry,omitempty"`
	// Choose and Discard are only for TakeDeadLettersName. Discard needs Choose, and drops the chosen letters.
	Choose  *broker.Choice `json:"choose,omitempty"`
	Discard bool           `json:"discard,omitempty"`
}

// redrive makes one attempt, since an operator is waiting for its outcome. If it ends early, the
// result's LastError says why.
func (a activities) redrive(ctx context.Context, in RedriveInput) (Progress, error) {
	run := a.newRun(ctx, driver.Lane{Config: in.Config}, 0)
	run.supervise(ctx, func(ctx context.Context) {
		err := a.moveDeadLetters(ctx, run, in)
		if err != nil && ctx.Err() != nil {
			err = errors.New("its worker or its scheduler was stopped")
		}
		if err != nil {
			run.meter.Fail("it ended early", err)
		}
		result := run.progress().Redrive
		run.log.Info("redrive ended", "moved", result.Moved, "discarded", result.Discarded, "error", err)
	})
	return run.progress(), nil
}

func (a activities) moveDeadLetters(ctx context.Context, run *activityRun, in RedriveInput) error {
	ends, err := a.connector.Ends(ctx, run.Lane)
	if err != nil {
		return err
	}
	defer ends.Close()
	var expired atomic.Int64
	if in.Config.Expiry != nil {
		hook, err := a.expiryHook(in, &expired)
		if err != nil {
			return err
		}
		ctx = broker.WithRedriveHook(ctx, hook)
	}
	return in.run(ctx, ends.Abilities, func(soFar broker.Redriven) {
		soFar.Expired = min(expired.Load(), soFar.Moved)
		if soFar.Expired > 0 {
			note := fmt.Sprintf("%d of them have expired, so they will not be sent, and the expiry's action (%s) applies again; "+
				"a redrive with --ignore-expiry sends such letters", soFar.Expired, in.Config.Expiry.Action)
			soFar.Note = strings.TrimSuffix(note+"; "+soFar.Note, "; ")
		}
		run.redriven.Store(&soFar)
		run.meter.SetState(report.Forwarding)
	})
}

// expiryHook returns the hook that exempts letters from expiry if that was asked for, and counts those that will expire.
func (a activities) expiryHook(in RedriveInput, expired *atomic.Int64) (func(*broker.Message), error) {
	onlyBodies := a.connector.Plugins.Catalog().Buffer(in.Config).BodyOnly
	if onlyBodies && in.IgnoreExpiry && in.Config.Expiry.Field != "" {
		return nil, errors.New("a buffer without an envelope cannot mark a letter as exempt: take the expiry's field out of the config for the redrive")
	}
	policy, err := expiry.New(in.Config)
	return func(m *broker.Message) {
		if in.IgnoreExpiry {
			policy.Exempt(m)
		}
		if onlyBodies {
			m.Timestamp = time.Now() // The broker will date it anew.
		}
		if deadline, _ := policy.Deadline(m); !deadline.IsZero() && deadline.Before(time.Now()) {
			expired.Add(1)
		}
	}, err
}

func (in RedriveInput) run(ctx context.Context, can broker.Abilities, moved func(broker.Redriven)) error {
	if in.Choose != nil {
		if can.DeadLetterStore == nil {
			return errors.New("this type of buffer cannot choose or discard dead letters")
		}
		return can.DeadLetterStore.TakeDeadLetters(ctx, broker.Taking{Choice: *in.Choose, Count: in.Count, Discard: in.Discard}, moved)
	}
	if can.Redriver == nil {
		return errors.New("this type of buffer cannot redrive")
	}
	return can.Redriver.Redrive(ctx, in.Count, moved)
}

// prepareRedrive readies the dead letters for a later redrive. A failure is only a warning, because forwarding needs no
// permission to read them.
func (run *activityRun) prepareRedrive(ctx context.Context, redriver broker.Redriver) {
	if redriver == nil {
		return
	}
	if err := redriver.PrepareRedrive(ctx); err != nil && ctx.Err() == nil {
		run.log.Warn("cannot read the dead letters, so a redrive may skip some", "error", err)
	}
}

// SeekInput names a buffer, and the position from which its consumer group is to continue.
type SeekInput struct {
	// Config has no windows.
	Config *config.Scheduler `json:"config"`
	To     broker.Position   `json:"to"`
}

// SeekResult lists the positions that a seek moved, or says why it moved none.
type SeekResult struct {
	Moves   []broker.Move `json:"moves,omitempty"`
	Failure string        `json:"failure,omitempty"`
}

// seek makes one attempt, since an operator is waiting for its outcome.
func (a activities) seek(ctx context.Context, in SeekInput) (result SeekResult, _ error) {
	run := a.newRun(ctx, driver.Lane{Config: in.Config}, 0)
	run.supervise(ctx, func(ctx context.Context) {
		var err error
		result.Moves, err = a.movePosition(ctx, run, in.To)
		if err != nil {
			result.Failure = err.Error()
		}
		run.log.Info("seek ended", "partitions", len(result.Moves), "error", err)
	})
	return result, nil
}

func (a activities) movePosition(ctx context.Context, run *activityRun, to broker.Position) ([]broker.Move, error) {
	ends, err := a.connector.Ends(ctx, run.Lane)
	if err != nil {
		return nil, err
	}
	defer ends.Close()
	if ends.Seeker == nil {
		return nil, errors.New("this type of buffer cannot seek; a Kafka buffer can")
	}
	return ends.Seeker.Seek(ctx, to)
}
