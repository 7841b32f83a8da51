package chain

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// generator makes messages of the shapes that real producers write, and of shapes that are legal but unlikely.
type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) noise(n int) []byte {
	noise := make([]byte, n)
	for i := range noise {
		noise[i] = byte(g.UintN(256))
	}
	return noise
}

func (g generator) text() string {
	return oneOf(g, "", " ", "plain", "two words", " padded ", "订单", "a|b", "a||b", "*", "\x01\x02", "line\nbreak", `"<quoted\>"`, "null",
		`{"base64":"AA=="}`, "\u2028\u00a0\u3000", "\ufffd", "1700000000000", strings.Repeat("long", 40), string(g.noise(1+g.IntN(12))))
}

func (g generator) key() string {
	avro := "\x00\x00\x00\x00\x07\x0eorder-7"
	return oneOf(g, g.text(), g.text(), avro, string(g.noise(8)), "\x00\x00\x00\x00\x00\x00\x00\x2a", "o-1  o-2", "order-7")
}

// ownNames are the headers that BufferBridge writes itself.
var ownNames = []string{
	"bufferbridge_tag", "bufferbridge_key", "bufferbridge_message_group", "bufferbridge_born", "bufferbridge_encoded",
	"bufferbridge_flag", "bufferbridge_not_before", "bufferbridge_metadata", "bufferbridge_reason", "bufferbridge_timestamp", "bufferbridge_escaped_bufferbridge_tag",
	broker.SourceIDHeader, broker.DedupIDHeader, broker.RuleHeader,
}

func (g generator) header() broker.Header {
	reserved := oneOf(g, "KEYS", "TAGS", "UNIQ_KEY", "DELAY", "WAIT", "CORRELATION_ID", "__SHARDINGKEY", "TRACE_CONTEXT", "TIMER_DELIVER_MS")
	h := broker.Header{Name: oneOf(g, "a", "a", "sw8-x", "traceparent", g.text(), reserved, oneOf(g, ownNames...), oneOf(g, ownNames...))}
	if g.IntN(6) > 0 {
		h.Value = []byte(g.text())
	}
	if h.Name == "bufferbridge_born" { // With a number it is, by design, the message's timestamp at Kafka.
		h.Value = append(h.Value, '?')
	}
	return h
}

func (g generator) timestamp() time.Time {
	now := time.Now()
	return oneOf(g, now, now, now.Add(-60*time.Hour), now.AddDate(-3, 0, 0), now.Add(time.Minute), now.AddDate(1, 0, 0),
		time.UnixMilli(0), time.UnixMilli(-1), time.UnixMilli(now.UnixMicro()))
}

func (g generator) message(grouped bool) *broker.Message {
	m := &broker.Message{
		Body:      oneOf(g, nil, []byte{}, []byte(g.text()), []byte(`{"uid":42}`), []byte(`{"bufferbridge":1,"body":"x"}`), g.noise(1+g.IntN(5000))),
		Tag:       oneOf(g, "", "paid", g.text()),
		Timestamp: g.timestamp(),
	}
	for grouped && m.OrderKey == "" {
		m.OrderKey = g.key()
	}
	for range oneOf(g, 0, 1, 1, 2, 3) {
		m.Keys = append(m.Keys, g.key())
	}
	for range g.IntN(6) {
		m.Headers = append(m.Headers, g.header())
	}
	if len(m.Keys) > 0 && g.IntN(10) == 0 { // as from a program that copies the headers of what it consumes
		name := oneOf(g, "bufferbridge_key", "bufferbridge_message_group")
		m.Headers = append(m.Headers, broker.Header{Name: name, Value: []byte(cmp.Or(m.OrderKey, m.Keys[0]))})
	}
	return m
}

// messages returns n messages. The last few are large, each near or over a limit of some broker.
func (g generator) messages(n int, grouped bool) []*broker.Message {
	all := make([]*broker.Message, n)
	for i := range all {
		all[i] = g.message(grouped)
	}
	enlargements := []func(*broker.Message){
		func(m *broker.Message) { m.Body = g.noise(700<<10 + g.IntN(200<<10)) },
		func(m *broker.Message) { m.Body = g.noise(1<<20 - g.IntN(400)) },
		func(m *broker.Message) { m.Body = bytes.Repeat([]byte(`{"uid":42},`), 200_000) },
		func(m *broker.Message) { m.Body = make([]byte, 300<<10) },
		func(m *broker.Message) {
			m.Headers = append(m.Headers, broker.Header{Name: "large", Value: bytes.Repeat([]byte("x"), 15<<10+g.IntN(3<<10))})
		},
		func(m *broker.Message) {
			for i := range 120 + g.IntN(20) {
				m.Headers = append(m.Headers, broker.Header{Name: fmt.Sprint("h", i), Value: []byte("v")})
			}
		},
	}
	for i, enlarge := range enlargements {
		enlarge(all[n-1-i])
	}
	return all
}
