// Package forecast works out how many messages the coming openings can carry, and when a backlog will clear. It does no
// I/O and reads no clock: the current time is an argument.
package forecast

import (
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Opening is a span of time in which messages may be sent, with the settings that limit how many.
type Opening struct {
	window.Opening
	// Limit is nil if the rate is not limited.
	Limit *limiter.Limit `json:"limit,omitempty"`
	// Quota is how many more messages the opening may send. It is nil if there is no quota.
	Quota *int64 `json:"quota,omitempty"`
	// WarmUp is how long, from Opens, the rate takes to climb from a tenth to full.
	WarmUp time.Duration `json:"-"`
	// Spread marks an opening that sends no faster than it must.
	Spread bool `json:"spread,omitempty"`
	// LimitedBy is the one of the scheduler's limits that lowers the capacity, or nil.
	LimitedBy *config.Limit `json:"-"`
	// ByOperator marks an override or a release.
	ByOperator bool `json:"by_operator,omitempty"`
}

// Capacity returns how many messages the opening can carry between two times, or +Inf. It ignores the burst.
func (o Opening) Capacity(from, to time.Time) float64 {
	from, to = window.Later(from, o.Opens), window.Earlier(to, o.Closes)
	if !from.Before(to) {
		return 0
	}
	capacity := math.Inf(1)
	if o.Limit != nil {
		capacity = o.Limit.Rate * (o.fullSeconds(to) - o.fullSeconds(from))
	}
	if o.Quota != nil {
		capacity = min(capacity, float64(*o.Quota))
	}
	return capacity
}

// fullSeconds converts the time from Opens to t into seconds at the full rate. A second of warm-up counts for less than
// one.
func (o Opening) fullSeconds(t time.Time) float64 {
	open := t.Sub(o.Opens)
	climb := min(open, o.WarmUp)
	mean := (pace.WarmShare(0, o.WarmUp) + pace.WarmShare(climb, o.WarmUp)) / 2
	return climb.Seconds()*mean + (open - climb).Seconds()
}

// spread returns the openings as they will run with spreading. The first one that spreads, and has room to spare, is
// slowed so that it clears the buffer just before its end. Earlier ones need all their capacity, and later ones do not
// matter to the forecast.
func (d drain) spread(waiting float64, inflow backlog.Inflow) []Opening {
	for i, o := range d.openings {
		from := window.Later(o.Opens, d.now)
		end := pace.SpreadEnd(o.Opens, o.Closes)
		toSend := waiting + d.arrivedBy(end, inflow) - d.before[i]
		if !o.Spread || toSend <= 0 || o.Capacity(from, end) <= toSend {
			continue
		}
		slowed := Opening{Opening: o.Opening, Spread: true}
		slowed.Opens = from
		slowed.Limit = &limiter.Limit{Rate: toSend / end.Sub(from).Seconds()}
		return append(d.openings[:i:i], slowed)
	}
	return d.openings
}
