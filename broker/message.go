package broker

import (
	"cmp"
	"slices"
	"time"
)

// SourceIDHeader carries the id that a message had in the first buffer it was forwarded from.
// Duplicates have the same one.
const SourceIDHeader = "bufferbridge_source_id"

// RuleHeader tells, as JSON, why a message was diverted.
const RuleHeader = "bufferbridge_rule"

// Message is what travels from the buffer to the target.
type Message struct {
	// ID is the same on every delivery of the message.
	ID string
	// Body is nil for a message that has none, which some brokers tell from an empty one.
	Body []byte
	Tag  string
	Keys []string
	// OrderKey, unless empty, names the group of messages that must arrive in order.
	OrderKey string
	// Sequence, unless empty, names a wider order than the group's, which the source has and no target stores:
	// that of a partition, say.
	Sequence string
	// Timestamp is when the message was first published.
	Timestamp time.Time
	Headers   []Header
}

// Header is one property of a message. Names may repeat, and a nil Value is not an empty one.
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

// Order names the messages that must be sent one after another, and is empty if there are none.
func (m *Message) Order() string { return cmp.Or(m.Sequence, m.OrderKey) }

// SourceID returns the message's SourceIDHeader, or else its ID.
func (m *Message) SourceID() string {
	if id, ok := m.Header(SourceIDHeader); ok {
		return string(id)
	}
	return m.ID
}

// Stamped returns a copy of the message that has a SourceIDHeader. One already there is kept.
func (m *Message) Stamped() *Message {
	stamped := *m
	if _, ok := m.Header(SourceIDHeader); !ok {
		stamped.Headers = append(slices.Clip(m.Headers), Header{SourceIDHeader, []byte(m.ID)})
	}
	return &stamped
}

// Delivery is one handing-out of a message. A Source knows its deliveries by their address.
type Delivery struct {
	Message

	// Attempt is 1 the first time that the broker hands the message out.
	Attempt int
	// Partition, unless empty, names a sequence that the broker can only resume from its first
	// unacknowledged message. Sends from one partition begin in order, so that a stop leaves no gap
	// whose far side would be delivered twice.
	Partition string
	// Movable tells that Defer moves the message aside, so that it gives up its order and holds nothing up. If that
	// fails, it is still with the lane.
	Movable bool
	// Defect is why the message cannot be forwarded as it is, such as a body that does not decode.
	// Such a message is dead-lettered without being sent.
	Defect error
}
