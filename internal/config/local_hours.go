package config

import (
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// LocalHours are the times of day at which a message may leave, in the zone that the message names.
type LocalHours struct {
	ZoneField string       `json:"zone_field"`
	Fallback  string       `json:"fallback"`
	Start     window.Clock `json:"start"`
	End       window.Clock `json:"end"`
	Overnight bool         `json:"overnight,omitempty"`
	Days      window.Days  `json:"days,omitempty"`
}

// In returns the hours in a zone, or nil if CheckZone refuses the name.
func (h *LocalHours) In(name string) *window.Schedule {
	zone, err := loadZone(name)
	if err != nil {
		return nil
	}
	return &window.Schedule{Zone: zone, Windows: []window.Window{{Start: h.Start, End: h.End, Days: h.Days}}}
}

// TakesTurns reports whether the buffer chooses which of its messages may leave next, by their keys or their zones.
func (s *Scheduler) TakesTurns() bool { return s.PerKey != nil || s.LocalHours != nil }

func (r *reader) localHoursKeys(h *LocalHours) keys.Set {
	return keys.Set{
		keys.Required(&h.ZoneField, "zone_field", FieldType, "body.zone", "Where a message has its IANA zone, such as `Europe/Berlin`."),
		keys.Required(&h.Fallback, "fallback", zoneType, "UTC", "The zone of a message that names none, or an unknown one."),
		keys.Required(&h.Start, "start", clock(window.ParseStart), `"09:00"`, "When the hours begin."),
		keys.Required(&h.End, "end", clock(window.ParseEnd), `"21:00"`, "When they end, as for a window."),
		keys.Optional(&h.Overnight, "overnight", keys.Bool, "Lets them cross midnight."),
		keys.Optional(&h.Days, "days", keys.Several("", readWeekdays), "Weekdays, such as `mon-sat`.").ByDefault("every day"),
		keys.Check(r.needsStore),
		keys.Check(func(b *keys.Block) { r.checkLocalHours(b, h) }),
	}
}

func (r *reader) checkLocalHours(b *keys.Block, h *LocalHours) {
	windows, err := r.s.Schedule()
	switch {
	case b.HasErrors() || err != nil:
	case b.Get("days").Given() && b.Get("days").Absent():
		b.Get("days").Fail(emptyDays)
	case h.End <= h.Start && !h.Overnight:
		b.Get("end").Fail(needsOvernight, h.Start)
	case len(windows.Windows) > 0 && !windows.Meets(*h.In(h.Fallback), time.Now()):
		b.Get("start").Warn(fmt.Sprintf("no window is ever open from %s to %s in %s, so messages for that zone would wait for ever: widen a window",
			h.Start, h.End, h.Fallback))
	}
}
