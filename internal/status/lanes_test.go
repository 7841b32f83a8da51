package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestWhatCapsTheRateAndWhoIsIdle(t *testing.T) {
	assessed := func(rate float64, limit *limiter.Limit, saturated bool) Scheduler {
		s := Scheduler{Rate: rate, Status: workflows.Status{Window: "night", Limit: limit}, Lanes: []Lane{
			{LaneStatus: workflows.LaneStatus{Window: "night"}, Worker: "1@a", Reading: &report.Reading{State: report.Forwarding, Saturated: saturated}},
			{LaneStatus: workflows.LaneStatus{Window: "morning"}, Worker: "2@a", Reading: &report.Reading{State: report.Waiting}},
		}}
		s.sumUpLanes([]string{"1@a", "2@a", "1@b"})
		return s
	}
	limit := &limiter.Limit{Rate: 1000, Burst: 1000}
	require.True(t, assessed(600, limit, true).CappedByLanes)
	require.True(t, assessed(600, nil, true).CappedByLanes)
	require.False(t, assessed(990, limit, true).CappedByLanes)
	require.False(t, assessed(600, limit, false).CappedByLanes)
	require.Equal(t, []string{"2@a", "1@b"}, assessed(600, limit, false).IdleWorkers)
}

func TestWhatTheTargetDoesToTheRate(t *testing.T) {
	s := Scheduler{Rate: 10, Status: workflows.Status{Window: "night", Limit: &limiter.Limit{Rate: 100}}, Lanes: []Lane{
		{LaneStatus: workflows.LaneStatus{Window: "night"}, Reading: &report.Reading{State: report.Forwarding, AtMaxInFlight: true}},
		{LaneStatus: workflows.LaneStatus{Window: "night"}, Reading: &report.Reading{State: report.Throttled, SlowedRate: 50}},
	}}
	s.sumUpLanes(nil)
	require.True(t, s.CappedByMaxInFlight)
	require.False(t, s.CappedByLanes)
	require.InDelta(t, 50, s.SlowedRate, 0)
	require.Contains(t, s.Reason, "asked for a pause")
}

func TestASilentLaneAddsNoRate(t *testing.T) {
	now := time.Now()
	var (
		s       = Scheduler{Status: workflows.Status{Window: "night"}}
		pending []*workflowpb.PendingActivityInfo
	)
	for id, age := range map[string]time.Duration{"alive": 400 * time.Millisecond, "dead": 4 * time.Second} {
		details, err := converter.GetDefaultDataConverter().ToPayloads(activities.Progress{
			Reading: report.Reading{State: report.Forwarding, Rate: 50, Counts: report.Counts{Forwarded: 7}},
		})
		require.NoError(t, err)
		s.Lanes = append(s.Lanes, Lane{LaneStatus: workflows.LaneStatus{ActivityID: id, Window: "night"}})
		pending = append(pending, &workflowpb.PendingActivityInfo{
			ActivityId: id, HeartbeatDetails: details, LastHeartbeatTime: timestamppb.New(now.Add(-age)),
		})
	}
	s.merge(pending, now)
	s.sumUpLanes(nil)
	require.InDelta(t, 50, s.Rate, 0)
	require.EqualValues(t, 14, s.Counts.Forwarded)
	require.Contains(t, s.Reason, "gone silent")
}

func TestLateness(t *testing.T) {
	opens := time.Date(2027, 1, 4, 1, 0, 0, 0, time.UTC)
	night := window.Opening{Window: "night", Opens: opens, Closes: opens.Add(time.Hour)}
	notBegun := workflows.Status{State: workflows.StateOpen, LastOpening: &workflows.OpeningStart{Opening: night}}
	begun := func(after time.Duration) workflows.Status {
		return workflows.Status{State: workflows.StateOpen, LastOpening: &workflows.OpeningStart{Opening: night, BeganAt: opens.Add(after)}}
	}
	noticedLate := workflows.Status{LastOpening: &workflows.OpeningStart{Opening: night, NoticedAt: opens.Add(48 * time.Hour)}}
	unheard := workflows.Status{LastOpening: &workflows.OpeningStart{Opening: night, Uncertain: true}}
	timerNotFired := workflows.Status{State: workflows.StateClosed, Window: "night", Opens: opens, Closes: night.Closes}

	for name, c := range map[string]struct {
		status workflows.Status
		now    time.Duration
		want   string
	}{
		"on time":                  {begun(time.Second), time.Minute, ""},
		"late":                     {begun(40 * time.Second), time.Minute, "forwarding in window night began 40s late"},
		"late, and a day ago":      {begun(40 * time.Second), 25 * time.Hour, ""},
		"before its heartbeat":     {notBegun, 5 * time.Second, ""},
		"not begun":                {notBegun, time.Minute, "window night opened 1m0s ago, and forwarding has not begun"},
		"missed":                   {notBegun, 2 * time.Hour, "window night was missed: no lane ran in its 1h0m0s"},
		"Temporal's timer is late": {timerNotFired, time.Minute, "window night opened 1m0s ago, and forwarding has not begun"},
		"missed in a long outage":  {noticedLate, 50 * time.Hour, "window night was missed: no lane ran in its 1h0m0s"},
		"perhaps on time":          {unheard, 2 * time.Hour, "window night was missed: no lane ran in its 1h0m0s; but if the worker ran while Temporal was down, it forwarded on time"},
		"not yet due":              {timerNotFired, -time.Minute, ""},
	} {
		var got string
		if late := (&Scheduler{Status: c.status}).lateness(opens.Add(c.now)); late != nil {
			got = late.String()
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestAnIdleLaneWaitsForARuleWhileMessagesAreDeferred(t *testing.T) {
	s := Scheduler{Lanes: []Lane{{Reading: &report.Reading{State: report.Idle}}}}
	s.sumUpLanes(nil)
	require.Equal(t, "the buffer has nothing to forward", s.Reason)
	s.Counts.DeferredUntil = time.Now().Add(time.Hour)
	s.sumUpLanes(nil)
	require.Equal(t, "messages wait for a rule", s.Reason)
}
