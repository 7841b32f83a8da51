// Package calendar reads days off and make-up working days from iCalendar files, JSON and lists.
// It refuses what it does not understand, because a day that is skipped opens or closes a window in silence.
package calendar

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

const (
	fileBytesMax = 2 << 20
	// fileDaysMax counts a date each time that it is given, so that overlapping events cannot multiply the work.
	fileDaysMax  = 20_000
	eventDaysMax = 366
	nameBytesMax = 100
)

// Day is a day off, or a make-up working day.
type Day struct {
	Date window.Date
	Off  bool
	Name string
	// Line is where the day's entry or event begins in the file, counted from 1.
	Line int
	// ByRule is true if only a rule that runs for years gives the day.
	ByRule bool
}

// Options say how to read a calendar's files. The filters choose among the events of an iCalendar file, and among the
// rows of another file if those are of several kinds. They ignore letter case.
type Options struct {
	// Encoding is that of a file with no byte order mark. Nil means UTF-8.
	Encoding encoding.Encoding
	// Include, if not empty, keeps only the entries whose title contains one of the texts. Exclude drops those whose title
	// or kind does.
	Include, Exclude []string
	// Description, if not empty, keeps only the entries whose kind, or the first line of whose description, contains one
	// of these.
	Description []string
	// Working marks the events that are working days, by title. If empty, the default covers holiday-cn's and similar
	// feeds (上班, 补班, 補班).
	Working []string
	// Recurring events are expanded for these years only.
	FirstYear, LastYear int
}

// Error is a fault in a file.
type Error struct {
	// Line is counted from 1. A fault of the whole file is on line 1.
	Line int
	// Message says what was found and how to fix it. It has no file name.
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

// Budget limits the work for all the calendars of a config together. The zero value is a whole budget.
type Budget struct{ bytes, steps int }

const (
	allBytesMax = 16 << 20
	// allStepsMax bounds the days that files give, and that their rules examine. A yearly rule takes 365 for each year.
	allStepsMax = 3_000_000
)

// Check returns an error once the budget is used up.
func (b *Budget) Check() error {
	switch {
	case b.bytes > allBytesMax:
		return fmt.Errorf("the calendars' files come to more than the limit of %d MiB: remove some", allBytesMax>>20)
	case b.steps > allStepsMax:
		return fmt.Errorf("the calendars take too long to work out, with more than the limit of %d days to examine: "+
			"remove some recurring events, or start them in a later year", allStepsMax)
	}
	return nil
}

// Spend takes so many days off the budget, and then checks it.
func (b *Budget) Spend(days int) error {
	b.steps += days
	return b.Check()
}

// File is what one file gives.
type File struct {
	// Days are in order, each date once, under the first name that the file gives it.
	Days []Day
	// HasDated is true if an entry is given by date and not by a lasting rule, even in a year that Days leaves out.
	HasDated bool
	// Doubts do not stop the file from being used.
	Doubts []Error
}

// Reader reads the files of one calendar.
type Reader struct {
	options Options
	budget  *Budget
	matched map[FilterText]bool
	// file and days belong to the file that is being read.
	file File
	days *daySet
}

// NewReader returns a reader that charges its work to the budget.
func NewReader(o Options, budget *Budget) *Reader {
	return &Reader{options: o, budget: budget, matched: map[FilterText]bool{}}
}

// Read picks the format by the file name's extension: .json, .ics or .ical, and a list for anything else. Errors are *Error.
func (r *Reader) Read(name string, text []byte) (File, error) {
	if len(text) > fileBytesMax {
		return File{}, errorAt(1, "the file is larger than the limit of %d MiB: export only the holidays, or fewer years",
			fileBytesMax>>20)
	}
	r.budget.bytes += len(text)
	if err := r.budget.Check(); err != nil {
		return File{}, errorAt(1, "%v", err)
	}
	decoded, err := decode(text, r.options.Encoding)
	if err != nil {
		return File{}, err
	}
	// A failed download or a half-finished save leaves an empty file, which must not pass for a year with no holidays.
	if strings.TrimSpace(decoded) == "" {
		return File{}, errorAt(1, "the file is empty: save or download it again, or write a # comment in a list that has no dates yet")
	}
	r.file, r.days = File{}, newDaySet(r.budget)
	switch strings.ToLower(filepath.Ext(name)) {
	case ".ics", ".ical":
		err = r.readICalendar(decoded)
	case ".json":
		err = r.readTable(decoded, parseJSON)
	default:
		err = r.readTable(decoded, parseList)
	}
	if err != nil {
		return File{}, err
	}
	r.file.Days = r.days.sorted()
	return r.file, nil
}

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
