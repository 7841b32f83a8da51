package frequency

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// Period is the time over which a rule counts: a length that slides, or a unit of the calendar.
type Period int64

// Sliding returns a period of the given length that ends at the event being checked.
func Sliding(length time.Duration) Period { return Period(max(length, 0)) }

// The calendar periods. Each begins at midnight in the limiter's zone, and a week begins on Monday.
//
// They are not lengths, and 2*Day does not compile. For two days, write Sliding(48 * time.Hour).
const (
	// The values are so low that a constant multiple overflows. The primes keep a multiple that wraps round at run time
	// from being another of them, so that New refuses it.
	Day   Period = math.MinInt64 + 2
	Week  Period = math.MinInt64 + 3
	Month Period = math.MinInt64 + 5
)

// parts returns the length of a sliding period, or the unit of a calendar period. The other result is zero.
func (p Period) parts() (time.Duration, sliding.Unit) {
	switch p {
	case Day:
		return 0, sliding.Day
	case Week:
		return 0, sliding.Week
	case Month:
		return 0, sliding.Month
	default:
		return time.Duration(p), 0
	}
}

const (
	day     = 24 * time.Hour
	longest = 366 * day
)

var (
	calendar = map[string]Period{"day": Day, "week": Week, "month": Month}
	units    = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "min": time.Minute, "h": time.Hour, "d": day,
	}
	periodPart = regexp.MustCompile(`(\d+(?:\.\d+)?) *([a-z]+) *`)
	errPeriod  = errors.New("write a length from 1ms to 366d in ms, s, m or min, h and d, such as 10s or 1h30min; " +
		"or day, week or month for a calendar period")
)

// ParsePeriod reads a length such as "500ms", "1min", "1m30s", "1.5h" or "1d", or one of "day", "week" and
// "month". Letter case does not matter, except that a final "M" is refused: it could mean minutes or months.
func ParsePeriod(text string) (Period, error) {
	if strings.HasSuffix(strings.TrimSpace(text), "M") {
		return 0, errors.New("a capital M could be minutes or months: write min, or month")
	}
	text = strings.ToLower(strings.TrimSpace(text))
	if period, named := calendar[text]; named {
		return period, nil
	}
	var length float64
	for _, part := range periodPart.FindAllStringSubmatch(text, -1) {
		n, err := strconv.ParseFloat(part[1], 64)
		if err != nil || units[part[2]] == 0 {
			return 0, errPeriod
		}
		length += n * float64(units[part[2]])
	}
	if periodPart.ReplaceAllString(text, "") != "" || length < float64(time.Millisecond) || length > float64(longest) {
		return 0, errPeriod
	}
	return Sliding(time.Duration(length).Round(time.Microsecond)), nil
}

// Length returns the period's length. For a calendar period the length is nominal: 24 hours for Day, 7 days for
// Week and 30 days for Month.
func (p Period) Length() time.Duration {
	length, unit := p.parts()
	return [...]time.Duration{length, sliding.Day: day, sliding.Week: 7 * day, sliding.Month: 30 * day}[unit]
}

// String returns the period in a form that ParsePeriod accepts.
func (p Period) String() string {
	length, unit := p.parts()
	text := length.String()
	switch {
	case unit != 0:
		return [...]string{sliding.Day: "day", sliding.Week: "week", sliding.Month: "month"}[unit]
	case length == 0:
		return text
	case length%day == 0:
		return strconv.Itoa(int(length/day)) + "d"
	case length%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case length%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	default:
		return text
	}
}

// MarshalText implements encoding.TextMarshaler.
func (p Period) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. It accepts what ParsePeriod does.
func (p *Period) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePeriod(string(text))
	return err
}
