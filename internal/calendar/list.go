package calendar

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// headingLinesMax is enough for a title, a source and the columns' headings.
const headingLinesMax = 5

var (
	// heading matches a line that cannot be a date in any spelling, since it has no number but a year.
	heading     = regexp.MustCompile(`^(\D|\b(19|20)\d\d\b)*$`)
	bareNumber  = regexp.MustCompile(`^[\d\s/.+-]+$`)
	compactDate = regexp.MustCompile(`\b(\d{4})(\d\d)(\d\d)\b`)
	chineseDate = regexp.MustCompile(`(\d{4})年(\d\d?)月(\d\d?)日?`)
	// yearLastLayouts are the spellings with the year last that mean the same in every country.
	yearLastLayouts = []string{"2.1.2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006"}
)

// listReader reads a date or a range from each line, as people type them or spreadsheets save them.
type listReader struct {
	table
	// header is the last line before the first date, and headingLines counts those lines.
	header       []string
	headingLines int
	dateColumn   int
	// separator is zero unless there is a header of several columns.
	separator rune
}

func parseList(text string) (*table, error) {
	var l listReader
	number := 0
	for line := range strings.Lines(text) {
		number++
		if err := checkText(number, line); err != nil {
			return nil, err
		}
		if err := l.read(number, strings.TrimSpace(withoutComment(line))); err != nil {
			return nil, err
		}
	}
	if len(l.rows) == 0 && l.headingLines > 0 && !slices.ContainsFunc(l.header, isDateHeading) {
		return nil, errorAt(1, "the file has no date: a line holds one such as 2027-02-05, and # begins a comment")
	}
	return &l.table, nil
}

func (l *listReader) read(number int, line string) error {
	isFirst := len(l.rows) == 0
	if strings.Trim(line, separators) == "" {
		return nil
	}
	if isFirst && (strings.EqualFold(line, "BEGIN:VCALENDAR") || line[0] == '{' || line[0] == '[') {
		return errorAt(number, "this is no list of dates: end the file's name in .ics for iCalendar, or in .json for JSON")
	}
	cells, err := splitRow(line, l.separator)
	if err != nil {
		return errorAt(number, "the quotes in %.60q do not match: put quotes around a whole cell, on one line", line)
	}
	if len(cells) == 0 || strings.HasPrefix(cells[0], "#") {
		return nil
	}
	if isFirst && l.headingLines < headingLinesMax && heading.MatchString(line) {
		l.header, _ = splitRow(line, 0)
		l.headingLines++
		l.separator = 0
		if len(l.header) > 1 && !isDateHeading(l.header[0]) {
			// A name may come first and hold the other separators, so only the header shows which one the file uses.
			l.separator = firstSeparator(line)
		}
		return nil
	}
	if isFirst {
		l.findDateColumn(cells)
	}
	return l.readRow(number, line, cells)
}

func (l *listReader) findDateColumn(cells []string) {
	l.dateColumn = max(slices.IndexFunc(cells, func(cell string) bool {
		_, _, err := parseDateCell(cell)
		return err == nil
	}), 0)
	if len(l.header) < 2 {
		l.header = nil // It was a title.
	}
}

func (l *listReader) readRow(number int, line string, cells []string) error {
	r := row{line: number, cells: map[string]string{}}
	var err error
	r.dates, r.working, err = parseDateCell(cells[min(l.dateColumn, len(cells)-1)])
	if err != nil {
		return errorAt(number, "cannot read %.60q: %v; a line holds a date or a range such as 2027-02-05..2027-02-12, and # begins a comment", line, err)
	}
	var headings []string
	for i, cell := range cells {
		cell = oneLine(cell)
		name := "column " + strconv.Itoa(i+1)
		switch {
		case i == l.dateColumn:
			continue
		case i < len(l.header) && l.header[i] != "" && r.cells[l.header[i]] == "":
			name = l.header[i]
		case i > l.dateColumn && bareNumber.MatchString(cell) && cell != strconv.Itoa(r.dates[0].Year()), moreDates.MatchString(cell):
			return notOneDay(number, fmt.Sprintf("%.40q", cell))
		}
		if i > l.dateColumn && slices.Contains(nameHeadings, plainHeading(name)) && len(cells) == 2 && moreDates.MatchString(cell) {
			return notOneDay(number, fmt.Sprintf("%.40q", cell))
		}
		r.cells[name] = cell
		headings = append(headings, name)
	}
	return l.add(r, headings)
}

// parseDateCell reads a date or a range, and the + that marks working days.
func parseDateCell(cell string) (dates []window.Date, working bool, err error) {
	text, working := strings.CutPrefix(strings.TrimSpace(cell), "+")
	for _, layout := range yearLastLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return []window.Date{window.DateOf(t)}, working, nil
		}
	}
	text = compactDate.ReplaceAllString(chineseDate.ReplaceAllString(text, "$1-$2-$3"), "$1-$2-$3")
	dates, err = window.ParseDates(text, eventDaysMax)
	return dates, working, err
}

func isDateHeading(cell string) bool {
	return slices.Contains([]string{"date", "dates", "holidaydate", "startdate", "datum", "fecha", "日期"}, plainHeading(cell))
}
