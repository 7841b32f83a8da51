package workflows

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// pass is leave to send for a while. A window, an override and a release each come down to passes, and
// lanes know nothing else. Its Window is the one whose limiter it uses.
type pass struct {
	window.Opening
	// whole is the window's opening that it is part of, and zero if there is none.
	whole window.Opening
	// by is the signal that made it, or empty for a window's own.
	by    string
	limit *limiter.Limit
	// release is the one that made it, if one did.
	release *Release
}

// sameAs leaves out what has passed by now, since an earlier look may have seen more of that.
func (p pass) sameAs(other pass, now time.Time) bool {
	sameLimit := p.limit == other.limit || p.limit != nil && other.limit != nil && *p.limit == *other.limit
	return p.by == other.by && p.release == other.release && sameLimit && p.Closes.Equal(other.Closes) &&
		window.Later(p.Opens, now).Equal(window.Later(other.Opens, now))
}

// name is what an operator calls it.
func (p pass) name() string {
	if p.by != "" {
		return p.by
	}
	return p.Window
}

// title is its name within a sentence.
func (p pass) title() string { return cmp.Or(p.by, "window "+p.Window) }

// scheduled lists the passes that the windows and the override give, as far as they are planned, less
// those whose quota is used.
func (s *scheduler) scheduled(now time.Time) []pass {
	var passes []pass
	for piece := range s.Override.Overlay().Cut(slices.Values(s.openings)) {
		w := s.config.WindowOrAny(piece.Window)
		p := pass{Opening: piece.Opening, whole: piece.Whole, limit: w.Limit()}
		if p.Window = w.ID; piece.Overlaid {
			p.by, p.limit = SignalOverride, new(w.LimitAt(s.Override.Rate))
		}
		if account := s.accountOf(p.whole); now.Before(p.Closes) && (account == nil || account.Left() > 0) {
			passes = append(passes, p)
		}
	}
	return passes
}

// flowing reports whether a window or an override lets messages go.
func (s *scheduler) flowing(now time.Time) bool {
	return !s.Paused && slices.ContainsFunc(s.scheduled(now), func(p pass) bool { return p.Contains(now) })
}

// passes lists, in order, those that lanes should run.
func (s *scheduler) passes(now time.Time) []pass {
	var passes []pass
	if !s.Paused {
		passes = s.scheduled(now)
	}
	r := s.Release
	if r == nil || r.Ended {
		return passes
	}
	released := pass{by: SignalRelease, release: r, limit: r.Limit}
	released.Opening = window.Opening{Window: s.nearestWindow().ID, Opens: r.Since, Closes: r.Until}
	if len(passes) > 0 {
		released.Closes = window.Earlier(released.Closes, passes[0].Opens)
	}
	return slices.Insert(passes, 0, released)
}

// nearestWindow is the one that is open by the clock, or else the next.
func (s *scheduler) nearestWindow() *config.Window {
	if len(s.openings) == 0 {
		return s.config.WindowOrAny("")
	}
	return s.config.WindowOrAny(s.openings[0].Window)
}

// configFor narrows the config to one window, as the pass has it.
func (s *scheduler) configFor(p pass) *config.Scheduler {
	narrowed, w := *s.config, *s.config.WindowOrAny(p.Window)
	if p.by != "" {
		w.WarmUp = 0 // An operator who names a rate means that rate.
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
	narrowed.Windows = []config.Window{w}
	return &narrowed
}
