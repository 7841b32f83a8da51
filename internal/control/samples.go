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
func Publish(ctx context.Context, clients *driver.Clients, catalog config.Catalog, s *config.Scheduler, template broker.Message, count int) (int, error) {
	sink, err := newPublisher(clients, catalog, s, &template)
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

// newPublisher returns a sink that writes to a scheduler's buffer. It fails if the sample has metadata that the buffer
// cannot carry.
func newPublisher(clients *driver.Clients, catalog config.Catalog, s *config.Scheduler, sample *broker.Message) (broker.Sink, error) {
	client, _, err := clients.For(s)
	if err != nil {
		return nil, fmt.Errorf("cannot publish to scheduler %q: %w", s.Name, err)
	}
	buffer := s.Source
	publisher, ok := client.(driver.Publisher)
	if !ok {
		return nil, fmt.Errorf("cannot publish to a buffer of type %s", buffer.Type)
	}
	hasMetadata := len(sample.Headers) > 0 || len(sample.Keys) > 0 || sample.Tag != "" || sample.OrderKey != ""
	if hasMetadata && catalog.Buffer(s).BodyOnly {
		return nil, errors.New("the buffer has no envelope, so a message is only its body: use --body")
	}
	return publisher.NewPublisher(buffer)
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
		return driver.Tail{}, fmt.Errorf("cannot read a target of type %s", s.Target.Type)
	}
	return tailer.NewTail(ctx, s, group)
}
