package expiry

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These become a dead letter's reason, which reaches the log and Temporal. So they never quote the message.
var (
	errNoInstant = errors.New("it is neither a date and time with an offset from UTC, nor a time since 1970")
	errFarOff    = errors.New("it is far from the message's own time, so it may be a length of time, or stand for never")
)

// parseInstant reads a time that means the same everywhere. near is when its message was published.
func parseInstant(text string, near time.Time) (time.Time, error) {
	if number, err := strconv.ParseFloat(dotNetDate.ReplaceAllString(text, "$1"), 64); err == nil {
		return fromEpoch(number, near)
	}
	text = remark.ReplaceAllString(strings.ToUpper(text), "$1")
	text = namedUTC.ReplaceAllString(text, "$1")
	for _, layout := range layouts {
		t, err := time.Parse(layout, text)
		switch {
		case err != nil:
		case t.Year() <= 1970: // A language's zero time.
			return time.Time{}, errFarOff
		default:
			return t, nil
		}
	}
	return time.Time{}, errNoInstant
}

var (
	// dotNetDate matches /Date(1800000000000+0800)/, whose number is in UTC whatever offset follows.
	dotNetDate = regexp.MustCompile(`^/Date\((\d+)(?:[+-]\d{4})?\)/$`)
	// remark matches what follows an offset and adds nothing to it: Java's [Asia/Shanghai], JavaScript's (China Standard
	// Time), or Go's CST m=+0.1.
	remark = regexp.MustCompile(`(Z|[+-]\d\d:?(?:\d\d)?)(?:\[.*\]| \(.*\)| (?:[A-Z]+|[+-]\d+)(?: M=\S+)?)$`)
	// namedUTC matches the name in GMT+0800.
	namedUTC = regexp.MustCompile(`(?:GMT|UTC)([+-]\d)`)
)

// layouts has no layout for a zone's abbreviation, since CST is one of several zones, and Go reads an unknown one as UTC.
// Go takes a fraction after the seconds with any layout.
var layouts = func() (all []string) {
	for _, local := range []string{
		"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02 15:04", "2006/1/2 15:04:05",
		"20060102T150405", "20060102T1504",
		"Mon, 2 Jan 2006 15:04:05", "2 Jan 2006 15:04:05", "Mon Jan 2 2006 15:04:05",
	} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", "UTC", "GMT"} {
			all = append(all, local+zone, local+" "+zone)
		}
	}
	return append(all, time.RubyDate, "Mon Jan _2 15:04:05 UTC 2006", "Mon Jan _2 15:04:05 GMT 2006")
}()

// fromEpoch takes a number for seconds, milliseconds, microseconds or nanoseconds since 1970, whichever puts it near
// the message's own time. Its size alone would not do: 14 days in milliseconds is also a time in 2008.
func fromEpoch(number float64, near time.Time) (time.Time, error) {
	earliest, latest := near.AddDate(-1, 0, 0), near.AddDate(10, 0, 0)
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		seconds := number / perSecond
		if seconds >= float64(earliest.Unix()) && seconds <= float64(latest.Unix()) {
			return time.UnixMilli(int64(math.Round(seconds * 1000))), nil
		}
	}
	return time.Time{}, errFarOff
}
