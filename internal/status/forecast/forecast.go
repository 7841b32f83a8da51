package forecast

import (
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Horizon is how far ahead a forecast looks.
const Horizon = 30 * 24 * time.Hour

// Forecast says when a backlog will be gone. It assumes that the oldest messages leave first, that every opening
// reaches its limit, and that messages keep arriving at their recent rate. A time beyond the Horizon is zero.
type Forecast struct {
	// DrainsAt is when the messages that wait now will have left. ClearsAt is when the buffer will be empty.
	DrainsAt, ClearsAt time.Time
	// DrainedBy and ClearedBy are the openings in which those fall.
	DrainedBy, ClearedBy Opening
	// Capacity is how many messages the openings carry up to the Horizon, or +Inf.
	Capacity float64
	// AtRisk is how many of the waiting messages, at most, the broker may delete before they are forwarded. RiskAt is
	// when the first of them becomes older than the retention.
	AtRisk int64
	RiskAt time.Time
	// Expiring and ExpiryAt say the same of the scheduler's max_age.
	Expiring int64
	ExpiryAt time.Time
}

// Expiry says which of the waiting messages can expire.
type Expiry struct {
	// MaxAge is 0 if messages have none.
	MaxAge time.Duration
	// The time at which a redriven message was stored does not tell its fate. Exempt counts those that never expire, and
	// Overdue those that have expired already.
	Exempt, Overdue int64
}

// Predict forecasts a backlog. The openings must be in order, and must not overlap. For an empty buffer it returns the
// zero Forecast.
func Predict(r backlog.Measurement, expiry Expiry, openings iter.Seq[Opening], now time.Time) Forecast {
	waiting := float64(r.Messages())
	if waiting == 0 {
		return Forecast{}
	}
	d := newDrain(openings, now)
	f := Forecast{Capacity: d.sentBy(d.horizon)}
	// Spreading hurries the messages that are near the retention or their expiry, so it adds no risk.
	f.AtRisk, f.RiskAt = d.outliving(r.Cohorts, r.Retention)
	f.Expiring, f.ExpiryAt = d.outliving(r.Cohorts, expiry.MaxAge)
	f.Expiring = max(f.Expiring-expiry.Exempt, min(expiry.Overdue, r.Messages()))
	if expiry.Overdue > 0 {
		f.ExpiryAt = now
	}
	waiting = max(waiting-float64(f.Expiring), 1) // Even expired messages leave only in an opening.
	d = newDrain(slices.Values(d.spread(waiting, r.Inflow)), now)
	f.DrainsAt = earliest(now, d.horizon, func(t time.Time) bool { return d.sentBy(t) >= waiting })
	if !f.DrainsAt.IsZero() {
		f.DrainedBy = d.openings[d.lastBefore(f.DrainsAt)]
	}
	f.ClearsAt, f.ClearedBy = d.clearing(waiting, r.Inflow)
	return f
}

// drain holds the openings from now to the horizon. Until the buffer first becomes empty, each opening runs at its full
// capacity.
type drain struct {
	now, horizon time.Time
	openings     []Opening
	before       []float64 // before[i] is the total capacity of openings[:i]
}

func newDrain(openings iter.Seq[Opening], now time.Time) drain {
	d := drain{now: now, horizon: now.Add(Horizon)}
	var sent float64
	for o := range openings {
		if !o.Opens.Before(d.horizon) {
			break
		}
		d.openings = append(d.openings, o)
		d.before = append(d.before, sent)
		sent += o.Capacity(now, d.horizon)
	}
	return d
}

// lastBefore returns the index of the last opening that begins before t, or -1.
func (d drain) lastBefore(t time.Time) int {
	return sort.Search(len(d.openings), func(i int) bool { return !d.openings[i].Opens.Before(t) }) - 1
}

// sentBy returns how many messages the openings can carry from now until t.
func (d drain) sentBy(t time.Time) float64 {
	i := d.lastBefore(t)
	if i < 0 {
		return 0
	}
	return d.before[i] + d.openings[i].Capacity(d.now, t)
}

// arrivedBy returns how many messages will be published from now until t. It assumes the last hour's inflow for the
// next hour, and the last day's inflow after that.
func (d drain) arrivedBy(t time.Time, inflow backlog.Inflow) float64 {
	soon := window.Earlier(t, d.now.Add(time.Hour))
	return inflow.Hour*soon.Sub(d.now).Seconds() + inflow.Day*t.Sub(soon).Seconds()
}

// clearing finds the first time at which the messages sent catch up with the messages published, and the opening in
// which that happens.
//
// Within one opening, sending can catch up and then fall behind again, which would mislead a binary search. So the
// search is cut short at the two points after which sending can fall behind: when the quota is used up, and when the
// assumed inflow changes. Elsewhere the rate only rises.
func (d drain) clearing(waiting float64, inflow backlog.Inflow) (time.Time, Opening) {
	change := d.now.Add(time.Hour)
	caughtUp := func(t time.Time) bool { return d.sentBy(t) >= waiting+d.arrivedBy(t, inflow) }
	for _, o := range d.openings {
		from, to := window.Later(o.Opens, d.now), window.Earlier(o.Closes, d.horizon)
		all := o.Capacity(from, to)
		if all == 0 {
			continue
		}
		if o.Quota != nil {
			to = earliest(from, to, func(t time.Time) bool { return o.Capacity(from, t) >= all })
		}
		if change.After(from) && change.Before(to) && caughtUp(change) {
			to = change
		}
		if at := earliest(from, to, caughtUp); !at.IsZero() {
			return at, o
		}
	}
	return time.Time{}, Opening{}
}

// outliving returns how many messages may pass an age before they are sent, and when the first one does. Such a message
// is deleted or expires, so it does not delay the messages behind it. With an age of 0 there are none.
func (d drain) outliving(cohorts []backlog.Cohort, age time.Duration) (atRisk int64, first time.Time) {
	var ahead int64
	for _, c := range cohorts {
		deadline := c.Since.Add(age)
		if age == 0 || c.Since.IsZero() || deadline.After(d.horizon) {
			break
		}
		ahead += c.Messages
		if late := math.Ceil(float64(ahead) - d.sentBy(deadline)); late > float64(atRisk) {
			atRisk = int64(late)
			if first.IsZero() {
				first = deadline
			}
		}
	}
	return atRisk, first
}

// earliest finds by binary search, to a millisecond, the time in [from, to] at which a condition becomes true. The
// condition must stay true from then on. If it is false at the end of the range, earliest returns the zero time.
func earliest(from, to time.Time, holds func(time.Time) bool) time.Time {
	if !holds(to) {
		return time.Time{}
	}
	for to.Sub(from) > time.Millisecond {
		middle := from.Add(to.Sub(from) / 2)
		if holds(middle) {
			to = middle
		} else {
			from = middle
		}
	}
	return to
}
