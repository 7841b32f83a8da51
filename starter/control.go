package starter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// confirmTimeout allows for a lane to drain, or for its heartbeat timeout if its worker has died.
const confirmTimeout = 20 * time.Second

const laneTimedOut = "a lane's worker did not answer. If it is cut off rather than dead, it goes on as before: see that it is stopped"

// Receipt is what became of a signal that Temporal has recorded.
type Receipt struct {
	// Pending is why the signal is not in effect yet, or empty if it is. The scheduler will carry it out when it can.
	Pending string
	// Status is the last status that was read.
	Status Status
}

// Control sends an operator's signal, and waits for it to take effect. A refusal is an error.
func (s Starter) Control(ctx context.Context, name, signal string, control workflows.Control) (Receipt, error) {
	control.ID = rand.Text()
	if err := control.Check(signal, time.Now()); err != nil {
		return Receipt{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	e, err := s.describe(ctx, name)
	switch {
	case err != nil:
		return Receipt{}, err
	case e.haltedOnPurpose() && signal == workflows.SignalStop:
		return Receipt{}, nil
	case !e.running() && !e.haltedOnPurpose():
		return Receipt{}, fmt.Errorf("its workflow has failed, and is not running: `bufferbridge status %s` says why", name)
	case !e.running():
		return Receipt{}, fmt.Errorf("it is not running: start it with `bufferbridge apply --force %s`", name)
	}
	sentAt := time.Now()
	if err := s.Client.SignalWorkflow(ctx, workflows.ID(name), "", signal, control); err != nil {
		return Receipt{}, fmt.Errorf(
			"the signal may or may not be recorded; see `bufferbridge status %s` before sending it again: %w", name, err)
	}
	return s.confirm(ctx, name, signal, control, sentAt)
}

// confirm polls the status until the signal is in effect, is refused or is known to be held up, or until ctx ends.
func (s Starter) confirm(ctx context.Context, name, signal string, control workflows.Control, sentAt time.Time) (Receipt, error) {
	receipt := Receipt{Pending: "no worker has been seen to take it"}
	handled := false // It stays true even if later signals push this one out of the status's Controls.
	reader := s.newStatusReader(ctx)
	for {
		status, err := reader.read(ctx, name)
		if err == nil {
			receipt.Status = status
			i := slices.IndexFunc(status.Controls, func(r workflows.Record) bool { return r.ID == control.ID })
			handled = handled || i >= 0
			switch {
			case i >= 0 && status.Controls[i].Refusal != "":
				return receipt, errors.New(status.Controls[i].Refusal)
			case !handled && status.couldNotRead(signal, sentAt):
				return receipt, errors.New("the worker could not read the signal, most likely because it is older than this command: upgrade it")
			case status.State == StateNoWorker && signal != workflows.SignalSeek: // A seek waits, in case the worker is only slow.
				return Receipt{Pending: "is a worker running?", Status: status}, nil
			case i >= 0 && signal != workflows.SignalRedrive && signal != workflows.SignalSeek &&
				!status.UnheardAt.Before(status.Controls[i].At):
				return Receipt{Pending: laneTimedOut, Status: status}, nil
			case status.State == StateStopped && signal == workflows.SignalStop:
				return Receipt{Status: status}, nil
			case status.State == StateStopped:
				return receipt, errors.New("the scheduler has stopped")
			case status.State == workflows.StatePaused && handled && control.Rate > 0 && signal == workflows.SignalOverride:
				return Receipt{Pending: "the scheduler is paused", Status: status}, nil
			case handled:
				receipt.Pending = status.pending(signal)
				if receipt.Pending == "" {
					return receipt, nil
				}
			}
		}
		select {
		case <-ctx.Done():
			return receipt, nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// couldNotRead reports whether the workflow has refused such a signal since a time, without learning its id. That is what
// an older worker does with a key that it does not know.
func (s *Status) couldNotRead(signal string, since time.Time) bool {
	return slices.ContainsFunc(s.Controls, func(r workflows.Record) bool {
		return r.Signal == signal && r.ID == "" && r.At.After(since) && strings.HasPrefix(r.Refusal, "the input cannot be read")
	})
}

// pending returns what a signal that the workflow has handled is still waiting for, or "" if it is in effect.
func (s *Status) pending(signal string) string {
	unready := func(l workflows.LaneStatus) bool {
		return !l.Ahead && (l.Reading == nil || l.State == report.Connecting || l.State == report.CannotConnect)
	}
	switch {
	case s.State == StateUnknown:
		return s.Reason
	case signal == workflows.SignalRedrive && s.Redrive != nil && !s.Redrive.Begun && !s.Redrive.Ended:
		return "no worker has reached the dead letters"
	case signal == workflows.SignalRedrive || signal == workflows.SignalSeek: // The status shows their progress.
		return ""
	case signal == workflows.SignalStop || slices.ContainsFunc(s.Lanes, func(l workflows.LaneStatus) bool { return l.Dismissed }):
		return "a lane has not ended; if its worker has died, that takes the --failover-timeout"
	case signal != workflows.SignalPause && signal != workflows.SignalResume && slices.ContainsFunc(s.Lanes, unready):
		return s.Reason
	default:
		return ""
	}
}
