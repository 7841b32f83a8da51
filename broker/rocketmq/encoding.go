package rocketmq

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
)

// encodedProperty carries the parts of a message that RocketMQ cannot hold. Its value is "1:", a checksum, ":" and
// an overflow as JSON. This is a released format, which docs/rocketmq.md describes.
const encodedProperty = "bufferbridge_encoded"

// placeholderBody is stored for an empty or null body, which the proxy refuses.
const placeholderBody = " "

// storedMessage is a message as RocketMQ holds it.
type storedMessage struct {
	body       []byte
	tag, group string
	keys       []string
	properties map[string]string
}

// overflow holds the parts of a message that are missing from its stored form. Decoding adds its headers to the
// properties, and each other field that is set replaces the stored one.
type overflow struct {
	Body    missingBody `json:"body,omitempty"`
	Tag     text        `json:"tag,omitempty"`
	Keys    []text      `json:"keys,omitempty"`
	Group   *text       `json:"message_group,omitempty"`
	Headers [][2]text   `json:"headers,omitempty"`
}

type missingBody string

const (
	emptyBody missingBody = "empty"
	nullBody  missingBody = "null"
)

func (o *overflow) isEmpty() bool {
	return o.Body == "" && o.Tag == nil && o.Keys == nil && o.Group == nil && len(o.Headers) == 0
}

// encode converts a message to a form that the dialect accepts, unless it is too large. The result has the given group,
// which need not be the message's own.
func (d dialect) encode(m *broker.Message, group string) storedMessage {
	s := storedMessage{body: m.Body, tag: m.Tag, group: group, keys: m.Keys, properties: make(map[string]string, len(m.Headers))}
	var o overflow
	if len(m.Body) == 0 {
		s.body = []byte(placeholderBody)
		o.Body = emptyBody
	}
	if m.Body == nil {
		o.Body = nullBody
	}
	if m.Tag != "" && !d.isLegalTag(m.Tag) {
		s.tag = ""
		o.Tag = text(m.Tag)
	}
	if group != m.OrderKey {
		o.Group = new(text(m.OrderKey))
	}
	illegal := func(key string) bool { return !d.isLegalKey(key) }
	if slices.ContainsFunc(m.Keys, illegal) {
		s.keys = slices.DeleteFunc(slices.Clone(m.Keys), illegal)
		for _, key := range m.Keys {
			o.Keys = append(o.Keys, text(key))
		}
	}
	// Only the first header of a name can be a property, so that headers of one name keep their order.
	seen := make(map[string]bool, len(m.Headers))
	for _, h := range m.Headers {
		if seen[h.Name] || !d.isLegalProperty(h) {
			o.Headers = append(o.Headers, [2]text{text(h.Name), h.Value})
		} else {
			s.properties[h.Name] = string(h.Value)
		}
		seen[h.Name] = true
	}
	if o.isEmpty() && len(s.properties) <= d.maxProperties {
		return s
	}
	o.Headers = append(s.evict(d.maxProperties-1), o.Headers...)

	var content strings.Builder
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(o) // No field can fail to encode.
	s.properties[encodedProperty] = s.seal(strings.TrimSpace(content.String()))
	return s
}

// evict removes all but n properties, and returns those that it removed.
func (s storedMessage) evict(n int) (headers [][2]text) {
	names := slices.SortedFunc(maps.Keys(s.properties), func(a, b string) int {
		return cmp.Or(cmp.Compare(evictionRank(a), evictionRank(b)), strings.Compare(a, b))
	})
	for _, name := range names[min(n, len(names)):] {
		headers = append(headers, [2]text{text(name), text(s.properties[name])})
		delete(s.properties, name)
	}
	return headers
}

// evictionRank is lowest for the properties that consumers most need to see. Those are evicted last.
func evictionRank(name string) int {
	switch {
	case name == broker.SourceIDHeader, name == broker.DedupIDHeader:
		return 0
	case strings.HasPrefix(name, "bufferbridge_"),
		slices.Contains([]string{traceContextProperty, "traceparent", "tracestate", "b3"}, name):
		return 1
	default:
		return 2
	}
}

// seal puts the version and the checksum before an overflow's JSON. The checksum also covers the stored tag, keys
// and body, because many frameworks copy the properties of a message that they consume to those that they produce.
func (s storedMessage) seal(content string) string {
	sum := crc32.ChecksumIEEE([]byte(content + "\n" + s.tag + "\n" + strings.Join(s.keys, " ") + "\n"))
	return fmt.Sprintf("1:%08x:%s", crc32.Update(sum, crc32.IEEETable, s.body), content)
}

// overflow parses the encodedProperty. It reports false unless encode wrote that property for this very message.
func (s storedMessage) overflow() (o overflow, ok bool) {
	value := s.properties[encodedProperty]
	start := strings.IndexByte(value, '{')
	if start < 0 || s.seal(value[start:]) != value || json.Unmarshal([]byte(value[start:]), &o) != nil {
		return overflow{}, false
	}
	return o, true
}

// decode undoes encode, except that the headers are sorted by name. An encodedProperty that is damaged, or was not
// written for this message, stays an ordinary header.
func (s storedMessage) decode() broker.Message {
	m := broker.Message{Body: s.body, Tag: s.tag, Keys: s.keys, OrderKey: s.group}
	o, encoded := s.overflow()
	for name, value := range s.properties {
		if !encoded || name != encodedProperty {
			m.Headers = append(m.Headers, broker.Header{Name: name, Value: []byte(value)})
		}
	}
	for _, h := range o.Headers {
		m.Headers = append(m.Headers, broker.Header{Name: string(h[0]), Value: h[1]})
	}
	slices.SortStableFunc(m.Headers, func(a, b broker.Header) int { return strings.Compare(a.Name, b.Name) })
	switch o.Body {
	case emptyBody:
		m.Body = []byte{}
	case nullBody:
		m.Body = nil
	}
	if o.Tag != nil {
		m.Tag = string(o.Tag)
	}
	if o.Group != nil {
		m.OrderKey = string(*o.Group)
	}
	if o.Keys != nil {
		m.Keys = make([]string, len(o.Keys))
		for i, key := range o.Keys {
			m.Keys[i] = string(key)
		}
	}
	return m
}

// text is a byte string. Its JSON form is null if it is nil, a string if the proxy would accept it unchanged, and
// {"base64": "…"} otherwise.
type text []byte

type binaryText struct {
	Base64 []byte `json:"base64"`
}

// quoting is all the escaping that text without control characters needs. encoding/json would spend
// six bytes on each <, > and &.
var quoting = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

func (t text) MarshalJSON() ([]byte, error) {
	switch {
	case t == nil:
		return []byte("null"), nil
	case isText(string(t)):
		return []byte(`"` + quoting.Replace(string(t)) + `"`), nil
	default:
		return json.Marshal(binaryText{t})
	}
}

func (t *text) UnmarshalJSON(encoded []byte) error {
	if bytes.HasPrefix(encoded, []byte(`"`)) {
		var plain string
		err := json.Unmarshal(encoded, &plain)
		*t = text(plain)
		return err
	}
	var binary binaryText // JSON's null leaves it nil.
	err := json.Unmarshal(encoded, &binary)
	*t = binary.Base64
	return err
}

// metadataProperty is where earlier versions packed a dead letter's metadata if the proxy refused it. It holds a
// packedMetadata as base64 of JSON. Such dead letters are still read, but no longer written.
const metadataProperty = "bufferbridge_metadata"

type packedMetadata struct {
	Tag        string            `json:"tag"`
	Keys       []string          `json:"keys"`
	Group      string            `json:"message_group"`
	Properties map[string]string `json:"properties"`
}

// unpacked converts a packed dead letter to the form that annotatedCopy writes. It returns any other dead letter unchanged.
func unpacked(deadLetter *broker.Delivery) *broker.Delivery {
	value, packed := deadLetter.Header(metadataProperty)
	_, stamped := deadLetter.Header(broker.DedupIDHeader)
	if !packed || stamped { // No packed dead letter has a dedup id, so this property is the message's own.
		return deadLetter
	}
	var metadata packedMetadata
	content, err := base64.StdEncoding.AppendDecode(nil, value)
	if err != nil || json.Unmarshal(content, &metadata) != nil {
		return deadLetter
	}
	delete(metadata.Properties, broker.SourceIDHeader) // The dead letter has that header too.
	original := storedMessage{
		body:       deadLetter.Body,
		tag:        metadata.Tag,
		keys:       withoutBlanks(metadata.Keys),
		properties: metadata.Properties,
	}.decode()

	plain := *deadLetter
	plain.Tag, plain.Keys = original.Tag, original.Keys
	plain.Headers = slices.Concat(
		[]broker.Header{{Name: groupProperty, Value: []byte(metadata.Group)}},
		slices.DeleteFunc(slices.Clone(deadLetter.Headers), func(h broker.Header) bool { return h.Name == metadataProperty }),
		original.Headers,
	)
	return &plain
}
