package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

func TestACalendarThatHoldsItsWindowsClosedIsTrouble(t *testing.T) {
	newYear := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	s := Scheduler{Calendars: []config.CalendarEnd{
		{RunsOut: newYear.AddDate(-1, 0, 0), Warning: "a"}, {RunsOut: newYear, Holds: true, Warning: "b"},
	}}
	require.Equal(t, []Concern{{Level: Warning, Title: "Calendar runs out", Detail: "a. b"}}, concernsOf(s, newYear.Add(-time.Second)))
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
