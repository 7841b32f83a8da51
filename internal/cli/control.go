package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// control is a command that sends a signal, with the values of its flags.
type control struct {
	signal string
	// done describes the result once the signal has taken effect.
	done func(starter.Status) string
	// check, if it is set, may refuse the signal for a scheduler before it is sent.
	check func(ctx context.Context, s starter.Starter, name string) error

	input  workflows.Control
	length time.Duration
	all    bool
}

type controlResult struct {
	Scheduler string `json:"scheduler"`
	Signal    string `json:"signal"`
	// InEffect is false if the signal is recorded but has not been seen to take effect. Pending then says why.
	InEffect bool               `json:"in_effect"`
	Pending  string             `json:"pending,omitempty"`
	Release  *workflows.Release `json:"release,omitempty"`
	Redrive  *workflows.Redrive `json:"redrive,omitempty"`
	Seek     *workflows.Seek    `json:"seek,omitempty"`
	Error    string             `json:"error,omitempty"`
}

func (a *app) controlCommands() []*cobra.Command {
	resume := &control{signal: workflows.SignalResume, done: func(starter.Status) string { return "resumed" }}
	stop := &control{signal: workflows.SignalStop, done: func(starter.Status) string { return "stopped" }}
	return []*cobra.Command{
		a.pauseCommand(), a.controlCommand(resume, "End a pause"), a.controlCommand(stop, "Drain a scheduler and end its workflow"),
		a.overrideCommand(), a.releaseCommand(), a.seekCommand(), a.skipCommand(),
		a.deadLettersCommand(), a.redriveCommand(), a.discardCommand(), a.findCommand(),
	}
}

func (a *app) overrideCommand() *cobra.Command {
	c := &control{signal: workflows.SignalOverride, done: overrideDone}
	cmd := a.controlCommand(c, "Use another rate for a while; with --open, outside the windows too")
	cmd.Long = "Use another rate for a while, in place of any earlier override.\n\n" +
		"It passes warm-up and spreading, but not a budget or max_messages. A window's burst is scaled to the rate."
	cmd.Example = "  bufferbridge override nightly --rate 20 --for 30m --reason 'the database is slow'"
	cmd.Flags().Float64Var(&c.input.Rate, "rate", 0, "messages a second")
	cmd.Flags().Var((*lengthOfTime)(&c.length), "for", "how long, such as 30m")
	cmd.Flags().BoolVar(&c.input.Open, "open", false, "forward outside the windows too")
	cmd.Flags().BoolVar(&c.input.IgnoreBackpressure, "ignore-backpressure", false, "only observe backpressure, so that a lag may pass its max")
	cmd.Flags().BoolVar(&c.input.Clear, "clear", false, "end the override now")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		given := cmd.Flags().Changed
		alone := !given("rate") && !given("for") && !given("open") && !given("ignore-backpressure")
		if c.input.Clear && alone || !c.input.Clear && given("rate") && given("for") {
			return nil
		}
		return errors.New("give --rate and --for, as in `--rate 20 --for 30m`, or --clear alone")
	}
	return cmd
}

func overrideDone(s starter.Status) string {
	if s.Override == nil {
		return "no override: the windows' own rates hold"
	}
	text := describeOverride(s.Override, timeFormatterFor(s, time.Now()))
	if s.State != workflows.StateClosed {
		return text
	}
	text += "; nothing flows now: " + s.Reason
	switch {
	case s.Quota != nil && s.Quota.Left() == 0:
		return text + " (raise it, or use release)"
	case !s.Override.Open:
		return text + " (--open needs no window)"
	default:
		return text
	}
}

func (a *app) releaseCommand() *cobra.Command {
	c := &control{signal: workflows.SignalRelease}
	c.done = func(s starter.Status) string { return describeRelease(s, timeFormatterFor(s, time.Now())) }
	cmd := a.controlCommand(c, "Let N messages through and no more, while paused or closed")
	cmd.Use = "release (NAME... | --all) N"
	cmd.Long = "Let N messages through and no more, while paused, closed or out of quota.\n\n" +
		"It uses one lane, and ends if a window opens. Ctrl-C stops the progress output, and not the release."
	cmd.Example = "  bufferbridge release nightly 10 --reason canary"
	cmd.Flags().Float64Var(&c.input.Rate, "rate", 0, "messages a second (default: that of the open or the next window)")
	cmd.Flags().Var((*lengthOfTime)(&c.length), "for", "how long to wait for messages (default: 10m more than the rate needs)")
	signal := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			c.input.Count, _ = strconv.ParseInt(args[len(args)-1], 10, 64)
		}
		if c.input.Count < 1 {
			return errors.New("end with how many messages to let through, as in `bufferbridge release nightly 10`")
		}
		return signal(cmd, args[:len(args)-1])
	}
	return cmd
}

func (a *app) controlCommand(c *control, help string) *cobra.Command {
	cmd := &cobra.Command{
		Use: c.signal + " (NAME... | --all)", Short: help,
		RunE: func(cmd *cobra.Command, names []string) error {
			if c.all == (len(names) > 0) {
				return fmt.Errorf("name the schedulers to %s, or give --all", c.signal)
			}
			if err := c.complete(cmd); err != nil {
				return err
			}
			return a.withStarter(cmd.Context(), func(s starter.Starter) (err error) {
				if c.all {
					names, err = s.Names(cmd.Context(), true)
					if err != nil {
						return err
					}
				}
				return a.control(cmd.Context(), s, c, names)
			})
		},
	}
	cmd.Flags().BoolVar(&c.all, "all", false, "every running scheduler on the task queue")
	a.addControlFlags(cmd, c)
	return cmd
}

func (a *app) addControlFlags(cmd *cobra.Command, c *control) {
	cmd.Flags().StringVar(&c.input.Reason, "reason", "", "why, for status and for Temporal's own history")
	a.addJSONFlag(cmd)
}

// complete checks the input, and turns --for into an absolute end time. Otherwise a two-hour pause that waits for a
// worker until tomorrow would start its two hours then.
func (c *control) complete(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("for") && c.length < time.Second:
		return fmt.Errorf("--for is %s: write a time of a second or more, such as 30m", c.length)
	case given("count") && c.input.Count < 1:
		return errors.New("--count must be at least 1")
	case given("rate") && c.input.Rate <= 0:
		return errors.New("--rate must be above 0; to send nothing, pause")
	case given("for"):
		c.input.Until = time.Now().Add(c.length)
	}
	return c.input.Check(c.signal, time.Now())
}

func (a *app) control(ctx context.Context, s starter.Starter, c *control, names []string) error {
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
			result, text, err := a.controlOne(ctx, s, c, name)
			if err != nil {
				result.Error = err.Error()
				failures[i] = fmt.Errorf("scheduler %q: %w", name, err)
			}
			results[i] = result
			rows[i] = []string{name, text}
			return nil
		})
	}
	_ = group.Wait() // Errors are recorded in failures.
	if a.json {
		return errors.Join(append(failures, a.printJSON(results))...)
	}
	return errors.Join(append(failures, a.printTable(rows))...)
}

func (a *app) controlOne(ctx context.Context, s starter.Starter, c *control, name string) (controlResult, string, error) {
	result := controlResult{Scheduler: name, Signal: c.signal}
	if c.check != nil {
		if err := c.check(ctx, s, name); err != nil {
			return result, "not done", err
		}
	}
	receipt, err := s.Control(ctx, name, c.signal, c.input)
	if err != nil {
		return result, "not done", err
	}
	result.Pending = receipt.Pending
	if receipt.Pending != "" {
		if c.signal == workflows.SignalSeek {
			err = errSeekUnconfirmed
		}
		return result, "recorded, but not yet in effect: " + receipt.Pending, err
	}
	result.InEffect = true
	latest := receipt.Status
	switch c.signal {
	case workflows.SignalRelease:
		latest = follow(ctx, s, latest, c.done, releaseSettled())
		result.Release = latest.Release
	case workflows.SignalRedrive:
		latest = follow(ctx, s, latest, c.done, func(s starter.Status) bool { return s.Redrive.Ended })
		result.Redrive = latest.Redrive
		if latest.Redrive.Failure != "" {
			err = errors.New(latest.Redrive.Failure)
		}
	case workflows.SignalSeek:
		latest = follow(ctx, s, latest, c.done, func(s starter.Status) bool { return s.Seek.Ended })
		result.Seek = latest.Seek
		result.InEffect = len(latest.Seek.Moves) > 0
		if latest.Seek.Failure != "" {
			return result, "not done", errors.New(latest.Seek.Failure)
		}
		if !latest.Seek.Ended {
			err = errSeekUnconfirmed
		}
	}
	return result, c.done(latest), err
}
