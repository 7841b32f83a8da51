package rocketmq

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// The properties in which a broker stores the fields of a message.
const (
	tagProperty         = "TAGS"
	keysProperty        = "KEYS"
	shardingKeyProperty = "__SHARDINGKEY"
)

// deliveryOfRecord converts a record that was read from a broker. The message is the same as if it had come through
// the proxy, which the dedup id relies on.
func deliveryOfRecord(r remoting.Record) *broker.Delivery {
	s := storedMessage{
		body: r.Body, tag: r.Properties[tagProperty], group: r.Properties[shardingKeyProperty],
		keys: withoutBlanks(strings.Split(r.Properties[keysProperty], " ")), properties: maps.Clone(r.Properties),
	}
	maps.DeleteFunc(s.properties, func(name, _ string) bool { return isInternal(name) || isHidden(name) })
	if !notBeforeIn(r.Properties).IsZero() {
		delete(s.properties, notBeforeProperty)
	}
	var defect error
	if r.Compressed() {
		var plain []byte
		plain, defect = decompress(r.Body)
		if defect == nil {
			s.body = plain
		}
	}
	return &broker.Delivery{Message: s.message(r.Properties[remoting.IDProperty], r.Born), Defect: defect}
}

// isHidden reports whether the proxy keeps a property from consumers.
func isHidden(name string) bool {
	return name != encodedProperty && name != notBeforeProperty && slices.Contains(reservedProperties, name)
}

// message decodes a stored message that has this id, and that its producer made at this time.
func (s storedMessage) message(id string, born time.Time) broker.Message {
	message := s.decode()
	message.ID = id
	message.Timestamp = born
	restoreBorn(&message)
	return message
}
