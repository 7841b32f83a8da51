// Package yamltext helps the YAML reader: to read all that JSON's writers write, and to say what is wrong with a text.
package yamltext

import (
	"encoding/json"
	"regexp"
)

// escape also matches an escaped backslash, so that what follows one is not taken for an escape.
var escape = regexp.MustCompile(`\\\\|\\/|(?i:\\ud[89ab]..\\ud[c-f]..)`)

// FromJSON writes out the two escapes that the reader lacks: an escaped slash, and a surrogate pair. The text
// must be valid JSON.
func FromJSON(text []byte) []byte {
	return escape.ReplaceAllFunc(text, func(escaped []byte) []byte {
		var plain string
		if json.Unmarshal([]byte(`"`+string(escaped)+`"`), &plain) != nil || plain == `\` {
			return escaped
		}
		return []byte(plain)
	})
}
