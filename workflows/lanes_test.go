package workflows

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
)

var allDay = strings.NewReplacer("01:00", "00:00", "06:00", "23:59", `"lanes": 2`, `"lanes": 1`).Replace(nightly)

// inputs returns the inputs of the lanes that have ended.
func (b *bench) inputs() *[]activities.ForwardInput {
	var inputs []activities.ForwardInput
	b.lane = func(in activities.ForwardInput) (activities.ForwardResult, error) {
		inputs = append(inputs, in)
		return activities.ForwardResult{Closed: true}, nil
	}
	return &inputs
}

func TestASkipStartsTheRunningLanesAgain(t *testing.T) {
	b := newBench(t)
	b.laneLasts = 1000 * time.Hour
	laneAt := func(at time.Duration, want string) {
		b.check(at, func(s Status) { require.Equal(t, want, s.Lanes[0].ActivityID) })
	}
	b.signal(1*time.Minute, SignalSkip, `{"id": "the signal's own"}`)
	laneAt(2*time.Minute, "lane-0-start-1")
	b.check(2*time.Minute, func(s Status) { require.Contains(t, s.Refused.Message, "give the message's source id") })
	b.signal(3*time.Minute, SignalSkip, `{"source_id": "a"}`)
	laneAt(4*time.Minute, "lane-0-start-2")
	b.run(allDay, time.Hour)
}

func TestLanesGetTheLastSkipsOfTheirBuffer(t *testing.T) {
	b := newBench(t)
	inputs := b.inputs()
	var want []string
	for i := range keptSkips + 5 {
		b.signal(time.Duration(i+1)*time.Second, SignalSkip, fmt.Sprintf(`"m%d"`, i))
		want = append(want, fmt.Sprint("m", i))
	}
	b.signal(24*time.Hour, SignalUpdateConfig, strings.Replace(nightly, `"g"`, `"other_group"`, 1))
	b.run(nightly, 48*time.Hour)
	require.Len(t, *inputs, 4)
	require.Equal(t, want[5:], (*inputs)[0].Skip)
	require.Empty(t, (*inputs)[3].Skip)
}

func TestALaneGetsNoCalendar(t *testing.T) {
	days := make(map[string]string)
	for i := range 1500 {
		days[time.Date(2020, 1, 1+3*i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)] = strings.Repeat("holiday ", 12)
	}
	calendar, err := json.Marshal(days)
	require.NoError(t, err)
	require.Greater(t, len(calendar), 160_000)
	config := strings.NewReplacer(`"lanes": 2`, `"lanes": 32, "calendars": {"big": {"days_off": `+string(calendar)+`}}`,
		`"enable": true`, `"enable": true, "calendar": "big"`).Replace(nightly)

	b := newBench(t)
	inputs := b.inputs()
	b.run(config, 5*24*time.Hour)
	require.GreaterOrEqual(t, len(*inputs), 32)
	encoded, err := json.Marshal((*inputs)[0])
	require.NoError(t, err)
	require.Less(t, len(encoded), 2000)
}

func TestUpdatesAloneMakeTheWorkflowContinueAsNew(t *testing.T) {
	b := newBench(t)
	b.laneLasts = 1000 * time.Hour
	report := func(at time.Duration, historyLength int) {
		b.RegisterDelayedCallback(func() {
			b.SetCurrentHistoryLength(historyLength)
			callbacks := &testsuite.TestUpdateCallback{
				OnAccept: func() {}, OnReject: func(err error) { t.Error(err) }, OnComplete: func(_ any, err error) { require.NoError(t, err) },
			}
			b.UpdateWorkflow(activities.RecordDayName, at.String(), callbacks, activities.DayReport{ActivityID: "lane-0-start-1"})
		}, at)
	}
	report(24*time.Hour, historyLimit)
	report(48*time.Hour, 2*historyLimit)
	b.signal(100*time.Hour, SignalStop, "")
	b.ExecuteWorkflow(Type, json.RawMessage(allDay), (*Carried)(nil))
	require.True(t, workflow.IsContinueAsNewError(b.GetWorkflowError()), b.GetWorkflowError())
	require.Equal(t, "29 12:00", b.Now().UTC().Format("02 15:04"))
}
