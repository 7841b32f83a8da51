package telemetry

import (
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bufferbridge/bufferbridge/internal/ingress"
)

var (
	ingressRequests = counter("ingress_requests_total", "Answers of the ingress, by their HTTP status.", schedulerLabel, "status")
	ingressMessages = counter("ingress_messages_total", "Messages that the ingress has accepted: stored, or a repeat.", schedulerLabel, "result")
)

// Ingress registers the metrics of the ingress. Give it the returned function.
func (m *Metrics) Ingress() func(ingress.Answer) {
	counts := &ingressCounts{totals: make(map[ingressSeries]int)}
	m.registry.MustRegister(collector(counts.collect))
	return counts.add
}

type ingressCounts struct {
	mu     sync.Mutex
	totals map[ingressSeries]int
}

type ingressSeries struct {
	family
	scheduler, label string
}

func (c *ingressCounts) add(a ingress.Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.totals[ingressSeries{ingressRequests, a.Scheduler, strconv.Itoa(a.Status)}]++
	c.totals[ingressSeries{ingressMessages, a.Scheduler, "stored"}] += a.Stored
	c.totals[ingressSeries{ingressMessages, a.Scheduler, "repeat"}] += a.Repeats
}

func (c *ingressCounts) collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for series, total := range c.totals {
		out <- series.sample(float64(total), series.scheduler, series.label)
	}
}
