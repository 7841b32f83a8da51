package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
)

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
	last, reach := lastPacedRate(a.config, a.status), lastReach(a.status)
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
	case reach != nil && (last == nil || reach.Rate < *last):
		return fmt.Sprintf("; that is if it reaches %s msg/s, as in the last opening", report.Figure(reach.Rate))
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
	if a.config.MaxAge() == 0 {
		return fmt.Sprintf("up to %d of these were redriven after they had expired", a.Expiring)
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
