package broker

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// RuleHeader is the header of a diverted message that says, in JSON, why it was diverted.
const RuleHeader = "bufferbridge_rule"

// Message is what travels from the buffer to the target.
type Message struct {
	// ID is the same on every delivery of the message. Different messages may share it: see DedupID.
	ID string
	// Body is nil if the message has no body. Some brokers distinguish that from an empty body.
	Body []byte
	// Tag is a label by which consumers can filter, such as RocketMQ's tag. It may be empty.
	Tag string
	// Keys identify what the message is about, such as RocketMQ's keys or the key of a Kafka record.
	Keys []string
	// OrderKey, unless empty, names the group of messages that must arrive in order.
	OrderKey string
	// Sequence, unless empty, names a wider set of messages that must be sent in order, such as those of one partition.
	// It takes precedence over OrderKey. It comes from the buffer, and no target stores it.
	Sequence string
	// Timestamp is when the message was first published.
	Timestamp time.Time
	// Headers are the message's properties.
	Headers []Header
	// Unhashed names headers that are no part of the dedup id, because another way of reading the same buffer does not
	// show them. A name stands for the first header that has it.
	Unhashed []string
}

// Header is one property of a message. Names may repeat, and a nil Value is distinct from an empty one.
type Header struct {
	Name  string
	Value []byte
}

// Header returns the value of the first header of that name.
func (m *Message) Header(name string) (value []byte, ok bool) {
	i := slices.IndexFunc(m.Headers, func(h Header) bool { return h.Name == name })
	if i < 0 {
		return nil, false
	}
	return m.Headers[i].Value, true
}

// Order returns the name of the message's order: its Sequence, or else its OrderKey. Messages with the same Order must
// be sent one after another. It is empty for a message that may be sent at any point.
func (m *Message) Order() string { return cmp.Or(m.Sequence, m.OrderKey) }

// Delivery is one delivery of a message by the broker. A Source identifies a delivery by its pointer, so pass it the
// pointer that Receive returned, and not a copy.
type Delivery struct {
	Message

	// Attempt counts the broker's deliveries of the message, starting at 1.
	Attempt int
	// Partition, unless empty, names a log that the broker resumes from its first unacknowledged message. Without
	// GapsKept, the lane starts the sends of one partition in order. Otherwise a stop could leave an unsent message ahead
	// of sent ones, and those would be delivered twice.
	Partition string
	// GapsKept means that the broker remembers which messages of the Partition were acknowledged past an unacknowledged
	// one. The lane may then send them in any sequence that keeps each Order, and a stop repeats none.
	GapsKept bool
	// Location says where the broker stores this copy of the message, such as a queue and an offset. A Source sets it
	// if identical messages can share an ID, so that rules count each of them. A redelivery may have another Location.
	Location string
	// Movable means that Defer moves the message elsewhere, such as to another topic. The message then loses its place
	// in its order, and does not block later ones. If Defer fails, the message is still in flight.
	Movable bool
	// KeepsPlace means that a deferred message keeps its place in its order. Defer takes back the later messages of that
	// order too, and the Source, which must be a Lender, reports them as Expired.
	KeepsPlace bool
	// OrderNotKept means that the broker itself delivers the messages of a group in any order. The lane may then return
	// some of them to the broker, to make room for other messages.
	OrderNotKept bool
	// Turn is set by a Sharer.
	Turn Turn
	// Defect is why the message cannot be forwarded as it is, such as a body that does not decode.
	// Such a message is dead-lettered without being sent.
	Defect error
	// Answer is set by the lane just before Reject, if the target has answered. Reject should store it with the letter.
	Answer *Answer
	// Outcome is set by the lane just before Ack. It is Sent, Diverted or Dropped.
	Outcome State
}

// queueSequencePrefix cannot begin a Kafka partition's Sequence, since no topic has a colon in its name.
const queueSequencePrefix = "queue:"

// QueueSequence returns the Sequence for the messages of a queue that must stay in order whatever their keys are.
// RocketMQ's classic producers need that: they keep an order by choosing the queue, from a value that need not appear
// in the message.
func QueueSequence(queue string) string { return queueSequencePrefix + queue }

// InQueueOrder reports whether the message's Sequence came from QueueSequence. To keep that order, a Sink must choose
// the message's partition or group by its Sequence, and not by its key.
func (m *Message) InQueueOrder() bool { return strings.HasPrefix(m.Sequence, queueSequencePrefix) }
