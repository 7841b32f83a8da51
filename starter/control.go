package starter

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/workflows"
)

// confirmTimeout covers a lane's drain, and the heartbeat timeout of one whose worker has died.
const confirmTimeout = 20 * time.Second

// Control sends SignalPause, SignalResume or SignalStop, and waits for it to take effect. If it returns
// false with no error, Temporal has the signal, and the scheduler will obey it when it can.
func (s Starter) Control(ctx context.Context, name, signal, reason string) (inEffect bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	e, err := s.describe(ctx, name)
	switch {
	case err != nil:
		return false, err
	case e.haltedOnPurpose() && signal == workflows.SignalStop:
		return true, nil
	case !e.running() && !e.haltedOnPurpose():
		return false, fmt.Errorf("its workflow has failed, and is not running: `bufferbridge status %s` says why", name)
	case !e.running():
		return false, fmt.Errorf("it is not running: start it with `bufferbridge apply --force %s`", name)
	}
	control := workflows.Control{Reason: reason}
	if err := control.Check(); err != nil {
		return false, err
	}
	if err := s.Client.SignalWorkflow(ctx, workflows.ID(name), "", signal, control); err != nil {
		return false, fmt.Errorf("signal the workflow: %w", err)
	}

	reader := s.newStatusReader(ctx)
	for {
		status, err := reader.read(ctx, name)
		if err == nil && (status.State == StateNoWorker || status.obeys(signal)) {
			return status.State != StateNoWorker, nil
		}
		select {
		case <-ctx.Done():
			return false, nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (s *Status) obeys(signal string) bool {
	switch signal {
	case workflows.SignalPause:
		return s.State == workflows.StatePaused && len(s.Lanes) == 0
	case workflows.SignalResume:
		return s.State != workflows.StatePaused && s.State != StateUnknown
	default:
		return s.State == StateStopped
	}
}
