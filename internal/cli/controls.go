package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// sending is a command that sends a signal, with the values of its flags.
type sending struct {
	control.Request
	length  time.Duration
	all     bool
	secrets secret.Store
}

func newSending(signal string) *sending { return &sending{Request: control.Request{Signal: signal}} }

func (a *app) controlCommands() []*cobra.Command {
	return []*cobra.Command{
		a.pauseCommand(), a.resumeCommand(), a.keysCommand(), a.cancelCommand(),
		a.controlCommand(newSending(workflows.SignalStop), "Drain a scheduler and end its workflow"),
		a.overrideCommand(), a.releaseCommand(), a.seekCommand(), a.skipCommand(),
		a.deadLettersCommand(), a.redriveCommand(), a.discardCommand(), a.findCommand(),
	}
}

// controlCommand returns the command for a signal that any number of schedulers can be sent.
func (a *app) controlCommand(c *sending, help string) *cobra.Command {
	cmd := &cobra.Command{
		Use: c.Signal + " (NAME... | --all)", Short: help, ValidArgsFunction: a.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error { return a.send(cmd, c, names) },
	}
	cmd.Flags().BoolVar(&c.all, "all", false, "every running scheduler on the task queue")
	a.addControlFlags(cmd, c)
	return cmd
}

func (a *app) addControlFlags(cmd *cobra.Command, c *sending) {
	cmd.Flags().StringVar(&c.Reason, "reason", "", "why, for status and for Temporal's own history")
	a.addJSONFlag(cmd)
}

// complete checks the input, and turns --for into an absolute end time. Otherwise a two-hour pause that waits for a
// worker until tomorrow would start its two hours then.
func (c *sending) complete(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("for") && c.length < time.Second:
		return fmt.Errorf("--for is %s: write a time of a second or more, such as 30m", c.length)
	case given("count") && c.Count < 1:
		return errors.New("--count must be at least 1")
	case given("rate") && c.Rate <= 0:
		return errors.New("--rate must be above 0; to send nothing, pause")
	case given("for"):
		c.Until = time.Now().Add(c.length)
	}
	return c.Check(c.Signal, time.Now())
}

// send sends the command's signal to the named schedulers, or to all, and prints the results.
func (a *app) send(cmd *cobra.Command, c *sending, names []string) error {
	if c.all == (len(names) > 0) {
		return fmt.Errorf("name the schedulers to %s, or give --all", c.Signal)
	}
	if err := c.complete(cmd); err != nil {
		return err
	}
	return a.withQueue(cmd.Context(), func(queue taskqueue.Queue) (err error) {
		if c.all {
			names, err = queue.Names(cmd.Context(), true)
		}
		if len(names) == 0 {
			return cmp.Or(err, fmt.Errorf("no scheduler is running on task queue %q", queue.Name))
		}
		operator := control.Operator{
			Queue: queue, Catalog: a.plugins.Catalog(), Retention: retention.NewGuard(a.newClients(c.secrets), a.plugins.Catalog()),
			By: actor(), Progress: func(scheduler, progress string) { warn(scheduler + ": " + progress) },
		}
		return a.printResults(operator.Do(cmd.Context(), c.Request, names...)...)
	})
}

// recorder returns an operator for what is done in the store itself. That needs no Temporal, so it may have no queue.
func (a *app) recorder(ctx context.Context) (_ control.Operator, disconnect func()) {
	queue, err := a.dial(ctx)
	if err != nil {
		return control.Operator{By: actor()}, func() {}
	}
	return control.Operator{Queue: queue, By: actor()}, queue.Client.Close
}

// actor names who runs this command, by their own account. Whoever can reach Temporal can give any name.
func actor() string {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("SUDO_USER"), name) + " on " + host
}

// printResults fails if any of the results has an error.
func (a *app) printResults(results ...control.Result) error {
	var (
		rows     [][]string
		failures []error
	)
	for _, r := range results {
		rows = append(rows, []string{r.Scheduler, r.Text})
		if r.Error != "" {
			failures = append(failures, fmt.Errorf("scheduler %q: %s", r.Scheduler, r.Error))
		}
	}
	if a.json {
		return errors.Join(append(failures, a.printJSON(results))...)
	}
	return errors.Join(append(failures, a.printTable(rows))...)
}

func (a *app) pauseCommand() *cobra.Command {
	c := newSending(workflows.SignalPause)
	cmd := a.controlCommand(c, "Hold messages in the buffer, for a while or until resumed")
	cmd.Long = "Hold messages in the buffer, for a while or until resumed.\n\nIt ends a release. It suspends an override, whose time runs on."
	cmd.Flags().Var((*lengthOfTime)(&c.length), "for", "end the pause by itself after this long, such as 90m or 1d, counted from the command")
	cmd.Flags().BoolVar(&c.Shorten, "shorten", false, "let --for replace a pause that would last longer")
	cmd.Flags().BoolVar(&c.AcceptRetentionLoss, "accept-retention-loss", false, "allow a --for so long that the broker deletes messages meanwhile")
	a.allowKey(cmd, c)
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	c := newSending(workflows.SignalResume)
	cmd := a.controlCommand(c, "End a pause")
	a.allowKey(cmd, c)
	return cmd
}

func (a *app) overrideCommand() *cobra.Command {
	c := newSending(workflows.SignalOverride)
	cmd := a.controlCommand(c, "Use another rate for a while; with --open, outside the windows too")
	cmd.Long = "Use another rate for a while, in place of any earlier override.\n\n" +
		"It passes warm-up and spreading, but not a budget or max_messages. A window's burst is scaled to the rate."
	cmd.Example = "  bufferbridge override nightly --rate 20 --for 30m --reason 'the database is slow'"
	cmd.Flags().Float64Var(&c.Rate, "rate", 0, "messages a second")
	cmd.Flags().Var((*lengthOfTime)(&c.length), "for", "how long, such as 30m")
	cmd.Flags().BoolVar(&c.Open, "open", false, "forward outside the windows too")
	cmd.Flags().BoolVar(&c.IgnoreBackpressure, "ignore-backpressure", false, "only observe backpressure, so that a lag may pass its max")
	cmd.Flags().BoolVar(&c.Clear, "clear", false, "end the override now")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		given := cmd.Flags().Changed
		alone := !given("rate") && !given("for") && !given("open") && !given("ignore-backpressure")
		if c.Clear && alone || !c.Clear && given("rate") && given("for") {
			return nil
		}
		return errors.New("give --rate and --for, as in `--rate 20 --for 30m`, or --clear alone")
	}
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	c := newSending(workflows.SignalRelease)
	cmd := a.controlCommand(c, "Let N messages through and no more, while paused or closed")
	cmd.Use = "release (NAME... | --all) N"
	cmd.Long = "Let N messages through and no more, while paused, closed or out of quota.\n\n" +
		"It uses one lane, and ends if a window opens. Ctrl-C stops the progress output, and not the release."
	cmd.Example = "  bufferbridge release nightly 10 --reason canary"
	cmd.Flags().Float64Var(&c.Rate, "rate", 0, "messages a second (default: that of the open or the next window)")
	cmd.Flags().Var((*lengthOfTime)(&c.length), "for", "how long to wait for messages (default: 10m more than the rate needs)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			c.Count, _ = strconv.ParseInt(args[len(args)-1], 10, 64)
		}
		if c.Count < 1 {
			return errors.New("end with how many messages to let through, as in `bufferbridge release nightly 10`")
		}
		return a.send(cmd, c, args[:len(args)-1])
	}
	return cmd
}

func (a *app) skipCommand() *cobra.Command {
	c := newSending(workflows.SignalSkip)
	cmd := &cobra.Command{
		Use: "skip NAME ID", Short: "Dead-letter a message that keeps failing and blocks its order",
		ValidArgsFunction: a.completeName,
		Long: "Dead-letter a message that keeps failing and blocks its order. `status` gives its ID.\n\n" +
			"The lanes start again and try it once more. If that fails it is dead-lettered, and the messages behind it go on.\n" +
			"`redrive` brings it back.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("give a scheduler and a message's id, which `bufferbridge status` shows for a message that blocks its order")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			c.SourceID = args[1]
			return a.send(cmd, c, args[:1])
		},
	}
	a.addControlFlags(cmd, c)
	return cmd
}

func (a *app) seekCommand() *cobra.Command {
	var (
		partition   int32
		offset      int64
		at          string
		dryRun, yes bool
	)
	c := newSending(workflows.SignalSeek)
	cmd := a.controlCommand(c, "Set a scheduler's position in its Kafka buffer")
	cmd.Use = "seek NAME"
	cmd.Args = oneName
	cmd.ValidArgsFunction = a.completeName
	cmd.Long = "Set a scheduler's position in its Kafka buffer.\n\n" +
		"Its lanes drain first, and start again afterwards. Going back repeats messages, and going ahead skips them for good.\n" +
		"On a terminal it says how many, and asks first."
	cmd.Example = "  bufferbridge seek nightly --partition 2 --offset 1500\n  bufferbridge seek nightly --time 2027-01-04T09:00:00+08:00"
	flags := cmd.Flags()
	flags.Int32Var(&partition, "partition", 0, "the partition to set (default: all)")
	flags.Int64Var(&offset, "offset", 0, "the next message to forward; needs --partition")
	flags.StringVar(&at, "time", "", "continue from the first message at or after this time, in RFC 3339")
	flags.BoolVar(&c.Earliest, "earliest", false, "continue from the earliest message that is left")
	flags.BoolVar(&dryRun, "dry-run", false, "say how many records would be repeated or skipped, and change nothing")
	flags.BoolVar(&yes, "yes", false, "do not ask, even on a terminal")
	flags.AddFlagSet(secretsFlags(&c.secrets))
	_ = flags.MarkHidden("all") // controlCommand adds --all, but a seek is for one scheduler.
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if flags.Changed("partition") {
			c.Partition = &partition
		}
		if flags.Changed("offset") {
			c.Offset = &offset
		}
		if flags.Changed("time") {
			c.Time, err = time.Parse(time.RFC3339, at)
			if err != nil {
				return errors.New("write --time with its zone, such as 2027-01-04T09:00:00+08:00")
			}
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		err := c.complete(cmd)
		if err != nil {
			return err
		}
		if dryRun {
			plan, err := a.planSeek(cmd.Context(), c, names[0])
			if err != nil {
				return err
			}
			return a.printSeekPlan(plan)
		}
		if !yes && canAsk() {
			err = a.confirmSeek(cmd.Context(), c, names[0])
			if err != nil {
				return err
			}
		}
		return a.send(cmd, c, names)
	}
	return cmd
}

func (a *app) planSeek(ctx context.Context, c *sending, name string) (plan control.SeekPlan, _ error) {
	err := a.withSubject(ctx, name, runningOnly, c.secrets, func(s control.Subject) (err error) {
		plan, err = s.PlanSeek(ctx, c.Position)
		return err
	})
	return plan, err
}

func (a *app) printSeekPlan(plan control.SeekPlan) error {
	if a.json {
		return a.printJSON(plan)
	}
	rows := [][]string{{"PARTITION", "FROM", "TO"}}
	for _, move := range plan.Moves {
		rows = append(rows, []string{fmt.Sprint(move.Partition), fmt.Sprint(move.From), fmt.Sprint(move.To)})
	}
	return a.printSections([][]string{{plan.String()}}, rows)
}

// confirmSeek asks even if it cannot count. Only the workers may be able to reach the broker.
func (a *app) confirmSeek(ctx context.Context, c *sending, name string) error {
	plan, err := a.planSeek(ctx, c, name)
	if err != nil {
		warn("cannot tell how many records would be repeated or skipped: " + err.Error())
		return confirm(ctx, "Seek anyway?")
	}
	return confirm(ctx, plan.String()+". Seek?")
}
