package kafka

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
)

// These headers carry the fields of a message for which a Kafka record has no field.
const (
	tagHeader   = "bufferbridge_tag"
	groupHeader = "bufferbridge_message_group"
	// keyHeader appears once for each key of the message. It is left out if the record's key is the message's only key.
	keyHeader = "bufferbridge_key"
	// bornHeader has the original timestamp, in Unix milliseconds, of a record that was redriven or given the time of
	// its send.
	bornHeader = "bufferbridge_born"
)

// keyOf returns the record key for a message. That is the message's group, so that a group stays in one partition. For
// a message with no group it is the first key.
func keyOf(m *broker.Message) []byte {
	switch {
	case m.OrderKey != "":
		return []byte(m.OrderKey)
	case len(m.Keys) > 0:
		return []byte(m.Keys[0])
	default:
		return nil
	}
}

// fill copies a message into a record.
func fill(r *kgo.Record, m *broker.Message) {
	r.Value = m.Body
	r.Timestamp = m.Timestamp
	r.Headers = make([]kgo.RecordHeader, 0, len(m.Headers))
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
	}
	r.Key = keyOf(m)
	escapeHeaders(r, m)
	add := func(name, value string) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	if m.Tag != "" {
		add(tagHeader, m.Tag)
	}
	if m.OrderKey != "" {
		add(groupHeader, m.OrderKey)
	}
	if m.OrderKey != "" || len(m.Keys) > 1 {
		for _, key := range m.Keys {
			add(keyHeader, key)
		}
	}
}

// messageOf undoes fill.
func messageOf(r *kgo.Record) broker.Message {
	m := broker.Message{ID: idOf(r), Body: r.Value, Timestamp: r.Timestamp}
	ownKeys := hasOwnKeys(r)
	for _, h := range r.Headers {
		switch {
		case h.Key == tagHeader && m.Tag == "" && len(h.Value) > 0:
			m.Tag = string(h.Value)
		case m.OrderKey == "" && namesGroup(r, h):
			m.OrderKey = string(h.Value)
		case h.Key == keyHeader && ownKeys:
			m.Keys = append(m.Keys, string(h.Value))
		case h.Key == bornHeader:
			if millis, err := strconv.ParseInt(string(h.Value), 10, 64); err == nil {
				m.Timestamp = time.UnixMilli(millis)
				continue
			}
			fallthrough
		default:
			m.Headers = append(m.Headers, broker.Header{Name: unescaped(h.Key), Value: h.Value})
		}
	}
	if r.Key != nil && !ownKeys {
		m.Keys = []string{string(r.Key)}
	}
	if !m.Timestamp.Equal(r.Timestamp) && m.HasCopiedHeaders() {
		m.Timestamp = r.Timestamp
	}
	return m
}

// detach copies a record's bytes out of the fetch that brought it. Otherwise each record that waits for long, while its
// neighbours finish, would keep megabytes in memory.
func detach(r *kgo.Record) {
	r.Value = bytes.Clone(r.Value)
	for i, h := range r.Headers {
		r.Headers[i].Value = bytes.Clone(h.Value)
	}
}

// namesGroup reports whether h is a groupHeader that fill could have written for this record.
func namesGroup(r *kgo.Record, h kgo.RecordHeader) bool {
	return h.Key == groupHeader && len(h.Value) > 0 && bytes.Equal(h.Value, r.Key)
}

// hasOwnKeys reports whether the message's keys are to be read from the record's headers, as fill writes them. It is
// false for stale headers, which a program has copied to a record with a different key.
func hasOwnKeys(r *kgo.Record) bool {
	keys := 0
	firstIsRecordKey := false
	for _, h := range r.Headers {
		if namesGroup(r, h) {
			return true
		}
		if h.Key == keyHeader {
			keys++
			firstIsRecordKey = firstIsRecordKey || keys == 1 && r.Key != nil && bytes.Equal(h.Value, r.Key)
		}
	}
	return keys > 1 && firstIsRecordKey
}

// idOf returns a record's topic, partition and offset, such as orders/3/1052.
func idOf(r *kgo.Record) string {
	id := append(append(make([]byte, 0, 128), r.Topic...), '/')
	id = append(strconv.AppendInt(id, int64(r.Partition), 10), '/')
	return string(strconv.AppendInt(id, r.Offset, 10))
}

// parseID reads the topic and the partition from an id that idOf made. It reports false for any other id.
func parseID(id string) (topic string, partition uint32, ok bool) {
	topic, rest, _ := strings.Cut(id, "/")
	number, _, ok := strings.Cut(rest, "/")
	parsed, err := strconv.ParseUint(number, 10, 32)
	return topic, uint32(parsed), ok && err == nil
}

// sizeOf estimates a record's size in memory. The estimate is never less than the size of an uncompressed batch that
// has only this record.
func sizeOf(r *kgo.Record) int {
	size := 100 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 10
	}
	return size
}

// escapePrefix is added to the name of a message's own header if messageOf would mistake that header for the message's
// tag, group or key.
const escapePrefix = "bufferbridge_escaped_"

// escapeHeaders adds escapePrefix where it is needed. The record must have only the message's own headers so far. A
// header with a reserved name is left as it is if messageOf would not misread it.
func escapeHeaders(r *kgo.Record, m *broker.Message) {
	listsKeys := m.OrderKey != "" || len(m.Keys) > 1 || hasOwnKeys(r)
	for i, h := range r.Headers {
		readsAsTag := h.Key == tagHeader && len(h.Value) > 0
		readsAsKey := h.Key == keyHeader && listsKeys
		readsAsEscaped := unescaped(h.Key) != h.Key
		if readsAsTag || readsAsKey || namesGroup(r, h) || readsAsEscaped {
			r.Headers[i].Key = escapePrefix + h.Key
		}
	}
}

// unescaped undoes escapeHeaders for one name.
func unescaped(name string) string {
	rest, escaped := strings.CutPrefix(name, escapePrefix)
	if escaped && (rest == tagHeader || rest == keyHeader || rest == groupHeader || unescaped(rest) != rest) {
		return rest
	}
	return name
}
