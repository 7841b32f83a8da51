package rocketmq

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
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

// flagHeader carries a message's flag, in decimal, unless that is 0. Only the classic protocol shows and sets the flag.
const flagHeader = "bufferbridge_flag"

// deliveryOfRecord converts a record that was read from a broker. The message has the same dedup id as if it had come
// through the proxy.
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
	d := &broker.Delivery{Message: s.message(r.Properties[remoting.IDProperty], r.Born), Defect: defect}
	for _, name := range classicProperties {
		if value := r.Properties[name]; value != "" {
			addUnhashed(&d.Message, name, value)
		}
	}
	if r.Flag != 0 {
		addUnhashed(&d.Message, flagHeader, strconv.Itoa(int(r.Flag)))
	}
	return d
}

// addUnhashed adds a header that the proxy would not show. The headers stay sorted, and it comes first among its name.
func addUnhashed(m *broker.Message, name, value string) {
	i, _ := slices.BinarySearchFunc(m.Headers, name, func(h broker.Header, name string) int { return strings.Compare(h.Name, name) })
	m.Headers = slices.Insert(m.Headers, i, broker.Header{Name: name, Value: []byte(value)})
	m.Unhashed = append(m.Unhashed, name)
}

// record undoes deliveryOfRecord. It takes over the message's properties.
func (s storedMessage) record(id string, born time.Time) remoting.Record {
	r := remoting.Record{Born: born, Body: s.body, Properties: s.properties}
	flag, _ := strconv.ParseInt(s.properties[flagHeader], 10, 32)
	if flag != 0 && strconv.FormatInt(flag, 10) == s.properties[flagHeader] { // Any other text stays as it is.
		r.Flag = int32(flag)
		delete(r.Properties, flagHeader)
	}
	r.Properties[remoting.IDProperty] = id
	for name, value := range map[string]string{tagProperty: s.tag, keysProperty: strings.Join(s.keys, " "), shardingKeyProperty: s.group} {
		if value != "" {
			r.Properties[name] = value
		}
	}
	return r
}

// recordBytes is at least the size of the properties of the message's record.
func (s storedMessage) recordBytes() int {
	const idAndFieldNames = 100
	return s.metadataBytes() + len(s.group) + len(s.keys) + 2*len(s.properties) + idAndFieldNames
}

// forRewriting returns a copy of a record that has only its producer's properties. The broker's own could have the copy
// delayed, or sent elsewhere.
func forRewriting(r remoting.Record) remoting.Record {
	r.Properties = maps.Clone(r.Properties)
	maps.DeleteFunc(r.Properties, func(name, _ string) bool {
		isField := slices.Contains([]string{remoting.IDProperty, tagProperty, keysProperty, shardingKeyProperty}, name)
		return !isField && !slices.Contains(classicProperties, name) && (isHidden(name) || isInternal(name))
	})
	return r
}

// isHidden reports whether the proxy keeps a property from consumers.
func isHidden(name string) bool {
	return name != encodedProperty && name != notBeforeProperty && isReserved(name)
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
