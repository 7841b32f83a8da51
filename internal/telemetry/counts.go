package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// countFamilies are the counters that exist twice: for one worker's lanes, and for a scheduler over all workers.
type countFamilies struct{ messages, deferrals, expiryUnreadable, ruleHits, ruleSkips family }

func newCountFamilies(prefix, through string) countFamilies {
	return countFamilies{
		messages: counter(prefix+"messages_total",
			"Messages that have left the buffer through "+through+", by outcome.", schedulerLabel, "outcome"),
		deferrals:        counter(prefix+"deferrals_total", "Times that a rule made a message wait.", schedulerLabel),
		expiryUnreadable: counter(prefix+"expiry_unreadable_total", "Deliveries whose time of expiry could not be read.", schedulerLabel),
		ruleHits:         counter(prefix+"rule_hits_total", "Checks of messages for which a rule had no room.", schedulerLabel, "rule"),
		ruleSkips:        counter(prefix+"rule_skips_total", "Checks of messages that lack one of a rule's fields.", schedulerLabel, "rule"),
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
