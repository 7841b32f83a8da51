package calendar

import (
	"cmp"
	"encoding/csv"
	"regexp"
	"strings"
	"unicode"
)

const (
	separators = ",;\t，；"
	// datePattern is loose on purpose: it finds where a date ends, and window.ParseDate judges it.
	datePattern = `\d{4}(?:[-/.年月]?\d)*日?(?:[Tt ]\d\d?:[\d:]*\d(?:\.\d+)?(?:[Zz]|[+-][\d:]+)?)?`
)

var leadingDates = regexp.MustCompile(`^\+? *` + datePattern + `(?: *\.\. *` + datePattern + `)?`)

// splitRow returns a line's cells, without the empty ones at its end. A zero separator means the first one on the line.
func splitRow(line string, separator rune) ([]string, error) {
	dates := leadingDates.FindString(line)
	rest := line[len(dates):]
	name := strings.TrimLeft(rest, " \u00a0\u3000")
	if separator != 0 || dates == "" || name == rest || strings.IndexAny(name, separators) == 0 {
		return splitCells(line, cmp.Or(separator, firstSeparator(line)))
	}
	// Only spaces follow the date, so the line was typed, and commas belong to the name.
	if len(name) > 1 && strings.HasPrefix(name, `"`) && strings.HasSuffix(name, `"`) {
		name = name[1 : len(name)-1]
	}
	return []string{dates, name}, nil
}

func splitCells(line string, separator rune) ([]string, error) {
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma = separator
	reader.TrimLeadingSpace = separator != '\t' // It would take the tab after an empty cell too.
	cells, err := reader.Read()
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, err
}

// firstSeparator returns the first separator outside quotes, or a comma if there is none.
func firstSeparator(line string) rune {
	quoted := false
	for _, r := range line {
		if r == '"' {
			quoted = !quoted
		}
		if !quoted && strings.ContainsRune(separators, r) {
			return r
		}
	}
	return ','
}

// withoutComment cuts a line at a # that begins a word outside quotes, so that a name such as "C# day" stays whole.
func withoutComment(line string) string {
	quoted := false
	previous := ' '
	for i, r := range line {
		if r == '"' {
			quoted = !quoted
		}
		if r == '#' && !quoted && unicode.IsSpace(previous) {
			return line[:i]
		}
		previous = r
	}
	return line
}
