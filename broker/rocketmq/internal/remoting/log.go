package remoting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/bufferbridge/bufferbridge/broker/internal/scan"
)

// toolsGroup is the group in which RocketMQ's own tools read. Every broker has it.
const toolsGroup = "TOOLS_CONSUMER"

// Log is one queue of a topic, with its offsets at the time when it was listed.
type Log struct {
	scan.Span
	// Lost is how many messages the broker deleted before the group had read them.
	Lost int64

	queue Queue
	// home is the queue to which Append writes. It differs from queue only for a queue of redeliveries.
	home  Queue
	group string
}

// Logs returns a topic's queues on this broker. With a group, it adds the queues in which messages wait to be
// redelivered to that group.
func (b Broker) Logs(ctx context.Context, group string) ([]Log, error) {
	logs := make([]Log, b.Queues)
	err := b.eachQueue(ctx, func(ctx context.Context, q Queue) (err error) {
		logs[q.id], err = q.log(ctx, group)
		return err
	})
	if err != nil || group == "" {
		return logs, err
	}
	for _, retries := range b.retryLogs(group) {
		log, err := Queue{broker: retries}.log(ctx, group)
		if ignoreMissingRetries(err) != nil {
			return nil, err
		}
		if err == nil && log.Start < log.End {
			log.home = Queue{broker: b}
			logs = append(logs, log)
		}
	}
	return logs, nil
}

func (q Queue) log(ctx context.Context, group string) (l Log, err error) {
	l = Log{queue: q, home: q, group: group}
	l.Name = q.String()
	if group != "" {
		p, err := q.position(ctx, group)
		l.Start, l.Next, l.End, l.Lost = p.First, p.Next, p.End, p.Lost
		return l, err
	}
	l.Start, err = q.offset(ctx, getMinOffset, nil)
	if err == nil {
		l.End, err = q.End(ctx)
	}
	return l, err
}

// Read is Peek for a topic that lanes do not read. If the access key may not use the tools' group, it reads as the log's
// own group.
func (l Log) Read(ctx context.Context, from int64, visit func([]Record) error) error {
	return l.read(ctx, cmp.Or(l.group, toolsGroup), from, visit)
}

// Peek calls visit with the records from an offset up to End, and moves no offset. No batch is empty. It never reads as
// the log's group: on a broker with popConsumerKVServiceEnable, that group's next pop would begin where the pull ended.
func (l Log) Peek(ctx context.Context, from int64, visit func([]Record) error) error {
	return l.read(ctx, toolsGroup, from, visit)
}

func (l Log) read(ctx context.Context, groupIfDenied string, from int64, visit func([]Record) error) error {
	group := toolsGroup
	for from < l.End {
		answer, err := l.queue.pull(ctx, group, from, pullSize, 0)
		if errors.Is(err, ErrDenied) && group != groupIfDenied {
			group = groupIfDenied
			continue
		}
		if err != nil {
			return fmt.Errorf("cannot read on from offset %d: %w", from, err)
		}
		records := answer.records
		if len(records) == 0 || records[len(records)-1].Offset < from {
			return fmt.Errorf("the broker gave no message at offset %d", from)
		}
		from = records[len(records)-1].Offset + 1
		records = slices.DeleteFunc(records, func(r Record) bool { return r.Offset >= l.End })
		if len(records) == 0 {
			return nil
		}
		err = visit(records)
		if err != nil {
			return err
		}
	}
	return nil
}

// Append stores a copy of a record, with the same id and the same Born. The proxy cannot do that for every record,
// since it refuses some that the broker holds.
func (l Log) Append(ctx context.Context, r Record) error { return l.home.Send(ctx, r) }

// CheckAppend fails if Append would be denied.
func (l Log) CheckAppend(ctx context.Context) error { return l.home.broker.CheckSend(ctx) }

// Commit sets the group's offset.
func (l Log) Commit(ctx context.Context, next int64) error { return l.queue.commit(ctx, l.group, next) }

// Holds reports whether a record from this log's broker is in this log.
func (l Log) Holds(r Record) bool { return r.Topic == l.queue.broker.topic && r.Queue == l.queue.id }

// Topic is the name of the topic to which the queue belongs.
func (l Log) Topic() string { return l.queue.broker.topic }

// MaxLookup is the most records that a broker returns for a key, by default.
const MaxLookup = 64

// CanLookUp reports whether Lookup can be used. A proxy does not forward that call.
func (b Broker) CanLookUp() bool { return !b.ViaProxy() && b.private() }

// Lookup asks the broker's index for the newest records of a topic that have a key. The index holds hashes, so the
// result may include other records too.
func (b Broker) Lookup(ctx context.Context, topic, key string) ([]Record, error) {
	answer, err := b.call(ctx, queryMessages, fields{
		"topic": topic, "key": key, "maxNum": strconv.Itoa(MaxLookup), "beginTimestamp": "0", "endTimestamp": strconv.FormatInt(math.MaxInt64, 10),
	})
	if refusedWith(err, offsetNotFound) {
		return nil, nil
	}
	if r, refused := errors.AsType[*refusal](err); refused && r.code != noPermission {
		return nil, fmt.Errorf("%s refused to look up a key, with code %d", b.Name, r.code) // Its remark may quote the key.
	}
	if err != nil {
		return nil, err
	}
	return decodeRecords(answer.body)
}
