package retention

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

const day = 24 * time.Hour

// The clock of synctest starts on Saturday 2000-01-01, at midnight UTC.

// nightly is open from 01:00 to 06:00, except on so many days from 1 March.
func nightly(holidays int) *config.Scheduler {
	w := config.Window{ID: "night", Start: 3600, End: 6 * 3600, Enable: true}
	for i := range holidays {
		w.ExceptDates = append(w.ExceptDates, window.Date(fmt.Sprintf("2000-03-%02d", i+1)))
	}
	return &config.Scheduler{
		Timezone: "UTC", Windows: []config.Window{w},
		Source: config.NewEnd("log", &logSettings{Topic: "buffer"}), Target: &config.End{Type: "log"},
	}
}

type logSettings struct{ Topic string }

func (*logSettings) Keys() keys.Set { return nil }

func (s *logSettings) Facts() config.Facts {
	return config.Facts{Topic: s.Topic, UsualRetention: 7 * day}
}

func with(c *config.Scheduler, change func(*config.Scheduler)) *config.Scheduler {
	change(c)
	return c
}

func expiring(maxAge time.Duration) func(*config.Scheduler) {
	return func(c *config.Scheduler) { c.Expiry = &config.Expiry{MaxAge: keys.Duration(maxAge)} }
}

func accepting(c *config.Scheduler) { c.AcceptRetentionLoss = true }

// cluster tells its retention, unless it is down.
type cluster struct {
	retention time.Duration
	down      bool
}

func (b cluster) BacklogReader(*config.Scheduler) (backlog.Reader, error) {
	return backlog.Reader{Cluster: "only", Read: func(ctx context.Context) (backlog.Measurement, error) {
		if b.down {
			<-ctx.Done()
		}
		return backlog.Measurement{Retention: b.retention}, ctx.Err()
	}}, nil
}

func (b cluster) guard() *Guard {
	usual := config.EndType{New: func() config.Settings { return new(logSettings) }}
	return NewGuard(b, config.Catalog{SourceTypes: map[string]config.EndType{"log": usual}})
}

func requireRefusal(t *testing.T, want string, err error) {
	t.Helper()
	if want == "" {
		require.NoError(t, err)
	} else {
		require.ErrorContains(t, err, want)
	}
}

func TestANewConfigMustNotOutlastTheRetention(t *testing.T) {
	three := cluster{retention: 3 * day}
	const nineDays = "no window is open for 235 hours, from Tue 2000-02-29 06:00 to Fri 2000-03-10 01:00"
	for name, c := range map[string]struct {
		cluster
		current, next *config.Scheduler
		refusal       string
	}{
		"a nine-day holiday":       {three, nil, nightly(9), nineDays + ", and the broker deletes a message after 72, read or not: let this buffer feed the store"},
		"a two-day holiday":        {three, nil, nightly(2), ""},
		"a broker that keeps more": {cluster{retention: 10 * day}, nil, nightly(9), ""},
		"a broker that keeps all":  {cluster{}, nil, nightly(9), ""},
		"a broker that is down":    {cluster{down: true}, nil, nightly(9), "after 168, read or not (that is assumed"},
		"accepted":                 {three, nil, with(nightly(9), accepting), ""},
		"expired by then":          {three, nil, with(nightly(9), expiring(2*day)), ""},
		"expired only later":       {three, nil, with(nightly(9), expiring(4*day)), nineDays},
		"no worse than what runs":  {three, nightly(9), nightly(9), ""},
		"worse than what runs":     {three, nightly(8), nightly(9), nineDays},
		"no longer accepted":       {three, with(nightly(9), accepting), nightly(9), nineDays},
		"on another buffer":        {three, with(nightly(9), func(c *config.Scheduler) { c.Source = config.NewEnd("log", &logSettings{Topic: "old"}) }), nightly(9), nineDays},
		"in the holiday already": {three, nil, with(nightly(0), func(c *config.Scheduler) {
			c.Windows[0].ExceptDates = []window.Date{"2000-01-01", "2000-01-02", "2000-01-03"}
		}), "for 73 hours, from Sat 2000-01-01 00:00"},
	} {
		t.Run(name, func(t *testing.T) {
			fakeclock.Test(t, func(t *testing.T) {
				requireRefusal(t, c.refusal, c.guard().CheckConfig(t.Context(), c.next, func() *config.Scheduler { return c.current }))
			})
		})
	}
}

func TestAPauseMustNotOutlastTheRetention(t *testing.T) {
	wednesdays := with(nightly(0), func(c *config.Scheduler) { c.Windows[0].Days = 1 << time.Wednesday })
	for name, c := range map[string]struct {
		config  *config.Scheduler
		length  time.Duration
		refusal string
	}{
		"nine days":                      {nightly(0), 9 * day, "nothing is sent for 217 hours"},
		"two days":                       {nightly(0), 2 * day, ""},
		"until just after a close":       {nightly(0), 2*day + 7*time.Hour, "nothing is sent for 73 hours"},
		"accepted":                       {with(nightly(0), accepting), 9 * day, ""},
		"expired by then":                {with(nightly(0), expiring(day)), 9 * day, ""},
		"while it is closed in any case": {wednesdays, time.Hour, ""},
	} {
		t.Run(name, func(t *testing.T) {
			fakeclock.Test(t, func(t *testing.T) {
				requireRefusal(t, c.refusal, cluster{retention: 3 * day}.guard().CheckPause(t.Context(), c.config, time.Now().Add(c.length)))
			})
		})
	}
}

func TestASilentClusterIsWaitedForOnce(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		guard, began := cluster{down: true}.guard(), time.Now()
		for range 10 {
			require.NoError(t, guard.CheckConfig(t.Context(), nightly(0), nil))
		}
		require.Equal(t, askTimeout, time.Since(began))
	})
}

func TestWhatRunsAlreadyIsToldOf(t *testing.T) {
	now := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	require.Contains(t, Outlasted(nightly(9), 3*day, time.Time{}, now), "no window is open for 235 hours")
	require.Contains(t, Outlasted(nightly(0), 3*day, now.Add(9*day), now), "with the pause")
	require.Empty(t, Outlasted(nightly(2), 3*day, now.Add(day), now))
	require.Empty(t, Outlasted(with(nightly(9), accepting), 3*day, time.Time{}, now))
}
