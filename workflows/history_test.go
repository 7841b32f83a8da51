package workflows

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// history returns the result of a workflow that has stopped.
func (b *bench) history() (h History) {
	require.NoError(b.t, b.GetWorkflowResult(&h))
	return h
}

func summaries(h History) (lines []string) {
	for _, r := range h {
		lines = append(lines, fmt.Sprintf("%s %s %gh %d %v", r.Window, r.Opens.Format("02 15:04"), r.OpenSeconds/3600, r.Forwarded, r.Held))
	}
	return lines
}

// lanesLastToTheClose makes each lane forward 10 messages over all of its time.
func (b *bench) lanesLastToTheClose() {
	b.laneLasts = 5*time.Hour + leadTime
	b.lane = func(in activities.ForwardInput) (result activities.ForwardResult, err error) {
		result.Closed = true
		result.Tallies = []activities.Tally{{Since: in.Opens, Until: in.Closes, Outcomes: activities.Outcomes{Forwarded: 10}}}
		return result, nil
	}
}

var nightlyInUTC = strings.Replace(nightly, "Europe/Berlin", "UTC", 1)

func TestEachOpeningHasARowEvenIfNoLaneRan(t *testing.T) {
	b := newBench(t)
	b.lanesLastToTheClose()
	b.signal(24*time.Hour, SignalPause, `{"for": "24h"}`)
	b.run(nightlyInUTC, 72*time.Hour)
	require.Equal(t, []string{"1 30 01:00 5h 20 map[]", "1 29 01:00 5h 0 map[pause:18000]", "1 28 01:00 5h 20 map[]"}, summaries(b.history()))
	require.InDelta(t, 20.0/18000, b.history()[0].MeanRate, 1e-9)
}

func TestTheHistoryIsBoundedAndOutlastsARenewalAndAStop(t *testing.T) {
	b := newBench(t)
	b.lanesLastToTheClose()
	b.RegisterDelayedCallback(func() { b.SetCurrentHistoryLength(2 * idleHistoryLimit) }, 110*24*time.Hour)
	b.ExecuteWorkflow(Type, json.RawMessage(nightlyInUTC), (*Carried)(nil))
	config, carried := b.renewal(t)

	renewed := newBench(t)
	renewed.SetStartTime(b.Now())
	renewed.signal(time.Minute, SignalStop, "")
	renewed.ExecuteWorkflow(Type, config, &carried)
	stopped := renewed.history()
	require.Len(t, stopped, maxHistoryRows)
	encoded, err := json.Marshal(stopped)
	require.NoError(t, err)
	require.Less(t, len(encoded), 32<<10)

	restarted := newBench(t)
	restarted.lanesLastToTheClose()
	restarted.SetStartTime(b.Now().Add(time.Hour))
	restarted.run(`{"x-history": `+string(encoded)+","+nightlyInUTC[1:], 24*time.Hour)
	require.Equal(t, summaries(stopped[:maxHistoryRows-1]), summaries(restarted.history()[1:]))
}

func TestALostLaneMakesItsRowApproximate(t *testing.T) {
	b := newBench(t)
	b.laneLasts = time.Hour + leadTime
	b.lane = func(in activities.ForwardInput) (activities.ForwardResult, error) {
		var last activities.Progress
		last.State = report.Forwarding
		last.Tallies = []activities.Tally{{Since: in.Opens, Until: in.Opens.Add(50 * time.Minute), Outcomes: activities.Outcomes{Forwarded: 7}}}
		return activities.ForwardResult{}, temporal.NewTimeoutError(enums.TIMEOUT_TYPE_HEARTBEAT, nil, last)
	}
	b.run(nightlyInUTC, 14*time.Hour+time.Minute)
	require.Equal(t, []string{"1 28 01:00 1.0166666666666666h 14 map[no_worker:600]"}, summaries(b.history()))
	require.True(t, b.history()[0].Approximate)
}

func TestAnAllDayWindowHasARowADay(t *testing.T) {
	b := newBench(t)
	b.laneLasts = 1000 * time.Hour
	midnight := time.Date(2027, 3, 28, 0, 0, 0, 0, time.UTC)
	first := activities.Tally{Since: midnight.Add(-12 * time.Hour), Until: midnight, Outcomes: activities.Outcomes{Forwarded: 5}}
	second := activities.Tally{Since: midnight, Until: midnight.Add(time.Hour), Outcomes: activities.Outcomes{Forwarded: 3}}
	const lane = "lane-0-start-1"
	for i := range 2 { // The answer to the first report may be lost.
		b.RegisterDelayedCallback(func() {
			b.UpdateWorkflowNoRejection(activities.RecordDayName, fmt.Sprint(i), t, activities.DayReport{ActivityID: lane, Tally: first})
		}, 12*time.Hour+time.Minute)
	}
	var running History
	b.RegisterDelayedCallback(func() {
		answer, err := b.QueryWorkflow(QueryHistory, HistoryRequest{Lanes: map[string][]activities.Tally{lane: {first, second}}})
		require.NoError(t, err)
		require.NoError(t, answer.Get(&running))
	}, 13*time.Hour)
	b.run(strings.NewReplacer("01:00", "00:00", "06:00", "24:00", `"lanes": 2`, `"lanes": 1`).Replace(nightlyInUTC), 14*time.Hour)

	// A query goes by the real clock if that is later, so it may have more days.
	running = running[len(running)-2:]
	require.Equal(t, []int64{3, 5}, []int64{running[0].Forwarded, running[1].Forwarded})
	require.Equal(t, []bool{true, false}, []bool{running[0].InProgress, running[1].InProgress})
	require.Equal(t, []string{"1 28 00:00 2h 0 map[]", "1 27 00:00 12h 5 map[]"}, summaries(b.history()))
}

func TestAnOverrideAndAReleaseHaveRowsOfTheirOwn(t *testing.T) {
	b := newBench(t)
	b.laneLasts = time.Hour
	b.signal(1*time.Hour, SignalOverride, `{"rate": 5, "for": "1h", "open": true}`)
	b.signal(3*time.Hour, SignalRelease, `{"count": 10, "for": "1h"}`)
	b.run(nightlyInUTC, 6*time.Hour)
	require.Equal(t, []string{"release 27 15:00 1h 10 map[]", "override 27 13:00 1h 20 map[]"}, summaries(b.history()))
}

func TestTheBufferIsEmptyWhenItIsForEveryLane(t *testing.T) {
	at := func(minute int) time.Time { return time.Date(2027, 1, 1, 0, minute, 0, 0, time.UTC) }
	lane := func(since, until, emptied int) activities.Tally {
		tally := activities.Tally{Since: at(since), Until: at(until)}
		if emptied > 0 {
			tally.EmptiedAt = at(emptied)
		}
		return tally
	}
	for _, c := range []struct {
		lanes []activities.Tally
		want  time.Time
	}{
		{[]activities.Tally{lane(0, 50, 20), lane(0, 50, 10)}, at(20)},
		{[]activities.Tally{lane(0, 50, 10), lane(0, 50, 0)}, time.Time{}},
		{[]activities.Tally{lane(0, 50, 0), lane(0, 50, 10)}, time.Time{}},
		{[]activities.Tally{lane(0, 20, 0), lane(21, 50, 30)}, at(30)},
		{[]activities.Tally{lane(0, 20, 10), lane(21, 50, 0)}, at(10)},
	} {
		row := HistoryRow{Opening: window.Opening{Opens: at(0)}}
		for _, tally := range c.lanes {
			row.add(tally, 2)
		}
		require.Equal(t, c.want, row.EmptiedAt, "%v", c.lanes)
	}
}

func TestAClosedSchedulerIsCheckedAfterAConfigAndTwiceBeforeEachOpening(t *testing.T) {
	b := newBench(t)
	b.run(nightlyInUTC, 48*time.Hour)
	require.Equal(t, []string{"27 12:00", "28 00:00", "28 00:50", "29 00:00", "29 00:50"}, b.checked)
}
