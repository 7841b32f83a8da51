package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

type control struct{ signal, done, help string }

type controlResult struct {
	Scheduler string `json:"scheduler"`
	Signal    string `json:"signal"`
	// InEffect is false if the signal is recorded but no worker has been seen to obey it.
	InEffect bool   `json:"in_effect"`
	Error    string `json:"error,omitempty"`
}

func (a *app) controlCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, c := range []control{
		{workflows.SignalPause, "paused", "Hold messages in the buffer until resumed"},
		{workflows.SignalResume, "resumed", "End a pause"},
		{workflows.SignalStop, "stopped", "Drain a scheduler and end its workflow"},
	} {
		var (
			all    bool
			reason string
		)
		cmd := &cobra.Command{
			Use: c.signal + " (NAME... | --all)", Short: c.help,
			RunE: func(cmd *cobra.Command, names []string) error {
				if all == (len(names) > 0) {
					return fmt.Errorf("name the schedulers to %s, or give --all", c.signal)
				}
				return a.withStarter(cmd.Context(), func(s starter.Starter) (err error) {
					if all {
						if names, err = s.Names(cmd.Context(), true); err != nil {
							return err
						}
					}
					return a.control(cmd.Context(), s, c, names, reason)
				})
			},
		}
		cmd.Flags().BoolVar(&all, "all", false, "every running scheduler on the task queue")
		cmd.Flags().StringVar(&reason, "reason", "", "why, for the history and for status")
		a.addJSONFlag(cmd)
		commands = append(commands, cmd)
	}
	return commands
}

func (a *app) control(ctx context.Context, s starter.Starter, c control, names []string, reason string) error {
	if len(names) == 0 {
		return fmt.Errorf("no scheduler is running on task queue %q", a.taskQueue)
	}
	var (
		results  = make([]controlResult, len(names))
		rows     = make([][]string, len(names))
		failures = make([]error, len(names))
		group    errgroup.Group
	)
	group.SetLimit(256)
	for i, name := range names {
		group.Go(func() error {
			inEffect, err := s.Control(ctx, name, c.signal, reason)
			results[i], rows[i] = controlResult{Scheduler: name, Signal: c.signal, InEffect: inEffect}, []string{name, c.done}
			if err != nil {
				results[i].Error, rows[i][1], failures[i] = err.Error(), "not signalled", fmt.Errorf("scheduler %q: %w", name, err)
			} else if !inEffect {
				rows[i][1] = "recorded, but not yet in effect: is a worker running?"
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is among the failures.
	if a.json {
		return errors.Join(append(failures, a.printJSON(results))...)
	}
	return errors.Join(append(failures, a.printTable(rows))...)
}
