package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/bufferbridge/bufferbridge/broker"
)

// formats are the ways in which a message can carry a trace context, the preferred one first.
var formats = []struct {
	propagation.TextMapPropagator
	traceparent string
}{
	{propagation.TraceContext{}, "traceparent"},
	{propagation.TraceContext{}, "TRACE_CONTEXT"}, // RocketMQ's own property
	{b3.New(), ""},
}

// withParent adds the first valid trace context that a message has.
func withParent(ctx context.Context, message *broker.Message) context.Context {
	for _, format := range formats {
		if found := format.Extract(ctx, carrier{message, format.traceparent}); trace.SpanContextFromContext(found).IsValid() {
			return found
		}
	}
	return ctx
}

// carrier reads a message's headers in any letter case, as they would be read from HTTP.
type carrier struct {
	message *broker.Message
	// traceparent is the header that serves as that.
	traceparent string
}

func (c carrier) Get(name string) string {
	if name == "traceparent" {
		name = c.traceparent
	}
	for _, header := range c.message.Headers {
		if !strings.EqualFold(header.Name, name) {
			continue
		}
		if name == "tracestate" {
			return string(header.Value)
		}
		return strings.ToLower(string(header.Value)) // The rest is hexadecimal.
	}
	return ""
}

// Extracting calls neither of these.
func (carrier) Set(string, string) {}
func (carrier) Keys() []string     { return nil }
