package status

import (
	"cmp"
	"errors"
	"fmt"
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
	f := forecast.Predict(due, c.MaxAge(), usableOpenings(c, s, now), now)
	waitsForKeys := f.AllowForKeys(due, c.LocalHours, usableOpenings(c, s, now), now)
	a := assessment{Forecast: f, waitsForKeys: waitsForKeys, config: c, reading: r, status: s, Clock: NewClock(c.Timezone, now)}
	unknown := cmp.Or(whyUnpredictable(s, r), a.deferrals())
	if unknown != "" {
		f.DrainsAt, f.ClearsAt = time.Time{}, time.Time{}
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
		Unpredictable:    unknown != "",
		Forecast:         cmp.Or(unknown, a.summary()),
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
	return rate
}

// lastPacedRate returns what backpressure, the budget or costs allowed in the last opening, for use while no window is open.
func lastPacedRate(c *config.Scheduler, s Scheduler) *float64 {
	if s.State == workflows.StateOpen || !c.EnforcesBackpressure() && c.Budget == nil && !slices.ContainsFunc(c.Limits, config.Limit.Varies) {
		return nil
	}
	return s.LastPacedRate
}

// assessment puts a forecast into words.
type assessment struct {
	forecast.Forecast
	Clock
	config  *config.Scheduler
	reading backlog.Measurement
	status  Scheduler
	// waitsForKeys is set if the keys' rates or the local hours put the forecast off.
	waitsForKeys bool
}

func (a assessment) summary() string {
	const days = float64(forecast.Horizon / (24 * time.Hour))
	switch {
	case a.reading.Messages() == 0 && a.hiddenUntil().IsZero():
		return "nothing waits"
	case haltReason(a.status) != "":
		return "does not clear " + haltReason(a.status)
	case a.status.Pace.Holding() != nil && reachableRate(a.config, a.status) == 0:
		return "does not clear while " + a.status.Pace.Holding().Reason
	case !a.ClearsAt.IsZero():
		return a.clearing() + a.proviso()
	case a.status.Pause != nil && a.status.Pause.Until.IsZero():
		return "does not clear while the scheduler is paused"
	case a.waitsForKeys && a.DrainsAt.IsZero():
		return fmt.Sprintf("does not clear within %g days, at the keys' rates and within the local hours", days)
	case a.Capacity == 0 && reachableRate(a.config, a.status) > 0:
		return fmt.Sprintf("does not clear: no window opens within %g days", days)
	}
	text := fmt.Sprintf("does not clear within %g days: the windows carry %.0f messages a day, and %.0f a day come in",
		days, a.Capacity/days, a.reading.Inflow.Day*24*60*60)
	if !a.DrainsAt.IsZero() {
		text = a.draining() + "; if messages keep coming as they have, it " + text
	}
	return text + a.proviso()
}

// hiddenUntil is zero unless deferred messages may wait that the reading does not count.
func (a assessment) hiddenUntil() time.Time {
	if a.reading.Hides(a.status.Counts.DeferredUntil, a.now) {
		return a.status.Counts.DeferredUntil
	}
	return time.Time{}
}

// deferrals returns what to say in place of a forecast that would leave out deferred messages, or those of paused and held
// keys. It returns "" if there are none, or if the others alone keep the buffer from clearing.
func (a assessment) deferrals() string {
	text, leftOut := "depends on when the deferred messages come back", a.reading.Deferred
	if stopped := a.reading.Keys.Stopped(); stopped > 0 {
		text, leftOut = "depends on when the paused or held keys go on", max(leftOut, stopped)
	}
	switch {
	case leftOut == 0 && a.hiddenUntil().IsZero(), haltReason(a.status) != "":
		return ""
	case a.reading.Messages() <= leftOut:
		return text
	case a.ClearsAt.IsZero():
		return ""
	default:
		return text + "; the others have left by " + a.at(a.DrainsAt)
	}
}

func (a assessment) draining() string { return "those that wait now have left by " + a.at(a.DrainsAt) }

// proviso says what the forecast assumes of backpressure, of a budget and of the limits.
func (a assessment) proviso() string {
	limit := a.status.Pace.Lasting(a.status.WindowRate())
	last := lastPacedRate(a.config, a.status)
	// Nothing tells what messages will cost. And while no lane runs, nothing tells what earlier days have used.
	unknown := slices.IndexFunc(a.config.Limits, func(l config.Limit) bool {
		return l.Varies() || time.Duration(l.Period) > 24*time.Hour && a.status.Pace.OfLimit(l.ID()) == nil
	})
	switch {
	case a.waitsForKeys:
		return "; that allows for the keys' rates and the local hours"
	case limit != nil && limit.Kind == report.KindBudget:
		return fmt.Sprintf("; that is if its share of the budget stays at %s msg/s", report.Figure(*limit.Rate))
	case limit != nil && limit.Kind == report.KindCost:
		return fmt.Sprintf("; that is if messages cost as they have, so that the limit %s allows %s msg/s", limit.Name, report.Figure(*limit.Rate))
	case limit != nil:
		return fmt.Sprintf("; that is if backpressure keeps it at %s msg/s", report.Figure(*limit.Rate))
	case last != nil:
		return fmt.Sprintf("; that is if it is held to %s msg/s, as in the last opening", report.Figure(*last))
	case unknown >= 0:
		return fmt.Sprintf("; later if the limit of %s is reached", a.config.Limits[unknown])
	case a.ClearedBy.LimitedBy != nil:
		return fmt.Sprintf("; that is under the limit of %s", a.ClearedBy.LimitedBy)
	case a.config.EnforcesBackpressure():
		return "; later if backpressure slows it"
	case a.config.Budget != nil:
		return "; later if other members use the budget"
	default:
		return ""
	}
}

func (a assessment) clearing() string {
	o := a.ClearedBy
	name := "window " + o.Window
	if o.ByOperator {
		name = "the " + o.Window
	}
	switch {
	case o.Limit == nil && o.Opens.After(a.now):
		return fmt.Sprintf("clears as fast as the lanes go from %s, as %s has no limit", a.at(o.Opens), name)
	case o.Limit == nil:
		return fmt.Sprintf("clears as fast as the lanes go, as %s has no limit", name)
	case a.ClearsAt.Sub(a.DrainsAt) >= time.Minute:
		// The later time rests on an assumption that is wrong for a batch that was published once.
		return fmt.Sprintf("%s; if messages keep coming as they have, it clears by %s, in %s", a.draining(), a.at(a.ClearsAt), name)
	default:
		return fmt.Sprintf("clears by %s, in %s", a.at(a.ClearsAt), name)
	}
}

func (a assessment) risk() string {
	if a.AtRisk == 0 {
		return ""
	}
	when := "from " + a.at(a.RiskAt)
	if !a.RiskAt.After(a.now) {
		when = "at any time now"
	}
	return fmt.Sprintf("the broker keeps a message for %s, and may delete up to %d of these before their turn, %s",
		roughDuration(a.reading.Retention), a.AtRisk, when)
}

func (a assessment) expiry() string {
	if a.Expiring == 0 {
		return ""
	}
	when := "from " + a.at(a.ExpiryAt)
	if !a.ExpiryAt.After(a.now) {
		when = "and some have already"
	}
	return fmt.Sprintf("up to %d of these will pass the max_age of %s before their turn, %s", a.Expiring, roughDuration(a.config.MaxAge()), when)
}

// at formats a future time in the scheduler's zone, with how far off it is.
func (a assessment) at(t time.Time) string {
	return fmt.Sprintf("%s (in %s)", a.Moment(t.Round(time.Second)), roughDuration(t.Sub(a.now)))
}

// deadLetterNotice is how long before the broker may delete a dead letter the operator is told. It spans a weekend. With
// a short retention the notice is half of that, so that a new letter is not at risk at once.
const deadLetterNotice = 72 * time.Hour

func (a assessment) deadLetterRisk(dead backlog.DeadLetters) *RetentionRisk {
	at := dead.Oldest.Add(dead.Retention).Round(time.Second)
	if dead.Oldest.IsZero() || dead.Retention == 0 || at.Sub(a.now) > min(deadLetterNotice, dead.Retention/2) {
		return nil
	}
	when := "from " + a.at(at)
	if !at.After(a.now) {
		when = "at any time now"
	}
	text := fmt.Sprintf("the broker keeps a dead letter for %s, and may delete the oldest of the %d that wait %s",
		roughDuration(dead.Retention), dead.Waiting, when)
	return &RetentionRisk{Text: text, At: at}
}

// DeadLetterLoss is empty unless the broker has deleted dead letters.
func (k *Known) DeadLetterLoss() string {
	if k.DeadLettersLost == 0 {
		return ""
	}
	return fmt.Sprintf("the broker deleted up to %d of the dead letters while they waited", k.DeadLettersLost)
}
