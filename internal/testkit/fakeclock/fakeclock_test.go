package fakeclock

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// With synctest.Test itself, this crashes the race detector.
func TestManyGoroutinesMayHaveTimersThatAreDueAtOnce(t *testing.T) {
	Test(t, func(t *testing.T) {
		const goroutines, rounds = 4, 50_000
		var (
			all   sync.WaitGroup
			fired atomic.Int64
		)
		for range goroutines {
			all.Go(func() {
				timer := time.NewTimer(0)
				for range rounds {
					<-timer.C
					fired.Add(1)
					timer.Reset(0)
				}
			})
		}
		all.Wait()
		require.EqualValues(t, goroutines*rounds, fired.Load())
	})
}
