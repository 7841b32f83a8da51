package forward

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// sendsIn counts the sends that began in a stretch, counted from the opening.
func (w *world) sendsIn(from, until time.Duration) (n int) {
	for _, at := range w.sends {
		if since := at.Sub(w.Opens); since >= from && since < until {
			n++
		}
	}
	return n
}

func TestAPortionIsUsedExactlyAndEndsTheLane(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.Portion = 100
		w.respond = func(m *broker.Message) error {
			switch now := time.Since(w.Opens); {
			case m.ID == "3" || m.ID == "99":
				return broker.ErrRefused
			case now > 5*time.Millisecond && now < 3*time.Second:
				return broker.ErrUnavailable
			default:
				return nil
			}
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, w.acked, 100)
		require.Len(t, w.delivered, 100)
		require.EqualValues(t, 100, w.Meter.Read().Spent)
		require.Equal(t, 100+len(w.rejected), w.received, "what is fetched and not sent costs an attempt")
		require.Less(t, time.Since(w.Opens), 10*time.Second)
	})
}

func TestAPortionIsExtendedWithoutAGap(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.limit(10, 1)
		w.Portion = 50
		w.ExtendPortion = func(_ context.Context, spent int64) int64 {
			time.Sleep(time.Second)
			return min(spent+50, 301)
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, w.delivered, 301)
		require.Equal(t, 301, w.received)
		require.InDelta(t, 30, time.Since(w.Opens).Seconds(), 1)
	})
}

func TestASendThatMayHaveBeenStoredIsSpent(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.Portion = 3
		tried := make(map[string]bool)
		w.respond = func(m *broker.Message) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			tried[m.ID] = true
			return errors.New("no answer")
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, tried, 3)
		require.EqualValues(t, 3, w.Meter.Read().Spent)
	})
}

func TestABadLastMessageDoesNotHoldTheLane(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.Portion = 10
		w.limit(5, 1)
		w.respond = func(m *broker.Message) error { return map[bool]error{true: errors.New("odd")}[m.ID == "9"] }
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Len(t, w.acked, 9)
		require.Less(t, time.Since(w.Opens), 20*time.Second)
	})
}

func TestTheRateClimbsFromATenth(t *testing.T) {
	inWorld(t, 5000, func(w *world) {
		w.limit(50, 50)
		w.WarmUp = 40 * time.Second
		require.NoError(w.t, w.Run(w.t.Context()))
		require.InDelta(t, 5+5.6, w.sendsIn(0, time.Second), 1, "the burst is a tenth too")
		require.InDelta(t, 5+40*50*0.55, w.sendsIn(0, 40*time.Second), 5)
		require.InDelta(t, 20*50, w.sendsIn(40*time.Second, time.Minute), 2)
		require.InDelta(t, 60, float64(w.Meter.Read().TokenWait), 0.5)
	})
}

func TestOnlyALongOutageRepeatsTheWarmUp(t *testing.T) {
	for outage, want := range map[time.Duration]float64{20 * time.Second: 20, 40 * time.Second: 6} {
		t.Run(fmt.Sprint("of the target, for ", outage), func(t *testing.T) {
			inWorld(t, 5000, func(w *world) {
				w.limit(20, 2)
				w.WarmUp, w.Closes = 20*time.Second, w.Opens.Add(2*time.Minute)
				back := 30*time.Second + outage
				w.respond = func(*broker.Message) error {
					if now := time.Since(w.Opens); now > 30*time.Second && now < back {
						return broker.ErrUnavailable
					}
					return nil
				}
				require.NoError(w.t, w.Run(w.t.Context()))
				require.InDelta(t, want, float64(w.sendsIn(back+3*time.Second, back+7*time.Second))/4, 1.5)
			})
		})
		t.Run(fmt.Sprint("between two lanes, for ", outage), func(t *testing.T) {
			inWorld(t, 5000, func(w *world) {
				w.limit(20, 2)
				w.WarmUp, w.Warmth = 20*time.Second, report.Warmth{Since: w.Opens.Add(-time.Hour), SeenAt: w.Opens.Add(-outage)}
				require.NoError(w.t, w.Run(w.t.Context()))
				require.InDelta(t, want, float64(w.sendsIn(3*time.Second, 7*time.Second))/4, 1.5)
			})
		})
	}
}
