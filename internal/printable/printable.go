// Package printable makes text that came from a user or a server safe for a terminal.
package printable

import (
	"strings"
	"unicode"
)

// Text blanks what would move the cursor, or turn the rest of its line around.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text, "\ufffd"))
}
