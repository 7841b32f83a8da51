package chain

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
)

// The brokers' default limits.
const (
	kafkaLimit            = 1<<20 + 12
	nsqLimit              = 1 << 20
	rocketMQMetadataLimit = 16 << 10
	classicMetadataLimit  = 32_000
)

// claim is something that a reason may say, and the check that it holds for a message. The check gets the number that
// the pattern captures, if it has one.
type claim struct {
	pattern string
	holds   func(m *broker.Message, number int) bool
}

// claims has all the reasons that are acceptable for these messages. The first that matches decides.
var claims = map[kind][]claim{
	nsqKind: {
		{`the body has (\d+) bytes`, func(m *broker.Message, n int) bool { return n == len(m.Body) && n > nsqLimit }},
		{`the body of \d+ bytes would fit, but BufferBridge's envelope .* has (\d+)`, onlyTheEnvelope},
		{`would fit but for the ids .* has (\d+) bytes`, func(m *broker.Message, n int) bool { return onlyTheEnvelope(m, n) && n < nsqLimit+500 }},
	},
	rocketMQKind: {
		{`have (\d+) bytes and would fit, but BufferBridge's own`, func(m *broker.Message, n int) bool {
			return n <= rocketMQMetadataLimit && n <= metadataBytes(m) && 2*metadataBytes(m) > rocketMQMetadataLimit
		}},
		{`(?i)propert.*(too.large|exceed)`, func(m *broker.Message, _ int) bool { return metadataBytes(m) > rocketMQMetadataLimit }},
	},
	classicKind: {
		{`properties have (\d+) bytes as stored`, func(m *broker.Message, n int) bool { return n > classicMetadataLimit && n < 6*metadataBytes(m) }},
	},
	kafkaKind: {
		// The one body that is larger than this compresses well, so it must arrive.
		{`(?i)too.large|max\.message\.bytes`, func(m *broker.Message, _ int) bool {
			return len(m.Body) <= kafkaLimit && len(m.Body)+metadataBytes(m)+400 > kafkaLimit
		}},
	},
}

// onlyTheEnvelope allows for an NSQ envelope's overhead: base64 turns three bytes into four, and JSON can turn each
// other byte into six.
func onlyTheEnvelope(m *broker.Message, size int) bool {
	return len(m.Body) <= nsqLimit && size > nsqLimit && size <= len(m.Body)*4/3+6*metadataBytes(m)+1000
}

func metadataBytes(m *broker.Message) int {
	size := len(m.Tag) + len(m.OrderKey) + len(strings.Join(m.Keys, ""))
	for _, h := range m.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// isTrue reports whether a target had that reason to refuse a message.
func isTrue(reason string, target kind, m *broker.Message) bool {
	for _, c := range claims[target] {
		match := regexp.MustCompile(c.pattern).FindStringSubmatch(reason)
		if match != nil {
			number, _ := strconv.Atoi(match[len(match)-1])
			return c.holds(m, number)
		}
	}
	return false
}
