package rocketmq

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// deadLetterSource returns a source for the dead-letter topic. It reads as the buffer's own group, so no other group
// has to be set up.
func (s *Source) deadLetterSource() *Source {
	options := s.options
	options.Topic = options.DeadLetterTopic
	options.TagFilter = ""
	options.DeadLetterTopic = ""
	options.DivertTopics = nil
	options.ReplyTopic = ""
	options.IgnoreOrder = false
	options.Defers = false
	options.Await = 0
	options.BatchSize = maxBatchSize
	options.Polls = 1
	if options.AdminAddress == "" {
		options.Pinning = PinIfPossible // Where that fails, PrepareRedrive has stored the offsets with a poll.
	}
	return s.pool.Source(options)
}

// PrepareRedrive implements broker.Redriver. With the group's offsets stored, it is also known which letters the
// broker deletes while they wait.
func (s *Source) PrepareRedrive(ctx context.Context) error {
	if s.options.DeadLetterTopic == "" {
		return nil
	}
	dead := s.deadLetterSource()
	defer dead.Close()
	if err := dead.Open(ctx); err != nil {
		return err
	}
	return dead.Prepare(ctx)
}

// Redrive implements broker.Redriver. It reads the dead-letter topic, and then the group's own dead-letter queue.
func (s *Source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) error {
	publisher := s.newPublisher()
	defer publisher.Close()
	err := publisher.Open(ctx)
	if err != nil {
		return err
	}
	var first broker.Redriven
	err = s.redriveTopic(ctx, publisher, n, func(latest broker.Redriven) {
		first = latest
		report(latest)
	})
	if err != nil || n > 0 && first.Moved == n {
		return err
	}
	return s.redriveGroupQueue(ctx, publisher, max(n-first.Moved, 0), func(second broker.Redriven) {
		notes := slices.DeleteFunc([]string{first.Note, second.Note}, func(note string) bool { return note == "" })
		report(broker.Redriven{Moved: first.Moved + second.Moved, Total: first.Total + second.Total, Note: strings.Join(notes, "; ")})
	})
}

// redriveTopic receives the letters as a consumer, which needs nothing but the proxy's gRPC port.
func (s *Source) redriveTopic(ctx context.Context, publisher broker.Sink, n int64, report func(broker.Redriven)) error {
	if s.options.DeadLetterTopic == "" {
		return nil
	}
	dead := s.deadLetterSource()
	defer dead.Close()
	err := dead.Open(ctx)
	if err != nil {
		return err
	}
	r := letters.NewRedrive(publisher, s.owner(), n, report)
	r.Restore = restored
	r.Keep = func(ctx context.Context, copied *broker.Message) error {
		_, err := republisher{dead}.Send(ctx, copied)
		return err
	}
	r.Total, _ = dead.Waiting(ctx) // It only shows the progress.
	return r.Run(ctx, dead)
}

// redriveGroupQueue reads the letters by offset. To a consumer the proxy would not say which buffer a letter came from,
// and it would withhold those that have no delivery attempt left.
func (s *Source) redriveGroupQueue(ctx context.Context, publisher broker.Sink, n int64, report func(broker.Redriven)) error {
	queues, missed, err := s.deadLetterQueues(ctx, s.groupQueue())
	if errors.Is(err, remoting.ErrNoAccess) {
		report(broker.Redriven{Note: s.groupQueue() + " was not read: that needs admin_address, or the proxy's remoting port"})
		return nil
	}
	if err != nil {
		return err
	}
	return takeFromQueues(ctx, queues, missed, letters.NewTaker(s.owner(), broker.Taking{Count: n}, publisher, report))
}

// republisher sends redriven messages to its source's topic. Unlike a Sink, it keeps a message's id and timestamp, and
// works for a topic of any type.
type republisher struct{ *Source }

func (r republisher) Send(ctx context.Context, message *broker.Message) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return message.ID, r.consumer.publish(ctx, r.options.Endpoint.Address, message, 0)
}
