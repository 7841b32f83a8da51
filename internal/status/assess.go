package status

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/shared"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func backlogOf(c *config.Scheduler, s Scheduler, r shared.Result[backlog.Measurement], now time.Time) Backlog {
	if r.Err != nil {
		return Backlog{Unknown: r.Err.Error(), Failed: !errors.Is(r.Err, backlog.ErrNotOffered)}
	}
	known := Assess(c, s, r.Value, now)
	known.ReadAt = r.At
	return Backlog{Known: known}
}

// Assess forecasts when a backlog will clear, and whether the broker may delete messages first. Pass the zero Scheduler to
// assume that the scheduler runs as its config says.
func Assess(c *config.Scheduler, s Scheduler, r backlog.Measurement, now time.Time) *Known {
	due := withoutStopped(r)
	due.Deferred = 0 // Nothing tells when those are due.
	f := forecast.Predict(due, expiryOf(c, s.Redrive, r), usableOpenings(c, s, now), now)
	waitsForKeys := f.AllowForKeys(due, c.LocalHours, usableOpenings(c, s, now), now)
	a := assessment{Forecast: f, waitsForKeys: waitsForKeys, config: c, reading: r, status: s, Clock: NewClock(c.Timezone, now)}
	unknown := cmp.Or(whyUnpredictable(s, r), a.deferrals())
	if unknown != "" {
		f.DrainsAt, f.ClearsAt = time.Time{}, time.Time{}
	}
	forecastText := cmp.Or(unknown, a.summary())
	// Nothing tells how long an opening with no rate takes, until one has shown what it reaches.
	if !f.DrainsAt.IsZero() && f.DrainedBy.Limit == nil {
		f.DrainsAt = time.Time{}
	}
	hasNoRate := !f.ClearsAt.IsZero() && f.ClearedBy.Limit == nil
	if hasNoRate {
		f.ClearsAt = time.Time{}
	}
	var pausedUntil time.Time
	if s.Pause != nil {
		pausedUntil = s.Pause.Until
	}
	known := &Known{
		ReadAt:           now,
		Messages:         r.Messages(),
		Deferred:         r.Deferred,
		HiddenUntil:      a.hiddenUntil(),
		Lost:             r.Lost,
		Room:             r.Room,
		Keys:             r.Keys,
		waitsForKeys:     waitsForKeys,
		Unreadable:       r.Unreadable,
		Warnings:         report.Sentences(r.Hazards),
		hazards:          r.Hazards,
		Oldest:           r.Oldest(),
		Inflow:           r.Inflow.Hour,
		DayInflow:        r.Inflow.Day,
		RetentionSeconds: r.Retention.Seconds(),
		RetentionAssumed: r.RetentionAssumed,
		DrainsAt:         f.DrainsAt.Round(time.Second),
		ClearsAt:         f.ClearsAt.Round(time.Second),
		Unpredictable:    unknown != "" || hasNoRate,
		Forecast:         forecastText,
		isOneBatch:       isOneBatch(r, f.DrainsAt, now),
		hasExpired:       f.Expiring > 0 && !f.ExpiryAt.After(now),
		Risk:             a.risk(),
		Outlasted:        retention.Outlasted(c, r.Retention, pausedUntil, now),
		Expiry:           a.expiry(),
		Expiring:         f.Expiring,
		AtRisk:           f.AtRisk,
		RiskAt:           f.RiskAt.Round(time.Second),
	}
	if dead := r.DeadLetters; dead != nil {
		known.DeadLetters = &dead.Waiting
		known.DeadLettersLost = dead.Lost
		known.DeadLetterRisk = a.deadLetterRisk(*dead)
	}
	return known
}

// redriveTakes is about how long after its start a redrive's messages are stored.
const redriveTakes = time.Minute

// expiryOf allows for the last redrive, unless its messages have left.
func expiryOf(c *config.Scheduler, redrive *workflows.Redrive, r backlog.Measurement) forecast.Expiry {
	expiry := forecast.Expiry{MaxAge: c.MaxAge()}
	if redrive == nil || r.Oldest().IsZero() || r.Oldest().After(redrive.Since.Add(redriveTakes)) {
		return expiry
	}
	expiry.Overdue = redrive.Expired
	if !redrive.IgnoreExpiry {
		return expiry
	}
	// Some buffers date a redriven message anew, and it then seems young as it is.
	expiry.Exempt = redrive.Moved
	for _, cohort := range r.Cohorts {
		if redrive.Since.Sub(cohort.Since) < expiry.MaxAge/2 {
			expiry.Exempt = max(expiry.Exempt-cohort.Messages, 0)
		}
	}
	return expiry
}

// isOneBatch reports whether all that came in the last day may have come at once. Nothing then shows that more will.
func isOneBatch(r backlog.Measurement, drainsAt, now time.Time) bool {
	const day = 24 * time.Hour
	if r.Oldest().IsZero() { // The broker does not tell when they came.
		return drainsAt.Sub(now) < day
	}
	lastHour, lastDay := r.Inflow.Hour*time.Hour.Seconds(), r.Inflow.Day*day.Seconds()
	cameTogether := r.Cohorts[len(r.Cohorts)-1].Since.Sub(r.Oldest()) < time.Hour
	return cameTogether && (lastHour == 0 || lastHour >= 0.99*lastDay)
}

// haltReason says why a scheduler will forward nothing until someone steps in. It returns "" for a scheduler that is
// running.
func haltReason(s Scheduler) string {
	switch s.State {
	case workflows.StateStopping, workflows.StateStopped, StateFailed:
		return "while the scheduler is stopped"
	case StateNoWorker:
		return "while no worker runs"
	case StateUnknown:
		return "while the workflow does not answer"
	default:
		return ""
	}
}

// hasFault reports whether a fault holds messages back now, or will when the next window opens.
func hasFault(s Scheduler) bool {
	return s.Failing() || s.PreparationFails() || s.NextWindowError != nil
}

// whyUnpredictable returns what to say in place of a forecast, or "" if one can be made.
func whyUnpredictable(s Scheduler, r backlog.Measurement) string {
	switch {
	case len(r.Unreadable) > 0:
		return "unknown, since a part of the buffer cannot be read: " + strings.Join(r.Unreadable, ", ")
	case r.Messages() == 0 || haltReason(s) != "":
		return ""
	case hasFault(s):
		return "depends on when the fault is mended"
	case s.Deferring():
		return "depends on the rules, for which messages wait"
	case s.AnyLane(report.Limited) && s.Pace.Reached() != nil && s.Pace.Reached().Kind == report.KindVendor:
		return "depends on what the target allows after its reset"
	case s.AnyLane(report.Throttled):
		return "depends on when the target stops throttling"
	case s.AnyLane(report.Silent):
		return "depends on when another worker takes the silent lane over"
	default:
		return ""
	}
}

// usableOpenings yields the openings in which messages will be forwarded. If the lanes, the downstream or a budget keep
// the scheduler below its limit, each opening is capped at the rate that it reaches now.
func usableOpenings(c *config.Scheduler, s Scheduler, now time.Time) iter.Seq[forecast.Opening] {
	return func(yield func(forecast.Opening) bool) {
		reachable := reachableRate(c, s)
		if haltReason(s) != "" || hasFault(s) || reachable == 0 {
			return
		}
		for o := range forecast.NewLimits(c, s.Pace, now).Apply(forecast.Openings(c, s.Status, now)) {
			if !math.IsInf(reachable, 1) && (o.Limit == nil || o.Limit.Rate > reachable) {
				o.Limit = &limiter.Limit{Rate: reachable}
			}
			if !yield(o) {
				return
			}
		}
	}
}

// reachableRate returns the most that the scheduler could send now if its window allowed it, or +Inf if that is unknown.
func reachableRate(c *config.Scheduler, s Scheduler) float64 {
	rate := cmp.Or(s.SlowedRate, math.Inf(1))
	if (s.CappedByLanes || s.CappedByMaxInFlight || s.CappedByOrder) && s.Rate > 0 {
		rate = s.Rate
	}
	if v := s.Pace.Lasting(s.WindowRate()); v != nil {
		rate = min(rate, *v.Rate)
	}
	if last := lastPacedRate(c, s); last != nil {
		rate = min(rate, *last)
	}
	if reach := lastReach(s); reach != nil {
		rate = min(rate, reach.Rate)
	}
	return rate
}

// The shares of its limit below which an opening tells how fast its own window goes, and how fast any does.
const (
	shortOfLimit    = 0.9
	farShortOfLimit = 0.5
)

// lastReach returns what the last opening reached if the next can do no better, for use while no window is open.
func lastReach(s Scheduler) *workflows.Reach {
	reach := s.LastReach
	if reach == nil || s.State == workflows.StateOpen {
		return nil
	}
	if reach.Share() < farShortOfLimit || reach.Share() < shortOfLimit && reach.Window == s.Window {
		return reach
	}
	return nil
}

// lastPacedRate returns what backpressure, the budget or costs allowed in the last opening, for use while no window is open.
func lastPacedRate(c *config.Scheduler, s Scheduler) *float64 {
	if s.State == workflows.StateOpen || !c.EnforcesBackpressure() && c.Budget == nil && !slices.ContainsFunc(c.Limits, config.Limit.Varies) {
		return nil
	}
	return s.LastPacedRate
}
