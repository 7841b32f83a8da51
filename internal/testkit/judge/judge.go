// Package judge checks a run against the promises in docs/concepts.md. It compares what was published with what the
// target has stored.
package judge

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Run is what was published in one test run, and what arrived at the target.
type Run struct {
	// Published is in the order of publishing, and Arrived in each queue's order at the target.
	Published, Arrived []testenv.Stored
	// Undated means that the target keeps no send time, so Sent is only the time of arrival.
	Undated bool
}

// Tally counts what became of the published messages.
type Tally struct {
	Lost, Duplicated int
	// Changed counts arrivals that differ from what was published, or that were never published.
	Changed int
	// OutOfOrder counts first arrivals that came after a later message of their group.
	OutOfOrder int
}

// Tally is zero for a run in which every message arrived exactly once, whole and in order.
func (r Run) Tally() Tally {
	place := make(map[string]int, len(r.Published))
	for i, m := range r.Published {
		place[m.ID] = i
	}
	var (
		tally  = Tally{Lost: len(place)}
		seen   = make([]bool, len(r.Published))
		latest = make(map[string]int) // by group
	)
	for _, m := range r.Arrived {
		i, known := place[m.Properties[broker.SourceIDHeader]]
		if !known || !whole(r.Published[i], m) {
			tally.Changed++
		}
		switch {
		case !known:
		case seen[i]:
			tally.Duplicated++
		default:
			seen[i] = true
			tally.Lost--
			if m.Group != "" && i < latest[m.Group] {
				tally.OutOfOrder++
			}
			latest[m.Group] = max(latest[m.Group], i)
		}
	}
	return tally
}

func whole(published, arrived testenv.Stored) bool {
	properties := maps.Clone(arrived.Properties)
	delete(properties, broker.SourceIDHeader)
	delete(properties, broker.DedupIDHeader)
	delete(properties, "bufferbridge_born")
	return bytes.Equal(published.Body, arrived.Body) && published.Tag == arrived.Tag && published.Group == arrived.Group &&
		slices.Equal(published.Keys, arrived.Keys) && maps.Equal(published.Properties, properties) && !arrived.Compressed
}

// Sends returns the sorted start times of the sends that began between two times.
func (r Run) Sends(from, until time.Time) []time.Time {
	var sends []time.Time
	for _, m := range r.Arrived {
		if !m.Sent.Before(from.Truncate(time.Millisecond)) && m.Sent.Before(until) {
			sends = append(sends, m.Sent)
		}
	}
	slices.SortFunc(sends, time.Time.Compare)
	return sends
}

// Spread is the longest send latency minus the shortest, plus the millisecond to which brokers round. A busy machine
// may have moved one send against another by this much, so the judge widens each interval by it. The spread is capped,
// so that one send that a fault delayed cannot excuse the others. The cap is also used for a target that does not know
// when its messages were sent.
func (r Run) Spread() time.Duration {
	var least, most time.Duration
	for i, m := range r.Arrived {
		latency := m.Arrived.Sub(m.Sent)
		if most = max(most, latency); i == 0 || latency < least {
			least = latency
		}
	}
	if r.Undated {
		return widestSpread
	}
	return min(most-least+time.Millisecond, widestSpread)
}

const widestSpread = 500 * time.Millisecond

// Opening is a stretch of time in which sends may begin.
type Opening struct{ Opens, Closes time.Time }

// CheckWindows fails if a send began outside every opening.
func (r Run) CheckWindows(openings ...Opening) error {
	spread := r.Spread()
	for _, m := range r.Arrived {
		if !slices.ContainsFunc(openings, func(o Opening) bool { return !m.Sent.Before(o.Opens) && m.Sent.Before(o.Closes.Add(spread)) }) {
			return fmt.Errorf("a send began at %s, outside %v (closes widened by %s)", m.Sent.Format(time.StampMilli), openings, spread)
		}
	}
	return nil
}

// CheckRate fails if more than burst + rate × T of the sends began in any interval T.
func (r Run) CheckRate(sends []time.Time, limit limiter.Limit) error {
	spread := r.Spread()
	// excess is how far the sends since start are ahead of the rate. The worst interval that ends at a send begins
	// where excess was last zero.
	start := 0
	for i, at := range sends {
		excess := float64(i-start) - limit.Rate*at.Sub(sends[start]).Seconds()
		if excess <= 0 {
			start, excess = i, 0
		}
		if excess+1 > limit.Burst+limit.Rate*spread.Seconds() {
			return fmt.Errorf("%d sends began in %s (widened by %s) from %s, over the limit of %v",
				i-start+1, at.Sub(sends[start]), spread, sends[start].Format(time.StampMilli), limit)
		}
	}
	return nil
}
