package terminal

import (
	"strings"

	"github.com/rivo/uniseg"

	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

// style holds the parameters of an ANSI escape sequence that sets colour and weight (SGR).
type style string

const (
	plain   style = ""
	bold    style = "1"
	faint   style = "2"
	red     style = "1;31"
	green   style = "32"
	yellow  style = "33"
	magenta style = "35"
)

// span is text in one style. The text may come from a user, so it must go through text.Printable before it is written.
type span struct {
	style style
	text  string
}

// line is one row of a screen.
type line []span

// render returns the line, cut to a number of columns. The only control characters in the result are those that set
// styles.
func (l line) render(columns int, colour bool) string {
	var b strings.Builder
	for _, s := range l {
		shown := shorten(text.Printable(s.text), columns)
		columns -= uniseg.StringWidth(shown)
		if colour && s.style != plain && shown != "" {
			shown = "\x1b[" + string(s.style) + "m" + shown + "\x1b[m"
		}
		b.WriteString(shown)
	}
	return b.String()
}

// split returns as much of a text as fits, and the rest. It never cuts what a reader sees as one character.
func split(text string, columns int) (head, rest string) {
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		columns -= characters.Width()
		if columns < 0 {
			from, _ := characters.Positions()
			return text[:from], text[from:]
		}
	}
	return text, ""
}

func shorten(text string, columns int) string {
	if uniseg.StringWidth(text) <= columns {
		return text
	}
	if columns <= 0 {
		return ""
	}
	head, _ := split(text, columns-1)
	return head + "…"
}

// wrap breaks a text into lines, between words where it can, and indents all but the first.
func wrap(s style, long string, columns int) []line {
	const indent = "    "
	columns = max(columns, 3*len(indent)) // Each line must hold more than its indent, or the loop would not end.
	var lines []line
	head, rest := split(text.Printable(long), columns)
	for rest != "" {
		if space := strings.LastIndexByte(head, ' '); space > len(head)/2 {
			head, rest = head[:space], head[space+1:]+rest
		}
		lines = append(lines, line{{s, head}})
		head, rest = split(indent+rest, columns)
	}
	return append(lines, line{{s, head}})
}
