package forecast

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

func TestAForecastWaitsForTheSlowestKeyAndTheLastZone(t *testing.T) {
	t.Parallel()
	now := time.Date(2027, time.January, 4, 12, 0, 0, 0, time.UTC)
	byDay := &config.LocalHours{Fallback: "UTC", Start: 9 * 3600, End: 21 * 3600}
	key := func(messages int64, rate float64) backlog.KeyLoad {
		return backlog.KeyLoad{Messages: messages, Rate: rate, Weight: 1}
	}
	for name, c := range map[string]struct {
		keys  backlog.Keys
		hours *config.LocalHours
		open  time.Duration
		want  time.Duration
	}{
		"no key is at its rate": {keys: backlog.Keys{Largest: slices.Repeat([]backlog.KeyLoad{key(300, 10)}, 20)}, want: time.Minute},
		"one key is throughout": {keys: backlog.Keys{Largest: []backlog.KeyLoad{key(3000, 10), key(3000, 0)}}, want: 5 * time.Minute},
		// It has a half of 100 a second for 40 seconds, and then 80 a second.
		"one key is once it is alone": {keys: backlog.Keys{Largest: []backlog.KeyLoad{key(4000, 80), key(2000, 0)}}, want: 65 * time.Second},
		"a zone is asleep":            {keys: backlog.Keys{Zones: map[string]int64{"Asia/Tokyo": 1000, "UTC": 5000}}, hours: byDay, want: 12*time.Hour + 10*time.Second},
		"a zone is never met":         {keys: backlog.Keys{Zones: map[string]int64{"Asia/Tokyo": 1000}}, hours: byDay, open: 6 * time.Hour},
	} {
		always := Opening{Opening: window.Opening{Opens: now, Closes: now.Add(Horizon)}, Limit: &limiter.Limit{Rate: 100}}
		if c.open > 0 {
			always.Closes = now.Add(c.open)
		}
		openings := slices.Values([]Opening{always})
		r := backlog.Measurement{Cohorts: []backlog.Cohort{{Since: now, Messages: 6000}}, Keys: &c.keys}
		f := Predict(r, Expiry{}, openings, now)
		require.Equal(t, c.want != time.Minute, f.AllowForKeys(r, c.hours, openings, now), name)
		if c.want == 0 {
			require.Zero(t, f.ClearsAt, name)
		} else {
			require.WithinDuration(t, now.Add(c.want), f.ClearsAt, time.Second, name)
		}
	}
}
