package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// State is a scheduler's condition in one word.
type State string

// The states that a workflow reports.
const (
	StateOpen     State = "open"
	StateClosed   State = "closed"
	StatePaused   State = "paused"
	StateStopping State = "stopping"
	StateStopped  State = "stopped"
)

// StatusRequest is the input of QueryStatus, and may be left out.
type StatusRequest struct {
	// WithConfig asks for the config too, which saves a separate QueryConfig.
	WithConfig bool `json:"with_config,omitempty"`
}

// Status is the answer to QueryStatus. A workflow cannot see heartbeats, so Status lacks what running lanes have done.
// Package status adds that.
type Status struct {
	Scheduler string `json:"scheduler"`
	State     State  `json:"state"`
	Reason    string `json:"reason"`
	Timezone  string `json:"timezone,omitempty"`

	// Window is the window that is open, or else the next. For an override or a release it is the signal's name. An
	// all-day window has no Closes.
	Window string    `json:"window,omitempty"`
	Opens  time.Time `json:"opens,omitzero"`
	Closes time.Time `json:"closes,omitzero"`
	// Limit is the window's rate limit, or nil if it has none.
	Limit *limiter.Limit `json:"limit,omitempty"`

	// Quota is the quota of the window that is open by the clock, or else of the next. It is nil unless that window has
	// max_messages.
	Quota *Account `json:"quota,omitempty"`

	// Pause and Override are set while they last. Release, Redrive and Seek stay set until the next of their kind
	// replaces them.
	Pause    *Pause    `json:"pause,omitempty"`
	Override *Override `json:"override,omitempty"`
	Release  *Release  `json:"release,omitempty"`
	Redrive  *Redrive  `json:"redrive,omitempty"`
	Seek     *Seek     `json:"seek,omitempty"`
	// PauseReason is the operator's reason for the pause. Reason does not have it while a release is under way.
	PauseReason string `json:"pause_reason,omitempty"`
	// Controls are the last few signals from operators, oldest first.
	Controls []Record `json:"controls,omitempty"`
	// UnheardAt is the last time that a lane timed out after it was asked to end. Its worker may still be forwarding.
	UnheardAt time.Time `json:"unheard_at,omitzero"`
	// LastOpening is the most recent opening that the scheduler had been waiting for.
	LastOpening *OpeningStart `json:"last_opening,omitempty"`

	// LastPacedRate is the mean rate to which backpressure or a budget held the last opening, or nil if neither did.
	LastPacedRate *float64 `json:"last_paced_rate,omitempty"`
	// LastReach is nil unless the lanes fell behind in the last opening that had messages.
	LastReach *Reach `json:"last_reach,omitempty"`

	// Config is set only if the request has WithConfig.
	Config *config.Scheduler `json:"config,omitempty"`
	// ConfigDigest changes whenever the answer to QueryConfig does.
	ConfigDigest string `json:"config_digest,omitempty"`
	// ConfigRefusals counts the configs that were refused. ConfigRefused reports whether the latest config was refused.
	ConfigRefusals int  `json:"config_refusals"`
	ConfigRefused  bool `json:"config_refused"`

	// Prepared reports that both ends have been reached, and that no message published from now on will be skipped.
	Prepared   bool `json:"prepared"`
	Generation int  `json:"generation"`
	// Drifted reports that a signal has changed the config since a file was last applied.
	Drifted bool `json:"drifted"`

	Counts    report.Counts `json:"counts"`
	LastError *report.Fault `json:"last_error,omitempty"`
	// Refused is the last signal that was not accepted. A good config clears it.
	Refused  *report.Fault `json:"refused,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
	Lanes    []LaneStatus  `json:"lanes"`
}

// LaneStatus is a running lane.
type LaneStatus struct {
	ActivityID string `json:"activity_id"`
	Window     string `json:"window"`
	Lane       int    `json:"lane"`
	// Ahead marks a lane that is waiting for its opening. Dismissed marks a lane that has been asked to end.
	Ahead     bool `json:"ahead,omitempty"`
	Dismissed bool `json:"dismissed,omitempty"`
	// Portion is the part of a quota or a release that the lane may use.
	Portion int64 `json:"budget,omitempty"`
	// Released is true if the portion comes from the status's Release, and not from a window's quota.
	Released bool `json:"released,omitempty"`
}

func (s *scheduler) status(now time.Time) Status {
	status := Status{
		Scheduler: s.name, State: StateClosed, Reason: "no window is enabled", Lanes: []LaneStatus{},
		Generation: s.Generation, Drifted: s.FileConfig != "" && s.FileConfig != s.Digest,
		Counts: s.Counts, LastError: s.LastError, Refused: s.Refused, Warnings: s.warnings,
		Override: s.Override, Release: s.Release, Redrive: s.Redrive, Seek: s.Seek, Controls: s.Records, UnheardAt: s.UnheardAt,
		LastOpening: s.latestOpening(now), LastPacedRate: s.LastPacedRate, LastReach: s.LastReach,
		ConfigDigest: s.Digest, ConfigRefusals: s.ConfigRefusals, ConfigRefused: s.ConfigRefusal != nil,
	}
	if s.config == nil {
		status.Reason = "there is no valid config"
		return status
	}
	status.Timezone = s.config.Timezone
	status.Prepared = s.prepared()
	for _, l := range s.lanes {
		if l.result != nil {
			status.Lanes = append(status.Lanes, LaneStatus{
				ActivityID: l.activityID, Window: l.name(), Lane: l.index,
				Ahead: now.Before(l.Opens), Dismissed: l.dismissed,
				Portion: l.portion, Released: l.release != nil && l.release == s.Release,
			})
		}
	}
	s.describePeriod(&status, now)
	if s.Paused {
		status.Pause = &s.Pause
		status.PauseReason = s.PauseReason
	}
	releasing := s.Release != nil && !s.Release.Ended
	switch {
	case s.stopped:
		status.State, status.Reason = StateStopped, s.stopReason
	case s.stopReason != "":
		status.State, status.Reason = StateStopping, s.stopReason
	case s.Paused && !releasing && !s.Pause.Until.IsZero():
		status.State, status.Reason = StatePaused, cmp.Or(s.PauseReason, "for a while")
	case s.Paused && !releasing:
		status.State, status.Reason = StatePaused, cmp.Or(s.PauseReason, "until it is resumed")
	}
	return status
}

// allDayLength is the length from which an opening is shown with no close. An all-day window's opening lasts that long,
// unless a day off ends it.
const allDayLength = 364 * 24 * time.Hour

// describePeriod fills in the status from the current send period, or else from the next.
func (s *scheduler) describePeriod(status *Status, now time.Time) {
	if len(s.openings) > 0 {
		status.Quota = s.accountOf(s.openings[0])
	}
	periods := s.sendPeriods(now)
	if len(periods) == 0 {
		periods = s.scheduled(now)
	}
	if len(periods) == 0 {
		switch {
		case !s.noWindows:
			status.Reason = "the next opening is not planned yet"
		case slices.ContainsFunc(s.config.Windows, func(w config.Window) bool { return w.Enable }):
			status.Reason = "its calendar has run out, so no window will open"
		}
		return
	}
	p := periods[0]
	status.Window, status.Opens, status.Limit = p.name(), p.Opens, p.limit
	if p.by != "" || p.whole.Closes.Sub(p.whole.Opens) < allDayLength {
		status.Closes = p.Closes
	}
	switch {
	case p.Contains(now) && p.by != "":
		status.State, status.Reason = StateOpen, fmt.Sprintf("an operator's %s is open", p.by)
	case p.Contains(now):
		status.State, status.Reason = StateOpen, fmt.Sprintf("window %s is open", p.Window)
	case status.Quota != nil && status.Quota.Left() == 0:
		status.Reason = fmt.Sprintf("window %s has used its max_messages", status.Quota.Window)
	default:
		status.Reason = fmt.Sprintf("waiting for window %s", p.Window)
	}
}
