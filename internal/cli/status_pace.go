package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/starter"
)

// addPace shows the rate in force, every other link that has something to say, and the budget's shares.
func (d *detailRows) addPace(s starter.Status, now time.Time) {
	if s.WarmRate > 0 {
		d.add("warming up", "%.1f msg/s allowed for now", s.WarmRate)
	}
	if s.ThrottledUntil.After(now) {
		d.add("throttled", "until %s; to end the wait sooner, lower the target's max_retry_after", d.at(s.ThrottledUntil))
	} else if s.SlowedRate > 0 {
		d.add("slowed", "%.1f msg/s allowed for now, because the target has throttled the scheduler", s.SlowedRate)
	}
	if s.Pace == nil {
		return
	}
	for _, v := range s.Pace.Verdicts {
		inForce := s.Pace.InForce != nil && v.Kind == s.Pace.InForce.Kind && v.Entry == s.Pace.InForce.Entry
		switch {
		case inForce && (v.Kind == report.KindWarmUp || v.Kind == report.KindThrottling): // They have the rows above.
		case inForce:
			d.add("in force", "%s", v.Describe(s.WindowRate()))
		case v.Kind != report.KindBudget:
			d.add(strings.ReplaceAll(string(v.Kind), "_", "-"), "%s", v.Describe(s.WindowRate()))
		}
	}
	if b := s.Pace.Budget; b != nil {
		d.addShares(b)
	}
}

func (d *detailRows) addShares(b *report.Shares) {
	var used float64
	for _, m := range b.Members {
		used += m.Rate
	}
	d.add("budget", "%s: %.1f of %s msg/s in use", b.Name, min(used, b.Rate), report.Figure(b.Rate))
	for _, m := range b.Members {
		terms := fmt.Sprintf("priority %d, weight %g", m.Priority, m.Weight)
		if m.MinRate > 0 {
			terms += fmt.Sprintf(", min_rate %g", m.MinRate)
		}
		d.add("", "%s: %.1f msg/s (%s)", m.Scheduler, m.Rate, terms)
	}
	if text := b.Disagreement(); text != "" {
		d.add("warning", "%s", text)
	}
}
