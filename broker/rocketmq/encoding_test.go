package rocketmq

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func headersOf(namesAndValues ...string) (headers []broker.Header) {
	for pair := range slices.Chunk(namesAndValues, 2) {
		headers = append(headers, broker.Header{Name: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

func numberedHeaders(n int) (headers []broker.Header) {
	for i := range n {
		headers = append(headers, headersOf(fmt.Sprintf("a%03d", i), strconv.Itoa(i))...)
	}
	return headers
}

// sortedByName is the order in which a Source gives headers.
func sortedByName(headers []broker.Header) []broker.Header {
	return slices.SortedStableFunc(slices.Values(headers), func(a, b broker.Header) int { return strings.Compare(a.Name, b.Name) })
}

// awkwardMessages have names for ids.
func awkwardMessages() []broker.Message {
	var reserved []broker.Header
	for _, name := range append([]string{"__SHARDINGKEY", "INNER_NUM", "__RMQ.TRANSIENT.X"}, reservedProperties...) {
		reserved = append(reserved, headersOf(name, "1")...)
	}
	body := []byte("x")
	return []broker.Message{
		{ID: "empty header", Body: body, Headers: headersOf("sw8-correlation", "", "", "no name")},
		{ID: "null header", Body: body, Headers: []broker.Header{{Name: "a"}}},
		{ID: "binary header", Body: body, Headers: headersOf("a", "\x00\xff", "\xfe", "1")},
		{ID: "repeated header", Body: body, Headers: headersOf("b", "2", "a", "", "b", "1", "a", "x", "b", "2")},
		{ID: "reserved headers", Body: body, Headers: reserved},
		{ID: "control characters", Body: body, Headers: headersOf("a", "1\n2", "b\t", "1", "c", "\x01\x02", "d", "\u0085\x7f")},
		{ID: "blank header", Body: body, Headers: headersOf(" ", " ", "a", " x ", "b", "\u2028\ufffd😀")},
		{ID: "quotes", Body: body, Headers: headersOf("a", "", "a", `"<\>"`+"\u2028😀")},
		{ID: "300 headers", Body: body, Headers: append(numberedHeaders(300), headersOf("a299", "again", "traceparent", "00-1")...)},
		{ID: "127 headers", Body: body, Headers: numberedHeaders(127)},
		{ID: "Avro key", Body: body, Keys: []string{"\x00\x00\x00\x00\x07\x06abc"}},
		{ID: "8-byte key", Body: body, Keys: []string{"\x00\x00\x00\x00\x00\x00\x00\xc8"}},
		{ID: "empty key", Body: body, Keys: []string{""}},
		{ID: "spaced keys", Body: body, Keys: []string{"Jane Doe", "o-1", " ", "\u3000", "o-1"}},
		{ID: "bar in tag", Body: body, Tag: "a|b"},
		{ID: "blank tag", Body: body, Tag: " "},
		{ID: "binary tag", Body: body, Tag: "\xff\n"},
		{ID: "empty body", Body: []byte{}},
		{ID: "tombstone", Keys: []string{"k"}},
		{ID: "a space for a body", Body: []byte(placeholderBody)},
		{ID: "long group", Body: body, OrderKey: strings.Repeat("g", 64)},
		{ID: "binary group", Body: body, OrderKey: "\x00\xff"},
		{ID: "blank group", Body: body, OrderKey: " "},
	}
}

func TestAwkwardMessagesArriveAndAreRestored(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		for _, fifo := range []bool{false, true} {
			options := newBuffer(t, b, fifo)
			sink := openSink(t, options.Endpoint, options.Topic)
			sent := make(map[string]*broker.Message)
			for _, m := range awkwardMessages() {
				if fifo == (m.OrderKey != "") {
					sent[m.ID] = m.Stamped()
					_, err := sink.Send(t.Context(), sent[m.ID])
					require.NoError(t, err, m.ID)
				}
			}
			for _, plain := range b.Read(t, options.Topic) {
				want := sent[plain.Properties[broker.SourceIDHeader]]
				require.Equal(t, want.DedupID(), plain.Properties[broker.DedupIDHeader], want.ID)
				switch want.ID {
				case "spaced keys":
					require.Equal(t, []string{"o-1", "o-1"}, plain.Keys)
				case "repeated header":
					require.Equal(t, "2", plain.Properties["b"])
				case "300 headers":
					require.Equal(t, "00-1", plain.Properties["traceparent"])
				}
			}
			source := openSource(t, newPool(t), options)
			for range sent {
				d := conformance.Receive(t, source, 1)[0]
				want := *sent[d.SourceID()]
				want.ID, want.Timestamp, want.Headers = d.ID, d.Timestamp, sortedByName(want.Headers)
				require.Equal(t, want, d.Message, d.SourceID())
				require.Equal(t, []error{nil}, source.Ack(t.Context(), []*broker.Delivery{d}))
			}
		}
	})
}

func TestAnOrdinaryMessageIsNotEncoded(t *testing.T) {
	m := &broker.Message{ID: "id", Body: []byte("x"), Tag: "订 单", Keys: []string{"k"}, OrderKey: "Jane Doe", Headers: numberedHeaders(126)}
	s := grpcDialect.encode(m.Stamped(), storedGroup(m.OrderKey))
	require.NotContains(t, s.properties, encodedProperty)
	require.Len(t, s.properties, maxProperties)
}

// The format is released, and this is the example in docs/rocketmq.md.
func TestTheEncodingStaysAsDocumented(t *testing.T) {
	m := broker.Message{Keys: []string{"Jane Doe"}, Headers: headersOf("hop", "a", "hop", "b", "sw8-x", "", "version", "\x00\x01")}
	s := grpcDialect.encode(&m, "")
	require.Equal(t, storedMessage{body: []byte(" "), keys: []string{}, properties: map[string]string{
		"hop":                  "a",
		"bufferbridge_encoded": `1:1112112a:{"body":"null","keys":["Jane Doe"],"headers":[["hop","b"],["sw8-x",""],["version",{"base64":"AAE="}]]}`,
	}}, s)
	require.Equal(t, m, s.decode())
}

func TestAnEncodingThatIsNotTheMessagesOwnStaysAHeader(t *testing.T) {
	tombstone := grpcDialect.encode(&broker.Message{Keys: []string{"a b"}}, "")
	value := tombstone.properties[encodedProperty]
	with := func(body, value string) storedMessage {
		return storedMessage{body: []byte(body), properties: map[string]string{encodedProperty: value}}
	}
	for name, s := range map[string]storedMessage{
		"a user's":                  with(" ", "yes"),
		"a user's JSON":             with(" ", `{"body":"null"}`),
		"cut short":                 with(" ", value[:len(value)-3]),
		"changed":                   with(" ", strings.Replace(value, "a b", "a c", 1)),
		"of a later version":        with(" ", "2"+value[1:]),
		"copied to another message": with("a reply", value),
	} {
		m := s.decode()
		require.Equal(t, broker.Message{Body: s.body, Headers: headersOf(encodedProperty, s.properties[encodedProperty])}, m, name)
		require.Equal(t, m, grpcDialect.encode(&m, "").decode(), name)
	}
	valid := broker.Message{Body: tombstone.body, Headers: headersOf(encodedProperty, value)}
	require.Equal(t, valid, grpcDialect.encode(&valid, "").decode(), "a header that looks like ours")
}

func TestAGroupThatIsEncodedKeepsItsOrder(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newBuffer(t, cluster, true)
	sink := openSink(t, options.Endpoint, options.Topic)
	groups := []string{"\xff1", "\xff2", strings.Repeat("g", 200)}
	const each = 8
	for i := range each * len(groups) {
		_, err := sink.Send(t.Context(), &broker.Message{Body: fmt.Append(nil, i/len(groups)), OrderKey: groups[i%len(groups)]})
		require.NoError(t, err)
	}
	source := openSource(t, newPool(t), options)
	next := make(map[string]int)
	for range each * len(groups) {
		d := conformance.Receive(t, source, 1)
		require.Equal(t, strconv.Itoa(next[d[0].OrderKey]), string(d[0].Body))
		next[d[0].OrderKey]++
		require.Equal(t, []error{nil}, source.Ack(t.Context(), d))
	}
	require.ElementsMatch(t, groups, slices.Collect(maps.Keys(next)))
}

func TestPropertiesAtTheLimitOfSize(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		topic := b.Topic(t, false)
		sink := openSink(t, Endpoint{Address: b.Address()}, topic)
		send := func(ownBytes int) error {
			m := broker.Message{ID: "id", Body: []byte("x"), Headers: headersOf("a", strings.Repeat("x", ownBytes-1))}
			_, err := sink.Send(t.Context(), m.Stamped())
			return err
		}
		const sourceID, dedupID = len(broker.SourceIDHeader + "id"), len(broker.DedupIDHeader) + 32

		require.NoError(t, send(maxMetadataBytes-sourceID-dedupID))
		require.Contains(t, b.Read(t, topic)[0].Properties, broker.DedupIDHeader)
		require.NoError(t, send(maxMetadataBytes-sourceID), "it fitted before there were dedup ids")

		err := send(maxMetadataBytes - sourceID + 1)
		require.ErrorIs(t, err, broker.ErrRefused)
		require.ErrorContains(t, err, "would fit, but BufferBridge's own properties")

		err = send(maxMetadataBytes + 1)
		require.ErrorIs(t, err, broker.ErrRefused)
		require.ErrorContains(t, err, "MESSAGE_PROPERTIES_TOO_LARGE")
		require.Equal(t, 2, b.Count(t, topic))
	})
}

func TestBlankKeysAreDropped(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newBuffer(t, cluster, false)
	want := map[string][]string{"o-1  o-2": {"o-1", "o-2"}, " o-2": {"o-2"}, "o-1 \t o-2 ": {"o-1", "o-2"}, " ": nil}
	for keys := range want {
		cluster.Store(t, options.Topic, testenv.Stored{ID: "id", Body: []byte(keys), Keys: []string{keys}})
	}
	for _, d := range conformance.Receive(t, openSource(t, newPool(t), options), len(want)) {
		require.Equal(t, want[string(d.Body)], d.Keys)
	}
}
