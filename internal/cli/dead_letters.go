package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The listed letters are held in memory, so their number is limited.
const (
	defaultListed     = 20
	maxListed         = 10_000
	maxListedWithBody = 100
)

var errLettersNotRead = errors.New("some dead letters could not be read, so the counts may be too low")

func (a *app) deadLettersCommand() *cobra.Command {
	var (
		listing inspect.Listing
		secrets secret.Store
	)
	cmd := &cobra.Command{
		Use: "dead-letters NAME", Short: "List the dead letters that wait, and their causes", Args: oneName,
		ValidArgsFunction: a.completeName,
		Long:              "List the dead letters that wait, and their causes.\n\nIt consumes nothing. It reads the broker itself, so give it the workers' secrets.",
		Example:           "  bufferbridge dead-letters nightly\n  bufferbridge dead-letters nightly --key order-42 --body",
	}
	choosing := newChoiceFlags(cmd.Flags())
	cmd.Flags().IntVar(&listing.Limit, "limit", defaultListed, "how many of the newest to list; the counts cover all")
	cmd.Flags().BoolVar(&listing.Bodies, "body", false, "show the bodies too, and what the target answered")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if listing.Limit < 0 || listing.Limit > maxListed || listing.Bodies && listing.Limit > maxListedWithBody {
			return fmt.Errorf("--limit is %d: write a number from 0 to %d, or to %d with --body", listing.Limit, maxListed, maxListedWithBody)
		}
		listing.Choice, err = choosing.choice(time.Now())
		if err != nil {
			return err
		}
		return a.withSubject(cmd.Context(), args[0], runningOrFiles, secrets, func(s control.Subject) error {
			letters, err := listLetters(cmd.Context(), s, listing)
			if err != nil {
				return err
			}
			return a.printLetters(s, letters, letters.Summary())
		})
	}
	return cmd
}

func listLetters(ctx context.Context, s control.Subject, listing inspect.Listing) (inspect.Letters, error) {
	var (
		bar  progressBar
		read int64
	)
	defer bar.clear()
	listing.Progress = func() {
		read++
		bar.show("dead letters", read, 0)
	}
	return inspect.ListLetters(ctx, s.Source, listing)
}

// printLetters prints a listing under a headline. It then fails if the listing is incomplete.
func (a *app) printLetters(s control.Subject, l inspect.Letters, headline string) (err error) {
	if a.json {
		err = a.printJSON(l)
	} else {
		clock := status.NewClock(s.Timezone, time.Now())
		err = a.printSections([][]string{{headline}}, causeRows(clock, l), letterRows(clock, l), remarkRows(l))
	}
	if err == nil && len(l.NotRead) > 0 {
		return errLettersNotRead
	}
	return err
}

func causeRows(clock status.Clock, l inspect.Letters) [][]string {
	if len(l.Causes) == 0 {
		return nil
	}
	rows := [][]string{{"COUNT", "NEWEST", "CAUSE"}}
	for _, cause := range l.Causes {
		rows = append(rows, []string{strconv.FormatInt(cause.Letters, 10), clock.Moment(cause.Newest), cause.Cause})
	}
	return rows
}

func letterRows(clock status.Clock, l inspect.Letters) [][]string {
	if len(l.Letters) == 0 {
		return nil
	}
	rows := [][]string{{"TIME", "SOURCE ID", "KEYS", "BYTES", "REASON"}}
	for _, letter := range l.Letters {
		reason := letter.Reason
		if reason == "" {
			reason = letter.Cause + " in " + letter.Topic
		}
		if letter.Unfit {
			reason += " (cannot be redriven)"
		}
		if len(letter.Body) > 0 {
			reason += "; body: " + strconv.Quote(string(letter.Body))
		}
		if len(letter.Answer) > 0 {
			reason += "; answer: " + strconv.Quote(string(letter.Answer))
		}
		keys := fmt.Sprintf("%.80s", text.Printable(strings.Join(letter.Keys, " ")))
		rows = append(rows, []string{clock.Moment(letter.At), letter.SourceID, keys, strconv.Itoa(letter.Size), reason})
	}
	return rows
}

func remarkRows(l inspect.Letters) (rows [][]string) {
	if more := l.Chosen - int64(len(l.Letters)); more > 0 && len(l.Letters) > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d older; `dead-letters --limit` lists more", more)})
	}
	for _, remark := range l.Remarks() {
		rows = append(rows, []string{remark})
	}
	return rows
}

// taking is a command that takes dead letters out: redrive or discard.
type taking struct {
	*sending
	choosing *choiceFlags
	dryRun   bool
}

func (a *app) takingCommand(help string) (*taking, *cobra.Command) {
	t := &taking{sending: newSending(workflows.SignalRedrive)}
	cmd := a.controlCommand(t.sending, help)
	t.choosing = newChoiceFlags(cmd.Flags())
	cmd.Flags().BoolVar(&t.dryRun, "dry-run", false, "list the chosen letters, and change nothing")
	cmd.Flags().AddFlagSet(secretsFlags(&t.secrets))
	return t, cmd
}

func (a *app) redriveCommand() *cobra.Command {
	t, cmd := a.takingCommand("Move dead letters back to the buffer, all or some")
	cmd.Example = "  bufferbridge redrive nightly --cause 422 --since 12h --dry-run\n  bufferbridge redrive nightly --key order-42"
	cmd.Flags().Int64Var(&t.Count, "count", 0, "the most to move (default: all)")
	cmd.Flags().BoolVar(&t.IgnoreExpiry, "ignore-expiry", false, "send them even if they have expired")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		choice, err := t.choosing.choice(time.Now())
		if err != nil {
			return err
		}
		if choice != (broker.Choice{}) {
			t.Choose = &choice
		}
		if !t.dryRun {
			return a.send(cmd, t.sending, names)
		}
		if t.all || len(names) != 1 {
			return errors.New("--dry-run is for one scheduler: name it")
		}
		err = t.complete(cmd)
		if err != nil {
			return err
		}
		return a.preview(cmd.Context(), t, names[0], choice, "moved back to the buffer")
	}
	return cmd
}

// preview lists the letters that a command would take. outcome says what would become of them.
func (a *app) preview(ctx context.Context, t *taking, name string, choice broker.Choice, outcome string) error {
	return a.withSubject(ctx, name, runningOnly, t.secrets, func(s control.Subject) error {
		letters, err := listLetters(ctx, s, inspect.Listing{Choice: choice, Limit: defaultListed})
		if err != nil {
			return err
		}
		n := letters.Chosen
		if t.Count > 0 {
			n = min(n, t.Count)
		}
		return a.printLetters(s, letters, fmt.Sprintf("%d would be %s (%s)", n, outcome, letters.Summary()))
	})
}

func (a *app) discardCommand() *cobra.Command {
	var yes bool
	t, cmd := a.takingCommand("Drop dead letters for good, all or some")
	cmd.Use = "discard NAME"
	cmd.Args = oneName
	cmd.ValidArgsFunction = a.completeName
	cmd.Long = "Drop dead letters for good, all or some.\n\nIt counts them and asks first. Letters that die after the count are not dropped."
	cmd.Example = "  bufferbridge discard nightly --cause expired --reason 'too late to matter'"
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	_ = cmd.Flags().MarkHidden("all") // controlCommand adds --all, but a discard is for one scheduler.
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		choice, err := t.choosing.choice(time.Now())
		switch {
		case err != nil:
			return err
		case t.all:
			return errors.New("a discard is for one scheduler: leave out --all")
		case t.dryRun:
			return a.preview(cmd.Context(), t, names[0], choice, "discarded")
		}
		return a.discard(cmd, t, names[0], choice, yes)
	}
	return cmd
}

// discard counts the chosen letters, and drops them if the operator agrees.
func (a *app) discard(cmd *cobra.Command, t *taking, name string, choice broker.Choice, yes bool) error {
	var letters inspect.Letters
	err := a.withSubject(cmd.Context(), name, runningOnly, t.secrets, func(s control.Subject) (err error) {
		letters, err = listLetters(cmd.Context(), s, inspect.Listing{Choice: choice})
		return err
	})
	if err != nil {
		return err
	}
	t.Discard = true
	t.Request, err = t.Bounded(choice, letters)
	if errors.Is(err, control.ErrNoLetters) {
		outcome := "nothing to discard: " + letters.Summary()
		return a.printResults(control.Result{Scheduler: name, Signal: workflows.SignalRedrive, InEffect: true, Text: outcome})
	}
	if err == nil && !yes {
		err = confirmDiscard(cmd.Context(), name, letters)
	}
	if err != nil {
		return err
	}
	return a.send(cmd, t.sending, []string{name})
}

func confirmDiscard(ctx context.Context, name string, letters inspect.Letters) error {
	count := fmt.Sprintf("%d of %s", letters.Chosen, status.Plural(letters.Waiting, "dead letter"))
	if !canAsk() {
		return fmt.Errorf("this would discard %s for good, and there is no terminal to ask on: give --yes", count)
	}
	for _, cause := range letters.Causes {
		warn(fmt.Sprintf("%8d  %s", cause.Letters, cause.Cause))
	}
	return confirm(ctx, fmt.Sprintf("Discard %s of %s for good?", count, name))
}
