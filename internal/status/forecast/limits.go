package forecast

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Limits applies a scheduler's limits to its openings, in their order. It leaves out those of which messages take
// different amounts, since only a running lane knows what they allow.
//
// A limit with a short period is taken for a rate. One with a long period is taken for a quota, which the earlier openings
// of that period have used as much of as they could.
type Limits struct {
	from        time.Time
	short, long []config.Limit
	// spent is indexed like long. Each list is in the order of time.
	spent [][]spending
}

// spending is an amount that counts towards a limit until a time.
type spending struct {
	messages float64
	until    time.Time
}

// longestRatePeriod divides the short periods from the long.
const longestRatePeriod = 5 * time.Minute

// NewLimits returns the limits as they stand at a time. The pace says how much of them is used, and may be nil.
func NewLimits(c *config.Scheduler, pace *report.Pace, from time.Time) *Limits {
	l := &Limits{from: from}
	for _, limit := range c.Limits {
		switch {
		case limit.Varies():
		case time.Duration(limit.Period) <= longestRatePeriod:
			l.short = append(l.short, limit)
		default:
			l.long = append(l.long, limit)
			l.spent = append(l.spent, spentOf(limit, pace, from))
		}
	}
	return l
}

// spentOf takes what is used to have been spent just now, unless the lane has been told when there is room again.
func spentOf(limit config.Limit, pace *report.Pace, now time.Time) []spending {
	v := pace.OfLimit(limit.ID())
	switch {
	case v == nil || v.Value == nil || *v.Value == 0:
		return nil
	case v.Until.IsZero():
		return []spending{{*v.Value, now.Add(time.Duration(limit.Period))}}
	default:
		return []spending{{*v.Value, v.Until}}
	}
}

// Cut returns the next opening in pieces. A new piece begins whenever a limit gets room back.
func (l *Limits) Cut(o Opening) (pieces []Opening) {
	for i, limit := range l.short {
		rate := float64(limit.Limit) / time.Duration(limit.Period).Seconds()
		if o.Limit == nil || rate < o.Limit.Rate {
			o.Limit = &limiter.Limit{Rate: rate}
			o.LimitedBy = &l.short[i]
		}
	}
	if len(l.long) == 0 {
		return []Opening{o}
	}
	for start := window.Later(o.Opens, l.from); start.Before(o.Closes); {
		piece := o
		room, tightest := l.roomAt(start)
		piece.Closes = l.nextRoom(start, o.Closes)
		if len(pieces) > 0 {
			piece.Opens = start
			piece.WarmUp = 0
		}
		if room < piece.Capacity(start, piece.Closes) {
			piece.Quota = new(int64(room))
			o.LimitedBy = tightest
			piece.LimitedBy = tightest
		}
		sent := piece.Capacity(start, piece.Closes)
		l.spend(sent, start)
		if o.Quota != nil {
			o.Quota = new(*o.Quota - int64(sent))
		}
		pieces = append(pieces, piece)
		start = piece.Closes
	}
	return pieces
}

// roomAt forgets what no longer counts, and returns what the tightest limit has left.
func (l *Limits) roomAt(t time.Time) (room float64, tightest *config.Limit) {
	room = math.Inf(1)
	for i, limit := range l.long {
		l.spent[i] = slices.DeleteFunc(l.spent[i], func(s spending) bool { return !s.until.After(t) })
		left := float64(limit.Limit)
		for _, s := range l.spent[i] {
			left -= s.messages
		}
		if left < room {
			room = max(left, 0)
			tightest = &l.long[i]
		}
	}
	return room, tightest
}

// nextRoom returns when something that is spent by a time first stops counting, or else the latest time.
func (l *Limits) nextRoom(t, latest time.Time) time.Time {
	for i, limit := range l.long {
		latest = window.Earlier(latest, t.Add(time.Duration(limit.Period)))
		if len(l.spent[i]) > 0 {
			latest = window.Earlier(latest, l.spent[i][0].until)
		}
	}
	return latest
}

func (l *Limits) spend(messages float64, at time.Time) {
	for i, limit := range l.long {
		if messages > 0 {
			l.spent[i] = append(l.spent[i], spending{messages, at.Add(time.Duration(limit.Period))})
		}
	}
}

// Apply yields the pieces of all the openings. It uses the limits up, so the result can be read only once.
func (l *Limits) Apply(openings iter.Seq[Opening]) iter.Seq[Opening] {
	return func(yield func(Opening) bool) {
		for o := range openings {
			for _, piece := range l.Cut(o) {
				if !yield(piece) {
					return
				}
			}
		}
	}
}
