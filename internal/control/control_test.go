package control

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// shortRetention refuses every pause that it is asked about.
type shortRetention struct{}

func (shortRetention) CheckPause(context.Context, *config.Scheduler, time.Time) error {
	return errors.New("it outlasts the retention")
}

// bench runs a test on a simulated clock, with an operator of a made-up Temporal.
func bench(t *testing.T, test func(t *testing.T, temporal *specimen.Temporal, do func(Request) Result)) {
	t.Helper()
	fakeclock.Test(t, func(t *testing.T) {
		temporal := specimen.NewTemporal()
		temporal.Change(func(s *workflows.Status) { s.Config = &config.Scheduler{Name: "a", DeadLetterTopic: "dead"} })
		operator := Operator{Queue: temporal.Queue(), Retention: shortRetention{}, Progress: func(string, string) {}}
		test(t, temporal, func(r Request) Result { return operator.Do(t.Context(), r, "a")[0] })
	})
}

func request(signal string, input workflows.Control) Request {
	return Request{Signal: signal, Control: input}
}

func pausing(s *workflows.Status, _ string, input workflows.Control) {
	s.State, s.Pause = workflows.StatePaused, &workflows.Pause{Since: time.Now(), Until: input.Until}
}

func TestWhatBecomesOfASignal(t *testing.T) {
	pause, stop := Request{Signal: workflows.SignalPause}, Request{Signal: workflows.SignalStop}
	seek := request(workflows.SignalSeek, workflows.Control{Position: broker.Position{Earliest: true}})
	handling := func(handle func(*workflows.Status)) func(*specimen.Temporal) {
		return func(t *specimen.Temporal) {
			t.Handle = func(s *workflows.Status, _ string, _ workflows.Control) { handle(s) }
		}
	}
	ended := func(how enums.WorkflowExecutionStatus) func(*specimen.Temporal) {
		return func(t *specimen.Temporal) { t.End(how) }
	}
	for name, c := range map[string]struct {
		request       Request
		prepare       func(*specimen.Temporal)
		inEffect      bool
		text, failure string
	}{
		"taken":     {pause, func(t *specimen.Temporal) { t.Handle = pausing }, true, "paused", ""},
		"refused":   {pause, handling(func(s *workflows.Status) { s.Controls[0].Refusal = "not now" }), false, "not done", "not now"},
		"no worker": {pause, (*specimen.Temporal).LoseWorker, false, "not yet in effect: is a worker running?", ""},
		"a lane that goes on": {
			pause, handling(func(s *workflows.Status) { s.Lanes = []workflows.LaneStatus{{Dismissed: true}} }), false, "a lane has not ended", "",
		},
		"a lane that is cut off": {pause, handling(func(s *workflows.Status) { s.UnheardAt = time.Now() }), false, "see that it is stopped", ""},
		"stopped already":        {stop, ended(enums.WORKFLOW_EXECUTION_STATUS_COMPLETED), true, "stopped", ""},
		"not running":            {pause, ended(enums.WORKFLOW_EXECUTION_STATUS_TERMINATED), false, "not done", "apply --force a"},
		"failed":                 {stop, ended(enums.WORKFLOW_EXECUTION_STATUS_FAILED), false, "not done", "has failed"},
		"an unconfirmed seek":    {seek, (*specimen.Temporal).LoseWorker, false, "not yet in effect", "before sending it again"},
		"a seek that fails": {
			seek, handling(func(s *workflows.Status) {
				s.Seek = &workflows.Seek{Ended: true, SeekResult: activities.SeekResult{Failure: "no such partition"}}
			}), false, "not done", "no such partition",
		},
		"a redrive that ends early": {
			Request{Signal: workflows.SignalRedrive},
			handling(func(s *workflows.Status) { s.Redrive = &workflows.Redrive{Ended: true, Failure: "timed out"} }), true, "at least 0 moved", "timed out",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bench(t, func(t *testing.T, temporal *specimen.Temporal, do func(Request) Result) {
				c.prepare(temporal)
				result := do(c.request)
				require.Equal(t, c.inEffect, result.InEffect)
				require.Contains(t, result.Text, c.text)
				require.Contains(t, result.Error, c.failure)
				require.Equal(t, c.failure == "", result.Error == "", result.Error)
			})
		})
	}
}

func TestEachSchedulerHasItsOwnResult(t *testing.T) {
	results := Operator{Queue: specimen.NewTemporal().Queue()}.Do(t.Context(), Request{Signal: workflows.SignalResume}, "typo", "a")
	require.Contains(t, results[0].Error, "no such scheduler")
	require.Equal(t, Result{Scheduler: "a", Signal: "resume", InEffect: true, Text: "resumed"}, results[1])
}

func TestAReleaseIsFollowedUntilItEnds(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		temporal := specimen.NewTemporal()
		temporal.Change(func(s *workflows.Status) { s.Release = &workflows.Release{Quota: workflows.Quota{Max: 10}} })
		time.AfterFunc(3*time.Second, func() {
			temporal.Change(func(s *workflows.Status) { s.Release.Used, s.Release.Forwarded, s.Release.Ended = 10, 9, true })
		})
		var progress []string
		operator := Operator{Queue: temporal.Queue(), Progress: func(_, text string) { progress = append(progress, text) }}
		result := operator.Do(t.Context(), request(workflows.SignalRelease, workflows.Control{Count: 10}), "a")[0]
		require.Equal(t, "9 of 10 released; the target did not confirm 1", result.Text)
		require.Len(t, progress, 1)
		require.Contains(t, progress[0], "0 of 10 released so far")
	})
}

func TestOnlyAPauseWithAnEndIsHeldToTheRetention(t *testing.T) {
	bench(t, func(t *testing.T, temporal *specimen.Temporal, do func(Request) Result) {
		temporal.Handle = pausing
		long := request(workflows.SignalPause, workflows.Control{Until: time.Now().Add(100 * time.Hour)})
		require.Contains(t, do(long).Error, "NOT in force: it outlasts the retention")
		require.Empty(t, temporal.Signals())

		long.AcceptRetentionLoss = true
		require.True(t, do(long).InEffect)
		shorter := request(workflows.SignalPause, workflows.Control{Until: time.Now().Add(90 * time.Hour)})
		require.True(t, do(shorter).InEffect, "it makes the pause no longer")
		require.True(t, do(Request{Signal: workflows.SignalPause}).InEffect)
	})
}

func TestOnlyAMessageThatBlocksItsOrderIsSkipped(t *testing.T) {
	bench(t, func(t *testing.T, temporal *specimen.Temporal, do func(Request) Result) {
		skip := func(id string) Result { return do(request(workflows.SignalSkip, workflows.Control{SourceID: id})) }
		require.Contains(t, skip("m1").Error, "no lane runs")
		temporal.Open(report.Reading{State: report.Forwarding})
		require.Contains(t, skip("m1").Error, "no lane reports a message")
		temporal.Open(report.Reading{State: report.Forwarding, Blocking: []report.Blocker{{ID: "m1"}}})
		require.Contains(t, skip("m2").Error, `these do: "m1"`)
		require.Empty(t, temporal.Signals())
		require.True(t, skip("m1").InEffect)
	})
}

func TestADiscardDropsOnlyWhatWasCounted(t *testing.T) {
	newest := time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	choice := broker.Choice{Cause: "expired"}
	counted := inspect.Letters{Waiting: 9, Chosen: 3, Causes: []inspect.Cause{{Newest: newest}, {Newest: newest.Add(-time.Hour)}}}
	all := Request{Signal: workflows.SignalRedrive, Control: workflows.Control{Reason: "too late", Discard: true}}
	discard, err := all.Bounded(choice, counted)
	require.NoError(t, err)
	require.Equal(t, workflows.Control{
		Reason: "too late", Discard: true, Count: 3, Choose: &broker.Choice{Cause: "expired", Until: newest},
	}, discard.Control)

	_, err = all.Bounded(choice, inspect.Letters{Waiting: 9})
	require.ErrorIs(t, err, ErrNoLetters, "a count of 0 would stand for all")
	counted.NotRead = []string{"partition 1"}
	_, err = all.Bounded(choice, counted)
	require.ErrorContains(t, err, "partition 1")

	bench(t, func(t *testing.T, temporal *specimen.Temporal, do func(Request) Result) {
		discard.Count = 0
		require.Contains(t, do(discard).Error, "must first count")
		require.Empty(t, temporal.Signals())
	})
}

type planner struct {
	broker.Source
	moves []broker.Move
}

func (p planner) PlanSeek(context.Context, broker.Position) ([]broker.Move, error) {
	return p.moves, nil
}

func TestASeekPlanCountsBothDirections(t *testing.T) {
	s := Subject{Source: planner{moves: []broker.Move{{From: 10, To: 9}, {Partition: 1, From: 5, To: 25}}}}
	plan, err := s.PlanSeek(t.Context(), broker.Position{})
	require.NoError(t, err)
	require.Equal(t, "1 record would be repeated, and 20 skipped for good", plan.String())
}

func TestAKeyStaysOutOfAReason(t *testing.T) {
	require.Equal(t, "* has not paid *", withoutKey("ACME.io has not paid acme.io", "acme.io"))
	require.Equal(t, "unpaid", withoutKey("unpaid", "\xff("))
}
