package keys

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Text is the type of one line, such as a name.
var Text = One("", Value.Text)

// One is the type of a single value that read makes sense of. The values are a few words for the reference.
func One[T any](values string, read func(Value) T) Type[T] {
	return Type[T]{shape: shape{form: formText, values: values}, read: always(read)}
}

// Several is like One, for a single value or a list of them.
func Several[T any](values string, read func(Value) T) Type[T] {
	return Type[T]{shape: shape{form: formTexts, values: values}, read: always(read)}
}

// Anything is like One, for a value of any form.
func Anything[T any](values string, read func(Value) T) Type[T] {
	return Type[T]{shape: shape{form: formAny, values: values}, read: always(read)}
}

// Integer is the type of a whole number in a range.
func Integer[T int | int64](least, most T) Type[T] {
	return Type[T]{shape: numberShape(float64(least), float64(most)), read: func(v Value) (T, bool) {
		n, err := parseNumber(v)
		if err != nil || n != math.Trunc(n) || n < float64(least) || n > float64(most) {
			v.Fail("write a whole number from %d to %d", least, most)
			return 0, false
		}
		warnOfThousands(v, n)
		return T(n), true
	}}
}

// Number is the type of a number in a range, which may have a fraction.
func Number(least, most float64) Type[float64] {
	return Type[float64]{shape: numberShape(least, most), read: func(v Value) (float64, bool) {
		n, err := parseNumber(v)
		if err != nil || math.IsNaN(n) || n < least || n > most {
			v.Fail("write a number from %s to %s, in digits, with a point for fractions",
				strconv.FormatFloat(least, 'f', -1, 64), strconv.FormatFloat(most, 'f', -1, 64))
			return 0, false
		}
		warnOfThousands(v, n)
		return n, true
	}}
}

func numberShape(least, most float64) shape {
	const beyondUse = 1e9 // Such a bound only keeps arithmetic finite.
	if most >= beyondUse {
		return shape{form: formNumber, values: "a number"}
	}
	return shape{form: formNumber, values: grouped(least) + " to " + grouped(most)}
}

func grouped(n float64) string { return humanize.Commaf(n) }

func parseNumber(v Value) (float64, error) {
	return strconv.ParseFloat(strings.TrimSpace(v.node.Value), 64)
}

// dottedThousands matches a number such as 5.000, which in many countries means five thousand.
var dottedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.000$`)

func warnOfThousands(v Value, n float64) {
	if dottedThousands.MatchString(v.node.Value) {
		v.Warn(fmt.Sprintf("is read as %g: write that, or %g", n, n*1000))
	}
}

// Bool is the type of true or false, in any of YAML's spellings. Its default is false.
var Bool = Type[bool]{shape: shape{form: formBool}, read: readBool}.Or(false)

func readBool(v Value) (value, usable bool) {
	switch strings.ToLower(strings.TrimSpace(v.node.Value)) {
	case "true", "yes", "on", "y":
		return true, true
	case "false", "no", "off", "n":
		return false, true
	default:
		v.Fail("write true or false")
		return false, false
	}
}

var dottedName = regexp.MustCompile(`^[.a-zA-Z0-9_-]*$`)

// DottedName is the type of a name of letters, digits, dots, underscores and hyphens, as many brokers want for a topic.
func DottedName(longest int) Type[string] {
	return One("", func(v Value) string {
		name := v.Identifier()
		if !dottedName.MatchString(name) || len(name) > longest || name == "." || name == ".." {
			v.Fail("write at most %d letters, digits, ., _ and -", longest)
		}
		return name
	})
}

// OptionsCheck validates the options of a plug-in. Its argument is empty if the config has none.
type OptionsCheck func(options json.RawMessage) error

// Options declares the key in which a plug-in has its own keys, and has the plug-in check them, even if there are none.
func Options(into *json.RawMessage, check func() OptionsCheck, about string) Key {
	key := Key{name: "options", about: about, read: func(b *Block) { *into = b.Get("options").Options(check()) }}
	return key.When(func() bool { return check() != nil }, nil)
}

// Options reads a plug-in's block of options as JSON, and has the plug-in check it.
func (v Value) Options(check OptionsCheck) json.RawMessage {
	var encoded json.RawMessage
	if !v.Absent() {
		var content map[string]any // Its shape is known to the plug-in alone.
		err := v.node.Decode(&content)
		if err == nil {
			encoded, err = json.Marshal(content)
		}
		if err != nil {
			v.Redacted().Fail("write a block of keys and values that JSON can hold")
			return nil
		}
	}
	if err := check(encoded); err != nil {
		v.Fail("%v", err)
	}
	return encoded
}
