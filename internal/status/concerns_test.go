package status

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

func TestACalendarThatHoldsItsWindowsClosedIsTrouble(t *testing.T) {
	newYear := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	s := Scheduler{Calendars: []config.CalendarEnd{
		{RunsOut: newYear.AddDate(-1, 0, 0), Warning: "a"}, {RunsOut: newYear, Holds: true, Warning: "b"},
	}}
	require.Equal(t, []Concern{calendarRunsOut.repeating("a. b")}, concernsOf(s, newYear.Add(-time.Second)))
	require.Equal(t, Trouble, s.Completed(newYear).Level())
}

func TestAnUnreadableExpiryIsAConcern(t *testing.T) {
	at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		counts   report.Counts
		concerns int
	}{
		"unreadable last night": {report.Counts{Forwarded: 900, ExpiryUnreadable: 1, ExpiryUnreadableAt: at.Add(-8 * time.Hour)}, 1},
		"unreadable long ago":   {report.Counts{Forwarded: 50, ExpiryUnreadable: 50, ExpiryUnreadableAt: at.Add(-25 * time.Hour)}, 0},
		"missing from all":      {report.Counts{Forwarded: 50, ExpiryUnreadable: 50}, 1},
		"missing from some":     {report.Counts{Forwarded: 50, ExpiryUnreadable: 40}, 0},
	} {
		var s Scheduler
		s.Counts = c.counts
		require.Len(t, concernsOf(s, at), c.concerns, name)
	}
}

func TestDeadLettersAreAtRiskBeforeTheyAreLost(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	concerns := func(age, retention time.Duration, lost int64) []Concern {
		var s Scheduler
		s.Counts.DeadLettered = 12
		dead := &backlog.DeadLetters{Waiting: 12 - lost, Lost: lost, Oldest: now.Add(-age), Retention: retention}
		s.Backlog.Known = Assess(&config.Scheduler{Timezone: "UTC"}, s, backlog.Measurement{DeadLetters: dead}, now)
		return s.Completed(now).Concerns
	}
	require.Empty(t, concerns(3*day, 7*day, 0))
	require.Empty(t, concerns(day, 3*day, 0))
	require.Empty(t, concerns(100*day, 0, 0))

	near := concerns(5*day, 7*day, 0)
	require.Len(t, near, 1)
	require.Equal(t, "the broker keeps a dead letter for 168h, and may delete the oldest of the 12 that wait from Wed 2027-03-03 12:00:00 UTC+00:00 (in 48h)",
		near[0].Detail)

	past := concerns(8*day, 7*day, 5)
	require.Len(t, past, 2)
	require.Equal(t, Trouble, past[0].Level)
	require.Equal(t, "the broker deleted up to 5 of the dead letters while they waited", past[0].Detail)
	require.Contains(t, past[1].Detail, "at any time now")
}

// An operator who reads a title on the page must be able to guess its label in the metrics.
func TestACodeIsItsTitleInLowerCase(t *testing.T) {
	for code, concern := range Declared {
		if code != "cannot_connect" { // Alerts rely on this code, but the cause may be a missing topic.
			require.Equal(t, strings.ToLower(concern.Title), spaced(code))
		}
	}
}

func TestEveryHazardIsTold(t *testing.T) {
	now := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	var s Scheduler
	hazards := []report.Hazard{{Problem: "a", Fix: "mend a"}, {Problem: "b", Fix: "mend b"}}
	s.Backlog.Known = Assess(&config.Scheduler{Timezone: "UTC"}, s, backlog.Measurement{Hazards: hazards}, now)
	require.Equal(t, []Concern{bufferSetting.repeating("a\nb").advising("mend a\nmend b")}, s.Completed(now).Concerns)
}

func TestARuleThatSkipsEveryMessageIsAConcern(t *testing.T) {
	for rule, concerns := range map[report.RuleCounts]int{{Skipped: 50}: 1, {Skipped: 49}: 0, {Skipped: 50, Hits: 1}: 0} {
		var s Scheduler
		s.Counts = report.Counts{Forwarded: 50, Rules: []report.RuleCounts{rule}}
		require.Len(t, concernsOf(s, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)), concerns, "%+v", rule)
	}
}
