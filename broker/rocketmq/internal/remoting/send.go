package remoting

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"
)

const (
	// MaxPropertyBytes is for a record's properties as they are stored. Their length has 15 bits, which a broker does
	// not check in a batch, and the broker adds some properties of its own.
	MaxPropertyBytes = 32_000
	// MaxBody keeps a record within a frame. A broker's own limit is 4 MiB by default.
	MaxBody = maxFrame - 256<<10

	// batchOverhead is what a batch needs for each record, besides its body and its properties.
	batchOverhead = 5*4 + 2
)

// unconfirmedBecause explains the answers of a broker that has stored a message, but not as safely as it is set to.
var unconfirmedBecause = map[int]string{
	flushTimeout:   "its disk is too slow (FLUSH_DISK_TIMEOUT)",
	replicaTimeout: "its replica is too slow (FLUSH_SLAVE_TIMEOUT)",
	replicaMissing: "it has no replica (SLAVE_NOT_AVAILABLE)",
}

// PropertyBytes is the stored size of the record's properties.
func (r Record) PropertyBytes() (size int) {
	for name, value := range r.Properties {
		size += len(name) + len(nameEnd) + len(value) + len(valueEnd)
	}
	return size
}

// Size is what the record takes in a batch.
func (r Record) Size() int { return batchOverhead + len(r.Body) + r.PropertyBytes() }

// appendProperties ends the last property with a separator too. A 4.8 broker adds its own right after it.
func (r Record) appendProperties(wire []byte) []byte {
	for name, value := range r.Properties {
		wire = append(append(wire, name...), nameEnd...)
		wire = append(append(wire, value...), valueEnd...)
	}
	return wire
}

// appendTo adds the record to a batch. The broker ignores the first three fields, which are a size, a magic number and a
// checksum.
//
//nolint:gosec // MaxBody and MaxPropertyBytes bound the sizes, and the flag keeps its bits.
func (r Record) appendTo(batch []byte) []byte {
	properties := r.PropertyBytes()
	for _, field := range []int{batchOverhead + len(r.Body) + properties, 0, 0, int(r.Flag), len(r.Body)} {
		batch = binary.BigEndian.AppendUint32(batch, uint32(field))
	}
	batch = append(batch, r.Body...)
	return r.appendProperties(binary.BigEndian.AppendUint16(batch, uint16(properties)))
}

// Send stores records at the end of the queue, all or none. It succeeds only if they are as safe as the broker is set to
// make them. Several records get the Born of the first, and must not be compressed.
func (q Queue) Send(ctx context.Context, records ...Record) error {
	if len(records) == 1 {
		return q.sendOne(ctx, records[0], nil)
	}
	size := 0
	for _, r := range records {
		size += r.Size()
	}
	batch := make([]byte, 0, size)
	for _, r := range records {
		batch = r.appendTo(batch)
	}
	// The header has no properties, since the broker would add them to every record. An id there would replace their own.
	return q.sendOne(ctx, Record{Born: records[0].Born, Body: batch}, fields{"batch": "true"})
}

func (q Queue) sendOne(ctx context.Context, r Record, more fields) error {
	header := fields{
		"producerGroup": "bufferbridge",
		// A broker copies a missing topic from this one. With the usual template, it would bring a deleted topic back.
		"defaultTopic": q.broker.topic, "defaultTopicQueueNums": "1",
		"sysFlag": strconv.FormatInt(r.systemFlags&(compressedFlag|codecFlags), 10), "flag": strconv.Itoa(int(r.Flag)),
		"bornTimestamp": strconv.FormatInt(r.Born.UnixMilli(), 10), "properties": string(r.appendProperties(nil)),
	}
	if group, isRetry := strings.CutPrefix(q.broker.topic, retryPrefix); isRetry {
		header["group"] = group // An ACL checks the right to this group.
	}
	_, err := q.do(ctx, request{code: sendMessage, fields: header.with(more), body: r.Body})
	return err
}

// CheckSend fails if a send would be denied. It sends to a queue that no topic has, so nothing is stored.
func (b Broker) CheckSend(ctx context.Context) error {
	err := b.Queue(math.MaxInt32).Send(ctx, Record{Body: []byte(" ")})
	if _, refused := errors.AsType[*refusal](err); refused && !errors.Is(err, ErrDenied) {
		return nil
	}
	return err
}

// IsIllegal reports whether a broker has refused a send for what was in it, which is nearly always its size.
func IsIllegal(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	// A batch that is too large gets a general error.
	return refused && (r.code == messageIllegal || r.code == systemError && strings.Contains(r.remark, "size exceeded"))
}

// StoredNothing reports whether a send that has failed is sure to have left no copy.
func StoredNothing(err error) bool {
	if r, refused := errors.AsType[*refusal](err); refused {
		return unconfirmedBecause[r.code] == ""
	}
	_, unreachable := errors.AsType[unreachableError](err)
	return unreachable
}

// SendDead stores a record in a group's own dead-letter queue, which the broker creates if need be. It goes as a retry that
// has no attempt left. The call that consumers use for this would wait for neither the disk nor a replica.
func (b Broker) SendDead(ctx context.Context, group string, r Record) error {
	return b.retryLog(group).Queue(0).sendOne(ctx, r, fields{"reconsumeTimes": "1", "maxReconsumeTimes": "0"})
}
