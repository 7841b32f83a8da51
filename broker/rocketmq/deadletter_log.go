package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/mqadmin"
)

// deadAtProperty holds when a letter first came to the group's dead-letter queue, in Unix milliseconds, once it has been
// written there again. The name is one that the proxy hides, so no redrive can pass it on, or make it part of a dedup id.
const deadAtProperty = "ARRIVE_TIME"

// ReadDeadLetters implements broker.DeadLetterStore. It reads by offset, and so delivers nothing.
func (s *Source) ReadDeadLetters(ctx context.Context, visit func(*broker.DeadLetter)) (broker.Coverage, error) {
	logs, missed, err := s.deadLetterLogs(ctx)
	if err != nil {
		return broker.Coverage{}, err
	}
	missed = append(missed, letters.ReadLogs(ctx, logs, visit)...)
	return broker.Coverage{Missed: missed}, ctx.Err()
}

// TakeDeadLetters implements broker.DeadLetterStore.
func (s *Source) TakeDeadLetters(ctx context.Context, what broker.Taking, report func(broker.Redriven)) error {
	logs, missed, err := s.deadLetterLogs(ctx)
	if err != nil {
		return err
	}
	buffer := s.bufferPublisher()
	defer buffer.Close()
	err = buffer.Open(ctx)
	if err != nil {
		return err
	}
	taker := letters.NewTaker(s.owner(), what, broker.SinkFunc(buffer.publish), report)
	err = letters.TakeFromLogs(ctx, logs, taker)
	if err != nil {
		return err
	}
	return taker.Finish(missed)
}

// deadLetterLogs returns the queues in which dead letters wait, and a sentence for each broker that does not answer.
func (s *Source) deadLetterLogs(ctx context.Context) (logs []letters.Log[mqadmin.Record], missed []string, _ error) {
	for _, topic := range s.deadLetterTopics() {
		brokers, err := s.admin().Brokers(ctx, topic)
		if topic == s.groupQueue() && errors.Is(err, errNoTopic) {
			continue // The broker creates this topic with the first dead letter.
		}
		if err != nil {
			return nil, nil, err
		}
		for _, b := range brokers {
			queues, err := b.Logs(ctx, s.options.Group)
			if err != nil {
				missed = append(missed, fmt.Sprintf("%s: %v", topic, err))
				continue
			}
			for _, queue := range queues {
				logs = append(logs, deadLetterQueue{log: queue, topic: topic, source: s})
			}
		}
	}
	return logs, missed, nil
}

// deadLetterTopics returns the topics in which dead letters may wait.
func (s *Source) deadLetterTopics() []string {
	return slices.DeleteFunc([]string{s.options.DeadLetterTopic, s.groupQueue()}, func(t string) bool { return t == "" })
}

// deadLetterQueue implements letters.Log.
type deadLetterQueue struct {
	log    mqadmin.Log
	topic  string
	source *Source
}

func (q deadLetterQueue) String() string { return q.log.Name }

func (q deadLetterQueue) Scan(ctx context.Context, visit func([]mqadmin.Record) error) error {
	return q.log.Read(ctx, q.log.Next, visit)
}

func (q deadLetterQueue) Message(r mqadmin.Record) *broker.Message { return &q.delivery(r).Message }

func (q deadLetterQueue) Letter(r mqadmin.Record) *broker.DeadLetter {
	return q.source.owner().Describe(q.delivery(r), q.topic, restored)
}

func (q deadLetterQueue) delivery(r mqadmin.Record) *broker.Delivery {
	d := deliveryOfRecord(r)
	if q.topic == q.source.groupQueue() {
		annotateFromGroupQueue(d, q.source.options.IgnoreOrder, deadAt(r))
	}
	return d
}

// deadAt returns when a record of the group's dead-letter queue was dead-lettered.
func deadAt(r mqadmin.Record) time.Time {
	millis, err := strconv.ParseInt(r.Properties[deadAtProperty], 10, 64)
	if err != nil {
		return r.Stored
	}
	return time.UnixMilli(millis)
}

func (q deadLetterQueue) Append(ctx context.Context, copies []letters.Copy[mqadmin.Record]) error {
	for _, c := range copies {
		r := c.Of
		at := deadAt(r)
		// The broker's other properties could have the copy delayed, or sent elsewhere.
		maps.DeleteFunc(r.Properties, func(name, _ string) bool {
			isField := slices.Contains([]string{mqadmin.IDProperty, tagProperty, keysProperty, shardingKeyProperty}, name)
			return !isField && (isHidden(name) || isInternal(name))
		})
		if q.topic == q.source.groupQueue() {
			r.Properties[deadAtProperty] = strconv.FormatInt(at.UnixMilli(), 10)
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

func (q deadLetterQueue) Commit(ctx context.Context, last mqadmin.Record) error {
	return q.log.Commit(ctx, last.Offset+1)
}

// DeadLettersWaiting counts the dead letters by their offsets. It does not need the source to be open.
func (s *Source) DeadLettersWaiting(ctx context.Context) (total int64, _ error) {
	for _, topic := range s.deadLetterTopics() {
		waiting, err := s.admin().Waiting(ctx, topic, s.options.Group)
		if err != nil && (topic != s.groupQueue() || !errors.Is(err, errNoTopic)) {
			return 0, err
		}
		total += waiting
	}
	return total, nil
}
