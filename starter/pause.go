package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// PauseAll signals a pause to every scheduler that runs, and returns their names. It needs no worker.
func (s Starter) PauseAll(ctx context.Context, entries []load.Entry, reason string) (paused []string, _ error) {
	names, err := s.Names(ctx, true)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries { // Temporal's list can be a moment out of date.
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		call, cancel := context.WithTimeout(ctx, taskqueue.CallTimeout)
		err := s.Client.SignalWorkflow(call, workflows.ID(name), "", workflows.SignalPause, workflows.Control{Reason: reason})
		cancel()
		_, notRunning := errors.AsType[*serviceerror.NotFound](err)
		switch {
		case err == nil:
			paused = append(paused, name)
		case !notRunning:
			return nil, fmt.Errorf("pause scheduler %q: %w", name, err)
		}
	}
	return paused, nil
}

// AwaitSignals waits until each workflow has read the signals that were sent to it, or until ctx ends.
func (s Starter) AwaitSignals(ctx context.Context, names []string) {
	for _, name := range names {
		for ctx.Err() == nil && !s.hasReadSignals(ctx, name) {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (s Starter) hasReadSignals(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, taskqueue.CallTimeout)
	defer cancel()
	e, err := s.Describe(ctx, name)
	return err == nil && (!e.Running() || e.GetPendingWorkflowTask() == nil)
}
