// Package status gathers everything that an operator is shown about a scheduler: its state, its coming openings and its
// backlog. The status command, the status page and the metrics all read from it.
package status

import (
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Scheduler is one element of `status --json`.
type Scheduler struct {
	starter.Status
	Backlog Backlog `json:"backlog"`
	// Calendars says when each of the scheduler's calendars runs out.
	Calendars []config.CalendarEnd `json:"calendars,omitempty"`
	// Openings are those of the last 6 and the next 48 hours, for a timeline.
	Openings []forecast.Opening `json:"-"`
	// StaysOpen is true if the last of the Openings does not close at its Closes, because the next one carries it on.
	StaysOpen bool `json:"-"`
	// PauseReason is the operator's reason for the pause. Reason does not have it while a release is under way.
	PauseReason string `json:"pause_reason,omitempty"`
	// Concerns say why the scheduler needs attention, the worst first.
	Concerns []Concern `json:"concerns,omitempty"`
}

// Completed returns the scheduler with the fields that follow from its other fields.
func (s Scheduler) Completed(now time.Time) Scheduler {
	s.PauseReason = pauseReason(s.Status)
	s.Concerns = concernsOf(s, now)
	return s
}

// Level returns the level of the worst concern.
func (s Scheduler) Level() Level {
	if len(s.Concerns) == 0 {
		return Fine
	}
	return s.Concerns[0].Level
}

func pauseReason(s starter.Status) string {
	if s.Pause == nil {
		return ""
	}
	if s.State == workflows.StatePaused {
		return s.Reason
	}
	for _, record := range slices.Backward(s.Controls) {
		if record.Signal == workflows.SignalPause && record.Refusal == "" {
			return record.Reason
		}
	}
	return ""
}

// Backlog describes the messages that wait in the buffer, and forecasts when they will leave.
type Backlog struct {
	// Unknown says why the backlog could not be read, and what to do about it. If it is set, Known is nil.
	Unknown string `json:"unknown,omitempty"`
	// Failed is true if the backlog is unknown because of a fault, and not because the config gives no way to read it.
	Failed bool `json:"failed,omitempty"`
	// LastRisk is the retention risk of the last whole reading. It is set only while the buffer, or a part of it, cannot
	// be read.
	LastRisk *Risk `json:"last_risk,omitempty"`
	*Known
}

// Risk says that the broker may delete messages that still wait.
type Risk struct {
	Text string `json:"risk"`
	// At is when the broker may begin, which can be in the past.
	At time.Time `json:"risk_at"`
}

// RetentionRisk returns the earlier of the present risk and the last known one, or nil if there is neither.
func (b Backlog) RetentionRisk() *Risk {
	if b.Known == nil || b.Risk == "" || b.LastRisk != nil && b.LastRisk.At.Before(b.RiskAt) {
		return b.LastRisk
	}
	return &Risk{Text: b.Risk, At: b.RiskAt}
}

// Known is a backlog that could be read.
type Known struct {
	ReadAt   time.Time `json:"read_at"`
	Messages int64     `json:"messages"`
	// Deferred is how many of the Messages have been deferred, if the broker keeps those apart.
	Deferred int64 `json:"deferred,omitempty"`
	// HiddenUntil is set while deferred messages wait that the broker cannot count. Messages is then a lower bound.
	HiddenUntil time.Time `json:"hidden_until,omitzero"`
	// Lost is how many messages, at most, the broker has deleted that no lane has missed yet.
	Lost int64 `json:"lost,omitempty"`
	// DeadLetters is how many wait now, if that is known. A shared topic's count has those of other schedulers too.
	DeadLetters *int64 `json:"dead_letters,omitempty"`
	// DeadLettersLost is how many dead letters, at most, the broker has deleted since the last redrive or discard.
	DeadLettersLost int64 `json:"dead_letters_lost,omitempty"`
	// DeadLetterRisk is set once the oldest dead letter is near its topic's retention.
	DeadLetterRisk *Risk `json:"dead_letter_risk,omitempty"`
	// Unreadable names the parts of the buffer that could not be read. Messages does not count them.
	Unreadable []string `json:"unreadable,omitempty"`
	// Warnings are about settings of the buffer that can lose messages or hold them back.
	Warnings []string `json:"warnings,omitempty"`
	// Oldest is when the oldest waiting message was stored, and zero if there is none.
	Oldest time.Time `json:"oldest,omitzero"`
	// Inflow is messages published a second over the last hour, and DayInflow over the last day.
	Inflow           float64 `json:"inflow"`
	DayInflow        float64 `json:"day_inflow"`
	RetentionSeconds float64 `json:"retention_seconds"`
	// RetentionAssumed is true if the broker did not report its retention, so the config's value is used.
	RetentionAssumed bool `json:"retention_assumed,omitempty"`
	// DrainsAt is when the messages that wait now will have left. Messages published later do not change it.
	DrainsAt time.Time `json:"drains_at,omitzero"`
	// ClearsAt is when the buffer will be empty. It is zero if the buffer is empty now, or if the coming windows will
	// not clear it.
	ClearsAt time.Time `json:"clears_at,omitzero"`
	// Unpredictable is true if something that has no known end, such as a fault, keeps messages from leaving or from
	// being counted. DrainsAt and ClearsAt are then zero.
	Unpredictable bool `json:"unpredictable,omitempty"`
	// Forecast puts DrainsAt and ClearsAt into a sentence.
	Forecast string `json:"forecast"`
	// Risk says how many messages the broker may delete before they are forwarded, and when. It is empty if there are
	// none.
	Risk string `json:"risk,omitempty"`
	// AtRisk is the most messages that the broker may delete. RiskAt is when it may begin, which can be in the past.
	AtRisk int64     `json:"at_risk,omitempty"`
	RiskAt time.Time `json:"risk_at,omitzero"`
	// Outlasted says which closed stretch or pause is longer than the retention, unless the config allows for that.
	Outlasted string `json:"outlasted,omitempty"`
	// Expiring is the most messages that will pass the scheduler's max_age before their turn. Expiry says so in a sentence.
	Expiring int64  `json:"expiring,omitempty"`
	Expiry   string `json:"expiry,omitempty"`
}

// Imminent reports whether the broker may delete a message within a day.
func (k *Known) Imminent(now time.Time) bool { return k.Risk != "" && imminent(k.RiskAt, now) }

// imminent has the same bound as the alert rules.
func imminent(riskAt, now time.Time) bool { return riskAt.Sub(now) < 24*time.Hour }
