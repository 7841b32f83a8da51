package keys

import (
	"regexp"
	"strings"
	"time"
)

// Duration is a time.Duration that is encoded in JSON as a string, such as "5m0s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText accepts the format of time.ParseDuration, and ignores letter case and spaces.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	*d = Duration(parsed)
	return err
}

var leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d`)

// ParseDuration is like UnmarshalText, and also takes days of 24 hours, as in 2d or 1d12h. UnmarshalText does not take
// them, because workflows that have refused such a signal must refuse it again when they are replayed.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	match := leadingDays.FindStringSubmatch(text)
	if match == nil {
		return time.ParseDuration(text)
	}
	// ParseDuration adds up repeated units, and refuses a sum that overflows.
	return time.ParseDuration(strings.Repeat(match[1]+"h", 24) + text[len(match[0]):])
}

// String is for people, and leaves out the units that are 0.
func (d Duration) String() string {
	text := time.Duration(d).String()
	for _, zeros := range []string{"h0m0s", "m0s"} {
		if before, found := strings.CutSuffix(text, zeros); found {
			return before + zeros[:1]
		}
	}
	return text
}

// Length is the type of a length of time in a range.
func Length(least, most time.Duration) Type[Duration] {
	values := Duration(least).String() + " to " + Duration(most).String()
	return Type[Duration]{shape: shape{form: formText, values: values}, read: func(v Value) (Duration, bool) {
		d, err := ParseDuration(v.OneLine())
		if err != nil || d < least || d > most {
			v.Fail("write a length of time from %s to %s with its unit, ms, s, m, h or d, such as 90s or 1h30m",
				least, strings.TrimSuffix(most.String(), "0m0s"))
			return 0, false
		}
		return Duration(d), true
	}}
}
