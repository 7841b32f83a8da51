package rocketmq

import (
	"context"
	"errors"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

// letters reads a topic of dead letters as the buffer's own group, which therefore needs no setting up.
func (s *Source) letters(topic string) *Source {
	options := s.options
	options.Topic, options.TagFilter, options.DeadLetterTopic, options.IgnoreOrder = topic, "", "", false
	options.Await, options.BatchSize, options.Polls, options.DivertTopics, options.Defers = 0, maxBatchSize, 1, nil, false
	return s.pool.Source(options)
}

// PrepareRedrive implements broker.Redriver. With admin access there is no need: a redrive pins the group.
func (s *Source) PrepareRedrive(ctx context.Context) error {
	if s.options.DeadLetterTopic == "" || s.options.AdminAddress != "" {
		return nil
	}
	dead := s.letters(s.options.DeadLetterTopic)
	defer dead.Close()
	if err := dead.Open(ctx); err != nil {
		return err
	}
	return dead.Prepare(ctx)
}

// Redrive implements broker.Redriver. It reads the dead-letter topic, and then the group's own queue.
func (s *Source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) error {
	buffer := s.pool.Sink(s.options.Endpoint, s.options.Topic)
	defer buffer.Close()
	r := letters.NewRedrive(buffer, s.options.Topic, n, report)
	r.Restore = restored
	if err := buffer.Open(ctx); err != nil {
		return err
	}
	var sources []broker.Source
	for _, topic := range slices.DeleteFunc([]string{s.options.DeadLetterTopic, s.groupQueue()}, func(t string) bool { return t == "" }) {
		dead := s.letters(topic)
		defer dead.Close()
		switch err := dead.Open(ctx); {
		case topic == s.groupQueue() && errors.Is(err, errNoTopic): // The broker makes it for the first letter.
		case err != nil:
			return err
		case s.options.AdminAddress != "":
			waiting, err := dead.Waiting(ctx)
			if err != nil {
				return err
			}
			r.Total, sources = r.Total+waiting, append(sources, dead)
		case topic == s.groupQueue():
			r.Note = topic + " was not read: that needs admin_address" // A first receive could skip all but its last letter, and for good.
		default:
			sources = append(sources, dead)
		}
	}
	return r.Run(ctx, sources...)
}
