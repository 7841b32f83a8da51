package starter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestWhatCapsTheRateAndWhoIsIdle(t *testing.T) {
	assessed := func(rate float64, limit *limiter.Limit, saturated bool) Status {
		s := Status{Rate: rate, Status: workflows.Status{Window: "night", Limit: limit, Lanes: []workflows.LaneStatus{
			{Window: "night", Worker: "1@a", Reading: &report.Reading{State: report.Forwarding, Saturated: saturated}},
			{Window: "morning", Worker: "2@a", Reading: &report.Reading{State: report.Waiting}},
		}}}
		s.assess([]string{"1@a", "2@a", "1@b"})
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
	s := Status{Rate: 10, Status: workflows.Status{Window: "night", Limit: &limiter.Limit{Rate: 100}, Lanes: []workflows.LaneStatus{
		{Window: "night", Reading: &report.Reading{State: report.Forwarding, AtMaxInFlight: true}},
		{Window: "night", Reading: &report.Reading{State: report.Throttled, SlowedRate: 50}},
	}}}
	s.assess(nil)
	require.True(t, s.CappedByMaxInFlight)
	require.False(t, s.CappedByLanes)
	require.InDelta(t, 50, s.SlowedRate, 0)
	require.Contains(t, s.Reason, "asked for a pause")
}

func TestASilentLaneAddsNoRate(t *testing.T) {
	now := time.Now()
	var (
		s       = Status{Status: workflows.Status{Window: "night"}}
		pending []*workflowpb.PendingActivityInfo
	)
	for id, age := range map[string]time.Duration{"alive": 400 * time.Millisecond, "dead": 4 * time.Second} {
		details, err := converter.GetDefaultDataConverter().ToPayloads(activities.Progress{
			Reading: report.Reading{State: report.Forwarding, Rate: 50, Counts: report.Counts{Forwarded: 7}},
		})
		require.NoError(t, err)
		s.Lanes = append(s.Lanes, workflows.LaneStatus{ActivityID: id, Window: "night"})
		pending = append(pending, &workflowpb.PendingActivityInfo{
			ActivityId: id, HeartbeatDetails: details, LastHeartbeatTime: timestamppb.New(now.Add(-age)),
		})
	}
	s.merge(pending, now)
	s.assess(nil)
	require.InDelta(t, 50, s.Rate, 0)
	require.EqualValues(t, 14, s.Counts.Forwarded)
	require.Contains(t, s.Reason, "gone silent")
}
