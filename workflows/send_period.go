package workflows

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// sendPeriod is a span of time in which a scheduler may send. Windows, overrides and releases are all turned into send
// periods, so lanes need to know nothing else. Its Window names the window whose limiter the lanes use.
type sendPeriod struct {
	window.Opening
	// whole is the window's opening that contains this period, or zero if there is none.
	whole window.Opening
	// by is the signal that created the period, or empty for a window's own opening.
	by    string
	limit *limiter.Limit
	// ignoresBackpressure is set by an override that says so.
	ignoresBackpressure bool
	// release is the release that created the period, or nil.
	release *Release
}

// sameAs reports whether two periods are equal from now on. Start times in the past are ignored, because a period that
// was computed earlier may include more of the past.
func (p sendPeriod) sameAs(other sendPeriod, now time.Time) bool {
	sameLimit := p.limit == other.limit || p.limit != nil && other.limit != nil && *p.limit == *other.limit
	return p.by == other.by && p.release == other.release && sameLimit && p.ignoresBackpressure == other.ignoresBackpressure &&
		p.Closes.Equal(other.Closes) && window.Later(p.Opens, now).Equal(window.Later(other.Opens, now))
}

// name returns what the status calls the period: the signal's name, or else the window's id.
func (p sendPeriod) name() string {
	if p.by != "" {
		return p.by
	}
	return p.Window
}

// title returns the period's name for use in a sentence.
func (p sendPeriod) title() string { return cmp.Or(p.by, "window "+p.Window) }

// scheduled lists the send periods of the windows and the override, as far as openings are planned. It leaves out
// periods that have closed or whose quota is used up.
func (s *scheduler) scheduled(now time.Time) []sendPeriod {
	var periods []sendPeriod
	for piece := range s.Override.Overlay().Cut(slices.Values(s.openings)) {
		w := s.config.WindowOrAny(piece.Window)
		p := sendPeriod{Opening: piece.Opening, whole: piece.Whole, limit: w.Limit()}
		p.Window = w.ID
		if piece.Overlaid {
			p.by = SignalOverride
			p.limit = new(w.LimitAt(s.Override.Rate))
			p.ignoresBackpressure = s.Override.IgnoreBackpressure
		}
		account := s.accountOf(p.whole)
		if now.Before(p.Closes) && (account == nil || account.Left() > 0) {
			periods = append(periods, p)
		}
	}
	return periods
}

// flowing reports whether a window or an override lets messages be sent now.
func (s *scheduler) flowing(now time.Time) bool {
	return !s.Paused && slices.ContainsFunc(s.scheduled(now), func(p sendPeriod) bool { return p.Contains(now) })
}

// sendPeriods lists, in order, the periods for which lanes should run. Unlike scheduled, it takes a pause and a release
// into account.
func (s *scheduler) sendPeriods(now time.Time) []sendPeriod {
	var periods []sendPeriod
	if !s.Paused {
		periods = s.scheduled(now)
	}
	r := s.Release
	if r == nil || r.Ended {
		return periods
	}
	released := sendPeriod{by: SignalRelease, release: r, limit: r.Limit}
	released.Opening = window.Opening{Window: s.nearestWindow().ID, Opens: r.Since, Closes: r.Until}
	if len(periods) > 0 {
		released.Closes = window.Earlier(released.Closes, periods[0].Opens)
	}
	return slices.Insert(periods, 0, released)
}

// nearestWindow returns the window that is open by the clock, or else the next to open.
func (s *scheduler) nearestWindow() *config.Window {
	if len(s.openings) == 0 {
		return s.config.WindowOrAny("")
	}
	return s.config.WindowOrAny(s.openings[0].Window)
}

// configFor returns the config for a period's lanes. It has only that period's window, with the changes that an
// override or a release makes.
func (s *scheduler) configFor(p sendPeriod) *config.Scheduler {
	narrowed := *s.config
	w := *s.config.WindowOrAny(p.Window)
	if p.by != "" {
		// An operator's override or release runs at its full rate at once.
		w.WarmUp = 0
		w.Spread = false
	}
	if p.ignoresBackpressure {
		narrowed.Backpressure = slices.Clone(narrowed.Backpressure)
		for i := range narrowed.Backpressure {
			narrowed.Backpressure[i].Observe = true
		}
	}
	if p.by != "" && p.limit != nil {
		var own config.Limiter
		if w.Limiter != nil {
			own = *w.Limiter
		} else {
			w.LimiterType = config.LimiterLocal
		}
		own.Limit = *p.limit
		w.Limiter = &own
	}
	if p.release != nil {
		narrowed.Lanes = 1
	}
	return narrowed.ForLanes(w)
}

// configWithoutWindows returns the config for the activities that forward nothing: Prepare, Redrive and Seek.
func (s *scheduler) configWithoutWindows() *config.Scheduler {
	narrowed := *s.config
	narrowed.Windows, narrowed.Calendars = nil, nil
	return &narrowed
}
