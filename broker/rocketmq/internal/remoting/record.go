package remoting

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Record is a message as a broker stores it.
type Record struct {
	Topic  string
	Queue  int
	Offset int64
	// Born is when the producer made the message, and Stored is when the broker stored this copy.
	Born, Stored time.Time
	Body         []byte
	// Properties include the broker's own. There is always an IDProperty.
	Properties map[string]string
	// Flag is a number that the producer may set. RocketMQ gives it no meaning.
	Flag int32
	// Redeliveries counts the times that a consumer has given the message back.
	Redeliveries int

	systemFlags int64
}

// IDProperty holds a message's id.
const IDProperty = "UNIQ_KEY"

// The bits of a record's system flags.
const (
	compressedFlag = 0x1
	bornHostIPv6   = 0x10
	storeHostIPv6  = 0x20
	codecFlags     = 0x700
)

// longTopicMagic marks a record in which the topic's length takes two bytes.
const longTopicMagic = 0xDAA320AB

// The separators in a record's properties.
const (
	nameEnd  = "\x01"
	valueEnd = "\x02"
)

// Compressed reports whether the producer compressed the Body.
func (r Record) Compressed() bool { return r.systemFlags&compressedFlag != 0 }

// decodeRecords reads the body of an answer to a pull or a query.
func decodeRecords(body []byte) (records []Record, _ error) {
	all := cursor{rest: body}
	for len(all.rest) > 0 {
		one := cursor{rest: all.take(all.number(4) - 4)}
		records = append(records, one.record())
		if all.short || one.short {
			return nil, errors.New("the broker's answer has a message that cannot be read")
		}
	}
	return records, nil
}

// cursor reads big-endian fields. Past the end of its input it sets short, and returns zeros.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.rest)) {
		c.short = true
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) number(size int64) int64 {
	var padded [8]byte
	copy(padded[8-size:], c.take(size))
	return int64(binary.BigEndian.Uint64(padded[:])) //nolint:gosec // Java's long is signed.
}

// host reads an IP address and a port.
func (c *cursor) host(ipv6 bool) []byte {
	if ipv6 {
		return c.take(16 + 4)
	}
	return c.take(4 + 4)
}

func (c *cursor) record() (r Record) {
	topicLengthSize := int64(1)
	if c.number(4) == longTopicMagic {
		topicLengthSize = 2
	}
	c.take(4) // the body's checksum
	r.Queue = int(c.number(4))
	r.Flag = int32(c.number(4)) //nolint:gosec // Java's int is signed.
	r.Offset = c.number(8)
	logOffset := c.take(8)
	r.systemFlags = c.number(4)
	r.Born = time.UnixMilli(c.number(8))
	c.host(r.systemFlags&bornHostIPv6 != 0)
	r.Stored = time.UnixMilli(c.number(8))
	storeHost := c.host(r.systemFlags&storeHostIPv6 != 0)
	r.Redeliveries = int(c.number(4))
	c.take(8) // a transaction's offset
	r.Body = c.take(c.number(4))
	r.Topic = string(c.take(c.number(topicLengthSize)))
	r.Properties = make(map[string]string)
	for pair := range strings.SplitSeq(string(c.take(c.number(2))), valueEnd) {
		name, value, _ := strings.Cut(pair, nameEnd)
		if name != "" && value != "" {
			r.Properties[name] = value
		}
	}
	if r.Properties[IDProperty] == "" { // The proxy gives such a message the same id.
		r.Properties[IDProperty] = fmt.Sprintf("%X%X", storeHost, logOffset)
	}
	return r
}
