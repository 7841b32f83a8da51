package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func (a *app) skipCommand() *cobra.Command {
	c := &control{signal: workflows.SignalSkip}
	c.done = func(starter.Status) string {
		return fmt.Sprintf("message %q is tried once more, and dead-lettered if that fails", c.input.SourceID)
	}
	c.check = func(ctx context.Context, s starter.Starter, name string) error {
		return a.checkSkip(ctx, s, name, c.input.SourceID)
	}
	cmd := &cobra.Command{
		Use: "skip NAME ID", Short: "Dead-letter a message that keeps failing and blocks its order",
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
			c.input.SourceID = args[1]
			if err := c.complete(cmd); err != nil {
				return err
			}
			return a.withStarter(cmd.Context(), func(s starter.Starter) error { return a.control(cmd.Context(), s, c, args[:1]) })
		},
	}
	a.addControlFlags(cmd, c)
	return cmd
}

// checkSkip refuses a skip that would do nothing, so that a mistyped id is not taken for a cure.
func (a *app) checkSkip(ctx context.Context, s starter.Starter, name, sourceID string) error {
	statuses, err := s.StatusesFor(ctx, workflows.StatusRequest{WithConfig: true}, name)
	if err != nil {
		return err
	}
	status := statuses[0]
	var blocking []string
	for _, lane := range status.Lanes {
		if lane.Reading != nil {
			for _, blocker := range lane.Blocking {
				blocking = append(blocking, blocker.ID)
			}
		}
	}
	switch {
	case len(status.Lanes) == 0:
		return fmt.Errorf("no lane runs, so no message is known to block its order; the scheduler is %s: %s", status.State, status.Reason)
	case len(blocking) == 0:
		return errors.New("no lane reports a message that blocks its order; `bufferbridge status` says what the lanes wait for")
	case !slices.Contains(blocking, sourceID):
		return fmt.Errorf("no lane reports that %q blocks its order; these do: %s", sourceID, quoteAll(blocking))
	}
	if c := status.Config; c != nil && c.DeadLetterTopic == "" {
		source, _ := c.Ends()
		if source != nil && a.plugins.Catalog().SourceTypes[source.Type].NeedsDeadLetterTopic {
			return errors.New("the message would have nowhere to go: give the scheduler a dead_letter_topic first")
		}
	}
	return nil
}

func quoteAll(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = fmt.Sprintf("%q", text)
	}
	return strings.Join(quoted, ", ")
}
