package status

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/shared"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// cluster answers with the number of times that it has been asked.
type cluster struct {
	asked   atomic.Int64
	hanging atomic.Bool
}

func (c *cluster) reader(name string) backlog.Reader {
	return backlog.Reader{Cluster: name, Read: func(ctx context.Context) (backlog.Measurement, error) {
		n := c.asked.Add(1)
		if c.hanging.Load() {
			<-ctx.Done()
			return backlog.Measurement{}, errors.New("gone")
		}
		return backlog.Measurement{Cohorts: []backlog.Cohort{{Messages: n}}}, nil
	}}
}

var testTerms = backlogTerms(1)

func TestAReadingIsReusedUntilItIsOldOrTheBufferChanges(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var c cluster
		r, m := NewReader(taskqueue.Queue{}, nil), new(memory)
		read := func(version string) int64 {
			return r.readBacklog(t.Context(), m, version, c.reader("a"), testTerms).Value.Messages()
		}
		require.EqualValues(t, 1, read("one"))
		require.EqualValues(t, 1, read("one"))
		require.EqualValues(t, 2, read("two"))
		time.Sleep(testTerms.FreshFor)
		require.EqualValues(t, 3, read("two"))
	})
}

func TestAClusterThatHangsIsWaitedForOnceAndHoldsUpNoOther(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var dead, live cluster
		dead.hanging.Store(true)
		r, memories, began := NewReader(taskqueue.Queue{}, nil), make([]memory, 1000), time.Now()
		read := func(m *memory, reader backlog.Reader) error {
			return r.readBacklog(t.Context(), m, "", reader, testTerms).Err
		}
		var waiting sync.WaitGroup
		for i := range memories {
			waiting.Go(func() { _ = read(&memories[i], dead.reader("dead")) })
		}
		synctest.Wait()
		require.NoError(t, read(new(memory), live.reader("live")))
		require.Zero(t, time.Since(began))

		waiting.Wait()
		for i := range memories {
			require.ErrorContains(t, read(&memories[i], dead.reader("dead")), "did not answer in time")
		}
		require.Equal(t, testTerms.Wait, time.Since(began))
		require.EqualValues(t, concurrentReads, dead.asked.Load())
		time.Sleep(readingTimeout)
	})
}

func TestTheLastReadingStandsInForASlowOneButNotForAFailure(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var c cluster
		r, m := NewReader(taskqueue.Queue{}, nil), new(memory)
		read := func() shared.Result[backlog.Measurement] {
			return r.readBacklog(t.Context(), m, "", c.reader("a"), testTerms)
		}
		first := read()
		c.hanging.Store(true)
		time.Sleep(testTerms.FreshFor)
		require.Equal(t, first, read())

		time.Sleep(readingTimeout)
		asked := time.Now()
		require.EqualError(t, read().Err, "gone")
		require.Less(t, time.Since(asked), testTerms.Wait/4)

		c.hanging.Store(false)
		time.Sleep(readingTimeout + testTerms.FreshFor)
		require.NoError(t, read().Err)
	})
}

func TestARiskStandsUntilAWholeReadingEndsIt(t *testing.T) {
	var m memory
	c := &config.Scheduler{Name: "a"}
	read := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	risky := &Known{ReadAt: read, Risk: "some", AtRisk: 50, RiskAt: read.Add(3 * time.Hour), RetentionSeconds: 72 * 3600}
	require.Nil(t, m.lastRisk(c, "buffer", Backlog{Failed: true}, read))
	require.Nil(t, m.lastRisk(c, "buffer", Backlog{Known: risky}, read))

	for _, b := range []Backlog{{Failed: true}, {Known: &Known{Unreadable: []string{"broker-a"}}}} {
		b.LastRisk = m.lastRisk(c, "buffer", b, read.Add(time.Hour))
		require.Equal(t, &RetentionRisk{
			At: risky.RiskAt,
			Text: "by the last whole reading, 1h ago, the broker keeps a message for 72h, and may delete up to 50 of these " +
				"before their turn, from Mon 2027-03-01 15:00:00 UTC+00:00 (in 2h)",
		}, b.RetentionRisk())
	}

	require.Nil(t, m.lastRisk(c, "buffer", Backlog{Known: &Known{}}, read))
	require.Nil(t, m.lastRisk(c, "buffer", Backlog{Failed: true}, read))
}

func inBerlin(w config.Window) *config.Scheduler {
	w.ID, w.Enable, w.Limiter = "w", true, &config.Limiter{Limit: limiter.Limit{Rate: 10, Burst: 10}}
	return &config.Scheduler{Timezone: "Europe/Berlin", Windows: []config.Window{w}}
}

func TestATimelineFollowsAClockChange(t *testing.T) {
	for day, want := range map[string][]time.Duration{
		"2027-03-27": {5 * time.Hour, 6 * time.Hour},
		"2027-10-30": {7 * time.Hour, 6 * time.Hour},
	} {
		midnight, err := time.Parse(time.DateOnly, day)
		require.NoError(t, err)
		openings, staysOpen := timeline(inBerlin(config.Window{End: 6 * 3600}), Scheduler{}, midnight.Add(12*time.Hour))
		var lengths []time.Duration
		for _, o := range openings {
			lengths = append(lengths, o.Closes.Sub(o.Opens))
		}
		require.Equal(t, want, lengths, day)
		require.False(t, staysOpen)
	}
}

func TestAnAllDayWindowStaysOpenAfterAPause(t *testing.T) {
	now := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	var s Scheduler
	s.Pause = &workflows.Pause{Since: now, Until: now.Add(time.Hour)}
	_, staysOpen := timeline(inBerlin(config.Window{End: 24 * 3600}), s, now)
	require.True(t, staysOpen)
}

func TestAnOverrideIsShownWithWhatIsLeftOfTheQuota(t *testing.T) {
	opens := time.Date(2027, 3, 1, 23, 0, 0, 0, time.UTC)
	now := opens.Add(2 * time.Hour)
	var s Scheduler
	s.Quota = &workflows.Account{Opening: window.Opening{Opens: opens}, Quota: workflows.Quota{Max: 1000, Used: 100}}
	s.Override = &workflows.Override{Rate: 1, Since: now.Add(-time.Minute), Until: now.Add(time.Minute)}
	openings, _ := timeline(inBerlin(config.Window{End: 6 * 3600, MaxMessages: 1000}), s, now)
	require.True(t, openings[1].ByOperator)
	require.EqualValues(t, 900, *openings[1].Quota)
}
