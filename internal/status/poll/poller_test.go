package poll

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The tests run on synctest's clock, so no real time passes.

// world is what a monitor reads.
type world struct {
	*Poller
	schedulers []status.Scheduler
	err        error
	readTakes  time.Duration
}

func newWorld(schedulers ...status.Scheduler) *world {
	w := &world{schedulers: schedulers}
	w.Poller = New(func(context.Context) ([]status.Scheduler, error) {
		time.Sleep(w.readTakes)
		return specimen.Completed(w.schedulers...), w.err
	})
	return w
}

// watch reads at the monitor's pace for so long, and lets the world change before each read.
func (w *world) watch(length time.Duration, change func(*status.Scheduler)) (last status.Scheduler) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		if change != nil {
			change(&w.schedulers[0])
		}
		snapshot := w.Refresh(context.Background())
		last = snapshot.Schedulers[0]
		time.Sleep(time.Until(snapshot.Next))
	}
	return last
}

func titles(e status.Scheduler) (all []string) {
	for _, c := range e.Concerns {
		all = append(all, c.Title)
	}
	return all
}

func TestReadsArePacedByWhatTheyCost(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		w := newWorld()
		delay := func(took time.Duration) time.Duration {
			w.readTakes = took
			return time.Until(w.Refresh(t.Context()).Next)
		}
		require.Equal(t, time.Second, delay(10*time.Millisecond))
		require.Equal(t, time.Second, delay(3*time.Second), "one slow read is a hiccup")
		require.Equal(t, 12*time.Second, delay(3*time.Second))
		require.Equal(t, 12*time.Second, delay(10*time.Millisecond))
		w.err = errors.New("down")
		require.Equal(t, 5*time.Second, delay(10*time.Second))
		require.Equal(t, time.Second, delay(0))
	})
}

func TestAFailedReadKeepsTheLastSnapshotAndLeavesAGap(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		w := newWorld(specimen.Open("a"))
		w.watch(2*time.Second, nil)
		w.err = errors.New("down")
		failed := w.Refresh(t.Context())
		require.True(t, failed.Stale(time.Now()))
		require.Len(t, failed.Schedulers, 1)
		require.Equal(t, time.Second, time.Since(failed.ReadAt))

		w.err = nil
		recovered := w.Refresh(t.Context())
		require.False(t, recovered.Stale(time.Now()))
		time.Sleep(time.Minute) // Nobody looks.
		require.True(t, recovered.Stale(time.Now()))

		var gaps []bool
		w.watch(2*time.Second, nil)
		for _, s := range w.last.Samples["a"] {
			gaps = append(gaps, s.AfterGap)
		}
		require.Equal(t, []bool{true, false, true, true, false}, gaps)
		require.Len(t, recovered.Samples["a"], 3)
	})
}

func TestMemoryIsBounded(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		w := newWorld(specimen.Open("a"))
		w.watch(3*SampleRetention, nil)
		require.Len(t, w.last.Samples["a"], int(SampleRetention/time.Second)+1)
		w.schedulers = nil
		w.Refresh(t.Context())
		require.Empty(t, w.trends)
	})
}

func TestTheMostUrgentComeFirst(t *testing.T) {
	stopped, paused, refused, failing := specimen.Closed("a"), specimen.Closed("x"), specimen.Open("y"), specimen.Failing("z", "no route")
	stopped.State, paused.State, refused.ConfigRefused = workflows.StateStopped, workflows.StatePaused, true
	var names string
	for _, e := range newWorld(stopped, specimen.Open("c"), specimen.Closed("b"), paused, refused, failing).Refresh(t.Context()).Schedulers {
		names += e.Scheduler
	}
	require.Equal(t, "zyxbca", names)
}

func TestConcerns(t *testing.T) {
	pause := func(ago time.Duration, until time.Time) func(*status.Scheduler) {
		return func(s *status.Scheduler) {
			s.State, s.Lanes, s.Backlog.ClearsAt = workflows.StatePaused, nil, time.Time{}
			s.Pause = &workflows.Pause{Since: time.Now().Add(-ago), Until: until}
		}
	}
	for name, c := range map[string]struct {
		change func(*status.Scheduler)
		level  status.Level
		titles []string
	}{
		"forwarding":      {func(*status.Scheduler) {}, status.Fine, nil},
		"an old error":    {func(s *status.Scheduler) { s.LastError = &report.Fault{Message: "long ago"} }, status.Fine, nil},
		"unknown backlog": {func(s *status.Scheduler) { s.Backlog = status.Backlog{Unknown: "no admin_address"} }, status.Fine, nil},
		"a lane to come":  {func(s *status.Scheduler) { s.Lanes[0].Reading = nil }, status.Fine, nil},
		"a fresh pause":   {pause(time.Minute, time.Time{}), status.Fine, nil},
		"a timed pause":   {pause(2*time.Hour, time.Now().Add(time.Hour)), status.Fine, nil},
		"an old pause":    {pause(2*time.Hour, time.Time{}), status.Warning, []string{"Long pause"}},
		"no worker":       {func(s *status.Scheduler) { s.State = status.StateNoWorker }, status.Trouble, []string{"No worker"}},
		"never cleared":   {func(s *status.Scheduler) { s.Backlog.ClearsAt = time.Time{} }, status.Warning, []string{"Backlog not clearing"}},
		"a broker that does not answer": {
			func(s *status.Scheduler) { s.Backlog = status.Backlog{Unknown: "refused", Failed: true} },
			status.Warning, []string{"Backlog unreadable"},
		},
		"the last known risk": {
			func(s *status.Scheduler) {
				s.Backlog = status.Backlog{Unknown: "refused", Failed: true, LastRisk: &status.RetentionRisk{Text: "soon", At: time.Now()}}
			},
			status.Trouble, []string{"Retention risk", "Backlog unreadable"},
		},
		"a failed check of the next window": {
			func(s *status.Scheduler) {
				s.NextWindowError = &report.Fault{Message: "Redis refuses"}
				s.Backlog.ClearsAt, s.Backlog.Unpredictable = time.Time{}, true
			},
			status.Warning, []string{"Next window failing"},
		},
		"unprepared": {
			func(s *status.Scheduler) { s.Prepared, s.LastError = false, &report.Fault{Message: "no topic"} },
			status.Trouble, []string{"Not prepared"},
		},
		"two lanes, one fault": {
			func(s *status.Scheduler) {
				s.Lanes[0].State = report.LimiterHolding
				s.Lanes = append(s.Lanes, s.Lanes[0])
			},
			status.Trouble, []string{"Limiter holding"},
		},
		"a distant risk": {
			func(s *status.Scheduler) {
				s.Backlog.Risk, s.Backlog.RiskAt = "deleted on Friday", time.Now().Add(25*time.Hour)
			},
			status.Warning, []string{"Retention risk"},
		},
		"the worst first": {
			func(s *status.Scheduler) { s.Lanes[0].State, s.Backlog.Risk = report.Silent, "deleted on Friday" },
			status.Trouble, []string{"Retention risk", "Lane silent"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := specimen.Open("a")
			c.change(&s)
			e := newWorld(s).Refresh(t.Context()).Schedulers[0]
			require.Equal(t, c.titles, titles(e))
			require.Equal(t, c.level, e.Level())
		})
	}
}

func TestAnOpenWindowWhereNothingMoves(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*status.Scheduler)
		stalled bool
	}{
		"messages wait":     {func(*status.Scheduler) {}, true},
		"no lane runs":      {func(s *status.Scheduler) { s.Lanes, s.Backlog.Messages = nil, 0 }, true},
		"messages move":     {func(s *status.Scheduler) { s.Counts.Forwarded++ }, false},
		"nothing waits":     {func(s *status.Scheduler) { s.Backlog.Messages = 0 }, false},
		"one has just come": {func(s *status.Scheduler) { s.Backlog.Oldest = time.Now() }, false},
		"a very low rate":   {func(s *status.Scheduler) { s.Limit.Rate = 0.01 }, false},
		"it is closed":      {func(s *status.Scheduler) { s.State = workflows.StateClosed }, false},
	} {
		t.Run(name, func(t *testing.T) {
			fakeclock.Test(t, func(t *testing.T) {
				w := newWorld(specimen.Open("a"))
				change := func(s *status.Scheduler) {
					s.Backlog.ReadAt = time.Now()
					c.change(s)
				}
				require.Empty(t, titles(w.watch(stallAfter, change)))
				if got := titles(w.watch(5*time.Second, change)); c.stalled {
					require.Equal(t, []string{"Nothing moving"}, got)
				} else {
					require.Empty(t, got)
				}
			})
		})
	}
}
