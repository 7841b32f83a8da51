package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

// SourceIDHeader carries the id that a message had in the first buffer it was forwarded from. Use it to look
// the message up there. Different messages can share it, as those of one batch from RocketMQ's Java client do.
const SourceIDHeader = "bufferbridge_source_id"

// DedupIDHeader carries the id by which consumers remove duplicates: 32 hexadecimal digits. Every duplicate of a
// message has the same dedup id, and messages that differ have different ones.
const DedupIDHeader = "bufferbridge_dedup_id"

// AnswerHeader is on a dead letter, and has the start of the target's answer. It is never forwarded.
const AnswerHeader = "bufferbridge_answer"

// A dedup id is a hash of the whole message, followed by a checksum of its body, tag and keys.
const (
	dedupHashBytes     = 12
	dedupChecksumBytes = 4
	dedupIDLength      = 2 * (dedupHashBytes + dedupChecksumBytes)
)

// SourceID returns the value of the message's SourceIDHeader, or its ID if it has no such header.
func (m *Message) SourceID() string {
	if id, ok := m.Header(SourceIDHeader); ok {
		return string(id)
	}
	return m.ID
}

// DedupID returns the value of the DedupIDHeader that the message is forwarded with.
func (m *Message) DedupID() string { return string(m.dedupID()) }

// Stamped returns a copy of the message that has a SourceIDHeader and a DedupIDHeader. A source id from an earlier
// scheduler is kept. So is a dedup id, unless the body, tag or keys have changed since. The copy has no AnswerHeader,
// since what one target said is not for another to read.
func (m *Message) Stamped() *Message {
	stamped := *m
	stamped.Headers = append(make([]Header, 0, len(m.Headers)+2), m.Headers...)
	if _, ok := m.Header(SourceIDHeader); !ok {
		stamped.Headers = append(stamped.Headers, Header{SourceIDHeader, []byte(m.ID)})
	}
	if i := slices.IndexFunc(m.Headers, func(h Header) bool { return h.Name == DedupIDHeader }); i >= 0 {
		stamped.Headers[i].Value = m.dedupID()
	} else {
		stamped.Headers = append(stamped.Headers, Header{DedupIDHeader, m.dedupID()})
	}
	stamped.Headers = slices.DeleteFunc(stamped.Headers, func(h Header) bool { return h.Name == AnswerHeader })
	return &stamped
}

// Renewed is like Stamped, but the copy has the dedup id that follows the message's own. Redrive a dead letter in this
// form if its Answer was Refused. The new id depends only on the old one, so a redrive that is repeated makes a
// duplicate that consumers can still remove.
func (m *Message) Renewed() *Message {
	renewed := m.Stamped()
	old := m.dedupID()
	hash := sha256.Sum256(append([]byte("renewed "), old...))
	i := slices.IndexFunc(renewed.Headers, func(h Header) bool { return h.Name == DedupIDHeader })
	renewed.Headers[i].Value = append(hex.AppendEncode(nil, hash[:dedupHashBytes]), old[2*dedupHashBytes:]...)
	return renewed
}

// dedupID computes the dedup id. It reuses the id in the message's header only if that id's checksum still matches,
// because many frameworks copy the headers of a message that they consume to the new messages that they produce.
//
// The input of the hash is a released format: changing it would give one message two ids across an upgrade.
func (m *Message) dedupID() []byte {
	text := binary.BigEndian.AppendUint64(make([]byte, 0, 512), xxhash.Sum64(m.Body))
	text = appendField(text, m.Tag)
	text = binary.AppendUvarint(text, uint64(len(m.Keys)))
	for _, key := range m.Keys {
		text = appendField(text, key)
	}
	var sum [8]byte
	binary.BigEndian.PutUint64(sum[:], xxhash.Sum64(text))
	checksum := hex.AppendEncode(make([]byte, 0, 2*dedupChecksumBytes), sum[:dedupChecksumBytes])
	id, _ := m.Header(DedupIDHeader)
	if len(id) == dedupIDLength && bytes.HasSuffix(id, checksum) {
		return id
	}

	// A message that has a source id was forwarded before. Its duplicates have different ids and timestamps in this
	// buffer, so those two fields stay out of the hash.
	if _, forwarded := m.Header(SourceIDHeader); !forwarded {
		text = binary.AppendVarint(appendField(text, m.ID), m.Timestamp.UnixMilli())
	}
	text = appendField(text, m.OrderKey)
	unhashed := slices.Clone(m.Unhashed)
	for _, h := range m.Headers {
		if i := slices.Index(unhashed, h.Name); i >= 0 {
			unhashed = slices.Delete(unhashed, i, i+1)
			continue
		}
		text = appendField(appendField(text, h.Name), h.Value)
	}
	hash := sha256.Sum256(text)
	return append(hex.AppendEncode(make([]byte, 0, dedupIDLength), hash[:dedupHashBytes]), checksum...)
}

// appendField writes the field's length before its content, so that the boundaries between fields are unambiguous.
func appendField[T string | []byte](text []byte, field T) []byte {
	return append(binary.AppendUvarint(text, uint64(len(field))), field...)
}

// FirstTimeHeader is on a dead letter and on a diverted message. Such a copy is dated when it is made, so this header
// keeps the time of the first publication, in RFC 3339.
const FirstTimeHeader = "bufferbridge_timestamp"

// HasCopiedHeaders reports whether a program has copied the headers of a forwarded message to this new one. What they say
// of its age is then wrong.
func (m *Message) HasCopiedHeaders() bool {
	id, _ := m.Header(DedupIDHeader)
	own := m.DedupID()
	return len(id) == len(own) && string(id) != own // A value of another length was not written by a scheduler.
}

// FirstPublished is the Timestamp, unless the message has been dead-lettered or diverted on its way here.
func (m *Message) FirstPublished() time.Time {
	var first time.Time
	text, noted := m.Header(FirstTimeHeader)
	if !noted || first.UnmarshalText(text) != nil || m.HasCopiedHeaders() {
		return m.Timestamp
	}
	return first
}
