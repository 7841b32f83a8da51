package telemetry

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

var (
	workerLanes     = gauge("worker_lanes", "Lanes that run here.", schedulerLabel)
	workerCounts    = newCountFamilies("worker_", "here")
	workerFailures  = counter("worker_failures_total", "Failed calls: send or ack.", schedulerLabel, "operation")
	workerThrottled = counter("worker_throttled_seconds_total", "Time with messages and no token, summed over lanes.", schedulerLabel)
	messageAge      = declare("worker_message_age_seconds", "Histogram of the time from publication to the successful send.", schedulerLabel)
	sendTime        = declare("worker_send_duration_seconds", "Histogram of the time that the target took to confirm.", schedulerLabel)

	// The last age bucket is RocketMQ's default retention.
	ageBuckets  = []float64{0.1, 1, 10, 60, 300, 900, hour, 3 * hour, 6 * hour, 12 * hour, 24 * hour, 48 * hour, 72 * hour}
	sendBuckets = []float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5}
)

const hour = 3600

// seriesRetention is how long a scheduler's series are kept after its last lane on this worker has ended. They need to
// expire, because a worker is not told when a scheduler is removed. They must stay long enough for the last counts to
// be scraped.
const seriesRetention = 15 * time.Minute

// Lanes registers the metrics of this worker's lanes. It returns the observer that collects them.
func (m *Metrics) Lanes() connect.Observer {
	l := &lanes{byScheduler: make(map[string]*schedulerTotals)}
	m.registry.MustRegister(collector(l.collect))
	return l.observe
}

type lanes struct {
	mu          sync.Mutex
	byScheduler map[string]*schedulerTotals
}

// schedulerTotals is what this worker has done for one scheduler. The counts of running lanes are read from their
// meters at each scrape.
type schedulerTotals struct {
	running   map[*forward.Meter]bool
	ended     totals
	lastEnded time.Time

	age, sendTime prometheus.Histogram
}

type totals struct {
	report.Counts
	throttled report.Seconds
}

func (t *totals) add(reading report.Reading) {
	t.Add(reading.Counts)
	t.throttled += reading.TokenWait
}

func newSchedulerTotals(scheduler string) *schedulerTotals {
	histogram := func(d declaration, buckets []float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: d.name, Help: d.help, Buckets: buckets, ConstLabels: prometheus.Labels{schedulerLabel: scheduler},
		})
	}
	return &schedulerTotals{
		running: make(map[*forward.Meter]bool), age: histogram(messageAge, ageBuckets), sendTime: histogram(sendTime, sendBuckets),
	}
}

func (l *lanes) observe(lane driver.Lane, meter *forward.Meter) (forward.SendHook, func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget()
	t := l.byScheduler[lane.Config.Name]
	if t == nil {
		t = newSchedulerTotals(lane.Config.Name)
		l.byScheduler[lane.Config.Name] = t
	}
	t.running[meter] = true
	return t.recordSend, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(t.running, meter)
		t.ended.add(meter.Read())
		t.lastEnded = time.Now()
	}
}

func (t *schedulerTotals) recordSend(_ context.Context, s forward.Attempt) {
	if s.Err != nil {
		return
	}
	t.sendTime.Observe(s.Ended.Sub(s.Began).Seconds())
	if age, known := ageAt(s.Began, s.Message); known {
		t.age.Observe(age)
	}
}

// ageAt returns a message's age. It is never negative, even if the publisher's clock is ahead.
func ageAt(now time.Time, message *broker.Message) (seconds float64, known bool) {
	return max(now.Sub(message.Timestamp).Seconds(), 0), !message.Timestamp.IsZero()
}

func (l *lanes) forget() {
	maps.DeleteFunc(l.byScheduler, func(_ string, t *schedulerTotals) bool {
		return len(t.running) == 0 && time.Since(t.lastEnded) > seriesRetention
	})
}

func (l *lanes) collect(out chan<- prometheus.Metric) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget()
	for scheduler, t := range l.byScheduler {
		sum := t.ended
		for meter := range t.running {
			sum.add(meter.Read())
		}
		out <- workerLanes.sample(float64(len(t.running)), scheduler)
		workerCounts.collect(out, scheduler, sum.Counts)
		out <- workerFailures.sample(float64(sum.SendFailures), scheduler, "send")
		out <- workerFailures.sample(float64(sum.AckFailures), scheduler, "ack")
		out <- workerThrottled.sample(float64(sum.throttled), scheduler)
		out <- t.age
		out <- t.sendTime
	}
}

// countFamilies are the counters that exist twice: for one worker's lanes, and for a scheduler over all workers.
type countFamilies struct{ messages, replies, zoneUnknown, deferrals, expiryUnreadable, ruleHits, ruleSkips family }

func newCountFamilies(prefix, scope string) countFamilies {
	return countFamilies{
		messages: counter(prefix+"messages_total",
			"Messages forwarded, dead_lettered, lost, diverted, dropped, expired or cancelled "+scope+".", schedulerLabel, "outcome"),
		replies:          counter(prefix+"replies_total", "Answers that were written to the reply topic.", schedulerLabel),
		zoneUnknown:      counter(prefix+"zone_unknown_total", "Messages that went by the fallback of `local_hours`.", schedulerLabel),
		deferrals:        counter(prefix+"deferrals_total", "Times that a rule made a message wait.", schedulerLabel),
		expiryUnreadable: counter(prefix+"expiry_unreadable_total", "Deliveries with no readable time of expiry.", schedulerLabel),
		ruleHits:         counter(prefix+"rule_hits_total", "Checks for which the rule had no room.", schedulerLabel, "rule"),
		ruleSkips:        counter(prefix+"rule_skips_total", "Checks that lacked one of its fields.", schedulerLabel, "rule"),
	}
}

func (f countFamilies) collect(out chan<- prometheus.Metric, scheduler string, c report.Counts) {
	out <- f.messages.sample(float64(c.Forwarded), scheduler, "forwarded")
	out <- f.messages.sample(float64(c.DeadLettered), scheduler, "dead_lettered")
	out <- f.messages.sample(float64(c.Lost), scheduler, "lost")
	if c.Expired > 0 || c.ExpiryUnreadable > 0 {
		out <- f.messages.sample(float64(c.Expired), scheduler, "expired")
		out <- f.expiryUnreadable.sample(float64(c.ExpiryUnreadable), scheduler)
	}
	if c.Replies > 0 {
		out <- f.replies.sample(float64(c.Replies), scheduler)
	}
	if c.Cancelled > 0 {
		out <- f.messages.sample(float64(c.Cancelled), scheduler, "cancelled")
	}
	if c.ZoneUnknown > 0 {
		out <- f.zoneUnknown.sample(float64(c.ZoneUnknown), scheduler)
	}
	if len(c.Rules) == 0 {
		return
	}
	out <- f.messages.sample(float64(c.Diverted), scheduler, "diverted")
	out <- f.messages.sample(float64(c.Dropped), scheduler, "dropped")
	out <- f.deferrals.sample(float64(c.Deferred), scheduler)
	for _, rule := range c.Rules {
		out <- f.ruleHits.sample(float64(rule.Hits), scheduler, rule.Rule)
		out <- f.ruleSkips.sample(float64(rule.Skipped), scheduler, rule.Rule)
	}
}
