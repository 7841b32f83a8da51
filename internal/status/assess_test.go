package status

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestWhatAnOperatorIsTold(t *testing.T) {
	now := time.Date(2027, 3, 1, 14, 0, 0, 0, time.UTC) // 22:00 on a Monday in Shanghai
	type situation struct {
		window  config.Window
		status  Scheduler
		waiting backlog.Cohort
		inflow  backlog.Inflow
		budget  *config.Budget
	}
	const kept = "the broker keeps a message for 72h, and may delete up to "
	for name, c := range map[string]struct {
		change         func(*situation)
		forecast, risk string
	}{
		"tonight": {func(*situation) {}, "clears by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h), in window night", ""},
		"empty":   {func(s *situation) { s.waiting.Messages = 0 }, "nothing waits", ""},
		"inflow": {
			func(s *situation) { s.inflow = backlog.Inflow{Hour: 40, Day: 20} },
			"those that wait now have left by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h); " +
				"if messages keep coming as they have, it clears by Tue 2027-03-02 02:00:00 UTC+08:00 (in 4h), in window night", "",
		},
		"another night": {
			func(s *situation) { s.waiting.Messages, s.inflow = 2_160_000, backlog.Inflow{Hour: 4, Day: 4} },
			"those that wait now have left by Tue 2027-03-02 06:00:00 UTC+08:00 (in 8h); " +
				"if messages keep coming as they have, it clears by Wed 2027-03-03 01:05:00 UTC+08:00 (in 27h5m), in window night", "",
		},
		"too much inflow": {
			func(s *situation) { s.inflow = backlog.Inflow{Hour: 400, Day: 50} },
			"those that wait now have left by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h); if messages keep coming as they have, " +
				"it does not clear within 30 days: the windows carry 2160000 messages a day, and 4320000 a day come in", "",
		},
		"a fault": {
			func(s *situation) {
				s.status.Lanes = []Lane{{Reading: &report.Reading{State: report.Stuck}}}
			},
			"depends on when the fault is mended", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"a failed check of the next window": {
			func(s *situation) { s.status.NextWindowError = &report.Fault{Message: "Redis refuses"} },
			"depends on when the fault is mended", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"a missing topic before the first opening": {
			func(s *situation) { s.status.LastError = &report.Fault{Message: "no topic"} },
			"depends on when the fault is mended", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"a target that asks for a pause": {
			func(s *situation) {
				s.status.Lanes = []Lane{{Reading: &report.Reading{State: report.Throttled}}}
			},
			"depends on when the target stops throttling", "",
		},
		"no limit": {
			func(s *situation) { s.window.Limiter = nil },
			"clears as fast as the lanes go from Tue 2027-03-02 00:00:00 UTC+08:00 (in 2h), as window night has no limit", "",
		},
		"slow lanes": {
			func(s *situation) { s.status.CappedByLanes, s.status.Rate = true, 50 },
			"clears by Tue 2027-03-02 02:00:00 UTC+08:00 (in 4h), in window night", "",
		},
		"max_in_flight": {
			func(s *situation) { s.status.CappedByMaxInFlight, s.status.Rate = true, 50 },
			"clears by Tue 2027-03-02 02:00:00 UTC+08:00 (in 4h), in window night", "",
		},
		"a target that throttles": {
			func(s *situation) { s.status.SlowedRate = 50 },
			"clears by Tue 2027-03-02 02:00:00 UTC+08:00 (in 4h), in window night", "",
		},
		"spread": {
			func(s *situation) { s.window.Spread = true },
			"clears by Tue 2027-03-02 05:42:00 UTC+08:00 (in 7h42m), in window night", "",
		},
		"spread, with more than one night carries": {
			func(s *situation) { s.window.Spread, s.waiting.Messages = true, 3_000_000 },
			"clears by Wed 2027-03-03 05:42:00 UTC+08:00 (in 31h42m), in window night", "",
		},
		"a closed member of a budget": {
			func(s *situation) {
				s.budget = &config.Budget{BudgetSettings: config.BudgetSettings{Limit: limiter.Limit{Rate: 50}}}
			},
			"clears by Tue 2027-03-02 02:00:00 UTC+08:00 (in 4h), in window night; later if other members use the budget", "",
		},
		"a budget that was short last night": {
			func(s *situation) {
				s.budget = &config.Budget{BudgetSettings: config.BudgetSettings{Limit: limiter.Limit{Rate: 50}}}
				s.status.LastPacedRate = new(5.0)
			},
			"clears by Fri 2027-03-05 02:00:00 UTC+08:00 (in 76h), in window night; that is if it is held to 5 msg/s, as in the last opening",
			kept + "36000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"no first reading yet": {
			func(s *situation) {
				s.status.Pace = &report.Pace{Verdicts: []report.Verdict{{Kind: report.KindLag, Rate: new(0.0)}}}
			},
			"clears by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h), in window night", "",
		},
		"a slow consumer": {
			func(s *situation) {
				s.status.Pace = &report.Pace{Verdicts: []report.Verdict{{Kind: report.KindLag, Rate: new(5.0)}}}
			},
			"clears by Fri 2027-03-05 02:00:00 UTC+08:00 (in 76h), in window night; that is if backpressure keeps it at 5 msg/s",
			kept + "36000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"an entry that is only observed": {
			func(s *situation) {
				s.status.Pace = &report.Pace{Verdicts: []report.Verdict{{Kind: report.KindLag, Rate: new(5.0), Observed: true}}}
			},
			"clears by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h), in window night", "",
		},
		"a failing health check": {
			func(s *situation) {
				s.status.Pace = &report.Pace{Verdicts: []report.Verdict{{Kind: report.KindHealth, Rate: new(0.0), Held: true, Reason: "the health check answers 503"}}}
			},
			"does not clear while the health check answers 503", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"too old": {
			func(s *situation) { s.waiting.Since = now.Add(-69*time.Hour - 30*time.Minute) },
			"clears by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h), in window night",
			kept + "180000 of these before their turn, from Tue 2027-03-02 00:30:00 UTC+08:00 (in 2h30m)",
		},
		"past the retention": {
			func(s *situation) { s.waiting.Since = now.Add(-80 * time.Hour) },
			"clears by Tue 2027-03-02 01:00:00 UTC+08:00 (in 3h), in window night", kept + "360000 of these before their turn, at any time now",
		},
		"paused": {
			func(s *situation) {
				s.status.State, s.status.Pause = workflows.StatePaused, &workflows.Pause{Since: now}
			},
			"does not clear while the scheduler is paused", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"paused for a while": {
			func(s *situation) { s.status.Pause = &workflows.Pause{Since: now, Until: now.Add(4 * time.Hour)} },
			"clears by Tue 2027-03-02 03:00:00 UTC+08:00 (in 5h), in window night", "",
		},
		"stopped": {
			func(s *situation) { s.status.State = workflows.StateStopped },
			"does not clear while the scheduler is stopped", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
		"no window": {
			func(s *situation) { s.window.Enable = false },
			"does not clear: no window opens within 30 days", kept + "360000 of these before their turn, from Thu 2027-03-04 12:00:00 UTC+08:00 (in 62h)",
		},
	} {
		s := situation{
			window:  config.Window{ID: "night", End: 6 * 3600, Enable: true, Limiter: &config.Limiter{Limit: limiter.Limit{Rate: 100, Burst: 100}}},
			waiting: backlog.Cohort{Since: now.Add(-10 * time.Hour), Messages: 360_000},
		}
		c.change(&s)
		known := Assess(&config.Scheduler{Timezone: "Asia/Shanghai", Budget: s.budget, Windows: []config.Window{s.window}}, s.status,
			backlog.Measurement{Cohorts: []backlog.Cohort{s.waiting}, Inflow: s.inflow, Retention: 72 * time.Hour}, now)
		require.Equal(t, c.forecast, known.Forecast, name)
		require.Equal(t, c.risk, known.Risk, name)
		// The page and the metrics show the times, so there must be none where the sentence has none.
		require.Equal(t, strings.Contains(c.forecast, "clears by"), !known.ClearsAt.IsZero(), name)
		require.Equal(t, strings.Contains(c.forecast, " by "), !known.DrainsAt.IsZero(), name)
	}
}

func TestDeferredMessagesCountAsWaiting(t *testing.T) {
	now := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	c := &config.Scheduler{Timezone: "UTC", Windows: []config.Window{
		{ID: "noon", Start: 13 * 3600, End: 14 * 3600, Enable: true, Limiter: &config.Limiter{Limit: limiter.Limit{Rate: 10, Burst: 1}}},
	}}
	const depends = "depends on when the deferred messages come back"

	b := Assess(c, Scheduler{}, backlog.Measurement{Deferred: 18_000}, now)
	require.EqualValues(t, 18_000, b.Messages)
	require.Equal(t, depends, b.Forecast)

	b = Assess(c, Scheduler{}, backlog.Measurement{Deferred: 18_000, Cohorts: []backlog.Cohort{{Messages: 600}}}, now)
	require.EqualValues(t, 18_600, b.Messages)
	require.Equal(t, depends+"; the others have left by Mon 2027-03-01 13:01:00 UTC+00:00 (in 1h1m)", b.Forecast)
	require.Zero(t, b.ClearsAt)

	var hiding Scheduler
	hiding.Counts.DeferredUntil = now.Add(time.Hour)
	b = Assess(c, hiding, backlog.Measurement{OmitsDelivered: true}, now)
	require.Equal(t, hiding.Counts.DeferredUntil, b.HiddenUntil)
	require.Equal(t, depends, b.Forecast)
	require.Equal(t, "nothing waits", Assess(c, hiding, backlog.Measurement{OmitsDelivered: true}, now.Add(time.Hour)).Forecast)
}
