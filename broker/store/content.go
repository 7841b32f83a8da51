package store

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// A content is a checksum of what follows it, the message's Timestamp in Unix microseconds, and then fields. Each field
// is its kind, its length and its bytes. A nil body or header value has no field, which tells it from an empty one.
const (
	fieldBody byte = iota + 1
	fieldTag
	fieldKey
	fieldOrderKey
	fieldSequence
	fieldHeaderName
	// fieldHeaderValue belongs to the name before it.
	fieldHeaderValue
)

const (
	checksumBytes = 8
	prefixBytes   = checksumBytes + 8
)

var errDamaged = errors.New("it was damaged in the store: its checksum is wrong")

func encode(m *broker.Message) []byte {
	content := make([]byte, checksumBytes, len(m.Body)+256)
	content = binary.BigEndian.AppendUint64(content, uint64(m.Timestamp.UnixMicro()))
	content = appendText(content, fieldTag, m.Tag)
	content = appendText(content, fieldOrderKey, m.OrderKey)
	content = appendText(content, fieldSequence, m.Sequence)
	for _, key := range m.Keys {
		content = appendField(content, fieldKey, key)
	}
	for _, h := range m.Headers {
		content = appendField(content, fieldHeaderName, h.Name)
		content = appendBytes(content, fieldHeaderValue, h.Value)
	}
	content = appendBytes(content, fieldBody, m.Body)
	binary.BigEndian.PutUint64(content, xxhash.Sum64(content[checksumBytes:]))
	return content
}

func appendField[T string | []byte](content []byte, kind byte, value T) []byte {
	return append(binary.AppendUvarint(append(content, kind), uint64(len(value))), value...)
}

func appendText(content []byte, kind byte, value string) []byte {
	if value == "" {
		return content
	}
	return appendField(content, kind, value)
}

func appendBytes(content []byte, kind byte, value []byte) []byte {
	if value == nil {
		return content
	}
	return appendField(content, kind, value)
}

// decode returns a message that shares the content's memory. If the content is damaged, it becomes the body.
func decode(content []byte) (m broker.Message, err error) {
	if len(content) < prefixBytes || binary.BigEndian.Uint64(content) != xxhash.Sum64(content[checksumBytes:]) {
		return broker.Message{Body: content}, errDamaged
	}
	m.Timestamp = time.UnixMicro(int64(binary.BigEndian.Uint64(content[checksumBytes:]))) //nolint:gosec // It restores the sign.
	for rest := content[prefixBytes:]; len(rest) > 0; {
		kind := rest[0]
		length, n := binary.Uvarint(rest[1:])
		rest = rest[1+n:]
		value := rest[:length:length]
		rest = rest[length:]
		switch kind {
		case fieldBody:
			m.Body = value
		case fieldTag:
			m.Tag = string(value)
		case fieldKey:
			m.Keys = append(m.Keys, string(value))
		case fieldOrderKey:
			m.OrderKey = string(value)
		case fieldSequence:
			m.Sequence = string(value)
		case fieldHeaderName:
			m.Headers = append(m.Headers, broker.Header{Name: string(value)})
		case fieldHeaderValue:
			m.Headers[len(m.Headers)-1].Value = value
		}
	}
	return m, nil
}

// loaded is a row with its content.
type loaded struct {
	row
	broker.Message
	// damage is errDamaged or nil.
	damage error
}

// load adds the contents to rows. It leaves out the messages that have gone meanwhile.
func load(tx *database.Tx, rows []row) []loaded {
	var (
		id       int64
		content  []byte
		contents = make(map[int64][]byte, len(rows))
	)
	tx.Query(`SELECT id, content FROM contents WHERE id IN each($1)`, idsOf(rows)).Each(func() { contents[id] = content }, &id, &content)
	messages := make([]loaded, 0, len(rows))
	for _, r := range rows {
		if content, found := contents[r.id]; found {
			m, damage := decode(content)
			m.ID = r.messageID().String()
			messages = append(messages, loaded{r, m, damage})
		}
	}
	return messages
}

// mostLoaded bounds the memory that one call of load takes.
const mostLoaded = 16 << 20

// loadable returns as many of the first rows as fit in mostLoaded, and at least one.
func loadable(rows []row) []row {
	var bytes int64
	for i, r := range rows {
		bytes += r.size
		if bytes > mostLoaded && i > 0 {
			return rows[:i]
		}
	}
	return rows
}
