package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/activities"
)

// The clock starts at noon UTC, and nightly's first opening is from 12 to 16 hours later.

func withQuota(messages string) string {
	return strings.Replace(nightly, `"enable": true`, `"enable": true, "max_messages": `+messages, 1)
}

// spending has lanes use their portions, and returns what they have used.
func (b *bench) spending() *int64 {
	var spent int64
	b.lane = func(in activities.ForwardInput) (result activities.ForwardResult, err error) {
		spent += in.Portion
		result.Spent, result.Closed = in.Portion, in.Portion == 0
		return result, nil
	}
	return &spent
}

func TestAPauseEndsByItself(t *testing.T) {
	b := newBench(t)
	b.signal(time.Hour, SignalPause, `{"for": "13h", "reason": "repairs", "id": "mine"}`)
	b.check(13*time.Hour, func(s Status) {
		require.Equal(t, "paused 28 02:00", fmt.Sprint(s.State, s.Pause.Until.UTC().Format(" 02 15:04")))
		require.Equal(t, []Record{{At: s.Pause.Since, Signal: SignalPause, ID: "mine", Reason: "repairs"}}, s.Controls)
	})
	b.check(15*time.Hour, func(s Status) { require.Nil(t, s.Pause) })
	b.run(nightly, 24*time.Hour)
	require.Equal(t, []string{"28 02:00:00 until 28 04:00 at 10"}, b.started)
}

func TestAPauseIsShortenedOnlyOnRequest(t *testing.T) {
	b := newBench(t)
	for i, step := range []struct{ input, want string }{
		{`{"for": "5h", "reason": "a"}`, "a 19:00"},
		{`{"for": "2h", "reason": "b"}`, "a 19:00"},
		{`{"for": "6h", "reason": "c"}`, "c 22:00"},
		{`"d"`, "d 00:00"}, // the zero time
		{`{"for": "2h", "reason": "e"}`, "d 00:00"},
		{`{"for": "2h", "reason": "f", "shorten": true}`, "f 21:00"},
	} {
		at := time.Duration(i+2) * time.Hour
		b.signal(at, SignalPause, step.input)
		b.check(at+time.Minute, func(s Status) { require.Equal(t, step.want, s.Reason+s.Pause.Until.UTC().Format(" 15:04")) })
	}
	b.run(nightly, 8*time.Hour)
}

func TestOverrides(t *testing.T) {
	const normal = "27 23:59:55 until 28 04:00 at 10"
	for name, c := range map[string]struct {
		at    time.Duration
		input string
		want  []string
	}{
		"inside a window": {13 * time.Hour, `{"rate": "3", "for": "1h"}`,
			[]string{normal, "28 01:00:00 until 28 02:00 at 3", "28 01:59:55 until 28 04:00 at 10"}},
		"ahead of a window": {11 * time.Hour, `{"rate": 3, "for": "2h"}`,
			[]string{"27 23:59:55 until 28 01:00 at 3", "28 00:59:55 until 28 04:00 at 10"}},
		"open, past a close": {15 * time.Hour, `{"rate": 3, "for": "2h", "open": true}`,
			[]string{normal, "28 03:00:00 until 28 04:00 at 3", "28 03:59:55 until 28 05:00 at 3"}},
		"between windows, and not open": {time.Hour, `{"rate": 3, "for": "2h"}`, []string{normal}},
	} {
		b := newBench(t)
		b.signal(c.at, SignalOverride, c.input)
		b.run(nightly, 24*time.Hour)
		require.Equal(t, c.want, b.started, name)
	}
}

func TestAnOpenOverrideIsTheOperatorsWindow(t *testing.T) {
	b := newBench(t)
	b.signal(time.Hour, SignalOverride, `{"rate": 3, "for": "5h", "open": true}`)
	b.check(90*time.Minute, func(s Status) {
		require.Equal(t, "open override 3", fmt.Sprint(s.State, " ", s.Window, " ", s.Limit.Rate))
	})
	b.signal(2*time.Hour, SignalOverride, `{"clear": true}`)
	b.check(3*time.Hour, func(s Status) { require.Equal(t, StateClosed, s.State) })
	b.run(strings.Replace(nightly, `"enable": true`, `"enable": false`, 1), 24*time.Hour)
	require.Equal(t, []string{"27 13:00:00 until 27 18:00 at 3"}, b.started)
}

func TestAReleaseLetsItsCountThroughAPause(t *testing.T) {
	b := newBench(t)
	spent := b.spending()
	b.signal(13*time.Hour, SignalRelease, "7")
	b.check(13*time.Hour+time.Minute, func(s Status) { require.Contains(t, s.Refused.Message, "pause first") })
	b.signal(14*time.Hour, SignalPause, "")
	b.signal(15*time.Hour, SignalRelease, `{"count": "120"}`)
	b.check(15*time.Hour+time.Minute, func(s Status) {
		require.Equal(t, StatePaused, s.State)
		require.Nil(t, s.Refused)
		require.True(t, s.Release.Ended)
		require.Equal(t, Quota{Max: 120, Used: 120}, s.Release.Quota)
	})
	b.run(nightly, 24*time.Hour)
	require.EqualValues(t, 120, *spent)
}

func TestEachOpeningGetsItsQuotaExactly(t *testing.T) {
	for config, openings := range map[string]int64{
		withQuota("1001"): 2,
		strings.NewReplacer("01:00", "00:00", "06:00", "23:59").Replace(withQuota("1001")): 3,
	} {
		b := newBench(t)
		spent := b.spending()
		b.signal(13*time.Hour, SignalUpdateConfig, strings.NewReplacer(`"rate": 10`, `"rate": 20`, "01:00", "00:30").Replace(config))
		b.signal(14*time.Hour, SignalOverride, `{"rate": 3, "for": "1h", "open": true}`)
		b.check(14*time.Hour+time.Minute, func(s Status) {
			require.Equal(t, "closed: window 1 has used its max_messages", fmt.Sprint(s.State, ": ", s.Reason))
			require.Equal(t, Quota{Max: 1001, Used: 1001}, s.Quota.Quota)
		})
		b.run(config, 48*time.Hour)
		require.Equal(t, 1001*openings, *spent)
	}
}

func TestALostLaneForfeitsItsPortion(t *testing.T) {
	b := newBench(t)
	spent, sound := b.spending(), b.lane
	b.lane = func(in activities.ForwardInput) (activities.ForwardResult, error) {
		if result, _ := sound(in); *spent > in.Portion {
			return result, nil
		}
		return activities.ForwardResult{}, errors.New("lost")
	}
	b.check(13*time.Hour, func(s Status) { require.Equal(t, Quota{Max: 10_000, Used: 9500, Forfeited: 500}, s.Quota.Quota) })
	b.run(withQuota("10000"), 24*time.Hour)
	require.EqualValues(t, 10_000, *spent)
}

func TestContinuingAsNewKeepsTheQuotaAndTheControls(t *testing.T) {
	b := newBench(t)
	b.spending()
	b.RegisterDelayedCallback(func() {
		b.SetCurrentHistoryLength(historyLimit * 2)
		b.SignalWorkflow(SignalOverride, json.RawMessage(`{"rate": 3, "for": "1h"}`))
	}, 13*time.Hour)
	b.ExecuteWorkflow(Type, json.RawMessage(withQuota("100")), (*Carried)(nil))
	config, carried := b.renewal(t)

	next := newBench(t)
	next.SetStartTime(b.Now())
	next.check(time.Minute, func(s Status) { require.NotNil(t, s.Override) })
	next.signal(2*time.Hour, SignalStop, "")
	next.ExecuteWorkflow(Type, config, &carried)
	require.NoError(t, next.GetWorkflowError())
	require.Empty(t, next.started)
}

func TestMovingAWindowsEndDoesNotResetItsQuota(t *testing.T) {
	b := newBench(t)
	spent := b.spending()
	b.signal(16*time.Hour+5*time.Minute, SignalUpdateConfig, strings.Replace(withQuota("100"), "06:00", "08:00", 1))
	b.run(withQuota("100"), 24*time.Hour)
	require.EqualValues(t, 100, *spent)
}

func TestAReleaseCountsConfirmedAndAttemptedSendsSeparately(t *testing.T) {
	b := newBench(t)
	b.lane = func(in activities.ForwardInput) (result activities.ForwardResult, err error) {
		result.Spent, result.Counts.Forwarded = in.Portion, 2
		return result, nil
	}
	b.signal(time.Hour, SignalRelease, "7")
	b.check(2*time.Hour, func(s Status) { require.Equal(t, []int64{7, 2}, []int64{s.Release.Used, s.Release.Forwarded}) })
	b.run(nightly, 3*time.Hour)
}

func TestAStoppingSchedulerRefusesARelease(t *testing.T) {
	b := newBench(t)
	b.RegisterDelayedCallback(func() {
		b.SignalWorkflowSkippingWorkflowTask(SignalStop, nil)
		b.SignalWorkflow(SignalRelease, 7)
	}, time.Hour)
	b.run(nightly, 3*time.Hour)
	answer, err := b.QueryWorkflow(QueryStatus)
	require.NoError(t, err)
	var status Status
	require.NoError(t, answer.Get(&status))
	require.Equal(t, "the scheduler is stopping", status.Controls[1].Refusal)
}

func TestWhatAnOverrideAndAReleasePass(t *testing.T) {
	b := newBench(t)
	var lanes []string
	b.lane = func(in activities.ForwardInput) (result activities.ForwardResult, err error) {
		c := in.Config
		lanes = append(lanes, fmt.Sprintf("%q: spread %t, backpressure %t, budget %t", in.By, c.Windows[0].Spread, c.EnforcesBackpressure(), c.Budget != nil))
		result.Closed, result.Spent = true, in.Portion
		if in.By == "" {
			result.PacedRate = new(7.0)
		}
		return result, nil
	}
	b.signal(time.Hour, SignalOverride, `{"rate": 3, "for": "1h", "open": true}`)
	b.signal(3*time.Hour, SignalOverride, `{"rate": 3, "for": "1h", "open": true, "ignore_backpressure": true}`)
	b.signal(5*time.Hour, SignalRelease, `1`)
	b.check(20*time.Hour, func(s Status) { require.Equal(t, new(7.0), s.LastPacedRate) })
	paced := strings.Replace(nightly, `"enable"`, `"spread": true, "enable"`, 1)
	b.run(`{"budget": {"name": "b", "rate": 5}, "backpressure": [{"type": "health", "url": "http://h"}], `+paced[1:], 24*time.Hour)
	require.Equal(t, []string{
		`"override": spread false, backpressure true, budget true`, `"override": spread false, backpressure false, budget true`,
		`"release": spread false, backpressure true, budget true`, `"": spread true, backpressure true, budget true`,
	}, slices.Compact(lanes))
}
