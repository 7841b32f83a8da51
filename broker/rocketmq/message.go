package rocketmq

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

const traceContextProperty = "TRACE_CONTEXT"

// fromRocketMQ converts a received message. The result is the same for every delivery, which the dedup id relies on.
func fromRocketMQ(view *rmq.MessageView) broker.Message {
	s := storedMessage{
		body: view.GetBody(), tag: valueOf(view.GetTag()), group: valueOf(view.GetMessageGroup()),
		keys: withoutBlanks(view.GetKeys()), properties: make(map[string]string, len(view.GetProperties())),
	}
	if trace := valueOf(view.GetTraceContext()); trace != "" {
		s.properties[traceContextProperty] = trace
	}
	maps.Copy(s.properties, view.GetProperties())
	maps.DeleteFunc(s.properties, func(name, _ string) bool { return isInternal(name) })
	if !notBefore(view).IsZero() {
		delete(s.properties, notBeforeProperty)
	}
	return s.message(view.GetMessageId(), valueOf(view.GetBornTimestamp()))
}

// withoutBlanks drops the blank keys that the proxy makes when it splits a list such as "a  b" at each space.
func withoutBlanks(keys []string) (kept []string) {
	for _, key := range keys {
		if !isBlank(key) {
			kept = append(kept, key)
		}
	}
	return kept
}

// toRocketMQ converts a message for sending. It leaves the size check to the proxy, whose limit can be raised.
func toRocketMQ(message *broker.Message, topic string) *rmq.Message {
	s := grpcDialect.encodeWithBorn(message)
	if s.metadataBytes() > maxMetadataBytes {
		plain, fits := withoutDedupID(message)
		if fits {
			s = plain
		}
	}
	outgoing := &rmq.Message{Topic: topic, Body: s.body}
	if s.tag != "" {
		outgoing.SetTag(s.tag)
	}
	if s.group != "" {
		outgoing.SetMessageGroup(s.group)
	}
	outgoing.SetKeys(s.keys...)
	maps.Copy(outgoing.GetProperties(), s.properties)
	return outgoing
}

// explainMetadataSize adds an explanation to the proxy's refusal if the message is too large only because of what
// BufferBridge adds.
func explainMetadataSize(message *broker.Message, refusal error) error {
	own := ownMetadataBytes(message)
	whole := grpcDialect.encode(message, storedGroup(message.OrderKey)).metadataBytes()
	if own > maxMetadataBytes || whole <= maxMetadataBytes {
		return refusal
	}
	return fmt.Errorf("the tag, keys and properties have %d bytes and would fit, but BufferBridge's own properties "+
		"and encoding bring them to %d: %w", own, whole, refusal)
}

// withoutDedupID encodes a message that has room for its source id, but not for its dedup id. Versions without dedup
// ids could forward such a message, so this version must too. A dead letter must keep its dedup id, because a redrive
// could not compute it again.
func withoutDedupID(message *broker.Message) (s storedMessage, fits bool) {
	shorter := *message
	shorter.Headers = slices.DeleteFunc(slices.Clone(message.Headers), func(h broker.Header) bool {
		return h.Name == broker.DedupIDHeader
	})
	s = grpcDialect.encode(&shorter, storedGroup(message.OrderKey))
	_, encoded := s.properties[encodedProperty]
	_, deadLetter := message.Header(letters.Reason)
	return s, !encoded && !deadLetter && s.metadataBytes() <= maxMetadataBytes
}

// metadataBytes is the size of the tag, keys and properties, counted as the proxy counts it.
func (s storedMessage) metadataBytes() int {
	size := len(s.tag) + len(strings.Join(s.keys, ""))
	for name, value := range s.properties {
		size += len(name) + len(value)
	}
	return size
}

// ownMetadataBytes is metadataBytes for the message as its producer wrote it.
func ownMetadataBytes(message *broker.Message) int {
	size := len(message.Tag) + len(strings.Join(message.Keys, ""))
	for _, h := range message.Headers {
		if h.Name != broker.SourceIDHeader && h.Name != broker.DedupIDHeader {
			size += len(h.Name) + len(h.Value)
		}
	}
	return size
}

// Grouping says which message group a sink gives each message.
type Grouping struct {
	// GroupByKey gives a message group to each message that has none, so that a FIFO topic accepts it. The group is
	// derived from the message's first key. It is derived from the Sequence if there is no key, or if the message is
	// InQueueOrder.
	GroupByKey bool
	// IgnoreGroup drops a message's group, so that a NORMAL topic takes it.
	IgnoreGroup bool
}

func (g Grouping) groupOf(message *broker.Message) string {
	switch {
	case g.IgnoreGroup:
		return ""
	case g.GroupByKey && message.OrderKey == "":
		return groupFor(message)
	default:
		return message.OrderKey
	}
}

// storedGroup replaces a group that the proxy refuses with its hash, so that its messages still share a queue.
func storedGroup(group string) string {
	if group == "" || isLegalGroup(group) {
		return group
	}
	return hashedGroup(group)
}

// groupFor derives a message group for a message that has none, from its first key or its Sequence. A name that is too
// long for a group, or is not printable ASCII, is hashed.
func groupFor(message *broker.Message) string {
	name := message.Sequence
	if len(message.Keys) > 0 && !message.InQueueOrder() {
		name = message.Keys[0]
	}
	if name == "" || len(name) > maxGroupBytes || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return hashedGroup(name)
	}
	return name
}

func hashedGroup(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// bornProperty has the time of a message's first publication, in Unix milliseconds. The client dates each message at its
// send, so without this a message would become new again in each scheduler of a chain.
const bornProperty = "bufferbridge_born"

// encodeWithBorn adds the bornProperty to a forwarded message, if there is room for it. A dead letter or a diverted
// message has that time in a note already.
func (d dialect) encodeWithBorn(m *broker.Message) storedMessage {
	group := storedGroup(m.OrderKey)
	_, forwarded := m.Header(broker.DedupIDHeader)
	_, noted := m.Header(letters.Born)
	_, taken := m.Header(bornProperty)
	if forwarded && !noted && !taken && m.Timestamp.UnixMilli() > 0 && len(m.Headers) < d.maxProperties-1 {
		dated := *m
		dated.Headers = append(slices.Clip(m.Headers), broker.Header{Name: bornProperty, Value: strconv.AppendInt(nil, m.Timestamp.UnixMilli(), 10)})
		if s := d.encode(&dated, group); d.fits(s) {
			return s
		}
	}
	return d.encode(m, group)
}

// restoreBorn undoes encodeWithBorn.
func restoreBorn(m *broker.Message) {
	text, _ := m.Header(bornProperty)
	millis, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return
	}
	m.Headers = slices.DeleteFunc(m.Headers, func(h broker.Header) bool { return h.Name == bornProperty })
	if !m.HasCopiedHeaders() {
		m.Timestamp = time.UnixMilli(millis)
	}
}

// SentAt returns when the broker stored a message that the lane holds. The message's own Timestamp may be earlier.
func (s *Source) SentAt(delivery *broker.Delivery) time.Time { return s.leaseOf(delivery).storedAt }
