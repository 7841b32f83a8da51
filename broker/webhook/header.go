package webhook

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/bufferbridge/bufferbridge/broker"
)

// The headers that carry a message's fields. A message chooses only their values, which are percent-encoded. So it
// cannot set Host, Authorization or any other header.
const (
	SourceIDHeader  = "Bufferbridge-Source-Id"
	AttemptHeader   = "Bufferbridge-Attempt"
	TimestampHeader = "Bufferbridge-Timestamp"
	TagHeader       = "Bufferbridge-Tag"
	GroupHeader     = "Bufferbridge-Group"
	// KeysHeader has the keys separated by commas.
	KeysHeader = "Bufferbridge-Keys"
	// PropertiesHeader has the properties in the form of a URL's query. One header for each property would lose the
	// letter case of the names, and nginx drops a header whose name has an underscore.
	PropertiesHeader = "Bufferbridge-Properties"
)

// idempotencyKeyHeader is in lower case on purpose. Go takes the canonical spelling as permission to send a request
// that has no body again by itself.
const idempotencyKeyHeader = "idempotency-key"

// TraceHeaders are the properties of W3C trace context. They also go as headers of their own.
var TraceHeaders = []string{"traceparent", "tracestate"}

// reservedHeaders are set by the sink or by Go's transport.
var reservedHeaders = []string{
	"connection", "content-length", "expect", "te", "trailer", "transfer-encoding", "upgrade",
	idempotencyKeyHeader, "x-idempotency-key", "traceparent", "tracestate", "webhook-id", "webhook-signature", "webhook-timestamp",
}

// CheckHeader reports whether Options.Header may have this header. Its error does not repeat a value.
func CheckHeader(name string, values ...string) error {
	lower := strings.ToLower(name)
	invalid := func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("HTTP does not allow that name: use letters, digits and -")
	case slices.Contains(reservedHeaders, lower) || strings.HasPrefix(lower, "bufferbridge-"):
		return errors.New("BufferBridge controls this header itself: remove it")
	case slices.ContainsFunc(values, invalid):
		return errors.New("its value must be one line, with no control characters")
	default:
		return nil
	}
}

// describe adds the headers that carry a message's fields.
func describe(header http.Header, m *broker.Message, attempt int) {
	set := func(name, value string) {
		if value != "" {
			header[name] = []string{value}
		}
	}
	set(SourceIDHeader, escape(m.SourceID()))
	set(AttemptHeader, strconv.Itoa(attempt))
	set(TagHeader, escape(m.Tag))
	set(GroupHeader, escape(m.OrderKey))
	set(KeysHeader, encodeKeys(m.Keys))
	set(PropertiesHeader, encodeProperties(m.Headers))
	if !m.Timestamp.IsZero() {
		set(TimestampHeader, m.Timestamp.UTC().Format(time.RFC3339Nano))
	}
	for _, name := range TraceHeaders {
		value, _ := m.Header(name)
		if httpguts.ValidHeaderFieldValue(string(value)) {
			set(http.CanonicalHeaderKey(name), string(value))
		}
	}
}

// postedContentType returns the type with which a message came to the ingress, or else that of any bytes.
func postedContentType(m *broker.Message) string {
	posted, _ := m.Header(broker.ContentTypeHeader)
	if len(posted) == 0 || !httpguts.ValidHeaderFieldValue(string(posted)) {
		return "application/octet-stream"
	}
	return string(posted)
}

// escape writes a space as %20, so that decoders of paths and of queries give the same result.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func encodeKeys(keys []string) string {
	escaped := make([]string, len(keys))
	for i, key := range keys {
		escaped[i] = escape(key)
	}
	return strings.Join(escaped, ",")
}

// encodeProperties keeps the order and any repeats. A null value has no equals sign.
func encodeProperties(properties []broker.Header) string {
	var pairs []string
	for _, p := range properties {
		switch {
		case p.Name == broker.SourceIDHeader || p.Name == broker.DedupIDHeader || p.Name == broker.ContentTypeHeader: // They have headers of their own.
		case p.Value == nil:
			pairs = append(pairs, escape(p.Name))
		default:
			pairs = append(pairs, escape(p.Name)+"="+escape(string(p.Value)))
		}
	}
	return strings.Join(pairs, "&")
}
