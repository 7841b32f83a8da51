package kafka

import (
	"bytes"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
)

// The headers for what a record has no place for.
const (
	tagHeader   = "bufferbridge_tag"
	groupHeader = "bufferbridge_message_group"
	// keyHeader is there once for each key, unless the record's own key is the only one.
	keyHeader = "bufferbridge_key"
	// bornHeader has the first timestamp of a record that was redriven, in Unix milliseconds.
	bornHeader = "bufferbridge_born"
)

// fill makes a record of a message. Its key is the message's group, so that the group shares a partition; or
// else its first key.
func fill(r *kgo.Record, m *broker.Message) {
	r.Value, r.Timestamp, r.Headers = m.Body, m.Timestamp, make([]kgo.RecordHeader, 0, len(m.Headers))
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
	}
	add := func(name, value string) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	if m.Tag != "" {
		add(tagHeader, m.Tag)
	}
	switch {
	case m.OrderKey != "":
		r.Key = []byte(m.OrderKey)
		add(groupHeader, m.OrderKey)
	case len(m.Keys) > 0:
		r.Key = []byte(m.Keys[0])
	}
	if m.OrderKey != "" || len(m.Keys) > 1 {
		for _, key := range m.Keys {
			add(keyHeader, key)
		}
	}
}

// messageOf undoes fill.
func messageOf(r *kgo.Record) broker.Message {
	m, ownKeys := broker.Message{ID: idOf(r), Body: r.Value, Timestamp: r.Timestamp}, hasOwnKeys(r)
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
			m.Headers = append(m.Headers, broker.Header{Name: h.Key, Value: h.Value})
		}
	}
	if r.Key != nil && !ownKeys {
		m.Keys = []string{string(r.Key)}
	}
	return m
}

func namesGroup(r *kgo.Record, h kgo.RecordHeader) bool {
	return h.Key == groupHeader && len(h.Value) > 0 && bytes.Equal(h.Value, r.Key)
}

// hasOwnKeys reports whether the headers name the keys, as fill has them do. A program that copies headers to a
// record with another key leaves some that do not.
func hasOwnKeys(r *kgo.Record) bool {
	keys, leads := 0, false
	for _, h := range r.Headers {
		if namesGroup(r, h) {
			return true
		} else if h.Key == keyHeader {
			keys++
			leads = leads || keys == 1 && r.Key != nil && bytes.Equal(h.Value, r.Key)
		}
	}
	return keys > 1 && leads
}

// idOf is such as orders/3/1052.
func idOf(r *kgo.Record) string {
	id := append(append(make([]byte, 0, 128), r.Topic...), '/')
	id = append(strconv.AppendInt(id, int64(r.Partition), 10), '/')
	return string(strconv.AppendInt(id, r.Offset, 10))
}

// sizeOf is about what a record takes, in memory or in a batch.
func sizeOf(r *kgo.Record) int {
	size := 100 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 4
	}
	return size
}
