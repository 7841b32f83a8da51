package limits

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

const (
	// A limit counts as reached only for a wait that an operator would notice.
	noticeableWait = time.Second
	// refreshAfter is how old the levels may be that a lane with nothing to send shows.
	refreshAfter = 5 * time.Second
)

// note takes in the limit's level after a draw.
func (l *limit) note(level sliding.Level, now time.Time) {
	l.used = level.Used
	if level.Wait > 0 {
		l.bindsUntil = now.Add(level.Wait + min(time.Duration(l.Period), time.Minute))
	}
	if level.Wait == 0 {
		l.roomAt = time.Time{}
	} else if level.Wait > noticeableWait {
		l.roomAt = now.Add(level.Wait)
	}
}

// Refresh reads the levels, unless a Take has done so lately.
func (s *Set) Refresh(ctx context.Context, now time.Time) {
	if len(s.limits) > 0 && now.Sub(s.drawnAt) >= refreshAfter {
		_ = s.drawFor(ctx, nil) // The next Take reports a failure.
	}
}

// IsReached reports whether a message has to wait for a limit.
func (s *Set) IsReached(now time.Time) bool {
	return now.Before(s.vendor.reachedUntil()) || slices.ContainsFunc(s.limits, func(l *limit) bool { return now.Before(l.roomAt) })
}

// IsHolding reports whether nothing can be taken, because the store fails and has no fallback.
func (s *Set) IsHolding() bool { return s.failing }

// IsFailing reports whether the store's fallback is in use.
func (s *Set) IsFailing() bool { return s.store != nil && s.store.Fault() != nil }

// Verdicts says how each limit stands. Only one that has kept messages waiting of late has a rate: the one at which it
// lets a backlog go.
func (s *Set) Verdicts(now time.Time) (verdicts []report.Verdict) {
	for i, l := range s.limits {
		v := report.Verdict{
			Kind: report.KindLimit, Entry: i + 1, Name: l.ID(), Value: new(float64(l.used)), Max: float64(l.Limit.Limit),
			Reason: fmt.Sprintf("%s of %s are used", humanize.Comma(l.used), l.Limit),
		}
		costOfOne := 1.0
		if l.Varies() {
			v.Kind = report.KindCost
			costOfOne = l.spent / l.messages // not a number before the first message
		}
		if now.Before(l.bindsUntil) && costOfOne > 0 {
			v.Rate = new(v.Max / time.Duration(l.Period).Seconds() / costOfOne)
		}
		if now.Before(l.roomAt) {
			v.Until = l.roomAt.Round(time.Second)
		}
		if s.failing {
			v.Value = nil
			v.Reason = fmt.Sprintf("it is not known how many of %s are used", l.Limit)
		}
		verdicts = append(verdicts, v)
	}
	if until := s.vendor.reachedUntil(); now.Before(until) {
		reason := fmt.Sprintf("the target says that it has %s %s left", humanize.Comma(s.vendor.left[s.vendor.spentUnit].amount), s.vendor.spentUnit)
		verdicts = append(verdicts, report.Verdict{Kind: report.KindVendor, Rate: new(0.0), Until: until.Round(time.Second), Reason: reason})
	}
	return verdicts
}

// reachedUntil is zero unless the lane waits for a reset, and not just for an answer.
func (v *vendor) reachedUntil() time.Time {
	left := v.left[v.spentUnit]
	if len(v.underWay) > 0 || left.resetsAt.Sub(left.heardAt) <= noticeableWait {
		return time.Time{}
	}
	return left.resetsAt
}
