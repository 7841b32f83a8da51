package control

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// Publish writes copies of a message to a scheduler's buffer, and returns how many it has written. A template with no
// body gives each a serial number.
func Publish(ctx context.Context, clients *driver.Clients, s *config.Scheduler, template broker.Message, count int) (int, error) {
	hasMetadata := len(template.Headers) > 0 || len(template.Keys) > 0 || template.Tag != "" || template.OrderKey != ""
	if hasMetadata && clients.Catalog.Buffer(s).BodyOnly {
		return 0, errors.New("the buffer has no envelope, so a message is only its body: use --body")
	}
	sink, err := clients.NewPublisher(s, clients.Secrets)
	if err != nil {
		return 0, err
	}
	buffer := connect.EndsOf(nil, sink)
	defer buffer.Close()
	if err := buffer.OpenSink(ctx); err != nil {
		return 0, err
	}
	published, err := publishSamples(ctx, buffer.Sink, template, count)
	if err != nil {
		err = fmt.Errorf("after %s: %w", status.Plural(published, "message"), err)
	}
	return published, err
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

// NewTail returns a source that reads a scheduler's target, and takes nothing from its consumers.
func NewTail(ctx context.Context, clients *driver.Clients, s *config.Scheduler, group string) (driver.Tail, error) {
	_, client, err := clients.For(s)
	if err != nil {
		return driver.Tail{}, fmt.Errorf("cannot read the target of scheduler %q: %w", s.Name, err)
	}
	tailer, ok := client.(driver.Tailer)
	if !ok {
		return driver.Tail{}, fmt.Errorf("cannot read a target of type %s; with a reply_topic, --replies shows its answers", s.Target.Type)
	}
	return tailer.NewTail(ctx, s, group)
}
