// Package status reads all that an operator is shown about a scheduler, and chooses all the words for it. The packages
// beneath it only draw them, and the metrics carry its codes.
package status

import (
	"math"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The states of a workflow that is not running, or does not answer. A workflow reports the others itself.
const (
	StateFailed   workflows.State = "failed"
	StateNoWorker workflows.State = "no_worker"
	StateUnknown  workflows.State = "unknown"
)

// Scheduler is one element of `status --json`: the workflow's own status, completed from the heartbeats of its lanes and
// from its buffer.
type Scheduler struct {
	workflows.Status
	// Lanes takes the place of the workflow's list, in Go and in JSON.
	Lanes []Lane `json:"lanes"`
	// NextWindowError is set while the check before the next opening fails: its buffer, its target or a Redis that it
	// needs cannot be used.
	NextWindowError *report.Fault `json:"next_window_error,omitempty"`
	// Rate is messages forwarded per second, over the last few seconds.
	Rate float64 `json:"rate"`
	// WarmRate is the rate that the window allows at this point of its warm-up, or 0 if it is not warming up.
	WarmRate float64 `json:"warm_rate,omitempty"`
	// SlowedRate is the rate that is allowed since the target throttled the scheduler, or 0 if the window's rate is.
	SlowedRate float64 `json:"slowed_rate,omitempty"`
	// ThrottledUntil is when the pause that the target has asked for ends. It is zero outside such a pause.
	ThrottledUntil time.Time `json:"throttled_until,omitzero"`
	// Pace says what lowers the window's rate, and why. It is nil if nothing does, or if no window is open.
	Pace *report.Pace `json:"pace,omitempty"`
	// CappedByMaxInFlight reports that the target's max_in_flight holds the rate below the limit.
	CappedByMaxInFlight bool `json:"capped_by_max_in_flight,omitempty"`
	// CappedByOrder reports that the rate is below the limit because each order has only one send in flight.
	CappedByOrder bool `json:"capped_by_order,omitempty"`
	// CappedByLanes reports that the lanes are forwarding a backlog as fast as they can, and are still below the limit.
	CappedByLanes bool `json:"capped_by_lanes"`
	// IdleWorkers are the workers that run none of the open window's lanes. A worker that has stopped or died stays in
	// the list for 70 s.
	IdleWorkers []string `json:"idle_workers,omitempty"`
	// Late is set for a day after an opening that was late, or until the next opening.
	Late *Late `json:"late,omitempty"`

	// Only a Reader fills in the rest.

	Backlog Backlog `json:"backlog"`
	// Calendars says when each of the scheduler's calendars runs out.
	Calendars []config.CalendarEnd `json:"calendars,omitempty"`
	// Openings are those of the last 6 and the next 48 hours, for a timeline.
	Openings []forecast.Opening `json:"-"`
	// Buffer is the same for schedulers that read the same messages. HasKeys and OnStore say what an operator can do there.
	Buffer           string `json:"-"`
	HasKeys, OnStore bool   `json:"-"`
	// StaysOpen is true if the last of the Openings does not close at its Closes, because the next one carries it on.
	StaysOpen bool `json:"-"`
	// Concerns say why the scheduler needs attention, the worst first.
	Concerns []Concern `json:"concerns,omitempty"`

	// removed is true if it has stopped because the config files no longer name it.
	removed bool
	// isIdle is true if the Reason is that no lane gets messages.
	isIdle bool
}

// Lane is a running lane, with its last heartbeat. Reading is nil until there has been one.
type Lane struct {
	workflows.LaneStatus
	Worker        string    `json:"worker,omitempty"`
	LastHeartbeat time.Time `json:"last_heartbeat,omitzero"`
	// HeartbeatSeconds is the longest time between two of the lane's heartbeats.
	HeartbeatSeconds report.Seconds `json:"heartbeat_seconds,omitempty"`
	*report.Reading
}

// HeartbeatPeriod is HeartbeatSeconds as a duration.
func (l Lane) HeartbeatPeriod() time.Duration {
	return time.Duration(float64(l.HeartbeatSeconds) * float64(time.Second))
}

// Answered reports whether the workflow has answered. If not, little more than its state is known.
func (s Scheduler) Answered() bool { return s.Generation > 0 }

// Measured reports whether the rate is known. When the workflow does not answer, the rate is unknown and not zero,
// because lanes may still be running.
func (s Scheduler) Measured() bool { return s.State != StateNoWorker && s.State != StateUnknown }

// Allowed returns the rate in force: 0 if nothing may leave, and infinity if there is no limit.
func (s Scheduler) Allowed() float64 {
	switch {
	case s.State != workflows.StateOpen || s.IsHeldByTarget():
		return 0
	case s.Pace.Lowered() != nil:
		return *s.Pace.Lowered().Rate
	case s.Limit == nil:
		return math.Inf(1)
	default:
		return s.Limit.Rate
	}
}

// IsHeldByTarget reports whether the target has asked for a pause that lasts until ThrottledUntil.
func (s Scheduler) IsHeldByTarget() bool {
	return !s.ThrottledUntil.IsZero() && s.AnyLane(report.Throttled)
}

// WindowRate is the rate of the open window, or else of the next. It is 0 if there is no limit.
func (s Scheduler) WindowRate() float64 {
	if s.Limit == nil {
		return 0
	}
	return s.Limit.Rate
}

// AnyLane reports whether some lane is in one of these states.
func (s Scheduler) AnyLane(states ...report.State) bool {
	return slices.ContainsFunc(s.Lanes, func(l Lane) bool {
		return l.Reading != nil && slices.Contains(states, l.State)
	})
}

// Deferring reports whether some lane holds only messages that are waiting for a rule.
func (s Scheduler) Deferring() bool { return s.AnyLane(report.Deferring) }

// Failing reports whether a fault holds some lane's messages back.
func (s Scheduler) Failing() bool {
	return s.AnyLane(report.CannotConnect, report.BufferFailing, report.TargetFailing,
		report.Degraded, report.Stuck, report.ReplyFailing, report.LimiterHolding)
}

// Faults lists each failing part of the buffer and the target once, with the messages that all lanes hold for it.
func (s Scheduler) Faults() []report.PartFault {
	var faults []report.PartFault
	for _, lane := range s.Lanes {
		if lane.Reading == nil {
			continue
		}
		for _, f := range lane.Faults {
			i := slices.IndexFunc(faults, func(known report.PartFault) bool { return known.Side == f.Side && known.Part == f.Part })
			if i < 0 {
				faults = append(faults, f)
			} else {
				faults[i].Held += f.Held
			}
		}
	}
	return faults
}

// PreparationFails reports whether the first check of the buffer and the target is failing.
func (s Scheduler) PreparationFails() bool { return !s.Prepared && s.LastError != nil }

// Blockers lists the messages that keep failing, and that no lane can dead-letter by itself.
func (s Scheduler) Blockers() (blockers []report.Blocker) {
	for _, lane := range s.Lanes {
		if lane.Reading != nil {
			blockers = append(blockers, lane.Blocking...)
		}
	}
	return blockers
}

// Completed returns the scheduler with the fields that follow from its other fields.
func (s Scheduler) Completed(now time.Time) Scheduler {
	if b := s.Backlog.Known; s.isIdle && b != nil && b.Messages > b.Deferred {
		s.Reason = "waiting for the buffer to deliver"
	}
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

// Backlog describes the messages that wait in the buffer, and forecasts when they will leave.
type Backlog struct {
	// Unknown says why the backlog could not be read, and what to do about it. If it is set, Known is nil.
	Unknown string `json:"unknown,omitempty"`
	// Failed is true if the backlog is unknown because of a fault, and not because the config gives no way to read it.
	Failed bool `json:"failed,omitempty"`
	// LastRisk is the retention risk of the last whole reading. It is set only while the buffer, or a part of it, cannot
	// be read.
	LastRisk *RetentionRisk `json:"last_risk,omitempty"`
	*Known
}

// RetentionRisk says that the broker may delete messages that still wait.
type RetentionRisk struct {
	Text string `json:"risk"`
	// At is when the broker may begin, which can be in the past.
	At time.Time `json:"risk_at"`
}

// RetentionRisk returns the earlier of the present risk and the last known one, or nil if there is neither.
func (b Backlog) RetentionRisk() *RetentionRisk {
	if b.Known == nil || b.Risk == "" || b.LastRisk != nil && b.LastRisk.At.Before(b.RiskAt) {
		return b.LastRisk
	}
	return &RetentionRisk{Text: b.Risk, At: b.RiskAt}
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
	// Room is set for a buffer that refuses messages when it is full.
	Room *backlog.Room `json:"room,omitempty"`
	// Keys is set if the messages take turns. waitsForKeys is set if that puts the forecast off.
	Keys         *backlog.Keys `json:"keys,omitempty"`
	waitsForKeys bool
	// DeadLetters is how many wait now, if that is known. A shared topic's count has those of other schedulers too.
	DeadLetters *int64 `json:"dead_letters,omitempty"`
	// DeadLettersLost is how many dead letters, at most, the broker has deleted since the last redrive or discard.
	DeadLettersLost int64 `json:"dead_letters_lost,omitempty"`
	// DeadLetterRisk is set once the oldest dead letter is near its topic's retention.
	DeadLetterRisk *RetentionRisk `json:"dead_letter_risk,omitempty"`
	// Unreadable names the parts of the buffer that could not be read. Messages does not count them.
	Unreadable []string `json:"unreadable,omitempty"`
	// Warnings are about settings of the buffer that can lose messages or hold them back.
	Warnings []string `json:"warnings,omitempty"`
	hazards  []report.Hazard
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
	// being counted, or if the window has no rate to go by. ClearsAt is then zero.
	Unpredictable bool `json:"unpredictable,omitempty"`
	// isOneBatch is set if nothing shows that the inflow will go on. hasExpired is set if some have expired already.
	isOneBatch, hasExpired bool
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

// ImminentWithin is how near a retention risk must be to count as trouble.
const ImminentWithin = 24 * time.Hour

// Imminent reports whether the broker may delete a message within a day.
func (k *Known) Imminent(now time.Time) bool {
	return k.Risk != "" && k.RiskAt.Sub(now) < ImminentWithin
}
