package sliding

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

var fiftyAMinute = &Shape{Windows: []Window{{Threshold: 50, Length: time.Minute}}}

func record(t *testing.T, m *Memory, key, id string) error {
	return m.Apply(t.Context(), Op{}, []Claim{{ID: id, Note: "note", Logs: []Log{{Shape: fiftyAMinute, Key: []string{key}}}}})
}

func TestMemoryHoldsNoMoreThanTheThresholdAndThenNothing(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		m := NewMemory()
		for i := range 5000 {
			require.NoError(t, record(t, m, "hot", fmt.Sprint(i)))
			time.Sleep(100 * time.Millisecond)
		}
		m.mu.Lock()
		require.Equal(t, logBytes+50*(entryBytes+len("note")), m.bytes)
		for _, l := range m.logs {
			require.Len(t, l.times, 50)
			require.LessOrEqual(t, cap(l.entries), 150)
		}
		m.mu.Unlock()

		time.Sleep(time.Minute + sweepPeriod)
		m.mu.Lock()
		defer m.mu.Unlock()
		require.Empty(t, m.logs)
		require.Zero(t, m.bytes)
		require.False(t, m.sweeping)
	})
}

func TestAFullMemoryFailsUntilKeysExpire(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		m := NewMemory()
		m.maxBytes = 1000
		var err error
		for key := 0; err == nil && key < 100; key++ {
			err = record(t, m, fmt.Sprint(key), "")
		}
		require.ErrorIs(t, err, errFull)
		time.Sleep(time.Minute + sweepPeriod)
		require.NoError(t, record(t, m, "new", ""))
	})
}
