package calendar

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// daySet collects the days of one file, and applies the checks that all formats share.
type daySet struct {
	byDate map[window.Date]Day
	added  int
	budget *Budget
}

func newDaySet(budget *Budget) *daySet { return &daySet{byDate: map[window.Date]Day{}, budget: budget} }

func checkDayCount(count, line int) error {
	if count > fileDaysMax {
		return errorAt(line, "the file gives more than the limit of %d days: remove the years that are past", fileDaysMax)
	}
	return nil
}

func (s *daySet) add(day Day) error {
	s.added++
	if err := checkDayCount(s.added, day.Line); err != nil {
		return err
	}
	if err := s.budget.Spend(1); err != nil {
		return errorAt(day.Line, "%v", err)
	}
	earlier, found := s.byDate[day.Date]
	switch {
	case !found:
		s.byDate[day.Date] = day
	case earlier.Off != day.Off:
		return errorAt(day.Line, "%s is %s here, but %s on line %d: remove one of the two",
			day.Date, kindOf(day), kindOf(earlier), earlier.Line)
	case !day.ByRule:
		earlier.ByRule = false
		s.byDate[day.Date] = earlier
	}
	return nil
}

func kindOf(day Day) string {
	if day.Off {
		return "a day off"
	}
	return "a working day"
}

func (s *daySet) sorted() []Day {
	return slices.SortedFunc(maps.Values(s.byDate), func(a, b Day) int { return cmp.Compare(a.Date, b.Date) })
}
