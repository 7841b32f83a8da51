// Package jsontext lets the YAML reader, which knows lines, read all that JSON's writers write.
package jsontext

import (
	"encoding/json"
	"regexp"
)

// escape also matches an escaped backslash, so that what follows one is not taken for an escape.
var escape = regexp.MustCompile(`\\\\|\\/|(?i:\\ud[89ab]..\\ud[c-f]..)`)

// AsYAML writes out the two escapes that the reader lacks: an escaped slash, and a surrogate pair. The text
// must be valid JSON.
func AsYAML(text []byte) []byte {
	return escape.ReplaceAllFunc(text, func(escaped []byte) []byte {
		var plain string
		if json.Unmarshal([]byte(`"`+string(escaped)+`"`), &plain) != nil || plain == `\` {
			return escaped
		}
		return []byte(plain)
	})
}
