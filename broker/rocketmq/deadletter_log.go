package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// ReadDeadLetters implements broker.DeadLetterStore. It reads by offset, and so delivers nothing.
func (s *buffer) ReadDeadLetters(ctx context.Context, visit func(*broker.DeadLetter)) (broker.Coverage, error) {
	queues, missed, err := s.deadLetterQueues(ctx, s.deadLetterTopics()...)
	if err != nil {
		return broker.Coverage{}, err
	}
	missed = append(missed, letters.ReadLogs(ctx, logsOf(queues), visit)...)
	return broker.Coverage{Missed: missed}, ctx.Err()
}

// TakeDeadLetters implements broker.DeadLetterStore.
func (s *buffer) TakeDeadLetters(ctx context.Context, what broker.Taking, report func(broker.Redriven)) error {
	queues, missed, err := s.deadLetterQueues(ctx, s.deadLetterTopics()...)
	if err != nil {
		return err
	}
	if !what.Discard && what.Choice != (broker.Choice{}) {
		err = checkAppend(ctx, queues)
		if err != nil {
			return err
		}
	}
	publisher := s.newPublisher()
	defer publisher.Close()
	err = publisher.Open(ctx)
	if err != nil {
		return err
	}
	return takeFromQueues(ctx, queues, missed, letters.NewTaker(s.owner(), what, publisher, report))
}

// checkAppend fails unless the letters that stay can be written again. If that were denied after others had been moved,
// the next redrive would move those a second time.
func checkAppend(ctx context.Context, queues []deadLetterQueue) error {
	for _, q := range queues {
		if q.log.Next == q.log.End {
			continue
		}
		err := q.log.CheckAppend(ctx)
		if err != nil {
			return fmt.Errorf("nothing was moved, since the letters that stay could not be written to %s again: %w", q, err)
		}
	}
	return nil
}

func takeFromQueues(ctx context.Context, queues []deadLetterQueue, missed []string, taker *letters.Taker) error {
	for _, q := range queues {
		if q.log.Next == 0 || q.log.Next > q.log.Start {
			continue
		}
		// The broker may have deleted letters that waited. They are reported as lost until the offset has passed them.
		err := q.log.Commit(ctx, q.log.Next)
		if err != nil {
			return fmt.Errorf("%s: %w", q, err)
		}
	}
	err := letters.TakeFromLogs(ctx, logsOf(queues), taker)
	if err != nil {
		return err
	}
	return taker.Finish(missed)
}

func logsOf(queues []deadLetterQueue) (logs []letters.Log[remoting.Record]) {
	for _, q := range queues {
		logs = append(logs, q)
	}
	return logs
}

// deadLetterQueues returns the queues in which dead letters wait, and a sentence for each broker that does not answer.
func (s *buffer) deadLetterQueues(ctx context.Context, topics ...string) (queues []deadLetterQueue, missed []string, _ error) {
	for _, topic := range topics {
		var (
			reader  *groupQueueReader
			brokers []remoting.Broker
			err     error
		)
		if topic == s.groupQueue() {
			reader = &groupQueueReader{source: s, otherBuffers: make(map[string]bool)}
			brokers, err = s.admin().GroupQueueBrokers(ctx, topic, s.options.Topic)
		} else {
			brokers, err = s.admin().Brokers(ctx, topic)
		}
		if topic == s.groupQueue() && errors.Is(err, errNoTopic) {
			continue // The broker creates this topic with the first dead letter.
		}
		if err != nil {
			return nil, nil, err
		}
		for _, b := range brokers {
			logs, err := b.Logs(ctx, s.options.Group)
			if err != nil {
				missed = append(missed, fmt.Sprintf("%s: %v", topic, err))
				continue
			}
			for _, log := range logs {
				queues = append(queues, deadLetterQueue{log: log, topic: topic, source: s, groupQueue: reader})
			}
		}
	}
	return queues, missed, nil
}

// deadLetterTopics returns the topics in which dead letters may wait.
func (s *buffer) deadLetterTopics() []string {
	return slices.DeleteFunc([]string{s.options.DeadLetterTopic, s.groupQueue()}, func(t string) bool { return t == "" })
}

// deadLetterQueue implements letters.Log.
type deadLetterQueue struct {
	log    remoting.Log
	topic  string
	source *buffer
	// groupQueue is nil for a queue of the dead-letter topic.
	groupQueue *groupQueueReader
}

func (q deadLetterQueue) String() string { return q.log.Name }

func (q deadLetterQueue) Scan(ctx context.Context, visit func([]remoting.Record) error) error {
	if q.groupQueue == nil {
		return q.log.Read(ctx, q.log.Next, visit)
	}
	return q.log.Read(ctx, q.log.Next, func(records []remoting.Record) error {
		err := q.groupQueue.lookUpOrigins(ctx, records)
		if err != nil {
			return err
		}
		return visit(records)
	})
}

func (q deadLetterQueue) Message(r remoting.Record) *broker.Message { return &q.delivery(r).Message }

func (q deadLetterQueue) Letter(r remoting.Record) *broker.DeadLetter {
	return q.source.owner().Describe(q.delivery(r), q.topic, restored)
}

func (q deadLetterQueue) delivery(r remoting.Record) *broker.Delivery {
	if q.groupQueue != nil {
		return q.groupQueue.delivery(r)
	}
	return deliveryOfRecord(r)
}

func (q deadLetterQueue) Append(ctx context.Context, copies []letters.Copy[remoting.Record]) error {
	for _, c := range copies {
		r := forRewriting(c.Of)
		origin := c.Of.Properties[originProperty]
		if q.groupQueue != nil && origin != "" {
			r.Properties[originProperty] = origin
		}
		if q.groupQueue != nil {
			r.Properties[deadAtProperty] = strconv.FormatInt(deadAt(c.Of).UnixMilli(), 10)
		}
		for _, note := range c.Notes {
			r.Properties[note.Name] = string(note.Value)
		}
		err := q.log.Append(ctx, r)
		if err != nil {
			return err
		}
	}
	return nil
}

func (q deadLetterQueue) Commit(ctx context.Context, last remoting.Record) error {
	return q.log.Commit(ctx, last.Offset+1)
}
