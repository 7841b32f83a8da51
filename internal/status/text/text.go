// Package text draws statuses and tables as plain text, and makes what others wrote safe to print.
package text

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/bufferbridge/bufferbridge/internal/status"
)

// Printable makes text from a user or a server safe for a terminal. It replaces with spaces the characters that would
// move the cursor or reverse the direction of the line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text, "\ufffd"))
}

// WriteTable lines up the rows' cells.
func WriteTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = Printable(row[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	return table.Flush()
}

// Write writes what `status` prints.
func Write(w io.Writer, schedulers []status.Scheduler, now time.Time) error {
	blocks := make([]string, len(schedulers))
	for i, s := range schedulers {
		blocks[i] = Printable(s.Heading()) + "\n" + Details(s, now)
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

// Details returns the indented lines under a scheduler's heading.
func Details(s status.Scheduler, now time.Time) string {
	var table [][]string
	for _, row := range s.Rows(now) {
		for line := range strings.SplitSeq(row.Text, "\n") {
			table = append(table, []string{"  " + row.Label, line})
			row.Label = "" // Only the first line has the label.
		}
	}
	var lines strings.Builder
	_ = WriteTable(&lines, table) // A Builder does not fail.
	return lines.String()
}
