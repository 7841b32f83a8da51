package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// cancelling is the command cancel, with the values of its flags.
type cancelling struct {
	driver.Selection
	subject     control.Subject
	reason      string
	dryRun, yes bool
}

func (a *app) cancelCommand() *cobra.Command {
	var (
		c       cancelling
		key     keyFlag
		secrets secret.Store
	)
	cmd := &cobra.Command{
		Use: "cancel NAME [EXPRESSION] [--key K]", Short: "Remove waiting messages from the store, by an expression or a key",
		ValidArgsFunction: a.completeName,
		Long: "Remove waiting messages from the store for good, by an expression, by a key of per_key, or by both.\n\n" +
			"It counts them and asks first. Messages that come after the count stay. It writes to the store itself, so give it the workers' secrets.",
		Example: "  bufferbridge cancel pushes \"body.campaign == 'spring'\" --dry-run\n  bufferbridge cancel crm --key acme",
	}
	cmd.Flags().Var(&key, "key", "only this key of the scheduler's per_key")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "count them, and change nothing")
	cmd.Flags().BoolVar(&c.yes, "yes", false, "do not count or ask")
	cmd.Flags().StringVar(&c.reason, "reason", "", "why, for status and for Temporal's own history")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.Key = key.value
		if len(args) == 2 {
			c.Where = strings.TrimSpace(args[1])
		}
		if c.Where == "" && (len(args) != 1 || c.Key == nil) {
			return errors.New(`give a scheduler, and --key or one expression in quotes, such as "body.campaign == 'spring'"; "true" is for all`)
		}
		if err := (workflows.Control{Reason: c.reason}).Check(workflows.SignalCancelled, time.Now()); err != nil {
			return err
		}
		return a.withSteerer(cmd.Context(), args[0], secrets, func(s control.Subject, steerer driver.Steerer) error {
			c.subject = s
			if c.yes && !c.dryRun {
				return a.cancel(cmd.Context(), c)
			}
			return a.countAndCancel(cmd.Context(), c, steerer)
		})
	}
	return cmd
}

func (a *app) countAndCancel(ctx context.Context, c cancelling, steerer driver.Steerer) error {
	matches, err := steerer.CountMatches(ctx, c.Selection)
	text := control.DescribeMatches(matches)
	switch {
	case err != nil:
		return err
	case c.dryRun && a.json:
		return a.printJSON(matches)
	case c.dryRun || matches.Messages == 0 && !a.json:
		return a.printTable([][]string{{text}})
	case !canAsk():
		return fmt.Errorf("%s, and there is no terminal to ask on: give --yes", text)
	}
	if err := confirm(ctx, text+". Cancel them for good?"); err != nil {
		return err
	}
	c.Through = matches.Through
	return a.cancel(ctx, c)
}

func (a *app) cancel(ctx context.Context, c cancelling) error {
	operator, disconnect := a.recorder(ctx)
	defer disconnect()
	var (
		bar       progressBar
		isInForce bool
	)
	done, remarks, err := operator.Cancel(ctx, c.subject, c.Selection, c.reason, func(removed int64) {
		if !isInForce {
			warn("none of them is sent from now on; removing them")
		}
		isInForce = true
		bar.show("removed", removed, 0)
	})
	bar.clear()
	for _, remark := range remarks {
		warn(remark)
	}
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(done)
	default:
		return a.printTable([][]string{{control.DescribeCancelled(done)}})
	}
}
