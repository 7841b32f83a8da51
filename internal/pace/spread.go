package pace

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Spread is the Law that sends what waits evenly over what is left of an opening.
type Spread struct {
	// Opening returns the opening that contains a time. For an all-day window, each day is one.
	Opening func(time.Time) window.Opening
	Read    func(context.Context) (backlog.Measurement, error)
}

// spreadMargin is the last part of an opening, which spreading keeps spare for late messages and for its own errors.
// It is also the part of the retention that is kept spare.
const spreadMargin = 0.05

// SpreadEnd returns when spreading aims to finish, if it begins at from. The window's rate holds after that.
func SpreadEnd(from, closes time.Time) time.Time { return closes.Add(-marginOf(closes.Sub(from))) }

func marginOf(d time.Duration) time.Duration { return time.Duration(spreadMargin * float64(d)) }

// inflowPeriods is the number of periods in a row in which messages must have arrived to count as a steady inflow.
const inflowPeriods = 3

// spreadMemory belongs to one opening.
type spreadMemory struct {
	Since  time.Time `json:"since"`
	Closes time.Time `json:"closes"`
	// Rate is the rate that was last worked out from the backlog, and KnownAt is when.
	Rate    float64   `json:"rate"`
	KnownAt time.Time `json:"known_at"`
	// Marks are the ends of the last few periods. Each period is as long as the opening's margin.
	Marks []inflowMark `json:"marks"`
}

// inflowMark counts the messages that had been sent or were waiting at one time.
type inflowMark struct {
	At    time.Time `json:"at"`
	Total float64   `json:"total"`
}

func (s Spread) describe() description {
	now := time.Now()
	interval := min(max(s.Opening(now).Closes.Sub(now)/100, 500*time.Millisecond), 15*time.Second)
	return description{kind: report.KindSpread, subject: "the backlog", interval: interval}
}

func (s Spread) step(ctx context.Context, t traffic, m *memory) (report.Verdict, error) {
	reading, err := s.Read(ctx)
	if err == nil && len(reading.Unreadable) > 0 {
		err = fmt.Errorf("%s cannot be read", strings.Join(reading.Unreadable, ", "))
	}
	now := time.Now()
	if closes := s.Opening(now).Closes; !closes.Equal(m.Spread.Closes) {
		m.Spread = spreadMemory{Since: now, Closes: closes}
	}
	left := SpreadEnd(m.Spread.Since, m.Spread.Closes).Sub(now)
	switch {
	case left <= 0:
		return report.Verdict{Reason: "the opening is nearly over, so what is left goes at the window's rate"}, nil
	case err != nil:
		return m.Spread.withoutBacklog(err, t, left, now)
	}
	v := beforeDeletion(m.Spread.withBacklog(reading, t, left, now), reading, now)
	m.Spread.Rate = *v.Rate
	m.Spread.KnownAt = now
	return v, nil
}

func (m *spreadMemory) withBacklog(reading backlog.Measurement, t traffic, left time.Duration, now time.Time) report.Verdict {
	waiting := float64(reading.Messages())
	if reading.OmitsDelivered {
		waiting += float64(t.waiting)
	}
	waiting = max(waiting, float64(t.waiting)) // The lanes may also hold deferred messages that have come back.
	inflow := m.steadyInflow(inflowMark{At: now, Total: t.Sent + waiting})
	if t.QuotaLeft != nil && *t.QuotaLeft < waiting+inflow*left.Seconds() {
		return evenly(*t.QuotaLeft, left, "the quota's last %s messages are spread over %s")
	}
	v := evenly(waiting, left, "%s waiting messages are spread over %s")
	if inflow > 0 {
		*v.Rate += inflow
		v.Reason += fmt.Sprintf(", and %s more arrive each second", report.Figure(inflow))
	}
	return v
}

// withoutBacklog returns the cause as an error if the window's rate must hold.
func (m *spreadMemory) withoutBacklog(cause error, t traffic, left time.Duration, now time.Time) (v report.Verdict, err error) {
	switch {
	case now.Sub(m.KnownAt) < max(marginOf(m.Closes.Sub(m.Since)), shortestReadingLife):
		// At the window's rate, a broker's brief fault would be enough to send the whole backlog at once.
		v = report.Verdict{Rate: new(m.Rate), Reason: "spreading keeps its last rate for now"}
	case t.QuotaLeft != nil:
		v = evenly(*t.QuotaLeft, left, "the quota's last %s messages are spread over %s")
	default:
		return report.Verdict{}, cause
	}
	v.Reason += fmt.Sprintf(", as the backlog is unknown: %.*s", longestError, cause)
	v.Failed = true
	return v, nil
}

// evenly returns the verdict that sends a number of messages in the time left. Its rate is never 0, so that the lanes
// go on fetching. The format takes the number and the time.
func evenly(messages float64, left time.Duration, format string) report.Verdict {
	return report.Verdict{
		Rate:   new(max(messages, 1) / left.Seconds()),
		Reason: fmt.Sprintf(format, report.Figure(math.Round(messages)), left.Round(time.Second)),
	}
}

// beforeDeletion raises a verdict's rate as far as is needed to send each message before the broker may delete it.
func beforeDeletion(v report.Verdict, reading backlog.Measurement, now time.Time) report.Verdict {
	if reading.Retention == 0 {
		return v
	}
	var ahead float64
	for _, cohort := range reading.Cohorts {
		if cohort.Since.IsZero() {
			break // The broker does not tell ages.
		}
		ahead += float64(cohort.Messages)
		left := cohort.Since.Add(reading.Retention - marginOf(reading.Retention)).Sub(now)
		needed := ahead / max(left, time.Millisecond).Seconds()
		if needed > *v.Rate {
			v = report.Verdict{Rate: &needed, Reason: "spreading is hurried, since the oldest messages are near the broker's retention or their expiry"}
		}
	}
	return v
}

// steadyInflow records a mark, and returns the messages that can be expected each second. That is the lowest inflow of
// the last few periods. A mean would take one large batch for a flow that goes on, and finish far too early.
func (m *spreadMemory) steadyInflow(mark inflowMark) float64 {
	period := max(marginOf(m.Closes.Sub(m.Since)), time.Second)
	if len(m.Marks) == 0 || mark.At.Sub(m.Marks[len(m.Marks)-1].At) >= period {
		m.Marks = append(slices.Clone(m.Marks[max(len(m.Marks)-inflowPeriods, 0):]), mark)
	}
	if len(m.Marks) <= inflowPeriods {
		return 0
	}
	inflow := math.Inf(1)
	for i, to := range m.Marks[1:] {
		from := m.Marks[i]
		inflow = min(inflow, (to.Total-from.Total)/to.At.Sub(from.At).Seconds())
	}
	return max(inflow, 0)
}
