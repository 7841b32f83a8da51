package workflows

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// State is a scheduler's condition in one word.
type State string

// The states that a running workflow reports.
const (
	StateOpen     State = "open"
	StateClosed   State = "closed"
	StatePaused   State = "paused"
	StateStopping State = "stopping"
)

// Status is the answer to QueryStatus. A workflow cannot see heartbeats, so it lacks what running
// lanes have done; package starter adds that.
type Status struct {
	Scheduler string `json:"scheduler"`
	State     State  `json:"state"`
	Reason    string `json:"reason"`
	Timezone  string `json:"timezone,omitempty"`

	// Window is the one that is open, or else the next. An all-day window has no Closes.
	Window string    `json:"window,omitempty"`
	Opens  time.Time `json:"opens,omitzero"`
	Closes time.Time `json:"closes,omitzero"`
	// Limit is the window's, and nil if it has none.
	Limit *limiter.Limit `json:"limit,omitempty"`

	// Prepared tells that both ends have been reached, and that nothing published from now on is skipped.
	Prepared   bool `json:"prepared"`
	Generation int  `json:"generation"`
	// Drifted tells that a signal has changed the config since a file was last applied.
	Drifted bool `json:"drifted"`

	Counts    forward.Counts `json:"counts"`
	LastError *forward.Fault `json:"last_error,omitempty"`
	// Refused is the last signal that was not accepted. A good config clears it.
	Refused  *forward.Fault `json:"refused,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Lanes    []LaneStatus   `json:"lanes"`
}

// LaneStatus is a running lane. The workflow knows only its first three fields.
type LaneStatus struct {
	ActivityID string `json:"activity_id"`
	Window     string `json:"window"`
	Lane       int    `json:"lane"`

	Worker        string    `json:"worker,omitempty"`
	LastHeartbeat time.Time `json:"last_heartbeat,omitzero"`
	*forward.Reading
}

func (s *scheduler) status(now time.Time) Status {
	status := Status{
		Scheduler: s.name, State: StateClosed, Reason: "no window is enabled", Lanes: []LaneStatus{},
		Generation: s.Generation, Drifted: s.FileConfig != "" && s.FileConfig != s.Digest,
		Counts: s.Counts, LastError: s.LastError, Refused: s.Refused, Warnings: s.warnings,
	}
	if s.config == nil {
		status.Reason = "there is no valid config"
		return status
	}
	status.Timezone, status.Prepared = s.config.Timezone, s.prepared()
	for _, l := range s.lanes {
		if l.result != nil {
			status.Lanes = append(status.Lanes, LaneStatus{ActivityID: l.activityID, Window: l.opening.Window, Lane: l.index})
		}
	}
	if len(s.openings) > 0 {
		s.describeWindow(&status, now)
	} else if !s.noWindows {
		status.Reason = "the next opening is not planned yet"
	}
	switch {
	case s.stopReason != "":
		status.State, status.Reason = StateStopping, s.stopReason
	case s.Paused:
		status.State, status.Reason = StatePaused, cmp.Or(s.PauseReason, "until it is resumed")
	}
	return status
}

func (s *scheduler) describeWindow(status *Status, now time.Time) {
	o := s.openings[0]
	w := s.config.Window(o.Window)
	status.Window, status.Opens, status.Closes = o.Window, o.Opens, o.Closes
	status.Limit = w.Limit()
	status.Reason = fmt.Sprintf("waiting for window %s", o.Window)
	if o.Contains(now) {
		status.State, status.Reason = StateOpen, fmt.Sprintf("window %s is open", o.Window)
	}
	if w.Daily().AllDay() {
		status.Closes = time.Time{}
	}
}
