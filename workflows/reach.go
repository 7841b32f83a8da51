package workflows

import (
	"time"

	"github.com/bufferbridge/bufferbridge/activities"
)

// Reach is how fast an opening went while more messages waited than its lanes could send.
type Reach struct {
	Window string    `json:"window"`
	Closes time.Time `json:"closes"`
	// Rate is over all lanes. Limit is the rate that the window allowed, or 0 if it had none.
	Rate  float64 `json:"rate"`
	Limit float64 `json:"limit,omitempty"`
	// Left is how many messages waited at the end, as far as that is known.
	Left int64 `json:"left,omitempty"`
}

// Share returns how much of its limit the opening reached, and 0 if it had none.
func (r Reach) Share() float64 {
	if r.Limit == 0 {
		return 0
	}
	return r.Rate / r.Limit
}

// noteRates takes a lane that has run until its window closed. The forecast goes by its rates until the next opening. A
// lane that had nothing to send says nothing of them.
func (s *scheduler) noteRates(l *lane, p activities.Progress) {
	if p.PacedRate != nil || p.Counts.Forwarded > 0 {
		s.LastPacedRate = p.PacedRate
	}
	isEarlier := s.LastReach != nil && !s.LastReach.Closes.Equal(l.Closes)
	if isEarlier && (p.ReachedRate != nil || p.Counts.Forwarded > 0) {
		s.LastReach = nil
	}
	if p.ReachedRate == nil {
		return
	}
	if s.LastReach == nil {
		s.LastReach = &Reach{Window: l.Window, Closes: l.Closes}
	}
	s.LastReach.Rate += *p.ReachedRate
	if l.limit != nil {
		s.LastReach.Limit = l.limit.Rate
	}
	if n := len(p.Tallies); n > 0 && p.Tallies[n-1].BacklogLeft != nil {
		s.LastReach.Left = *p.Tallies[n-1].BacklogLeft
	}
}
