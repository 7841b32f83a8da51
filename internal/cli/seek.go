package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// errSeekUnconfirmed keeps a script from going on, as a seek may yet be refused.
var errSeekUnconfirmed = errors.New("the seek is recorded, and has not been seen to end: see `bufferbridge status` before sending it again")

func (a *app) seekCommand() *cobra.Command {
	var (
		partition int32
		offset    int64
		at        string
	)
	c := &control{signal: workflows.SignalSeek, done: func(s starter.Status) string { return describeSeek(s.Seek) }}
	cmd := a.controlCommand(c, "Set where a scheduler goes on in its Kafka buffer")
	cmd.Use, cmd.Args = "seek NAME", oneName
	cmd.Long = "Set where a scheduler goes on in its Kafka buffer.\n\n" +
		"Its lanes drain first, and start again afterwards. Going back repeats messages, and going ahead skips them for good."
	cmd.Example = "  bufferbridge seek nightly --partition 2 --offset 1500\n  bufferbridge seek nightly --time 2027-01-04T09:00:00+08:00"
	flags := cmd.Flags()
	flags.Int32Var(&partition, "partition", 0, "the one to set (default: all)")
	flags.Int64Var(&offset, "offset", 0, "the next message to forward; needs --partition")
	flags.StringVar(&at, "time", "", "go on from the first message that is no older, in RFC 3339")
	flags.BoolVar(&c.input.Earliest, "earliest", false, "go on from the earliest message that is left")
	_ = flags.MarkHidden("all") // It has that flag, as every control does.
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if flags.Changed("partition") {
			c.input.Partition = &partition
		}
		if flags.Changed("offset") {
			c.input.Offset = &offset
		}
		if flags.Changed("time") {
			if c.input.Time, err = time.Parse(time.RFC3339, at); err != nil {
				return errors.New("write --time with its zone, such as 2027-01-04T09:00:00+08:00")
			}
		}
		return nil
	}
	return cmd
}

func describeSeek(s *workflows.Seek) string {
	switch {
	case !s.Ended:
		return "under way"
	case s.Failure != "":
		return "not done: " + s.Failure
	}
	moves := make([]string, len(s.Moves))
	for i, move := range s.Moves {
		moves[i] = fmt.Sprintf("partition %d from %d to %d", move.Partition, move.From, move.To)
	}
	return "moved " + strings.Join(moves, ", ")
}
