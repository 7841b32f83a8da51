package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestADiscardThatEndedEarlyGivesOnlyALowerBound(t *testing.T) {
	t.Parallel()
	require.Equal(t,
		"at least 0 discarded; it ended early: activity Heartbeat timeout; `bufferbridge dead-letters` counts those that still wait",
		describeRedrive(&workflows.Redrive{Discard: true, Ended: true, Failure: "it ended early: activity Heartbeat timeout"}))
}
