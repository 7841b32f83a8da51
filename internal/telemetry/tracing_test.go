package telemetry

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const (
	traceID, spanID = "0123456789abcdef0123456789abcdef", "00000000000000ab"
	w3c             = "00-" + traceID + "-" + spanID + "-01"
	otherW3C        = "00-ffffffffffffffffffffffffffffffff-ffffffffffffffff-01"
)

func carrying(namesAndValues ...string) *broker.Message {
	m := &broker.Message{ID: "original", Body: []byte("confidential"), Tag: "confidential", Keys: []string{"confidential"}, OrderKey: "confidential"}
	for pair := range slices.Chunk(namesAndValues, 2) {
		m.Headers = append(m.Headers, broker.Header{Name: pair[0], Value: []byte(pair[1])})
	}
	return m
}

func TestEachFormatGivesTheParent(t *testing.T) {
	for name, m := range map[string]*broker.Message{
		"W3C":                 carrying("traceparent", w3c),
		"W3C in capitals":     carrying("TraceParent", strings.ToUpper(w3c)),
		"RocketMQ's":          carrying("TRACE_CONTEXT", w3c),
		"B3 single":           carrying("B3", traceID+"-"+spanID+"-1"),
		"B3 multi":            carrying("X-B3-TraceId", traceID, "X-B3-SpanId", spanID, "X-B3-Sampled", "1"),
		"W3C before the rest": carrying("b3", otherW3C[3:52]+"-1", "TRACE_CONTEXT", otherW3C, "traceparent", w3c),
		"the first valid":     carrying("traceparent", "00-\xff", "TRACE_CONTEXT", "", "b3", traceID+"-"+spanID+"-d"),
	} {
		parent := trace.SpanContextFromContext(withParent(t.Context(), m))
		require.Equal(t, []any{traceID, spanID, true}, []any{parent.TraceID().String(), parent.SpanID().String(), parent.IsSampled()}, name)
	}
	parent := trace.SpanContextFromContext(withParent(t.Context(), carrying("traceparent", w3c, "TRACESTATE", "vendor=KeepsItsCase")))
	require.Equal(t, "vendor=KeepsItsCase", parent.TraceState().String())
}

func FuzzAnyHeadersGiveAValidParentOrNone(f *testing.F) {
	f.Add(w3c, "a=b", traceID+"-"+spanID+"-1-"+spanID)
	f.Add(w3c[:54], "=", traceID+"-")
	f.Add("", "\xff", strings.Repeat("İ", 17))
	f.Fuzz(func(t *testing.T, traceparent, tracestate, b3 string) {
		parent := trace.SpanContextFromContext(withParent(t.Context(), carrying("traceparent", traceparent, "tracestate", tracestate, "b3", b3, "x-b3-traceid", b3)))
		require.True(t, parent.IsValid() || parent.Equal(trace.SpanContext{}))
	})
}

// setOTel leaves no OTEL_* variable but these, since a developer's own may name a real collector.
func setOTel(t *testing.T, settings ...string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestSpansReachACollector(t *testing.T) {
	for _, protocol := range []string{protocolGRPC, protocolHTTP} {
		t.Run(protocol, func(t *testing.T) {
			collector := testenv.StartCollector(t)
			setOTel(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL, "EXPORTER_OTLP_PROTOCOL="+protocol, "EXPORTER_OTLP_HEADERS=Bearer hunter2")
			var log bytes.Buffer
			observers, stop, err := StartTracing(t.Context(), slog.New(slog.NewTextHandler(&log, nil)))
			require.NoError(t, err)

			var answer error
			record, _ := observers[0](laneOf("a"), nil)
			send := func(headers ...string) {
				sent := carrying(headers...)
				record(t.Context(), forward.Attempt{Message: sent, Began: time.Now(), Ended: time.Now(), Receipt: broker.Receipt{ID: "copy", Err: answer}})
				require.Equal(t, carrying(headers...), sent, "the message must stay as it is")
			}
			send("traceparent", w3c, "tenant", "confidential")
			send("traceparent", strings.TrimSuffix(w3c, "1")+"0") // not sampled
			send(broker.SourceIDHeader, "first\xff")
			answer = fmt.Errorf("%w: key confidential", broker.ErrRefused)
			send("traceparent", w3c)
			stop()

			spans := collector.Spans()
			require.Len(t, spans, 3)
			child, root, refused := spans[0], spans[1], spans[2]
			require.Equal(t, []string{protocol, "bufferbridge", "forward a", traceID, spanID, "original", "copy", "night"}, []string{
				child.Protocol, child.Service, child.GetName(), hex.EncodeToString(child.GetTraceId()), hex.EncodeToString(child.GetParentSpanId()),
				child.Attribute("bufferbridge.source_id"), child.Attribute("messaging.message.id"), child.Attribute("bufferbridge.window"),
			})
			require.Empty(t, root.GetParentSpanId())
			require.Equal(t, "first\ufffd", root.Attribute("bufferbridge.source_id"))
			require.Equal(t, tracepb.Status_STATUS_CODE_ERROR, refused.GetStatus().GetCode())
			require.Equal(t, "refused", refused.Attribute("error.type"))
			for _, span := range spans {
				require.NotContains(t, span.String(), "confidential")
			}
			require.Contains(t, log.String(), "parse headers")
			require.NotContains(t, log.String(), "hunter2")
		})
	}
}

func TestTheVariablesDecideWhetherToExport(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"
	for _, c := range []struct {
		settings        []string
		protocol, fault string
	}{
		{},
		{settings: []string{"SERVICE_NAME=bridge", "EXPORTER_OTLP_METRICS_ENDPOINT=http://127.0.0.1:1"}},
		{settings: []string{endpoint, "SDK_DISABLED=TRUE"}},
		{settings: []string{endpoint, "TRACES_EXPORTER=none"}},
		{settings: []string{endpoint}, protocol: protocolHTTP},
		{settings: []string{"TRACES_EXPORTER=otlp"}, protocol: protocolHTTP},
		{settings: []string{"EXPORTER_OTLP_TRACES_ENDPOINT=https://127.0.0.1:1/in", "EXPORTER_OTLP_PROTOCOL=http/json", "EXPORTER_OTLP_TRACES_PROTOCOL=grpc"}, protocol: protocolGRPC},
		{settings: []string{endpoint, "EXPORTER_OTLP_PROTOCOL=http/json"}, fault: `OTEL_EXPORTER_OTLP_PROTOCOL is "http/json"`},
		{settings: []string{"TRACES_EXPORTER=zipkin"}, fault: `OTEL_TRACES_EXPORTER is "zipkin"`},
		{settings: []string{"EXPORTER_OTLP_ENDPOINT=localhost:4317"}, fault: "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL"},
	} {
		setOTel(t, c.settings...)
		protocol, err := exportProtocol()
		require.Equal(t, c.protocol, protocol, c.settings)
		if c.fault == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, c.fault)
		}
	}
	setOTel(t)
	observers, _, err := StartTracing(t.Context(), quiet)
	require.NoError(t, err)
	require.Empty(t, observers)
}
