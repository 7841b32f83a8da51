package config

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

const (
	maxWindows     = 1440
	needsOvernight = `must be after the start, %s: write "24:00" for midnight, or add overnight: true to cross it`
)

// Window is a time of day during which messages may be sent, with its limits.
type Window struct {
	ID          string        `json:"id"`
	Start       window.Clock  `json:"start"`
	End         window.Clock  `json:"end"`
	Overnight   bool          `json:"overnight,omitempty"`
	Days        window.Days   `json:"days,omitempty"`
	ExceptDates []window.Date `json:"except_dates,omitempty"`
	AlsoDates   []window.Date `json:"also_dates,omitempty"`
	DaysOfMonth []int         `json:"days_of_month,omitempty"`
	// Calendar names one of the scheduler's Calendars, and CalendarDays chooses days by it.
	Calendar     string         `json:"calendar,omitempty"`
	CalendarDays window.DayKind `json:"calendar_days,omitempty"`
	MaxMessages  int64          `json:"max_messages,omitempty"`
	WarmUp       keys.Duration  `json:"warm_up,omitempty"`
	Spread       bool           `json:"spread,omitempty"`
	LimiterType  string         `json:"rate_limiter_type"`
	// Limiter is nil for an unlimited window.
	Limiter *Limiter `json:"rate_limiter_config,omitempty"`
	Enable  bool     `json:"enable"`
}

// windowsReader has what a window needs to know of those before it.
type windowsReader struct {
	*reader
	ids       map[string]bool
	enabled   []window.Window
	hasBudget bool
}

func (r *reader) windowsKeys() keys.Set {
	windows := &windowsReader{reader: r, ids: make(map[string]bool)}
	return keys.Set{
		keys.Check(func(top *keys.Block) { windows.hasBudget = !top.Get("budget").Absent() }),
		keys.Optional(&r.s.Windows, "time_windows", keys.List(maxWindows, keys.BlockOf(windows.keys)), "When messages are released, and how fast."),
		keys.Check(func(top *keys.Block) {
			if !top.HasErrors() && len(windows.enabled) == 0 {
				top.Get("time_windows").Warn("has no enabled window, so nothing will be forwarded")
			}
			r.warnOfCalendarEnds(top.Get("time_windows"))
		}),
	}
}

func (r *windowsReader) keys(w *Window) keys.Set {
	var errorsBeforeTimes int
	timesValid := func(b *keys.Block) bool { return b.Report().Errors() == errorsBeforeTimes }
	return slices.Concat(keys.Set{
		keys.Required(&w.ID, "id", keys.One("", readWindowID), strconv.Itoa(len(r.ids)+1), "A name or a number, unique in this file."),
		keys.ByHand("enable", keys.Bool.Or(true), "`false` leaves the window out."),
		keys.Check(func(b *keys.Block) {
			// An empty value is refused, since a template that has left it out may have meant false.
			w.Enable = !b.Get("enable").Given() || keys.Bool.Read(b.Require("enable", "true"))
			if r.ids[w.ID] && w.ID != "" {
				b.Get("id").Fail("another window has this id: give each its own")
			}
			r.ids[w.ID] = true
			errorsBeforeTimes = b.Report().Errors()
		}),
		keys.Required(&w.Start, "start", clock(window.ParseStart), `"01:00"`, "When it opens."),
		keys.Required(&w.End, "end", clock(window.ParseEnd), `"06:00"`, "When it closes, up to `24:00`. An end written `HH:59` includes that minute."),
		keys.Optional(&w.Overnight, "overnight", keys.Bool, "Lets it cross midnight. It belongs to the day on which it opens."),
		keys.Check(func(b *keys.Block) {
			if timesValid(b) && w.End <= w.Start && !w.Overnight {
				b.Get("end").Fail(needsOvernight, w.Start)
			}
		}),
	}, r.dayKeys(w), keys.Set{
		keys.Check(func(b *keys.Block) {
			if timesValid(b) && w.Enable {
				r.refuseOverlap(b, w)
			}
		}),
	}, r.rateKeys(w), keys.Set{
		keys.Optional(&w.MaxMessages, "max_messages", keys.Integer[int64](1, MaxMessages), "A quota for each opening, over all lanes.").IfEmpty("the window has no quota"),
		keys.Optional(&w.Spread, "spread", keys.Bool, "Sends what waits, or the quota, evenly over the opening.").IfEmpty("nothing is spread"),
		keys.Optional(&w.WarmUp, "warm_up", keys.Length(0, 24*time.Hour), "How long the rate takes to climb from a tenth to full.").
			IfEmpty("the window opens at its full rate"),
		keys.Check(w.checkWarmUp),
	})
}

func (r *windowsReader) refuseOverlap(b *keys.Block, w *Window) {
	daily := r.s.Daily(w)
	if i := slices.IndexFunc(r.enabled, daily.Overlaps); i >= 0 {
		other := r.enabled[i]
		b.Get("start").Fail("%s–%s overlaps window %q, %s–%s: move or disable one of them, or give them other days "+
			"(an end written HH:59 includes that minute, an overnight window runs into the next day, "+
			"and a calendar can make a weekend day a working day)",
			w.Start, w.End, other.ID, other.Start, other.End)
	}
	r.enabled = append(r.enabled, daily)
}

func (w *Window) checkWarmUp(b *keys.Block) {
	switch {
	case w.WarmUp == 0:
	case b.Get("rate_limiter_config").Absent() && b.Get("rate").Absent():
		b.Get("warm_up").Fail("needs a rate to climb to: add rate: 100")
	case time.Duration(w.WarmUp) > (window.Window{Start: w.Start, End: w.End}).Length():
		b.Get("warm_up").Warn("is longer than the window, which will never reach its rate")
	}
}

// readWindowID normalises a number, so that 01 and "1" are the same id and have the same Redis key.
func readWindowID(v keys.Value) string {
	id := v.Identifier()
	if n, err := strconv.Atoi(id); err == nil {
		return strconv.Itoa(n)
	}
	if len(id) > maxNameBytes {
		v.Fail("write an id of at most %d bytes", maxNameBytes)
	}
	return id
}

func clock(parse func(string) (window.Clock, error)) keys.Type[window.Clock] {
	return keys.One("`HH:MM[:SS]`", func(v keys.Value) window.Clock {
		c, err := parse(v.OneLine())
		switch {
		case err == nil:
		case v.Node().Tag == "!!int":
			// The number is not converted back to a time, because the user may have meant 1320 as 13:20.
			v.Fail(`is a number, which is what YAML 1.1 tools such as Ansible make of an unquoted time (22:00 becomes 1320): ` +
				`write it in quotes, such as "22:00", where it is first written`)
		default:
			v.Fail("%v", err)
		}
		return c
	})
}

// Window returns the window with that id, or nil.
func (s *Scheduler) Window(id string) *Window {
	for i := range s.Windows {
		if s.Windows[i].ID == id {
			return &s.Windows[i]
		}
	}
	return nil
}

// WindowOrAny returns the window whose limiter an override or a release uses. That is the window with the id, or else
// the first window. If the scheduler has no windows, it is a placeholder with no limit.
func (s *Scheduler) WindowOrAny(id string) *Window {
	if w := s.Window(id); w != nil {
		return w
	}
	if len(s.Windows) > 0 {
		return &s.Windows[0]
	}
	return &Window{ID: "operator", LimiterType: LimiterLocal}
}

// Schedule returns the enabled windows in their zone.
func (s *Scheduler) Schedule() (window.Schedule, error) {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil {
		return window.Schedule{}, fmt.Errorf("scheduler %q: %w", s.Name, err)
	}
	schedule := window.Schedule{Zone: zone}
	for _, w := range s.Windows {
		if w.Enable {
			schedule.Windows = append(schedule.Windows, s.Daily(&w))
		}
	}
	return schedule, nil
}

// Daily returns the times and the days of one of the scheduler's windows.
func (s *Scheduler) Daily(w *Window) window.Window {
	return window.Window{
		ID: w.ID, Start: w.Start, End: w.End, Days: w.Days, DaysOfMonth: w.DaysOfMonth,
		Calendar: s.Calendars[w.Calendar], DayKind: w.CalendarDays, Also: w.AlsoDates, Except: w.ExceptDates,
	}
}
