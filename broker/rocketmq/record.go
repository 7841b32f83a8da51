package rocketmq

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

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

// maxInflated is twice the largest body that a proxy accepts by default. It keeps a small compressed body from filling
// the memory.
const maxInflated = 8 << 20

// decompress detects the codec from the body's first bytes, because the proxy labels every codec as gzip.
func decompress(body []byte) ([]byte, error) {
	var (
		reader     io.Reader
		err        error
		compressed = bytes.NewReader(body)
	)
	switch {
	case bytes.HasPrefix(body, []byte{0x1f, 0x8b}):
		reader, err = gzip.NewReader(compressed)
	case bytes.HasPrefix(body, []byte{0x04, 0x22, 0x4d, 0x18}):
		reader = lz4.NewReader(compressed)
	case bytes.HasPrefix(body, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		// With a concurrency of 1 the decoder starts no goroutine, and needs no closing.
		reader, err = zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	default:
		reader, err = zlib.NewReader(compressed)
	}
	var plain []byte
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(reader, maxInflated+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the body is marked as compressed but does not decode, and is kept as stored: %w", err)
	case len(plain) > maxInflated:
		return nil, fmt.Errorf("the body inflates to more than %d bytes, and is kept compressed", maxInflated)
	default:
		return plain, nil
	}
}
