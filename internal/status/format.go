package status

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// TimeLayout is how every command prints a time. It has the offset, since a zone's letters can mislead: CST is in
// Chicago, Havana and Shanghai.
const TimeLayout = "Mon 2006-01-02 15:04:05 UTC-07:00"

// Clock writes times in a scheduler's zone.
type Clock struct {
	zone *time.Location
	now  time.Time
}

// NewClock uses UTC for a zone that this build does not know.
func NewClock(timezone string, now time.Time) Clock {
	zone, err := time.LoadLocation(timezone)
	if err != nil {
		zone = time.UTC
	}
	return Clock{zone, now}
}

// Moment writes the time alone.
func (c Clock) Moment(t time.Time) string { return t.In(c.zone).Format(TimeLayout) }

// At writes a time, with how far it is from now.
func (c Clock) At(t time.Time) string {
	if t.After(c.now) {
		return fmt.Sprintf("%s (in %s)", c.Moment(t), t.Sub(c.now).Round(time.Second))
	}
	return fmt.Sprintf("%s (%s ago)", c.Moment(t), c.now.Sub(t).Round(time.Second))
}

// Phrase is a text that may have a time in it. The page writes that time itself, to suit its reader's zone.
type Phrase struct {
	Before string    `json:"before"`
	At     time.Time `json:"at,omitzero"`
	After  string    `json:"after,omitempty"`
}

// Say writes a phrase out.
func (c Clock) Say(p Phrase) string {
	if p.At.IsZero() {
		return p.Before + p.After
	}
	return p.Before + c.At(p.At) + p.After
}

// roughDuration formats a duration. From 10 minutes up it rounds to the minute, because a forecast is no more exact
// than that.
func roughDuration(d time.Duration) string {
	if d < 10*time.Minute {
		return d.Round(time.Second).String()
	}
	text := strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	return strings.Replace(text, "h0m", "h", 1)
}

// DescribeLimit puts a rate limit, which may be nil, into words.
func DescribeLimit(limit *limiter.Limit) string {
	if limit == nil {
		return "no limit"
	}
	rate := strconv.FormatFloat(limit.Rate, 'f', -1, 64)
	if limit.Strict {
		return rate + " msg/s"
	}
	return fmt.Sprintf("%s msg/s, burst %s", rate, strconv.FormatFloat(limit.Burst, 'f', -1, 64))
}

// describeInflow gives a low rate in a larger unit.
func describeInflow(rate float64) string {
	perHour := rate * time.Hour.Seconds()
	switch {
	case rate == 0 || rate >= 0.1:
		return report.Figure(rate) + " msg/s"
	case perHour >= 1:
		return report.Figure(perHour) + " an hour"
	default:
		return report.Figure(24*perHour) + " a day"
	}
}

// Plural writes a number with its noun.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// FirstLine cuts a text that may have several lines.
func FirstLine(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return first
}

// spaced turns a code into its words.
func spaced[C ~string](code C) string { return strings.ReplaceAll(string(code), "_", " ") }
