package poll

import (
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// SampleRetention is how long samples are kept.
const SampleRetention = 10 * time.Minute

// Sample is a scheduler's rate at one read.
type Sample struct {
	At   time.Time
	Rate float64
	// Allowed is the rate in force: 0 if nothing may leave, and infinite if there is no limit.
	Allowed float64
	// AfterGap is true if there is no data for the time just before this sample.
	AfterGap bool
}

// trend is what the poller remembers about one scheduler between reads.
type trend struct {
	samples []Sample
	// measured is true if the last read gave a sample.
	measured bool
	// settled counts the messages that had been forwarded, dead-lettered, deferred, diverted, dropped or expired at the last
	// sample.
	settled int64
	// stalledSince is the time since which sending has been allowed and no message has been settled. It is zero while
	// sending is not allowed, or a known fault prevents it.
	stalledSince time.Time
}

// with returns the trend after one more read. It never overwrites a sample, so the slices in earlier snapshots stay
// valid.
func (t trend) with(s status.Scheduler, now time.Time, afterGap bool) trend {
	for len(t.samples) > 0 && now.Sub(t.samples[0].At) > SampleRetention {
		t.samples = t.samples[1:]
	}
	if !s.Measured() {
		t.measured = false
		t.stalledSince = time.Time{}
		return t
	}
	sample := Sample{At: now, Rate: s.Rate, Allowed: s.Allowed(), AfterGap: afterGap || !t.measured}
	settled := s.Counts.Forwarded + s.Counts.DeadLettered + s.Counts.Deferred + s.Counts.Diverted + s.Counts.Dropped + s.Counts.Expired
	switch {
	case sample.Allowed == 0 || s.Obstructed():
		t.stalledSince = time.Time{}
	case sample.AfterGap || settled != t.settled || t.stalledSince.IsZero():
		t.stalledSince = now
	}
	t.samples = append(t.samples, sample)
	t.measured = true
	t.settled = settled
	return t
}

// stallAfter is well above the time that lanes need to start or to fail over.
const stallAfter = 30 * time.Second

// stalled reports whether sending has been allowed for a long time and nothing has left. That counts as a stall only if
// no lane is running, or if messages are known to have waited all that time.
func stalled(s status.Scheduler, t trend, now time.Time) bool {
	if t.stalledSince.IsZero() || s.AnyLane(report.Deferring, report.Limited, report.Withheld) || s.Pace.Holding() != nil {
		return false
	}
	threshold := stallAfter.Seconds() + 2/s.Allowed() // At a low rate, long gaps between messages are normal.
	if !slices.ContainsFunc(s.Lanes, func(l status.Lane) bool { return l.Reading != nil }) {
		return now.Sub(t.stalledSince).Seconds() > threshold
	}
	b := s.Backlog.Known
	return b != nil && b.Messages > 0 &&
		b.ReadAt.Sub(t.stalledSince).Seconds() > threshold && b.ReadAt.Sub(b.Oldest).Seconds() > threshold
}
