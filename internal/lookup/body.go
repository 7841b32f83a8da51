package lookup

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// lazyBody is a message body that is validated as JSON at most once, and only if a field is looked up in it.
type lazyBody struct {
	text           []byte
	checked, valid bool
}

// isJSON validates the body, because gjson would also find fields in text that is not JSON.
func (b *lazyBody) isJSON() bool {
	if !b.checked {
		b.checked = true
		b.text, b.valid = JSON(b.text)
	}
	return b.valid
}

// JSON returns the JSON in a body, without what some producers put around it. If there is none, it returns the body
// without a byte order mark. It uses json.Valid, which limits the depth of nesting.
func JSON(body []byte) (text []byte, isJSON bool) {
	text = withoutPrefix(body)
	if json.Valid(text) {
		return text, true
	}
	if bytes.Contains(text, []byte("NaN")) || bytes.Contains(text, []byte("Infinity")) {
		text = quoteNonFinite(text)
		if json.Valid(text) {
			return text, true
		}
	}
	return bytes.TrimPrefix(body, []byte("\ufeff")), false
}

// withoutPrefix removes a byte order mark, or the prefix that Confluent's serializers write: a zero byte and a four-byte
// schema id.
func withoutPrefix(body []byte) []byte {
	const confluentPrefix = 5
	if len(body) > confluentPrefix && body[0] == 0 {
		return body[confluentPrefix:]
	}
	return bytes.TrimPrefix(body, []byte("\ufeff"))
}

// nonFinite has the numbers that are not valid JSON but that Python writes by default. It is indexed by their first byte.
var nonFinite = [256]string{'N': "NaN", 'I': "Infinity", '-': "-Infinity"}

// quoteNonFinite returns a copy of body in which each non-finite number is a string.
func quoteNonFinite(body []byte) []byte {
	quoted := make([]byte, 0, len(body)+16)
	inString := false
	for len(body) > 0 {
		length := 1
		word := nonFinite[body[0]]
		switch {
		case body[0] == '"':
			inString = !inString
		case body[0] == '\\':
			length = min(2, len(body))
		case !inString && word != "" && bytes.HasPrefix(body, []byte(word)):
			quoted = strconv.AppendQuote(quoted, word)
			body = body[len(word):]
			continue
		}
		quoted = append(quoted, body[:length]...)
		body = body[length:]
	}
	return quoted
}
