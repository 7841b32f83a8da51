package forecast

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// AllowForKeys puts a forecast off until the slowest key and the last zone will have had their turns. It reports whether
// that has changed it. What those leave unused goes to new messages, so they do not keep the others from clearing.
func (f *Forecast) AllowForKeys(r backlog.Measurement, hours *config.LocalHours, openings iter.Seq[Opening], now time.Time) bool {
	if r.Keys == nil || f.DrainsAt.IsZero() {
		return false
	}
	slowed := func(yield func(Opening) bool) {
		zones := newZones(r, hours)
		for o := range openings {
			if o.Opens.After(now.Add(Horizon)) {
				return
			}
			for _, piece := range zones.cut(atKeysRates(o, r.Keys.Largest, r.Messages()), now) {
				if !yield(piece) {
					return
				}
			}
		}
	}
	last := Predict(backlog.Measurement{Cohorts: r.Cohorts}, Expiry{}, slowed, now)
	switch {
	case last.DrainsAt.IsZero():
		f.DrainsAt, f.ClearsAt = time.Time{}, time.Time{}
	case last.DrainsAt.Sub(f.DrainsAt) < time.Second:
		return false
	case !f.ClearsAt.IsZero() && last.DrainsAt.After(f.ClearsAt):
		f.DrainsAt, f.DrainedBy = last.DrainsAt, last.DrainedBy
		f.ClearsAt, f.ClearedBy = last.DrainsAt, last.ClearedBy
	default:
		f.DrainsAt, f.DrainedBy = last.DrainsAt, last.DrainedBy
	}
	return true
}

// atKeysRates lowers an opening's rate to the mean that it reaches until its slowest key is done.
func atKeysRates(o Opening, keys []backlog.KeyLoad, messages int64) Opening {
	rate := math.Inf(1)
	if o.Limit != nil {
		rate = o.Limit.Rate
	}
	rounds := func(k backlog.KeyLoad) float64 { return float64(k.Messages) / k.Weight }
	keys = slices.SortedFunc(slices.Values(keys), func(a, b backlog.KeyLoad) int { return cmp.Compare(rounds(a), rounds(b)) })
	var allWeight, longest float64
	small := float64(messages)
	for _, k := range keys {
		allWeight += k.Weight
		small -= float64(k.Messages)
	}
	for i, k := range keys {
		if k.Rate == 0 {
			continue
		}
		// A round of turns takes as long as the window needs for all the keys that are left, or as this key needs for its part.
		seconds, done, weight := max(small, 0)/rate, 0.0, allWeight
		for _, shorter := range keys[:i+1] {
			seconds += (rounds(shorter) - done) * max(weight/rate, k.Weight/k.Rate)
			done = rounds(shorter)
			weight -= shorter.Weight
		}
		longest = max(longest, seconds)
	}
	if mean := float64(messages) / longest; mean < rate {
		o.Limit = &limiter.Limit{Rate: mean}
	}
	return o
}

// zones are the waiting messages by their local hours.
type zones []*zone

type zone struct {
	hours *window.Schedule
	left  float64
	// span is the next in which its messages may leave.
	span window.Span
}

// newZones takes the messages whose zone is not known to be in the fallback.
func newZones(r backlog.Measurement, hours *config.LocalHours) (all zones) {
	if hours == nil {
		return nil
	}
	counts, others := make(map[string]int64), r.Messages()
	for name, messages := range r.Keys.Zones {
		if name != backlog.UnknownZone {
			counts[name] = messages
			others -= messages
		}
	}
	counts[hours.Fallback] += max(others, 0)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			all = append(all, &zone{hours: hours.In(name), left: float64(counts[name])})
		}
	}
	return all
}

// cut returns the pieces of the next opening in which some zone has its hours, each with what those zones can send.
func (zs zones) cut(o Opening, now time.Time) (pieces []Opening) {
	if len(zs) == 0 {
		return []Opening{o}
	}
	for start := window.Later(o.Opens, now); start.Before(o.Closes) && start.Before(now.Add(Horizon)); {
		open, end := zs.openAt(start, o.Closes)
		sent := open.share(o.Capacity(start, end))
		if sent > 0 {
			piece := o
			piece.Opens, piece.Closes, piece.WarmUp, piece.Spread = start, end, 0, false
			piece.Quota = new(int64(math.Ceil(sent)))
			pieces = append(pieces, piece)
		}
		if o.Quota != nil {
			o.Quota = new(*o.Quota - int64(sent))
		}
		start = end
	}
	return pieces
}

// openAt returns the zones that can send at a time, and until when that stays so.
func (zs zones) openAt(at, latest time.Time) (open zones, until time.Time) {
	until = latest
	for _, z := range zs {
		if z.left == 0 {
			continue
		}
		if !at.Before(z.span.NotAfter) {
			z.span = window.Terms{Hours: z.hours}.Next(at)
		}
		switch {
		case !z.span.Contains(at):
			until = window.Earlier(until, z.span.NotBefore)
		case z.span.NotAfter.IsZero():
			open = append(open, z)
		default:
			open = append(open, z)
			until = window.Earlier(until, z.span.NotAfter)
		}
	}
	return open, until
}

// share divides a capacity equally, and gives what a zone cannot use to the others. It returns how much is used.
func (zs zones) share(capacity float64) (used float64) {
	slices.SortFunc(zs, func(a, b *zone) int { return cmp.Compare(a.left, b.left) })
	for i, z := range zs {
		sent := min(z.left, (capacity-used)/float64(len(zs)-i))
		z.left -= sent
		used += sent
	}
	return used
}
