package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
)

func (a *app) tailCommand() *cobra.Command {
	var (
		count    int
		duration time.Duration
		group    string
		secrets  secret.Store
	)
	cmd := &cobra.Command{
		Use: "tail NAME", Short: "Print what arrives at a scheduler's target", Args: oneName,
		Long: "Print what arrives at a scheduler's target, one message a line.\n\n" +
			"It reads under a group of its own, or an ephemeral NSQ channel, so it takes nothing from the target's consumers.\n" +
			"The first time, RocketMQ may start that group at the latest messages, and Kafka starts it at the earliest.",
		RunE: func(cmd *cobra.Command, args []string) error {
			entry, err := a.loadOne(args[0], offline)
			if err != nil {
				return err
			}
			clients := a.newClients(secrets)
			defer clients.Close()
			ctx := cmd.Context()
			tail, err := newTail(ctx, clients, entry.Scheduler, group)
			if err != nil {
				return err
			}
			ends := connect.EndsOf(tail.Source, nil)
			defer ends.Close()
			err = ends.OpenSource(ctx)
			if err != nil {
				return err
			}
			_, target := entry.Scheduler.Ends()
			fmt.Fprintf(os.Stderr, "reading %s as group %s\n", target.Topic, tail.Group)
			if tail.Note != "" {
				fmt.Fprintln(os.Stderr, tail.Note)
			}
			if duration > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, duration)
				defer cancel()
			}
			return a.tail(ctx, tail, count)
		},
	}
	cmd.Flags().IntVar(&count, "count", 0, "exit after this many messages")
	cmd.Flags().Var((*lengthOfTime)(&duration), "duration", "exit after this long")
	cmd.Flags().StringVar(&group, "group", "", "the consumer group (default: the buffer's group followed by _TAIL)")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	return cmd
}

func newTail(ctx context.Context, clients *driver.Clients, s *config.Scheduler, group string) (driver.Tail, error) {
	_, client, err := clients.For(s)
	if err != nil {
		return driver.Tail{}, fmt.Errorf("cannot read the target of scheduler %q: %w", s.Name, err)
	}
	tailer, ok := client.(driver.Tailer)
	if !ok {
		_, target := s.Ends()
		return driver.Tail{}, fmt.Errorf("cannot read a target of type %s", target.Type)
	}
	return tailer.NewTail(ctx, s, group)
}

func (a *app) tail(ctx context.Context, tail driver.Tail, count int) error {
	source := tail.Source
	for seen := 0; count <= 0 || seen < count; {
		want := 32
		if count > 0 {
			want = min(want, count-seen)
		}
		deliveries, err := source.Receive(ctx, want)
		loss, isLoss := errors.AsType[*broker.LostError](err)
		switch {
		case isLoss:
			fmt.Fprintf(os.Stderr, "up to %d messages have been deleted since this group last read\n", loss.Messages)
		case err != nil && ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C or --duration is the normal way to stop.
		case err != nil:
			return err
		}
		for _, d := range deliveries {
			var sentAt time.Time
			if tail.SentAt != nil {
				sentAt = tail.SentAt(d)
			}
			if err := a.printMessage(&d.Message, sentAt); err != nil {
				return err
			}
		}
		acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		err = errors.Join(source.Ack(acking, deliveries)...)
		cancel()
		seen += len(deliveries)
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (a *app) printMessage(m *broker.Message, sentAt time.Time) error {
	if a.json {
		return json.NewEncoder(a.out).Encode(newTailedMessage(m, sentAt))
	}
	line := fmt.Sprintf("%s  %s  %.120s", m.Timestamp.Local().Format("15:04:05.000"), m.SourceID(), m.Body)
	_, err := fmt.Fprintln(a.out, terminal.Printable(line))
	return err
}
