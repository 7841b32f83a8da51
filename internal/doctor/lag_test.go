package doctor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

func TestAGroupsCommitIntervalIsMeasuredWhateverItsPhase(t *testing.T) {
	for _, interval := range []time.Duration{watchPeriod, time.Second, 5 * time.Second} {
		for _, phase := range []time.Duration{0, interval / 2, interval - time.Millisecond} {
			fakeclock.Test(t, func(t *testing.T) {
				began := time.Now()
				group, err := watchGroup(func() (backlog.Lag, error) {
					return backlog.Lag{Messages: 50, Consumed: int64((time.Since(began) + phase) / interval)}, nil
				})
				require.NoError(t, err)
				require.GreaterOrEqual(t, group.commits, enoughCommits)
				require.Equal(t, interval, group.commitInterval)
			})
		}
	}
}

func TestAnIdleGroupIsNotWatchedForLong(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		began := time.Now()
		group, err := watchGroup(func() (backlog.Lag, error) { return backlog.Lag{Consumed: 7}, nil })
		require.NoError(t, err)
		require.Zero(t, group.commits)
		require.Equal(t, shortestWatch, time.Since(began))
	})
}
