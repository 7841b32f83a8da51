package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestMessagesWaitWhileACalendarHasRunOut(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartNSQ(t, 1), false)
	now := time.Now().UTC()
	// Whenever the test runs, the days around it are working days.
	aroundToday := "+" + now.AddDate(0, 0, -1).Format(time.DateOnly) + ".." + now.AddDate(0, 0, 1).Format(time.DateOnly)
	lastYear := fmt.Sprintf("%d-05-01..%[1]d-05-20\n%[2]s\n", now.Year()-1, aroundToday)
	s.Write("conf/days.txt", lastYear)
	s.MainKeys = "calendars: {ours: {files: days.txt}}\n"
	s.List(s.Name)
	s.Save(p, rig.With(rig.AllDay("local", "rate: 100"), "calendar: ours"))
	published := p.Publish(20, nil)
	s.Start("run")
	s.Await("it holds", func(status status.Scheduler) bool {
		return status.Reason == "its calendar has run out, so no window will open"
	})
	require.Contains(t, s.Do("status", s.Name), "its windows stay closed in that year")
	require.Zero(t, p.Count())

	s.Write("conf/days.txt", lastYear+fmt.Sprintf("+%d-05-01..%[1]d-05-20\n", now.Year()))
	requireExactlyOnce(t, published, p)
}
