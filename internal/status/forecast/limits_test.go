package forecast

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestWhatOpeningsCarryUnderLimits(t *testing.T) {
	at := func(hour int) time.Time { return time.Date(2027, 1, 4, hour, 0, 0, 0, time.UTC) }
	limit := func(n int64, period time.Duration) config.Limit {
		return config.Limit{Name: "messages", Limit: n, Period: keys.Duration(period)}
	}
	night := config.Window{ID: "night", Start: 3600, End: 5 * 3600, Enable: true}
	allDay := config.Window{ID: "always", End: window.Day, Enable: true}
	daily, costly := limit(1000, 24*time.Hour), limit(1, time.Minute)
	costly.Cost = "body.n"
	usedUp := &report.Pace{Verdicts: []report.Verdict{{Name: daily.ID(), Value: new(1000.0), Until: at(15)}}}

	for want, c := range map[string]struct {
		window config.Window
		limits []config.Limit
		pace   *report.Pace
	}{
		"[01-05 72000 01-05 72000]":               {night, []config.Limit{limit(300, time.Minute), costly}, nil},
		"[01-05 1000 01-05 1000]":                 {night, []config.Limit{limit(300, time.Minute), daily}, nil},
		"[01-05 1000 01-05 500]":                  {night, []config.Limit{daily, limit(1500, 7*24*time.Hour)}, nil},
		"[01-03 7 03-05 7 01-03 7 03-05 7]":       {night, []config.Limit{limit(7, 2*time.Hour)}, nil},
		"[00-15 0 15-00 1000 00-15 0 15-00 1000]": {allDay, []config.Limit{daily}, usedUp},
	} {
		s := &config.Scheduler{Timezone: "UTC", Windows: []config.Window{c.window}, Limits: c.limits}
		var got []string
		for o := range NewLimits(s, c.pace, at(0)).Apply(Openings(s, workflows.Status{}, at(0))) {
			if !o.Opens.Before(at(48)) {
				break
			}
			got = append(got, fmt.Sprintf("%s-%s %.0f", o.Opens.Format("15"), o.Closes.Format("15"), o.Capacity(o.Opens, o.Closes)))
			assert.NotNil(t, o.LimitedBy)
		}
		assert.Equal(t, want, fmt.Sprint(got))
	}
}
