package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// oneName accepts exactly the name of a scheduler.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one scheduler: %s", cmd.UseLine())
	}
	return nil
}

func secretsFlags(secrets *secret.Store) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&secrets.Dir, "secrets-dir", "", "the folder that file: references are read from (default: secrets beside the main config; for worker, none)")
	markSettings(flags)
	return flags
}

// optionalString is a flag value that distinguishes an empty string from a flag that was not given.
type optionalString struct {
	value string
	given bool
}

func (s *optionalString) Set(value string) error {
	*s = optionalString{value, true}
	return nil
}

func (s *optionalString) String() string { return s.value }

func (*optionalString) Type() string { return "string" }

// lengthOfTime is a flag's value that may be given in days too.
type lengthOfTime time.Duration

func (l *lengthOfTime) Set(text string) error {
	d, err := keys.ParseDuration(text)
	if err != nil {
		return errors.New("write a length of time with its unit, s, m, h or d, such as 90m or 1d")
	}
	*l = lengthOfTime(d)
	return nil
}

func (l *lengthOfTime) String() string {
	if *l == 0 {
		return "" // The help then shows no default.
	}
	return time.Duration(*l).String()
}

func (*lengthOfTime) Type() string { return "duration" }

// choiceFlags are the flags that choose dead letters.
type choiceFlags struct {
	flags                       *pflag.FlagSet
	key, sourceID, cause, since string
}

func newChoiceFlags(flags *pflag.FlagSet) *choiceFlags {
	c := &choiceFlags{flags: flags}
	flags.StringVar(&c.key, "key", "", "only letters that have this key")
	flags.StringVar(&c.sourceID, "source-id", "", "only letters that have this source id")
	flags.StringVar(&c.cause, "cause", "", "only letters whose reason contains this text")
	flags.StringVar(&c.since, "since", "", "only letters that died in this last span, such as 2h, or since this time in RFC 3339")
	return c
}

// choice refuses a flag that is given but empty. A script's unset variable would otherwise choose every letter.
func (c *choiceFlags) choice(now time.Time) (broker.Choice, error) {
	for _, name := range []string{"key", "source-id", "cause", "since"} {
		if flag := c.flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return broker.Choice{}, fmt.Errorf("--%s is empty: give it a value, or leave it out", name)
		}
	}
	choice := broker.Choice{SourceID: c.sourceID, Cause: c.cause}
	if c.key != "" {
		choice.KeyDigest = broker.KeyDigest(c.key)
	}
	var (
		span lengthOfTime
		err  error
	)
	switch {
	case c.since == "":
	case span.Set(c.since) == nil && span > 0:
		choice.Since = now.Add(-time.Duration(span))
	default:
		choice.Since, err = time.Parse(time.RFC3339, c.since)
	}
	if err != nil {
		return broker.Choice{}, errors.New("write --since as a span such as 2h, or as a time with its zone, such as 2027-01-04T09:00:00+08:00")
	}
	return choice, nil
}
