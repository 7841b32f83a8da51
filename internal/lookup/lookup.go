// Package lookup finds the values of fields in a message, such as the user id that makes up a rule's key.
package lookup

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/field"
	"github.com/bufferbridge/bufferbridge/internal/numeral"
)

// Set is a group of fields that are looked up together, so that the body is validated only once.
type Set []field.Field

// NewSet parses each name with field.Parse, and ignores duplicates.
func NewSet(names ...string) (Set, error) {
	var set Set
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		f, err := field.Parse(name)
		if err != nil {
			return nil, err
		}
		set = append(set, f)
	}
	return set, nil
}

// Of returns a message's values by field name, and leaves out the fields that the message lacks. JSON numbers are
// normalized, so 42, 42.0, 4.2e1 and "42" are the same value. Strings are not changed, and null is the empty string.
func (s Set) Of(m *broker.Message) map[string]string {
	values := make(map[string]string, len(s))
	body := lazyBody{text: m.Body}
	for _, f := range s {
		if value, found := valueOf(f, m, &body); found {
			values[f.Name] = value
		}
	}
	return values
}

func valueOf(f field.Field, m *broker.Message, body *lazyBody) (string, bool) {
	if value, found := m.Header(f.Property); found && f.Property != "" {
		return string(value), true
	}
	if f.Path != "" && body.isJSON() {
		value := gjson.GetBytes(body.text, f.Path)
		switch {
		case value.Type == gjson.String || (value.Type == gjson.Null && value.Exists()):
			return value.Str, true
		case value.Type == gjson.Number:
			return numeral.Plain(value.Raw), true
		case value.Exists():
			return value.Raw, true
		}
	}
	switch {
	case f.Part == "tag":
		return m.Tag, m.Tag != ""
	case f.Part == "key" && len(m.Keys) > 0:
		return m.Keys[0], true
	default:
		return "", false
	}
}

// ParseValue reads a value that a user has typed, and returns it in the form that Of would. A JSON number is
// normalized, and a JSON string loses its quotes. Anything else is returned unchanged.
func ParseValue(typed string) string {
	if !json.Valid([]byte(typed)) {
		// Typed writes an escape that JSON lacks for a byte that is no text.
		if value, err := strconv.Unquote(typed); err == nil && Typed(value) == typed {
			return value
		}
		return typed
	}
	value := gjson.Parse(typed)
	if value.Type == gjson.String {
		return value.Str
	}
	return numeral.Plain(typed)
}

// Typed returns a value as a user must type it for ParseValue. It has quotes only if it needs them.
func Typed(value string) string {
	quoted := strconv.Quote(value)
	if value == "" || ParseValue(value) != value || quoted != `"`+value+`"` || strings.TrimSpace(value) != value {
		return quoted
	}
	return value
}
