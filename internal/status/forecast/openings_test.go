package forecast

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestWhatTheComingOpeningsCarry(t *testing.T) {
	at := func(hour int) time.Time { return time.Date(2027, 1, 4, hour, 0, 0, 0, time.UTC) }
	limit := limiter.Limit{Rate: 10, Burst: 10}
	night := config.Window{ID: "night", Start: 3600, End: 5 * 3600, Enable: true, Limiter: &config.Limiter{Limit: limit}}
	warming, counted := night, night
	warming.WarmUp, counted.MaxMessages = keys.Duration(time.Hour), 1000
	allDay := warming
	allDay.Start, allDay.End = 0, window.Day

	for want, c := range map[string]struct {
		window config.Window
		status workflows.Status
	}{
		"[night 01-05 127800 night 01-05 127800]": {window: warming},
		"[night 00-00 864000 night 00-00 864000]": {window: allDay},
		"[night 01-05 400 night 01-05 1000]": {counted, workflows.Status{
			Quota: &workflows.Account{Opening: window.Opening{Opens: at(1)}, Quota: workflows.Quota{Max: 1000, Used: 600}},
		}},
		"[night 03-05 72000 night 01-05 144000]": {night, workflows.Status{Pause: &workflows.Pause{Since: at(0), Until: at(3)}}},
		"[night 01-02 36000 release 03-04 5]": {night, workflows.Status{
			Pause:   &workflows.Pause{Since: at(2)},
			Release: &workflows.Release{Quota: workflows.Quota{Max: 5}, Limit: &limit, Since: at(3), Until: at(4)},
		}},
		"[override 00-01 3600 override 01-02 3600 night 02-05 108000 night 01-05 144000]": {night, workflows.Status{
			Override: &workflows.Override{Rate: 1, Open: true, Since: at(0), Until: at(2)},
		}},
	} {
		var got []string
		for o := range Openings(&config.Scheduler{Timezone: "UTC", Windows: []config.Window{c.window}}, c.status, at(0)) {
			if !o.Opens.Before(at(48)) {
				break
			}
			got = append(got, fmt.Sprintf("%s %s-%s %.0f", o.Window, o.Opens.Format("15"), o.Closes.Format("15"), o.Capacity(o.Opens, o.Closes)))
		}
		require.Equal(t, want, fmt.Sprint(got))
	}
}
