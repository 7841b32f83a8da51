package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func TestDeadLettersAreAtRiskBeforeTheyAreLost(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	concerns := func(age, retention time.Duration, lost int64) []Concern {
		var s Scheduler
		s.Counts.DeadLettered = 12
		dead := &backlog.DeadLetters{Waiting: 12 - lost, Lost: lost, Oldest: now.Add(-age), Retention: retention}
		s.Backlog.Known = Assess(&config.Scheduler{Timezone: "UTC"}, s.Status, backlog.Reading{DeadLetters: dead}, now)
		return s.Completed(now).Concerns
	}
	require.Empty(t, concerns(3*day, 7*day, 0))
	require.Empty(t, concerns(day, 3*day, 0))
	require.Empty(t, concerns(100*day, 0, 0))

	near := concerns(5*day, 7*day, 0)
	require.Len(t, near, 1)
	require.Equal(t, "the broker keeps a dead letter for 168h, and may delete the oldest of the 12 that wait from Wed 2027-03-03 12:00:00 UTC (in 48h)",
		near[0].Detail)

	past := concerns(8*day, 7*day, 5)
	require.Len(t, past, 2)
	require.Equal(t, Trouble, past[0].Level)
	require.Equal(t, "the broker deleted up to 5 of the dead letters while they waited", past[0].Detail)
	require.Contains(t, past[1].Detail, "at any time now")
}
