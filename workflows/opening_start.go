package workflows

import (
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// OpeningStart records when forwarding began in an opening that the scheduler had been waiting for. An opening that is
// already under way at an apply or a resume has no OpeningStart, since it cannot be late.
type OpeningStart struct {
	window.Opening
	// BeganAt is when the opening's first lane was connected and free to send. The workflow learns that only when such
	// a lane ends, so it is zero until then. Package status fills it in from the heartbeats of running lanes.
	BeganAt time.Time `json:"began_at,omitzero"`
	// NoticedAt is when the workflow first ran after the opening. After an outage that can be days later.
	NoticedAt time.Time `json:"noticed_at,omitzero"`
	// Uncertain reports that a lane was ready before the opening and then stopped heartbeating. If only Temporal was
	// down, that lane forwarded on time.
	Uncertain bool `json:"uncertain,omitempty"`
}

// NoteBegan records when a lane began, and keeps the earliest such time. It ignores the zero time, and any other time
// outside the opening.
func (s *OpeningStart) NoteBegan(at time.Time) {
	if s != nil && s.Contains(at) && (s.BeganAt.IsZero() || at.Before(s.BeganAt)) {
		s.BeganAt = at
	}
}

// noteLane records what is known of a lane that has ended or was lost.
func (s *OpeningStart) noteLane(l *lane, progress activities.Progress, lost bool, now time.Time) {
	s.NoteBegan(progress.Began(l.Opens))
	if s != nil && lost && progress.State == report.Waiting && s.Contains(l.Opens) && now.After(l.Opens) {
		s.Uncertain = true
	}
}

// latestOpening returns the most recent opening that the scheduler had been waiting for, or nil.
func (s *scheduler) latestOpening(now time.Time) *OpeningStart {
	next := s.nextOpening
	if next == nil || now.Before(next.Opens) {
		return s.LastOpening
	}
	// A pause or a stop may have been sent before the opening, and have waited for a worker. The opening then does not
	// count, unless its lanes had already started.
	halted := s.Paused || s.stopReason != ""
	if halted && !s.opensWithoutTimer(next.Opens) {
		return s.LastOpening
	}
	return next
}

// noteOpening keeps LastOpening up to date. It checks the opening that was next when the workflow last went to sleep.
// So it also notices an opening that came and went while the workers or Temporal were down.
func (s *scheduler) noteOpening(now time.Time) {
	last := s.latestOpening(now)
	if last != s.LastOpening {
		last.NoticedAt = now
		s.LastOpening = last
	}
	if last != nil && last.BeganAt.IsZero() && now.Before(last.Closes) {
		wanted := slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Opens.Before(last.Closes) })
		if !wanted && !s.continuingAsNew { // A pause, a stop or a new config has cancelled the opening.
			s.LastOpening = nil
		}
	}

	s.nextOpening = nil
	for _, p := range s.sendPeriods(now) {
		if p.by == "" && p.Opens.After(now) {
			s.nextOpening = &OpeningStart{Opening: p.Opening}
			break
		}
	}
}
