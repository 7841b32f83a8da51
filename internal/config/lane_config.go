package config

import "encoding/json"

// maxLaneBytes limits the config's size, summed over all lanes. Each lane's input has a copy, and Temporal terminates a
// workflow that sends it 4 MiB in one step.
const maxLaneBytes = 3 << 20

// ForLanes returns what the lanes of one window need of the config. They are told their opening, so they get the window's
// times of day, and nothing that chooses its days: no calendar and no dates.
func (s *Scheduler) ForLanes(w Window) *Scheduler {
	w.Days, w.DaysOfMonth = 0, nil
	w.ExceptDates, w.AlsoDates = nil, nil
	w.Calendar, w.CalendarDays = "", ""
	narrowed := *s
	narrowed.Calendars = nil
	narrowed.Windows = []Window{w}
	return &narrowed
}

// checkLaneBytes refuses a config whose lanes Temporal could not start.
func checkLaneBytes(top *Block, s *Scheduler) {
	for _, w := range s.Windows {
		encoded, _ := json.Marshal(s.ForLanes(w)) // This cannot fail, because every field was read from text.
		if len(encoded)*s.Lanes > maxLaneBytes {
			top.Fail("gives each of %d lanes %d bytes of scripts, rules and settings, and the limit for all is %d: use fewer lanes, or shorten those",
				s.Lanes, len(encoded), maxLaneBytes)
			return
		}
	}
}
