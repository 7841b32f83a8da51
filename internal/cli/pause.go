package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func (a *app) pauseCommand() *cobra.Command {
	var (
		acceptLoss bool
		secrets    secret.Store
	)
	c := &control{signal: workflows.SignalPause}
	c.done = func(s starter.Status) string {
		if s.Pause == nil {
			return "the pause has ended already"
		}
		text := "paused"
		if !s.Pause.Until.IsZero() {
			text += " until " + timeFormatterFor(s, time.Now())(s.Pause.Until)
		}
		if !s.Pause.Until.Equal(c.input.Until) {
			text += fmt.Sprintf("; a longer pause holds (%s), unless you give --shorten", firstLine(s.Reason))
		}
		return text
	}
	cmd := a.controlCommand(c, "Hold messages in the buffer, for a while or until resumed")
	cmd.Long = "Hold messages in the buffer, for a while or until resumed.\n\nIt ends a release. It suspends an override, whose time runs on."
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		// A pause with no end is never refused, and waits for no broker. It is the way to halt in an emergency.
		if cmd.Flags().Changed("for") && !acceptLoss {
			guard := a.retentionGuard(a.newClients(secrets))
			c.check = func(ctx context.Context, s starter.Starter, name string) error {
				return checkPause(ctx, s, guard, name, c.input.Until)
			}
		}
	}
	cmd.Flags().Var((*lengthOfTime)(&c.length), "for", "end the pause by itself after this long, such as 90m or 1d, counted from the command")
	cmd.Flags().BoolVar(&c.input.Shorten, "shorten", false, "let --for replace a pause that would last longer")
	cmd.Flags().BoolVar(&acceptLoss, "accept-retention-loss", false, "allow a --for so long that the broker deletes messages meanwhile")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	return cmd
}

func (a *app) retentionGuard(clients *driver.Clients) *retention.Guard {
	return retention.NewGuard(clients, a.plugins.Catalog())
}

// checkPause refuses a pause that is sure to outlast the retention. Whatever it cannot find out lets the pause through.
func checkPause(ctx context.Context, s starter.Starter, guard *retention.Guard, name string, until time.Time) error {
	statuses, err := s.StatusesFor(ctx, workflows.StatusRequest{WithConfig: true}, name)
	if err != nil || statuses[0].Config == nil || statuses[0].State == starter.StateStopped {
		return nil //nolint:nilerr // Sending the signal reports what is wrong.
	}
	held := statuses[0].Pause
	if held != nil && (held.Until.IsZero() || !held.Until.Before(until)) {
		return nil // It makes the pause in force no longer.
	}
	if err := guard.CheckPause(ctx, statuses[0].Config, until); err != nil {
		return fmt.Errorf("this pause is NOT in force: %w. To halt now, leave out --for; or give a shorter one, or --accept-retention-loss", err)
	}
	return nil
}
