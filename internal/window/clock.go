// Package window turns daily wall-clock windows into instants. It is pure: the time is an argument.
package window

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// Clock is a wall-clock time of day, in seconds since midnight.
type Clock int

// Day is the Clock of 24:00.
const Day Clock = 24 * 60 * 60

var clockPattern = regexp.MustCompile(`^(\d{1,2}):([0-5]\d)(?::([0-5]\d))?$`)

// ParseStart reads the time at which a window opens.
func ParseStart(text string) (Clock, error) {
	c, _, err := parseClock(text)
	if err == nil && c == Day {
		return 0, errors.New("write 00:00 for a window that opens at midnight")
	}
	return c, err
}

// ParseEnd reads the time at which a window closes. An end written HH:59 runs through that minute,
// so that 00:00 to 23:59 leaves no gap.
func ParseEnd(text string) (Clock, error) {
	c, hasSeconds, err := parseClock(text)
	if err == nil && !hasSeconds && c.minute() == 59 {
		c += 60
	}
	return c, err
}

func parseClock(text string) (c Clock, hasSeconds bool, err error) {
	errFormat := errors.New(`write a time from 00:00 to 24:00 as HH:MM or HH:MM:SS, such as "06:30"`)
	parts := clockPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, false, errFormat
	}
	for _, part := range parts[1:] {
		n, _ := strconv.Atoi(part) // absent seconds are 0
		c = c*60 + Clock(n)
	}
	if c > Day {
		return 0, false, errFormat
	}
	return c, parts[3] != "", nil
}

func (c Clock) minute() Clock { return c / 60 % 60 }

// String writes the time so that ParseStart and ParseEnd both read it back unchanged.
func (c Clock) String() string {
	if c%60 == 0 && c.minute() != 59 {
		return fmt.Sprintf("%02d:%02d", c/3600, c.minute())
	}
	return fmt.Sprintf("%02d:%02d:%02d", c/3600, c.minute(), c%60)
}

// MarshalText implements encoding.TextMarshaler.
func (c Clock) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Clock) UnmarshalText(text []byte) (err error) {
	*c, _, err = parseClock(string(text))
	return err
}
