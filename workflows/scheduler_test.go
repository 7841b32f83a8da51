package workflows

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/internal/connect"
)

const nightly = `{
	"timezone": "Europe/Berlin", "lanes": 2,
	"rocketmq": {"buffer_consumer_topic": "a", "buffer_consumer_group": "g", "buffer_consumer_access_point": "127.0.0.1:1",
		"target_producer_topic": "b", "target_producer_access_point": "127.0.0.1:1"},
	"time_windows": [{"id": 1, "start": "01:00", "end": "06:00", "enable": true, "rate_limiter_config": {"rate": 10}}]}`

// bench runs the workflow on a skipping clock, from noon UTC on the eve of Europe's change to summer
// time. Plan is real. A lane returns at once, with what its test decides.
type bench struct {
	*testsuite.TestWorkflowEnvironment
	t *testing.T

	lane func(activities.ForwardInput) (activities.ForwardResult, error)
	// laneLasts is how long a lane takes before it returns.
	laneLasts time.Duration
	started   []string
	prepared  []activities.PrepareInput
	// checked has the times at which the next window was checked.
	checked []string
	// registered has the memos of the registrations that were saved.
	registered []map[string]string
}

func newBench(t *testing.T) *bench { return newBenchWith(t, connect.Options{}) }

func newBenchWith(t *testing.T, options connect.Options) *bench {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	b := &bench{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t}
	b.lane = func(activities.ForwardInput) (result activities.ForwardResult, err error) {
		result.Closed, result.Counts.Forwarded = true, 10
		return result, nil
	}
	b.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{Interceptor()}, DeadlockDetectionTimeout: time.Minute})
	b.SetTestTimeout(time.Minute)
	b.SetStartTime(time.Date(2027, 3, 27, 12, 0, 0, 0, time.UTC))
	b.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: ID("nightly")})
	b.RegisterWorkflowWithOptions(Run, workflow.RegisterOptions{Name: Type})
	options.Plugins.Drivers = builtin.Drivers()
	activities.Register(b, connect.New(options))

	mu := make(chan struct{}, 1)
	b.OnActivity(activities.PrepareName, mock.Anything, mock.Anything).Return(func(_ context.Context, in activities.PrepareInput) error {
		if in.Window == "" {
			b.prepared = append(b.prepared, in)
		} else {
			b.checked = append(b.checked, b.Now().UTC().Format("02 15:04"))
		}
		return nil
	})
	b.OnActivity(activities.SaveRegistrationName, mock.Anything, mock.Anything).Return(func(_ context.Context, r activities.Registration) error {
		b.registered = append(b.registered, r.Memo)
		return nil
	})
	b.OnActivity(activities.ForwardName, mock.Anything, mock.Anything).Return(
		func(_ context.Context, in activities.ForwardInput) (activities.ForwardResult, error) {
			mu <- struct{}{}
			defer func() { <-mu }()
			if in.Lane == 0 {
				b.started = append(b.started, fmt.Sprintf("%s until %s at %g", b.Now().UTC().Format("02 15:04:05"),
					in.Closes.UTC().Format("02 15:04"), in.Config.Windows[0].Limiter.Rate))
			}
			return b.lane(in)
		}).AfterFn(func() time.Duration { return b.laneLasts })
	return b
}

func (b *bench) signal(after time.Duration, name, input string) {
	b.RegisterDelayedCallback(func() {
		if input == "" {
			b.SignalWorkflow(name, nil)
		} else {
			b.SignalWorkflow(name, json.RawMessage(input))
		}
	}, after)
}

func (b *bench) check(after time.Duration, check func(Status)) {
	checked := false
	b.t.Cleanup(func() { require.True(b.t, checked, "the workflow ended before the check at %v", after) })
	b.RegisterDelayedCallback(func() {
		answer, err := b.QueryWorkflow(QueryStatus)
		require.NoError(b.t, err)
		var status Status
		require.NoError(b.t, answer.Get(&status))
		check(status)
		checked = true
	}, after)
}

func (b *bench) run(config string, stopAfter time.Duration) {
	b.signal(stopAfter, SignalStop, "")
	b.ExecuteWorkflow(Type, json.RawMessage(config), (*Carried)(nil))
	require.NoError(b.t, b.GetWorkflowError())
}

func TestAStaggerStartsOnlyTheFirstLanesEarlier(t *testing.T) {
	b := newBenchWith(t, connect.Options{Stagger: 10 * time.Minute})
	b.run(strings.Replace(nightly, `"end": "06:00",`, `"end": "01:01", "enable": true, "rate_limiter_config": {"rate": 5}},
		{"id": 2, "start": "01:01", "end": "06:00",`, 1), 24*time.Hour)
	require.Len(t, b.started, 2)
	require.Greater(t, b.started[0], "27 23:49:55")
	require.Less(t, b.started[0], "27 23:59:00")
	require.Equal(t, "28 00:00:55 until 28 04:00 at 10", b.started[1])
}

// On Kafka the waiting lanes would keep the partitions from the release's lane.
func TestStaggeredLanesMakeWayForARelease(t *testing.T) {
	b := newBenchWith(t, connect.Options{Stagger: 10 * time.Minute})
	b.laneLasts = time.Hour
	const opens = 12 * time.Hour
	lanesAt := func(at time.Duration, want ...string) {
		b.check(at, func(s Status) {
			var windows []string
			for _, lane := range s.Lanes {
				windows = append(windows, lane.Window)
			}
			require.Equal(t, want, windows)
		})
	}
	lanesAt(opens-30*time.Second, "1", "1")
	b.signal(opens-20*time.Second, SignalRelease, `{"count": 10}`)
	lanesAt(opens-10*time.Second, "release")
	b.run(nightly, opens)
}

func fromFile(config, digest string, force bool) string {
	return strings.Replace(config, "{", fmt.Sprintf(`{"x-file": {"digest": %q, "force": %t},`, digest, force), 1)
}

func withRate(rate string) string { return strings.Replace(nightly, `"rate": 10`, `"rate": `+rate, 1) }

func TestLanesStartAheadOfEachOpening(t *testing.T) {
	b := newBench(t)
	b.check(time.Hour, func(s Status) {
		require.Equal(t, StateClosed, s.State)
		require.True(t, s.Prepared)
		require.Equal(t, "2027-03-28T01:00:00+01:00", s.Opens.Format(time.RFC3339))
	})
	b.check(13*time.Hour, func(s Status) { require.Equal(t, StateOpen, s.State) })
	b.check(143*time.Hour, func(s Status) { require.EqualValues(t, 6*2*10, s.Counts.Forwarded) })
	b.run(nightly, 6*24*time.Hour)
	require.Equal(t, []string{
		"27 23:59:55 until 28 04:00 at 10", "28 22:59:55 until 29 04:00 at 10", "29 22:59:55 until 30 04:00 at 10",
		"30 22:59:55 until 31 04:00 at 10", "31 22:59:55 until 01 04:00 at 10", "01 22:59:55 until 02 04:00 at 10",
	}, b.started)
}

func TestAnAllDayWindowKeepsItsLanesOverMidnight(t *testing.T) {
	b := newBench(t)
	b.check(100*time.Hour, func(s Status) {
		require.Equal(t, StateOpen, s.State)
		require.Zero(t, s.Closes)
	})
	b.run(strings.NewReplacer("01:00", "00:00", "06:00", "23:59").Replace(nightly), 30*24*time.Hour)
	require.Len(t, b.started, 1)
}

func TestSignalsThatArriveTogetherKeepTheirOrder(t *testing.T) {
	for _, signals := range [][]string{{"pause", "resume", "pause"}, {"pause", "pause", "resume"}, {"resume", "resume", "pause"}} {
		b := newBench(t)
		b.RegisterDelayedCallback(func() {
			b.SignalWorkflowSkippingWorkflowTask(signals[0], nil)
			b.SignalWorkflowSkippingWorkflowTask(signals[1], nil)
			b.SignalWorkflow(signals[2], nil)
		}, time.Hour)
		b.run(nightly, 24*time.Hour)
		require.Equal(t, signals[2] == "pause", len(b.started) == 0, "%v", signals)
	}
}

func TestResumingUsesTheRestOfTheWindow(t *testing.T) {
	b := newBench(t)
	b.signal(time.Hour, SignalPause, `{"reason": "repairs"}`)
	b.check(13*time.Hour, func(s Status) { require.Equal(t, "paused repairs", fmt.Sprint(s.State, " ", s.Reason)) })
	b.signal(14*time.Hour, SignalResume, "")
	b.run(nightly, 24*time.Hour)
	require.Equal(t, []string{"28 02:00:00 until 28 04:00 at 10"}, b.started)
}

func TestWhatIsRefusedChangesNothing(t *testing.T) {
	for _, c := range [][3]string{
		{SignalUpdateConfig, withRate("-1"), `rate is "-1"`},
		{SignalUpdateConfig, "", "one JSON object"},
		{SignalUpdateConfig, "[1]", "one JSON object"},
		{SignalPause, `{"for": "ever"}`, `send one such as {"for": "2h"`},
		{SignalPause, `{"for": "-1h"}`, "has passed"},
		{SignalPause, `{"count": 3}`, "a key that this signal does not take"},
		{SignalOverride, `{"rate": 5}`, "give a rate above 0 and a time"},
		{SignalOverride, `{"rate": -5, "for": "1h", "open": true}`, "give a rate from"},
		{SignalOverride, `{"rate": 5, "until": "2027-03-27T12:30:00Z", "open": true}`, "has passed"},
		{SignalRelease, "", "give a count"},
		{SignalRelease, "1.5", "cannot be read"},
		{SignalRedrive, `{"count": 0}`, "give a count from 1"},
		{"puase", "", `signal "puase"`},
	} {
		b := newBench(t)
		b.signal(time.Hour, c[0], c[1])
		b.check(2*time.Hour, func(s Status) { require.Contains(t, s.Refused.Message, c[2]) })
		b.run(nightly, 24*time.Hour)
		require.Equal(t, []string{"27 23:59:55 until 28 04:00 at 10"}, b.started)
	}
}

func TestABadFirstConfigFailsTheWorkflow(t *testing.T) {
	b := newBench(t)
	b.ExecuteWorkflow(Type, json.RawMessage(strings.Replace(nightly, `"timezone": "Europe/Berlin",`, "", 1)), (*Carried)(nil))
	require.ErrorContains(t, b.GetWorkflowError(), "timezone: is missing")
}

func TestTheSameFileDoesNotUndoASignal(t *testing.T) {
	b := newBench(t)
	expect := func(after time.Duration, rate float64, drifted bool) {
		b.check(after, func(s Status) { require.Equal(t, fmt.Sprint(rate, drifted), fmt.Sprint(s.Limit.Rate, s.Drifted)) })
	}
	b.signal(1*time.Minute, SignalUpdateConfig, withRate("20"))
	b.signal(2*time.Minute, SignalUpdateConfig, fromFile(nightly, "one", false))
	expect(3*time.Minute, 20, true)
	b.signal(4*time.Minute, SignalUpdateConfig, fromFile(nightly, "one", true))
	expect(5*time.Minute, 10, false)
	b.signal(6*time.Minute, SignalUpdateConfig, fromFile(withRate("30"), "two", false))
	expect(7*time.Minute, 30, false)
	b.run(fromFile(nightly, "one", false), time.Hour)
}

func TestOnlyANewBufferIsPreparedAgain(t *testing.T) {
	b := newBench(t)
	b.signal(1*time.Minute, SignalUpdateConfig, withRate("20"))
	b.signal(2*time.Minute, SignalUpdateConfig, strings.Replace(nightly, `"b"`, `"other_target"`, 1))
	b.signal(3*time.Minute, SignalUpdateConfig, strings.Replace(nightly, `"g"`, `"other_group"`, 1))
	b.run(nightly, time.Hour)
	var newBuffers []bool
	for _, in := range b.prepared {
		newBuffers = append(newBuffers, in.NewBuffer)
	}
	require.Equal(t, []bool{true, false, true}, newBuffers)
}

func TestAFailingLaneIsRestartedWithBackOff(t *testing.T) {
	b := newBench(t)
	b.lane = func(activities.ForwardInput) (activities.ForwardResult, error) {
		return activities.ForwardResult{Closed: len(b.started) > 7}, map[bool]error{true: errors.New("boom")}[len(b.started) <= 7]
	}
	b.check(20*time.Hour, func(s Status) { require.Equal(t, "lane 0 of window 1 ended: boom", s.LastError.Message) })
	b.run(strings.Replace(nightly, `"lanes": 2`, `"lanes": 1`, 1), 24*time.Hour)
	var seconds []string
	for _, start := range b.started {
		seconds = append(seconds, start[9:11])
	}
	require.Equal(t, []string{"55", "55", "55", "57", "02", "10", "20", "30"}, seconds)
}

func TestACancellationIsNotLostToContinuingAsNew(t *testing.T) {
	b := newBench(t)
	b.RegisterDelayedCallback(func() {
		b.SetCurrentHistoryLength(historyLimit * 2)
		b.SignalWorkflowSkippingWorkflowTask(SignalPause, nil)
		b.CancelWorkflow()
	}, time.Hour)
	b.ExecuteWorkflow(Type, json.RawMessage(nightly), (*Carried)(nil))
	require.True(t, temporal.IsCanceledError(b.GetWorkflowError()), b.GetWorkflowError())
}

func TestContinuingAsNewKeepsTheStateAndEverySignal(t *testing.T) {
	b := newBench(t)
	b.RegisterDelayedCallback(func() {
		b.SetCurrentHistoryLength(historyLimit * 2)
		b.SignalWorkflowSkippingWorkflowTask(SignalUpdateConfig, json.RawMessage(withRate("20")))
		b.SignalWorkflow(SignalPause, "repairs")
	}, 20*time.Hour)
	b.ExecuteWorkflow(Type, json.RawMessage(fromFile(nightly, "one", false)), (*Carried)(nil))
	config, carried := b.renewal(t)

	next := newBench(t)
	next.check(time.Hour, func(s Status) {
		require.Equal(t, "paused repairs 20 20 true true 2", fmt.Sprint(s.State, " ", s.Reason, " ", s.Limit.Rate, s.Counts.Forwarded, s.Drifted, s.Prepared, s.Generation))
	})
	next.signal(2*time.Hour, SignalStop, "")
	next.ExecuteWorkflow(Type, config, &carried)
	require.NoError(t, next.GetWorkflowError())
	require.Empty(t, next.prepared)
}

func TestALongHistoryContinuesAsNewAtTheClose(t *testing.T) {
	b := newBench(t)
	b.RegisterDelayedCallback(func() { b.SetCurrentHistoryLength(2 * idleHistoryLimit) }, 13*time.Hour)
	b.signal(72*time.Hour, SignalStop, "")
	b.ExecuteWorkflow(Type, json.RawMessage(nightly), (*Carried)(nil))
	require.True(t, workflow.IsContinueAsNewError(b.GetWorkflowError()))
	require.Equal(t, "28 04:00", b.Now().UTC().Format("02 15:04"))
}

// renewal returns what a run that continued as new gave the next.
func (b *bench) renewal(t *testing.T) (config json.RawMessage, carried Carried) {
	t.Helper()
	renewal, ok := errors.AsType[*workflow.ContinueAsNewError](b.GetWorkflowError())
	require.True(t, ok, b.GetWorkflowError())
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(renewal.Input, &config, &carried))
	return config, carried
}
