package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// ReadDeadLetters implements broker.DeadLetterStore. The letters that wait are those that Redrive's group has not read.
func (s *Source) ReadDeadLetters(ctx context.Context, visit func(*broker.DeadLetter)) (broker.Coverage, error) {
	if s.options.DeadLetterTopic == "" {
		return broker.Coverage{Note: errNoDeadLetterTopic.Error()}, nil
	}
	dead, err := s.scanDeadLetters(ctx)
	if err != nil {
		return broker.Coverage{}, err
	}
	missed := letters.ReadLogs(ctx, dead.logs(), visit)
	return broker.Coverage{Missed: append(dead.missed, missed...)}, ctx.Err()
}

// TakeDeadLetters implements broker.DeadLetterStore.
func (s *Source) TakeDeadLetters(ctx context.Context, what broker.Taking, report func(broker.Redriven)) error {
	o := s.options
	dead, err := s.scanDeadLetters(ctx)
	if err != nil {
		return err
	}
	dead.position, err = newSeeker(ctx, o.Endpoint, o.DeadLetterTopic, kafkaapi.RedriveGroup(o.Group))
	if err != nil {
		return err
	}
	defer dead.position.client.Close()
	err = dead.checkCommit(ctx)
	if err != nil {
		return err
	}
	dead.copies = NewSink(o.Endpoint, o.DeadLetterTopic)
	defer dead.copies.Close()
	buffer := NewSink(o.Endpoint, o.Topic)
	defer buffer.Close()
	err = cmp.Or(buffer.Open(ctx), dead.copies.Open(ctx))
	if err != nil {
		return err
	}
	taker := letters.NewTaker(s.owner(), what, datedNow(buffer), report)
	err = letters.TakeFromLogs(ctx, dead.logs(), taker)
	if err != nil {
		return err
	}
	return taker.Finish(dead.missed)
}

// deadLetterTopic is a dead-letter topic as Redrive's group sees it. Only TakeDeadLetters sets position and copies.
type deadLetterTopic struct {
	*topicScan
	owner    letters.Owner
	position seeker
	copies   *Sink
}

func (s *Source) scanDeadLetters(ctx context.Context) (*deadLetterTopic, error) {
	o := s.options
	if o.DeadLetterTopic == "" {
		return nil, errNoDeadLetterTopic
	}
	t, err := newTopicScan(ctx, o.Endpoint, o.DeadLetterTopic, kafkaapi.RedriveGroup(o.Group))
	return &deadLetterTopic{topicScan: t, owner: s.owner()}, err
}

func (t *deadLetterTopic) logs() (logs []letters.Log[*kgo.Record]) {
	for i, span := range t.spans {
		if span.Next < span.End {
			logs = append(logs, deadLetterPartition{t, i})
		}
	}
	return logs
}

// checkCommit commits the offsets that the group has already. A commit that Kafka refuses after letters have been moved
// would have them moved twice.
func (t *deadLetterTopic) checkCommit(ctx context.Context) error {
	moves := make([]broker.Move, len(t.spans))
	for i, span := range t.spans {
		moves[i] = broker.Move{Partition: t.ids[i], To: span.Next}
	}
	err := t.position.commit(ctx, t.layout, moves)
	if err != nil {
		return fmt.Errorf("cannot commit offsets for group %q (if a redrive has just crashed, try again in %s): %w",
			t.position.group, sessionTimeout, err)
	}
	return nil
}

// deadLetterPartition implements letters.Log.
type deadLetterPartition struct {
	topic *deadLetterTopic
	index int // in the topic's spans
}

func (p deadLetterPartition) String() string { return p.topic.spans[p.index].Name }

func (p deadLetterPartition) Scan(ctx context.Context, visit func([]*kgo.Record) error) error {
	return p.topic.read(ctx, p.index, p.topic.spans[p.index].Next, visit)
}

func (deadLetterPartition) Message(r *kgo.Record) *broker.Message { return new(messageOf(r)) }

func (p deadLetterPartition) Letter(r *kgo.Record) *broker.DeadLetter {
	return p.topic.owner.Describe(&broker.Delivery{Message: messageOf(r)}, r.Topic, letters.Restored)
}

func (p deadLetterPartition) Append(ctx context.Context, copies []letters.Copy[*kgo.Record]) error {
	if len(copies) == 0 {
		return nil
	}
	records := make([]*kgo.Record, len(copies))
	for i, c := range copies {
		r := c.Of
		records[i] = &kgo.Record{Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: slices.Clip(r.Headers), Timestamp: r.Timestamp}
		for _, note := range c.Notes {
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: note.Name, Value: note.Value})
		}
	}
	return cmp.Or(p.topic.copies.produce(ctx, records)...)
}

func (p deadLetterPartition) Commit(ctx context.Context, last *kgo.Record) error {
	return p.topic.position.commit(ctx, p.topic.layout, []broker.Move{{Partition: last.Partition, To: last.Offset + 1}})
}
