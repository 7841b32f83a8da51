// Package telemetry exports Prometheus metrics, and a trace span for each send. docs/reference/metrics.md lists the metrics.
//
// A label's value is the name of a scheduler, a rule, a budget or a calendar, or comes from a short list. So traffic cannot add series.
package telemetry

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"

	"github.com/bufferbridge/bufferbridge/internal/version"
)

const (
	prefix         = "bufferbridge_"
	schedulerLabel = "scheduler"
)

// Metrics serves the metrics of one process. Each method that registers a set of metrics may be called only once.
type Metrics struct {
	http.Handler

	registry *prometheus.Registry
	log      *slog.Logger
}

var buildInfo = gauge("build_info", "Always 1.", "version", "revision", "goversion")

// NewMetrics registers the metrics that every process has: the build's, the Go runtime's and the process's.
func NewMetrics(log *slog.Logger) *Metrics {
	build := version.Read()
	info := collector(func(out chan<- prometheus.Metric) {
		out <- buildInfo.sample(1, build.Version, build.Revision, build.Go)
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(info, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Metrics{registry: registry, log: log, Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	})}
}

// declaration is what the reference of metrics is made from.
type declaration struct {
	name, help string
	labels     []string
}

// declared has every metric of ours.
var declared []declaration

func declare(name, help string, labels ...string) declaration {
	d := declaration{prefix + name, help, labels}
	declared = append(declared, d)
	return d
}

func (d declaration) of(kind prometheus.ValueType) family {
	return family{prometheus.NewDesc(d.name, d.help, d.labels, nil), kind}
}

// family is a metric whose values are computed at each scrape. A series therefore disappears with the scheduler or lane
// that it describes.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return declare(name, help, labels...).of(prometheus.GaugeValue)
}

func counter(name, help string, labels ...string) family {
	return declare(name, help, labels...).of(prometheus.CounterValue)
}

// sample returns one value of the metric. Names come from outside, so a label that is not UTF-8 gives an invalid metric
// and not a panic.
func (f family) sample(value float64, labels ...string) prometheus.Metric {
	metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(f.desc, err)
	}
	return metric
}

// collector is an unchecked prometheus.Collector: it does not describe its metrics before a scrape.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc)       {}
func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Temporal registers the metrics of Temporal's SDK. Give the returned handler to the client; its worker then uses it
// too.
func (m *Metrics) Temporal() (client.MetricsHandler, error) {
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(m.registry),
		otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return nil, fmt.Errorf("set up Temporal's metrics: %w", err)
	}
	// The SDK measures seconds, and the default buckets are meant for milliseconds.
	inSeconds := sdkmetric.NewView(sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram}, sdkmetric.Stream{
		Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{0.005, 0.025, 0.1, 0.25, 1, 5, 60}},
	})
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter), sdkmetric.WithView(inSeconds))
	return opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
		Meter: provider.Meter("temporal-sdk-go"), UseMonotonicCounters: true,
		OnError: func(err error) { m.log.Warn("cannot record one of Temporal's metrics", "error", err) },
	}), nil
}
