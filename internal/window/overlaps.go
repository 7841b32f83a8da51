package window

import (
	"slices"
	"time"
)

// Contender is a schedule that must not be open at the same time as a schedule with a different Side.
type Contender struct {
	Schedule Schedule
	Side     int
}

// Overlap names a window that can be open together with a window of another contender.
type Overlap struct {
	Window, OtherWindow string
	// Other is the index of the other contender.
	Other int
}

// Overlaps returns one overlap for each contender that has any, keyed by the contender's index. It looks a year ahead,
// because zones change their clocks on different dates. A weekly window's Except is ignored, because the windows would still
// overlap in the weeks after the last excepted date.
func Overlaps(contenders []Contender, from time.Time) map[int]Overlap {
	const week = 7 * 24 * time.Hour
	var zones []*time.Location
	for _, c := range contenders {
		if !slices.ContainsFunc(zones, func(z *time.Location) bool { return z.String() == c.Schedule.Zone.String() }) {
			zones = append(zones, c.Schedule.Zone)
		}
	}

	weekly := !slices.ContainsFunc(contenders, func(c Contender) bool {
		return slices.ContainsFunc(c.Schedule.Windows, func(w Window) bool { return !w.isWeekly() })
	})
	overlaps := make(map[int]Overlap)
	var seen [][]int
	for i := range 54 {
		start := from.Add(time.Duration(i) * week)
		end := start.Add(week)
		// Skip a week whose zone offsets are those of an earlier week, since it has the same overlaps.
		offsets := slices.Concat(offsetsAt(zones, start), offsetsAt(zones, end))
		if weekly && slices.ContainsFunc(seen, func(earlier []int) bool { return slices.Equal(earlier, offsets) }) {
			continue
		}
		seen = append(seen, offsets)
		sweep(openingsBetween(contenders, start, end), overlaps)
	}
	return overlaps
}

func offsetsAt(zones []*time.Location, t time.Time) []int {
	offsets := make([]int, len(zones))
	for i, zone := range zones {
		_, offsets[i] = t.In(zone).Zone()
	}
	return offsets
}

// contenderOpening is an opening, and the contender that it belongs to.
type contenderOpening struct {
	Opening
	contender, side int
}

// openingsBetween returns all contenders' openings between start and end, in the order in which they open.
func openingsBetween(contenders []Contender, start, end time.Time) []contenderOpening {
	var openings []contenderOpening
	for i, c := range contenders {
		weekly := Schedule{Zone: c.Schedule.Zone}
		for _, w := range c.Schedule.Windows {
			if w.isWeekly() {
				w.Except = nil
			}
			weekly.Windows = append(weekly.Windows, w)
		}
		for o := range weekly.UsualOpenings(start) {
			if !o.Opens.Before(end) {
				break
			}
			openings = append(openings, contenderOpening{o, i, c.Side})
		}
	}
	slices.SortFunc(openings, func(a, b contenderOpening) int { return a.Opens.Compare(b.Opens) })
	return openings
}

// sweep records the overlaps among sorted openings. It compares each opening with only two openings of other sides:
// the earlier one that closes last, and the later one that opens first. If any overlaps it, one of those two does.
func sweep(openings []contenderOpening, overlaps map[int]Overlap) {
	compare := func(t, other *contenderOpening) {
		_, known := overlaps[t.contender]
		if !known && other != nil && t.Opens.Before(other.Closes) && other.Opens.Before(t.Closes) {
			overlaps[t.contender] = Overlap{Window: t.Window, OtherWindow: other.Window, Other: other.contender}
		}
	}

	var last, lastOfOtherSides *contenderOpening
	for i := range openings {
		t := &openings[i]
		switch {
		case last == nil:
			last = t
		case t.side == last.side:
			compare(t, lastOfOtherSides)
			last = closingLater(last, t)
		case t.Closes.After(last.Closes):
			compare(t, last)
			lastOfOtherSides = last
			last = t
		default:
			compare(t, last)
			lastOfOtherSides = closingLater(lastOfOtherSides, t)
		}
	}

	var nextOfOtherSides *contenderOpening
	for i := len(openings) - 2; i >= 0; i-- {
		if openings[i+1].side != openings[i].side {
			nextOfOtherSides = &openings[i+1]
		}
		compare(&openings[i], nextOfOtherSides)
	}
}

// closingLater returns the opening that closes later. a may be nil.
func closingLater(a, b *contenderOpening) *contenderOpening {
	if a == nil || b.Closes.After(a.Closes) {
		return b
	}
	return a
}
