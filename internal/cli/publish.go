package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// loadEnds serves the commands that talk to a scheduler's topics themselves.
func (a *app) loadEnds(name string) (source, target *config.End, err error) {
	entry, err := a.loadOne(name, offline)
	if err != nil {
		return nil, nil, err
	}
	if source, target = entry.Scheduler.Ends(); source == nil {
		return nil, nil, fmt.Errorf("scheduler %q is of type %s, and this command knows only RocketMQ, Kafka and NSQ", name, entry.Scheduler.Type)
	}
	return source, target, nil
}

func (a *app) publishCommand() *cobra.Command {
	var (
		count      int
		template   broker.Message
		properties []string
		body       string
		secrets    secret.Store
	)
	cmd := &cobra.Command{
		Use: "publish NAME", Short: "Fill a scheduler's buffer with sample messages", Args: oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if count < 1 {
				return errors.New("--count must be at least 1")
			}
			for _, property := range properties {
				name, value, ok := strings.Cut(property, "=")
				if !ok {
					return errors.New("write --property as NAME=VALUE")
				}
				template.Headers = append(template.Headers, broker.Header{Name: name, Value: []byte(value)})
			}
			if cmd.Flags().Changed("body") {
				template.Body = []byte(body)
			}
			source, _, err := a.loadEnds(args[0])
			if err != nil {
				return err
			}
			if source.Type == config.BrokerNSQ && source.Envelope == "" && len(template.Headers)+len(template.Keys)+len(template.Tag+template.OrderKey) > 0 {
				return errors.New("the buffer is NSQ with no envelope, so a message is only its body: use --body")
			}
			buffered := *source
			buffered.IgnoreMessageGroup = false // That is for reading it.
			access, err := connect.Resolve(&buffered, secrets)
			if err != nil {
				return err
			}
			connector := connect.New(connect.Options{Log: a.log})
			defer connector.Close()
			buffer := connect.Ends{Sink: connector.Sink(access)}
			defer buffer.Close()
			if err := buffer.OpenSink(cmd.Context()); err != nil {
				return err
			}
			published, err := publishSamples(cmd.Context(), buffer.Sink, template, count)
			if err != nil {
				return fmt.Errorf("after %s: %w", plural(published, "message"), err)
			}
			if a.json {
				return a.printJSON(struct {
					Topic     string `json:"topic"`
					Published int    `json:"published"`
				}{source.Topic, published})
			}
			_, err = fmt.Fprintf(a.out, "published %s to %s\n", plural(published, "message"), source.Topic)
			return err
		},
	}
	cmd.Flags().IntVar(&count, "count", 1, "how many messages")
	cmd.Flags().StringVar(&template.Tag, "tag", "", "their tag")
	cmd.Flags().StringVar(&template.OrderKey, "message-group", "", "their message group, which a FIFO topic needs")
	cmd.Flags().StringArrayVar(&template.Keys, "key", nil, "a key of theirs; may be repeated")
	cmd.Flags().StringArrayVar(&properties, "property", nil, "NAME=VALUE, a property of theirs; may be repeated")
	cmd.Flags().StringVar(&body, "body", "", "their body (default: JSON with a serial number)")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	return cmd
}

func publishSamples(ctx context.Context, sink broker.Sink, template broker.Message, count int) (int, error) {
	var published atomic.Int64
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(32)
	if template.OrderKey != "" {
		group.SetLimit(1)
	}
	for i := 1; i <= count && sending.Err() == nil; i++ {
		group.Go(func() error {
			message := template
			if message.Body == nil {
				message.Body = fmt.Appendf(nil, `{"sample":%d,"published":%q}`, i, time.Now().Format(time.RFC3339Nano))
			}
			_, err := sink.Send(sending, &message)
			if err == nil {
				published.Add(1)
			}
			return err
		})
	}
	err := errors.Join(group.Wait(), ctx.Err())
	return int(published.Load()), err
}
