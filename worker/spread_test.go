package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

type running struct {
	worker.SlotReservationInfo
	activities int
}

func (r running) NumIssuedSlots() int { return r.activities }

func TestABusierWorkerAsksLaterUnlessLanesAreQueued(t *testing.T) {
	for _, c := range []struct {
		activities   int
		queued, want time.Duration
	}{
		{0, 0, 0},
		{1, 0, 100 * time.Millisecond},
		{5, 0, 300 * time.Millisecond},
		{5, 200 * time.Millisecond, 100 * time.Millisecond},
		{100_000, maxPollDelay, 0},
	} {
		fakeclock.Test(t, func(t *testing.T) {
			s, began := newSpreader(), time.Now()
			go s.shortenDelay(c.queued)
			permit, err := s.ReserveSlot(t.Context(), running{activities: c.activities})
			require.NoError(t, err)
			require.NotNil(t, permit)
			require.Equal(t, c.want, time.Since(began), "%+v", c)
		})
	}
}
