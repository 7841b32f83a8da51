package telemetry

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/forward"
)

// tracing returns an observer that records a span for each send. It does not write that span's context into the
// message, so that the message arrives unchanged and is the same on every attempt. The consumer's span is therefore a
// sibling of this span, not its child.
func tracing(tracer trace.Tracer) connect.Observer {
	producer := trace.WithSpanKind(trace.SpanKindProducer)
	return func(lane driver.Lane, _ *forward.Meter) (forward.SendHook, func()) {
		name := "forward " + lane.Config.Name
		return func(ctx context.Context, s forward.Attempt) {
			message, id, err := s.Message, s.ID, s.Err
			_, span := tracer.Start(withParent(ctx, message), name, producer, trace.WithTimestamp(s.Began))
			if !span.IsRecording() {
				return
			}
			defer span.End(trace.WithTimestamp(s.Ended))

			// One string that is not UTF-8 would make the export of its whole batch of spans fail.
			attributes := append(make([]attribute.KeyValue, 0, 8),
				attribute.String("bufferbridge.scheduler", lane.Config.Name),
				attribute.String("bufferbridge.window", lane.OpeningName()),
				attribute.Int("bufferbridge.lane", lane.Index),
				attribute.String("bufferbridge.source_id", strings.ToValidUTF8(message.SourceID(), "\ufffd")),
				attribute.Int("messaging.message.body.size", len(message.Body)))
			if age, known := ageAt(s.Began, message); known {
				attributes = append(attributes, attribute.Float64("bufferbridge.message_age_seconds", age))
			}
			if err == nil {
				attributes = append(attributes, attribute.String("messaging.message.id", strings.ToValidUTF8(id, "\ufffd")))
			} else {
				attributes = append(attributes, attribute.String("error.type", errorType(err)))
				span.SetStatus(codes.Error, "")
			}
			span.SetAttributes(attributes...)
		}, func() {}
	}
}

// errorType classifies an error. Spans carry this in place of the error's text, in which a broker may quote the
// message.
func errorType(err error) string {
	switch {
	case errors.Is(err, broker.ErrRefused):
		return "refused"
	case errors.Is(err, broker.ErrUnavailable):
		return "unavailable"
	default:
		return "failed"
	}
}

// formats are the ways in which a message can carry a trace context, the preferred one first.
var formats = []struct {
	propagation.TextMapPropagator
	traceparent string
}{
	{propagation.TraceContext{}, "traceparent"},
	{propagation.TraceContext{}, "TRACE_CONTEXT"}, // RocketMQ's own property
	{b3.New(), ""},
}

// withParent adds the message's first valid trace context to ctx.
func withParent(ctx context.Context, message *broker.Message) context.Context {
	for _, format := range formats {
		found := format.Extract(ctx, carrier{message, format.traceparent})
		if trace.SpanContextFromContext(found).IsValid() {
			return found
		}
	}
	return ctx
}

// carrier reads a message's headers in any letter case, as they would be read from HTTP.
type carrier struct {
	message *broker.Message
	// traceparent is the header to read when a propagator asks for "traceparent".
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
		return strings.ToLower(string(header.Value)) // The other headers are hexadecimal, and the propagators need lower case.
	}
	return ""
}

// Set and Keys complete the interface. Extracting a context calls neither.
func (carrier) Set(string, string) {}
func (carrier) Keys() []string     { return nil }
