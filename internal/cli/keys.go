package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// keyFlag is a key of per_key. Its value is nil unless it is given.
type keyFlag struct{ value *string }

// Set refuses an empty text, which is most likely a variable that a script has not set.
func (k *keyFlag) Set(typed string) error {
	if typed == "" {
		return errors.New(`it is empty: for the messages that have no key, write '""'`)
	}
	k.value = new(lookup.ParseValue(typed))
	return nil
}

func (*keyFlag) String() string { return "" }

func (*keyFlag) Type() string { return "string" }

func (a *app) withSteerer(ctx context.Context, name string, secrets secret.Store, use func(control.Subject, driver.Steerer) error) error {
	return a.withSubject(ctx, name, runningOrFiles, secrets, func(s control.Subject) error {
		steerer, err := s.Steerer()
		if err != nil {
			return err
		}
		return use(s, steerer)
	})
}

const maxKeysListed = 1000

func (a *app) keysCommand() *cobra.Command {
	var (
		key     keyFlag
		limit   int
		secrets secret.Store
	)
	cmd := &cobra.Command{
		Use: "keys NAME", Short: "List the held, the largest and the oldest keys of per_key", Args: oneName, ValidArgsFunction: a.completeName,
		Long: "List the held, the largest and the oldest keys of per_key, with why they wait and until when.\n\n" +
			"It reads the store itself, so give it the workers' secrets.",
	}
	cmd.Flags().Var(&key, "key", "only this key")
	cmd.Flags().IntVar(&limit, "limit", 10, "how many of each kind to list")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if limit < 1 || limit > maxKeysListed {
			return fmt.Errorf("--limit is %d: write a number from 1 to %d", limit, maxKeysListed)
		}
		return a.withSteerer(cmd.Context(), args[0], secrets, func(s control.Subject, steerer driver.Steerer) error {
			clock := status.NewClock(s.Timezone, time.Now())
			if key.value != nil {
				return a.printKey(cmd.Context(), clock, steerer, *key.value)
			}
			list, err := steerer.ListKeys(cmd.Context(), limit)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(list)
			}
			return a.printSections([][]string{{status.Plural(list.Keys, "key") + " with messages waiting"}},
				keyRows(clock, "HELD", list.Held...), keyRows(clock, "LARGEST", list.Largest...), keyRows(clock, "OLDEST", list.Oldest...))
		})
	}
	return cmd
}

func (a *app) printKey(ctx context.Context, clock status.Clock, steerer driver.Steerer, key string) error {
	standing, err := steerer.Key(ctx, key)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(standing)
	default:
		return a.printTable(keyRows(clock, "KEY", standing))
	}
}

func keyRows(clock status.Clock, heading string, keys ...driver.KeyStanding) [][]string {
	if len(keys) == 0 {
		return nil
	}
	moment := func(t time.Time) string {
		if t.IsZero() {
			return "-"
		}
		return clock.Moment(t)
	}
	rows := [][]string{{heading, "WAITING", "SINCE", "STATE", "UNTIL", "WHY"}}
	for _, k := range keys {
		waiting := strconv.FormatInt(k.Waiting, 10)
		if k.IsFull {
			waiting += " (full)"
		}
		state := strings.ReplaceAll(cmp.Or(string(k.State), "-"), "_", " ")
		rows = append(rows, []string{lookup.Typed(k.Key), waiting, moment(k.Oldest), state, moment(k.Until), status.FirstLine(k.Reason)})
	}
	return rows
}

// allowKey lets the command pause or resume be for one key, in place of whole schedulers.
func (a *app) allowKey(cmd *cobra.Command, c *sending) {
	var key keyFlag
	cmd.Flags().Var(&key, "key", "only this key of the scheduler's per_key")
	cmd.Flags().AddFlagSet(secretsFlags(&c.secrets))
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if key.value == nil {
			return a.send(cmd, c, names)
		}
		if c.all || len(names) != 1 {
			return errors.New("--key is for one scheduler: name it")
		}
		if err := c.complete(cmd); err != nil {
			return err
		}
		return a.withSteerer(cmd.Context(), names[0], c.secrets, func(s control.Subject, steerer driver.Steerer) error {
			operator, disconnect := a.recorder(cmd.Context())
			defer disconnect()
			remarks, err := operator.SteerKey(cmd.Context(), s, *key.value, c.Request)
			if err != nil {
				return err
			}
			for _, remark := range remarks {
				warn(remark)
			}
			return a.printKey(cmd.Context(), status.NewClock(s.Timezone, time.Now()), steerer, *key.value)
		})
	}
}
