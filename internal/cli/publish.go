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
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// newPublisher returns a sink that writes to a scheduler's buffer. It fails if the sample has metadata that the buffer
// cannot carry.
func (a *app) newPublisher(clients *driver.Clients, s *config.Scheduler, sample *broker.Message) (broker.Sink, error) {
	client, _, err := clients.For(s)
	if err != nil {
		return nil, fmt.Errorf("cannot publish to scheduler %q: %w", s.Name, err)
	}
	buffer, _ := s.Ends()
	publisher, ok := client.(driver.Publisher)
	if !ok {
		return nil, fmt.Errorf("cannot publish to a buffer of type %s", buffer.Type)
	}
	hasMetadata := len(sample.Headers) > 0 || len(sample.Keys) > 0 || sample.Tag != "" || sample.OrderKey != ""
	if hasMetadata && a.plugins.Catalog().SourceTypes[buffer.Type].CarriesOnlyBodies(buffer) {
		return nil, errors.New("the buffer has no envelope, so a message is only its body: use --body")
	}
	return publisher.NewPublisher(buffer)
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
			entry, err := a.loadOne(args[0], offline)
			if err != nil {
				return err
			}
			clients := a.newClients(secrets)
			defer clients.Close()
			sink, err := a.newPublisher(clients, entry.Scheduler, &template)
			if err != nil {
				return err
			}
			source, _ := entry.Scheduler.Ends()
			buffer := connect.EndsOf(nil, sink)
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
	cmd.Flags().StringVar(&template.Tag, "tag", "", "the tag of each message")
	cmd.Flags().StringVar(&template.OrderKey, "message-group", "", "the message group, which a FIFO topic needs")
	cmd.Flags().StringArrayVar(&template.Keys, "key", nil, "a key of each message; may be repeated")
	cmd.Flags().StringArrayVar(&properties, "property", nil, "NAME=VALUE, a property of each message; may be repeated")
	cmd.Flags().StringVar(&body, "body", "", "the body of each message (default: JSON with a serial number)")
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
