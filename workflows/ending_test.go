package workflows

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func TestAPauseIsRegisteredAtTheEndAndInherited(t *testing.T) {
	b := newBench(t)
	b.signal(time.Hour, SignalPause, `{"for": "13h", "reason": "repairs"}`)
	b.run(fromFile(nightly, "one", false), 2*time.Hour)
	require.Len(t, b.registered, 1)
	memo := b.registered[0]
	require.Equal(t, "one, by signal", memo[MemoFileDigest]+", "+memo[MemoStopReason])

	next := newBench(t)
	next.check(13*time.Hour, func(s Status) {
		require.Equal(t, "paused repairs 27 13:00", fmt.Sprint(s.State, " ", s.Reason, s.Pause.Since.UTC().Format(" 02 15:04")))
	})
	next.run(strings.Replace(nightly, "{", `{"x-pause": `+memo[MemoPause]+",", 1), 24*time.Hour)
	require.Equal(t, []string{"28 02:00:00 until 28 04:00 at 10"}, next.started)
	require.Equal(t, "null", next.registered[0][MemoPause])
}

func TestOnlyARequestToStartCallsAStopOff(t *testing.T) {
	for name, c := range map[string]struct {
		stop, file string
		goesOn     bool
	}{
		"a changed file":      {`{}`, fromFile(withRate("20"), "two", false), false},
		"a forced file":       {`{}`, fromFile(nightly, "one", true), true},
		"it is enabled again": {`{"x-file": true}`, fromFile(nightly, "one", false), true},
	} {
		b := newBench(t)
		b.RegisterDelayedCallback(func() {
			b.SignalWorkflowSkippingWorkflowTask(SignalStop, json.RawMessage(c.stop))
			b.SignalWorkflow(SignalUpdateConfig, json.RawMessage(c.file))
		}, time.Hour)
		b.run(fromFile(nightly, "one", false), 24*time.Hour)
		require.Equal(t, c.goesOn, len(b.started) > 0, name)
	}
}

func TestPauseInFollowsTheEventsOfARun(t *testing.T) {
	noon := time.Date(2027, 3, 27, 12, 0, 0, 0, time.UTC)
	payloads := func(inputs ...string) *commonpb.Payloads {
		all := new(commonpb.Payloads)
		for _, input := range inputs {
			all.Payloads = append(all.Payloads, &commonpb.Payload{Data: []byte(input)})
		}
		return all
	}
	type event = *historypb.HistoryEvent
	started := func(inputs ...string) event {
		return &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowExecutionStartedEventAttributes{
			WorkflowExecutionStartedEventAttributes: &historypb.WorkflowExecutionStartedEventAttributes{Input: payloads(inputs...)},
		}}
	}
	sent := func(name string, inputs ...string) event {
		return &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowExecutionSignaledEventAttributes{
			WorkflowExecutionSignaledEventAttributes: &historypb.WorkflowExecutionSignaledEventAttributes{SignalName: name, Input: payloads(inputs...)},
		}}
	}
	read := func() event { return &historypb.HistoryEvent{EventType: enums.EVENT_TYPE_WORKFLOW_TASK_STARTED} }
	// The events are an hour apart.
	for want, events := range map[string][]event{
		"":                    {started(nightly), sent("pause"), read(), sent("resume"), sent("pause", `{"count": 3}`), read()},
		"unread 00:00":        {started(nightly), read(), sent("pause", `"unread"`)},
		"carried 00:00":       {started(nightly, `{"paused": true, "pause_reason": "carried"}`), read()},
		"inherited 00:00":     {started(`{"x-pause": {"reason": "inherited"}}`, "null"), read()},
		"when read 19:00":     {started(nightly), sent("pause", `{"for": "5h", "reason": "when read"}`), read(), sent("stop")},
		"longer 23:00":        {started(nightly), sent("pause", `{"for": "9h", "reason": "longer"}`), read(), sent("pause", `{"for": "1h"}`)},
		"after its end 16:00": {started(nightly), sent("pause", `{"for": "1m"}`), read(), sent("pause", `{"for": "1h", "reason": "after its end"}`)},
	} {
		for i, e := range events {
			e.EventTime = timestamppb.New(noon.Add(time.Duration(i) * time.Hour))
		}
		pause, err := PauseIn(events)
		require.NoError(t, err)
		got := ""
		if pause != nil {
			got = pause.Reason + pause.Until.Format(" 15:04")
		}
		require.Equal(t, want, got)
	}
}

func TestPauseInReadsWhatTheFirstReleaseRecorded(t *testing.T) {
	file, err := os.Open("testdata/1/continuing.json")
	require.NoError(t, err)
	defer file.Close()
	history, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
	require.NoError(t, err)
	pause, err := PauseIn(history.GetEvents()[:1])
	require.NoError(t, err)
	require.True(t, pause.Holds(time.Now()))
}
