package window

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
	_ "time/tzdata" // Pod images often carry no zone files.
)

// Opening is one occurrence of a window: the instants from Opens up to, but not including, Closes.
type Opening struct {
	Window string    `json:"window"`
	Opens  time.Time `json:"opens"`
	Closes time.Time `json:"closes"`
}

// Contains reports whether the window is open at t.
func (o Opening) Contains(t time.Time) bool { return !t.Before(o.Opens) && t.Before(o.Closes) }

// Schedule is a set of windows that do not overlap, in one time zone.
type Schedule struct {
	Zone    *time.Location
	Windows []Window
}

// Openings yields, in order, every opening that closes after from. The sequence ends only if there is no window, or if
// every window has a calendar that runs out and holds it closed.
func (s Schedule) Openings(from time.Time) iter.Seq[Opening] {
	known := make(map[*Calendar][]int)
	for _, w := range s.Windows {
		if w.Calendar != nil && w.Calendar.Holds() && known[w.Calendar] == nil {
			known[w.Calendar] = w.Calendar.KnownYears()
		}
	}
	return s.openings(from, known)
}

// UsualOpenings is like Openings, but takes a calendar that runs out to have been renewed by then. It is for the checks
// that may refuse a config, for which the end of a calendar is no reason.
func (s Schedule) UsualOpenings(from time.Time) iter.Seq[Opening] { return s.openings(from, nil) }

// lastYear returns the last year in which a window can open.
func (s Schedule) lastYear(known map[*Calendar][]int) int {
	last := math.MinInt
	for _, w := range s.Windows {
		years, holds := known[w.Calendar]
		if !holds {
			return math.MaxInt
		}
		if len(years) > 0 {
			last = max(last, slices.Max(years))
		}
		if len(w.Also) > 0 {
			last = max(last, slices.Max(w.Also).Year())
		}
	}
	return last
}

// openings lets a calendar that is in known open a window only in those years.
func (s Schedule) openings(from time.Time, known map[*Calendar][]int) iter.Seq[Opening] {
	lastYear := s.lastYear(known)
	windows := slices.SortedFunc(slices.Values(s.Windows), func(a, b Window) int {
		return cmp.Compare(a.Start, b.Start)
	})
	year, month, day := from.In(s.Zone).Date()
	return func(yield func(Opening) bool) {
		// Yesterday's overnight window may still be open.
		for d := day - 1; ; d++ {
			date := time.Date(year, month, d, 0, 0, 0, 0, time.UTC)
			if date.Year() > lastYear {
				return
			}
			for _, w := range windows {
				years, holds := known[w.Calendar]
				held := holds && !slices.Contains(years, date.Year()) && !has(w.Also, date)
				if held || !w.opensOn(date) {
					continue
				}
				start, end := w.span()
				o := Opening{
					Window: w.ID,
					Opens:  s.instant(time.Date(year, month, d, 0, 0, int(start), 0, time.UTC)),
					Closes: s.instant(time.Date(year, month, d, 0, 0, int(end), 0, time.UTC)),
				}
				if o.Closes.After(o.Opens) && o.Closes.After(from) && !yield(o) {
					return
				}
			}
		}
	}
}

// LongestGap returns the longest stretch between UsualOpenings that begins within a year of from, or zero times if
// there is none.
func (s Schedule) LongestGap(from time.Time) (start, end time.Time) {
	horizon := from.AddDate(1, 0, 0)
	if !slices.ContainsFunc(s.Windows, func(w Window) bool { return len(w.Except) > 0 || !w.isWeekly() }) {
		horizon = from.AddDate(0, 0, 8) // All weeks are the same, apart from an hour when clocks change.
	}
	var closed time.Time
	for o := range s.UsualOpenings(from) {
		if !closed.IsZero() && o.Opens.Sub(closed) > end.Sub(start) {
			start, end = closed, o.Opens
		}
		closed = o.Closes
		if closed.After(horizon) {
			break
		}
	}
	return start, end
}

// instant returns the first moment at which the zone's clocks show wall or later. wall is a wall-clock time
// written as if in UTC. So a time that daylight saving skips maps to the end of the gap, and a time that it
// repeats maps to the first occurrence. time.Date guarantees neither.
func (s Schedule) instant(wall time.Time) time.Time {
	const beyondAnyOffset = 26 * time.Hour
	t := wall.Add(-beyondAnyOffset).In(s.Zone)
	for {
		_, offset := t.Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second).In(s.Zone)
		if candidate.Before(t) {
			return t
		}
		_, end := t.ZoneBounds()
		if !end.IsZero() && !end.After(t) {
			// Where a zone's changes come from a recurring rule, ZoneBounds ends a leap year one day early.
			end = t.Add(time.Hour)
		}
		if end.IsZero() || candidate.Before(end) {
			return candidate
		}
		t = end
	}
}
