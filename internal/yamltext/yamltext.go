// Package yamltext fills gaps in the YAML library. It makes any valid JSON readable as YAML, explains syntax errors,
// and recognises values that tools such as Helm have rewritten.
package yamltext

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/numeral"
)

// NoBreakSpace often comes with text copied from a web page, and looks just like a space. NoBreakSpaceFix is the
// advice for a text that has one.
const (
	NoBreakSpace    = "\u00a0"
	NoBreakSpaceFix = "replace the no-break spaces (U+00A0) with plain ones"
)

// Explain takes the YAML library's message about a syntax error in text. It returns the part of the message that is
// safe to show, and the likely fix.
func Explain(complaint string, text []byte) (cause, fix string) {
	switch {
	case strings.Contains(complaint, "UTF-8") || strings.Contains(complaint, "control characters"):
		return complaint, "save the file as UTF-8"
	case strings.HasPrefix(complaint, "unknown anchor"):
		// The library quotes the name, which may be a password that begins with a star.
		return "unknown anchor", "put quotes around a value that begins with *"
	case strings.Contains(complaint, "already defined"):
		return complaint, "remove one of them"
	case strings.Contains(complaint, "expected ',' or ") && bytes.Contains(text, []byte("${")):
		return complaint, `between braces or brackets, put quotes around a variable, as in {rate: "${RATE}"}`
	case strings.Contains(complaint, "expected ',' or '}'") && bytes.Contains(text, []byte("/{")):
		return complaint, "put quotes around a path that has braces, here or just below"
	case strings.Contains(complaint, "cannot start any token") && bytes.Contains(text, []byte("```")):
		return complaint, "remove the lines of backticks, which come from Markdown"
	case bytes.Contains(text, []byte(NoBreakSpace)):
		return complaint, NoBreakSpaceFix
	default:
		return complaint, "check the indentation (spaces, not tabs), colons and quotes here and just below"
	}
}

// escape matches the escapes that FromJSON replaces. It also matches an escaped backslash, so that the text after
// one is not mistaken for an escape.
var escape = regexp.MustCompile(`\\\\|\\/|(?i:\\ud[89ab]..\\ud[c-f]..)`)

// FromJSON decodes the two JSON escapes that the YAML library does not support: an escaped slash, and a surrogate
// pair. The text must be valid JSON.
func FromJSON(text []byte) []byte {
	return escape.ReplaceAllFunc(text, func(escaped []byte) []byte {
		var plain string
		if json.Unmarshal([]byte(`"`+string(escaped)+`"`), &plain) != nil || plain == `\` {
			return escaped
		}
		return []byte(plain)
	})
}

// Helm and other tools read a YAML value, guess its type and write it out again. This file recognises the results.

// scientific matches how Go, Python and Java print a large float. An id such as 12e34 does not match.
var scientific = regexp.MustCompile(`^-?\d(\.\d+[eE]\+?|[eE]\+)\d+$`)

// IsScientific reports whether a node is an unquoted float such as 1.048576e+06.
func IsScientific(node *yaml.Node) bool {
	return node.Tag == "!!float" && scientific.MatchString(node.Value)
}

// WholeNumber returns the digits of an unquoted float that is a whole number, such as 1.048576e+06 or 42.0.
// Any other scalar is returned as it is written. It fails if the number is too large for a float to have held exactly.
func WholeNumber(node *yaml.Node) (string, error) {
	text := strings.TrimSpace(node.Value)
	if !IsScientific(node) && (node.Tag != "!!float" || !strings.Contains(text, ".")) {
		return text, nil
	}
	plain := numeral.Plain(text)
	if strings.Contains(plain, ".") {
		return text, nil
	}
	// A float64 holds 53 bits and a sign.
	_, err := strconv.ParseInt(plain, 10, 54)
	if err != nil {
		return text, errors.New("a tool has made a float of this number, and its last digits may be lost: put quotes around it where it is first written")
	}
	return plain, nil
}

// BooleanFix is the warning about an unquoted true or false where a name belongs.
const BooleanFix = "is a boolean where a name belongs, and tools turn an unquoted yes, no, on, off, y or n into one: " +
	"put quotes around the name where it is first written"

// IsBoolean reports whether a node is an unquoted true or false.
func IsBoolean(node *yaml.Node) bool { return node.Tag == "!!bool" }

// IsBlank reports whether a node is null, or only white space.
func IsBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && (node.Tag == "!!null" || strings.TrimSpace(node.Value) == "")
}

// IsPlaceholder reports whether a text is what a Go template prints for a value that it does not have.
func IsPlaceholder(text string) bool { return text == "<no value>" || text == "<nil>" }

// PlaceholderFix is the error message for a text that IsPlaceholder recognises.
const PlaceholderFix = "a template had no value for this: give it one, or remove the key"
