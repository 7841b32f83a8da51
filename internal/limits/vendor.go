package limits

import (
	"maps"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// vendor follows what a target says is left of its own limits. The lane sends no more than its share of that, and then
// waits for the reset. Each lane hears from the target itself, so the lanes need no agreement.
type vendor struct {
	// index is which of the lanes this is.
	index, lanes int
	// longestWait bounds a wait for a reset.
	longestWait time.Duration

	// left is indexed by unit.
	left     map[string]remainder
	underWay map[*Request]bool
	// spentUnit is the unit that kept the last Take short, or empty.
	spentUnit string
}

type remainder struct {
	amount            int64
	heardAt, resetsAt time.Time
}

// A request that is under way may not be in a remainder yet. The target has surely counted it after countedWithin.
const countedWithin = 5 * time.Second

// ShareAmong says which of a scheduler's lanes the set is for, and how long it may wait for a target's reset.
func (s *Set) ShareAmong(index, lanes int, longestWait time.Duration) {
	s.vendor = vendor{index: index, lanes: lanes, longestWait: longestWait, left: make(map[string]remainder), underWay: make(map[*Request]bool)}
}

func (v *vendor) begin(r *Request) { v.underWay[r] = true }

func (v *vendor) end(r *Request, remaining []broker.Remaining, now time.Time) {
	delete(v.underWay, r)
	for _, told := range remaining {
		known := v.left[told.Unit]
		// Answers overtake each other, so a higher amount is believed only if it is surely the later one.
		if told.Amount <= known.amount || !r.began.Before(known.heardAt) || !now.Before(known.resetsAt) {
			v.left[told.Unit] = remainder{amount: told.Amount, heardAt: now, resetsAt: now.Add(min(told.ResetsIn, v.longestWait))}
		}
	}
}

// fit returns how many of the first items the remainders have room for.
func (v *vendor) fit(items []Item, limits []*limit, now time.Time) int {
	maps.DeleteFunc(v.left, func(_ string, r remainder) bool { return !now.Before(r.resetsAt) })
	v.spentUnit = ""
	for unit, left := range v.left {
		amountOf := measure(unit, limits)
		room := (left.amount + int64(v.lanes-1-v.index)) / int64(v.lanes)
		for r := range v.underWay {
			if left.heardAt.Sub(r.began) < countedWithin {
				for _, item := range r.items {
					room -= amountOf(item)
				}
			}
		}
		for n, item := range items {
			room -= amountOf(item)
			if room < 0 {
				items = items[:n]
				v.spentUnit = unit
				break
			}
		}
	}
	return len(items)
}

// measure returns how to tell what an item takes of a unit. For tokens that needs a limit of the same name. Without one,
// a message is known only to take at least 1.
func measure(unit string, limits []*limit) func(Item) int64 {
	priced := slices.IndexFunc(limits, func(l *limit) bool { return l.Name == unit && l.cost != nil })
	return func(item Item) int64 {
		switch {
		case priced >= 0:
			return item.Cost[priced]
		case unit == broker.UnitRequests && !item.First:
			return 0
		default:
			return 1
		}
	}
}

// retryAfter is short while an answer is awaited, since that may tell of more room.
func (v *vendor) retryAfter() time.Duration {
	if len(v.underWay) > 0 {
		return 5 * shortestAskWait
	}
	return min(time.Until(v.left[v.spentUnit].resetsAt), longestAskWait)
}
