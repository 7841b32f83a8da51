package forward

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// expireAt gives each message of the backlog a deadline, counted from the opening.
func (w *world) expireAt(deadline func(i int) time.Duration) {
	for i, d := range w.backlog {
		d.Timestamp = w.Opens.Add(deadline(i))
	}
	w.Expiry = &Expiry{Deadline: func(m *broker.Message) (time.Time, error) { return m.Timestamp, nil }}
}

func firstAreStale(n int) func(int) time.Duration {
	return func(i int) time.Duration {
		if i < n {
			return -time.Hour
		}
		return time.Hour
	}
}

// sideExits lets a message be acknowledged without having been sent.
type sideExits struct {
	*world
	mended   time.Time
	diverted []string
}

func (s *sideExits) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range deliveries {
		s.acked = append(s.acked, d.ID)
	}
	return make([]error, len(deliveries))
}

func (s *sideExits) Divert(_ context.Context, d *broker.Delivery, _, _ string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.mended) {
		return errors.New("the topic is down")
	}
	s.diverted = append(s.diverted, d.ID)
	return nil
}

// admitAll records the messages that rules are charged for.
type admitAll struct{ charged map[string]bool }

func (g *admitAll) Check(_ context.Context, messages []*broker.Delivery) ([]Ruling, Refund, error) {
	for _, m := range messages {
		g.charged[m.ID] = true
	}
	return make([]Ruling, len(messages)), func(context.Context, []int) {}, nil
}

func (*admitAll) Arrived(context.Context, []*broker.Delivery) {}

func TestExpiredMessagesUseNoRateQuotaOrRule(t *testing.T) {
	inWorld(t, 5020, func(w *world) {
		gate := &admitAll{make(map[string]bool)}
		w.limit(2, 1)
		w.Portion, w.Gate = 20, gate
		w.expireAt(firstAreStale(5000))
		require.NoError(w.t, w.Run(w.t.Context()))

		require.Len(w.t, w.delivered, 20)
		require.Len(w.t, w.rejected, 5000)
		require.Contains(w.t, w.rejected["0"], "expired at ")
		require.Len(w.t, gate.charged, 20)
		require.Less(w.t, w.sends[0].Sub(w.Opens), 2*time.Second)
		w.requireRateKept()
		counts := w.Meter.Read().Counts
		require.EqualValues(w.t, 5000, counts.Expired)
		require.Zero(w.t, counts.DeadLettered)
	})
}

func TestABacklogThatExpiresAsItWaitsStillGetsTheWholeRate(t *testing.T) {
	inWorld(t, 7000, func(w *world) {
		w.limit(10, 1)
		w.expireAt(func(i int) time.Duration { return time.Duration(i) * 10 * time.Millisecond })
		require.NoError(w.t, w.Run(w.t.Context()))

		require.InDelta(w.t, 600, len(w.delivered), 12)
		for i, m := range w.delivered {
			require.True(w.t, w.sends[i].Before(m.Timestamp), "message %s was sent after its deadline", m.ID)
		}
	})
}

func TestAMessageExpiresWhileTheTargetIsDown(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		w.expireAt(func(i int) time.Duration { return time.Duration(10+30*(i%2)) * time.Second })
		w.sickUntil(20*time.Second, errors.New("connection refused"))
		w.inParts("sick")
		require.NoError(w.t, w.Run(w.t.Context()))

		require.Len(w.t, w.rejected, 5)
		require.Len(w.t, w.delivered, 5)
	})
}

func TestAnExpiredMessageCanBeDroppedOrDiverted(t *testing.T) {
	for topic, wantDiverted := range map[string]int{"": 0, "stale": 100} {
		inWorld(t, 110, func(w *world) {
			source := &sideExits{world: w, mended: w.Opens.Add(10 * time.Second)}
			w.Source = source
			w.limit(5, 1)
			w.expireAt(firstAreStale(100))
			w.Expiry.Drop, w.Expiry.DivertTopic = topic == "", topic
			require.NoError(w.t, w.Run(w.t.Context()))

			require.Len(w.t, source.diverted, wantDiverted)
			require.Len(w.t, w.acked, 110)
			require.Len(w.t, w.delivered, 10)
			require.Empty(w.t, w.rejected)
			require.EqualValues(w.t, 100, w.Meter.Read().Counts.Expired)
		})
	}
}

func TestAMessageWhoseExpiryIsUnreadableIsNeitherSentNorDropped(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		unreadable := errors.New("unreadable")
		w.Expiry = &Expiry{Drop: true, Deadline: func(m *broker.Message) (time.Time, error) {
			switch m.ID {
			case "1":
				return time.Time{}, unreadable
			case "2":
				return w.Opens.Add(time.Hour), unreadable // max_age applies.
			default:
				return time.Time{}, ErrNoExpiry
			}
		}}
		require.NoError(w.t, w.Run(w.t.Context()))

		require.Equal(w.t, map[string]string{"1": "unreadable"}, w.rejected)
		require.Len(w.t, w.delivered, 9)
		counts := w.Meter.Read().Counts
		require.EqualValues(w.t, 10, counts.ExpiryUnreadable)
		require.EqualValues(w.t, 1, counts.DeadLettered)
		require.NotZero(w.t, counts.ExpiryUnreadableAt)
	})
}

// slowBuffer takes a while for each receive and each dead letter, as a distant broker does.
type slowBuffer struct{ *world }

func (s slowBuffer) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	time.Sleep(50 * time.Millisecond)
	return s.world.Receive(ctx, n)
}

func (s slowBuffer) Reject(ctx context.Context, d *broker.Delivery, reason string) (string, error) {
	time.Sleep(50 * time.Millisecond)
	return s.world.Reject(ctx, d, reason)
}

func TestALaneSeesItsTargetComeBackAfterAnOutageLongerThanTheMessagesLast(t *testing.T) {
	inWorld(t, 8000, func(w *world) {
		w.Source = slowBuffer{w}
		for _, d := range w.backlog {
			d.OrderKey = "one"
		}
		w.expireAt(func(i int) time.Duration { return time.Second + time.Duration(i)*10*time.Millisecond })
		w.respond = func(*broker.Message) error {
			if time.Since(w.Opens) < 20*time.Second {
				return broker.ErrUnavailable
			}
			return nil
		}
		require.NoError(w.t, w.Run(w.t.Context()))
		require.Greater(w.t, len(w.delivered), 5500)
	})
}
