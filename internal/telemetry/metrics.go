// Package telemetry tells monitoring systems what a process does: Prometheus metrics, and a span for each
// send. docs/monitoring.md is its reference.
//
// A label's value is a scheduler's name or comes from a short list, so no traffic adds series.
package telemetry

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bufferbridge/bufferbridge/internal/version"
)

const (
	prefix         = "bufferbridge_"
	schedulerLabel = "scheduler"
)

// Metrics serves those of one process. Each method that adds a set of them may be called once.
type Metrics struct {
	http.Handler

	registry *prometheus.Registry
	log      *slog.Logger
}

// NewMetrics starts with those that every process has.
func NewMetrics(log *slog.Logger) *Metrics {
	build := version.Read()
	info := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: prefix + "build_info", Help: "Always 1. The labels say which build this is.",
		ConstLabels: prometheus.Labels{"version": build.Version, "revision": build.Revision, "goversion": build.Go},
	})
	info.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(info, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Metrics{registry: registry, log: log, Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	})}
}

// family is a metric whose values are worked out at each scrape, so that a series ends with its subject.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(prefix+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(prefix+name, help, labels, nil), prometheus.CounterValue}
}

// sample does not panic at a label that is not UTF-8, since names come from outside.
func (f family) sample(value float64, labels ...string) prometheus.Metric {
	metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(f.desc, err)
	}
	return metric
}

// collector describes nothing ahead of a scrape, which Prometheus's client allows.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc)       {}
func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
