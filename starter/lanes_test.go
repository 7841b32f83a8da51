package starter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestWhatCapsTheRateAndWhoIsIdle(t *testing.T) {
	assessed := func(rate float64, limit *limiter.Limit, saturated bool) Status {
		s := Status{Rate: rate, Status: workflows.Status{Window: "night", Limit: limit, Lanes: []workflows.LaneStatus{
			{Window: "night", Worker: "1@a", Reading: &forward.Reading{State: forward.Forwarding, Saturated: saturated}},
			{Window: "morning", Worker: "2@a", Reading: &forward.Reading{State: forward.Waiting}},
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
