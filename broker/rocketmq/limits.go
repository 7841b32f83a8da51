package rocketmq

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// The limits of a proxy with default settings. A proxy does not report them to its clients.
const (
	maxProperties = 128
	// maxMetadataBytes is for the tag, the keys, and the names and values of the properties together.
	maxMetadataBytes = 16 << 10
	maxGroupBytes    = 63
)

// dialect says what one protocol can store in plain form. The rest of a message goes into the encodedProperty.
type dialect struct {
	isText        func(string) bool
	maxProperties int
	// notInTag has the characters that a tag may not have.
	notInTag string
	// allowed has the reservedProperties that a message may have all the same.
	allowed []string
	// fits reports whether a message's tag, keys and properties are within the usual limit.
	fits func(storedMessage) bool
}

var grpcDialect = dialect{
	isText: isText, maxProperties: maxProperties, notInTag: "|",
	fits: func(s storedMessage) bool { return s.metadataBytes() <= maxMetadataBytes },
}

var classicDialect = dialect{
	// A broker separates names and values by these two bytes.
	isText:        func(s string) bool { return utf8.ValidString(s) && !strings.ContainsAny(s, "\x01\x02") },
	maxProperties: math.MaxInt, allowed: classicProperties,
	fits: func(s storedMessage) bool { return s.recordBytes() <= remoting.MaxPropertyBytes },
}

// isText reports whether a string is UTF-8 with no control character. The proxy refuses any other.
func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }

func (d dialect) isLegalTag(tag string) bool {
	return d.isText(tag) && !isBlank(tag) && !strings.ContainsAny(tag, d.notInTag)
}

// isLegalKey refuses a space because the broker stores keys joined by spaces.
func (d dialect) isLegalKey(key string) bool {
	return d.isText(key) && !isBlank(key) && !strings.Contains(key, " ")
}

// isLegalGroup is the proxy's rule. It holds for both protocols, so that a group has one queue.
func isLegalGroup(group string) bool {
	return isText(group) && !isBlank(group) && len(group) <= maxGroupBytes
}

// isLegalProperty refuses an empty name or value because the broker would drop the property without an error.
func (d dialect) isLegalProperty(h broker.Header) bool {
	return h.Name != "" && len(h.Value) > 0 && d.isText(h.Name) && d.isText(string(h.Value)) &&
		!isInternal(h.Name) && (!isReserved(h.Name) || slices.Contains(d.allowed, h.Name))
}

// classicProperties are the reservedProperties that belong to the producer: its buyer, and those of a request that
// awaits a reply. Only the classic protocol shows them.
var classicProperties = []string{"BUYER_ID", "CORRELATION_ID", "REPLY_TO_CLIENT", "TTL"}

func isReserved(name string) bool {
	_, found := slices.BinarySearch(reservedProperties, name)
	return found
}

// isInternal reports whether a property belongs to the broker, although the proxy shows it as a user property. If they
// were forwarded, these would change the type or the routing of the copy. TRACE_CONTEXT is such a property too, but it
// is kept, because the client has no other way to forward a trace context.
func isInternal(name string) bool {
	switch name {
	case "__SHARDINGKEY", "__transactionId__", "TRANSACTION_CHECK_TIMES", "CHECK_IMMUNITY_TIME_IN_SECONDS",
		"INNER_MULTI_DISPATCH", "INNER_NUM", "INNER_BASE":
		return true
	default:
		return strings.HasPrefix(name, "__RMQ.TRANSIENT.")
	}
}

// reservedProperties are the names that the proxy refuses from a producer and hides from a consumer
// (MessageConst.STRING_HASH_SET), followed by the names that this package uses itself. They are sorted.
var reservedProperties = []string{
	"1ST_POP_TIME", "ARRIVE_TIME", "BORN_TIMESTAMP", "BUYER_ID", "CLUSTER", "CONSUME_START_TIME", "CORRECTION_FLAG",
	"CORRELATION_ID", "DELAY", "DLQ_ORIGIN_MESSAGE_ID", "DLQ_ORIGIN_TOPIC", "DUP_INFO", "EXTEND_UNIQ_INFO",
	"INNER_MULTI_QUEUE_OFFSET", "INSTANCE_ID", "KEYS", "MAX_OFFSET", "MAX_RECONSUME_TIMES", "MIN_OFFSET", "MQ2_FLAG",
	"MSG_REGION", "MSG_TYPE", "ORIGIN_MESSAGE_ID", "PGROUP", "POP_CK", "POP_CK_OFFSET", "PUSH_REPLY_TIME", "REAL_QID",
	"REAL_TOPIC", "RECONSUME_TIME", "REPLY_TO_CLIENT", "RETRY_TOPIC", "TAGS", "TIMER_DELAY_LEVEL", "TIMER_DELAY_MS",
	"TIMER_DELAY_SEC", "TIMER_DELIVER_MS", "TIMER_DEL_UNIQKEY", "TIMER_DEQUEUE_MS", "TIMER_ENQUEUE_MS", "TIMER_OUT_MS",
	"TIMER_ROLL_TIMES", "TRACE_ON", "TRANSFER_FLAG", "TRAN_MSG", "TRAN_PREPARED_QUEUE_OFFSET", "TTL", "UNIQ_KEY", "WAIT",
	"__BORNHOST", "__CRC32#",

	encodedProperty, notBeforeProperty,
}
