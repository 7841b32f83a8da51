package forward

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// tenants is a buffer in which keys take turns, one message each. Message n has the key n % keys + 1.
type tenants struct {
	broker.Source
	*api
	keys       int
	queues     [][]*broker.Delivery
	turn       int64
	heldUntil  map[broker.KeyID]time.Time
	passedOver []broker.KeyID
	deferred   map[string]time.Time
}

func withTenants(t *testing.T, keys, messages int, test func(*tenants)) {
	t.Helper()
	withAPI(t, messages, func(a *api) {
		b := &tenants{
			Source: a.world, api: a, keys: keys, queues: make([][]*broker.Delivery, keys),
			heldUntil: make(map[broker.KeyID]time.Time), deferred: make(map[string]time.Time),
		}
		for n, d := range a.backlog {
			b.queues[n%keys] = append(b.queues[n%keys], d)
		}
		a.Source, a.PerKey = b, true
		test(b)
	})
}

func (b *tenants) Receive(_ context.Context, n int) (deliveries []*broker.Delivery, _ error) {
	time.Sleep(3 * time.Millisecond)
	b.mu.Lock()
	defer b.mu.Unlock()
	for empty := 0; len(deliveries) < n && empty < b.keys; b.turn++ {
		i := int(b.turn) % b.keys
		key := broker.KeyID(i + 1)
		empty++
		if len(b.queues[i]) > 0 && !slices.Contains(b.passedOver, key) && time.Now().After(b.heldUntil[key]) {
			d := b.queues[i][0]
			d.Turn = broker.Turn{Key: key, Number: b.turn, IsProbe: !b.heldUntil[key].IsZero()}
			deliveries, b.queues[i], empty = append(deliveries, d), b.queues[i][1:], 0
		}
	}
	b.received += len(deliveries)
	return deliveries, nil
}

func (b *tenants) HoldKey(_ context.Context, d *broker.Delivery, hold broker.Hold) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heldUntil[d.Turn.Key] = time.Now().Add(max(hold.RetryAfter, 10*time.Second))
	b.queues[d.Turn.Key-1] = append(b.queues[d.Turn.Key-1], d)
	return nil
}

func (b *tenants) Defer(_ context.Context, d *broker.Delivery, until time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deferred[d.ID] = until
	return nil
}

func (b *tenants) PassOver(keys []broker.KeyID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.passedOver = keys
}

func (*tenants) Permits(*broker.Delivery) bool { return true }

func (*tenants) Began(*broker.Delivery) {}

func (*tenants) Withholds() bool { return true }

// confirmedOf counts the messages of the keys from first on.
func (b *tenants) confirmedOf(first int) (n int) {
	for number := range b.confirmed {
		if number%b.keys >= first {
			n++
		}
	}
	return n
}

var turningAway = []error{&broker.ThrottledError{RetryAfter: time.Second}, fmt.Errorf("401: %w", broker.ErrDenied)}

func TestAKeyThatIsTurnedAwayHoldsOnlyItselfAndIsNeverDeadLettered(t *testing.T) {
	for _, err := range turningAway {
		withTenants(t, 20, 20_000, func(b *tenants) {
			b.limit(100, 1)
			b.answer = func(numbers []int, e *broker.Exchange) {
				if numbers[0]%b.keys < 6 {
					failWhole(e, err)
				}
			}
			during := b.readingAt(30 * time.Second)
			b.run()
			require.Empty(t, b.rejected)
			require.Greater(t, b.confirmedOf(6), 5700, "%v", err)
			require.Equal(t, report.Forwarding, during().State)
		})
	}
}

func TestMostKeysTurnedAwayTogetherHoldTheWholeScheduler(t *testing.T) {
	for i, want := range []report.State{report.Throttled, report.TargetFailing} {
		withTenants(t, 5000, 5000, func(b *tenants) {
			b.limit(500, 1)
			b.Closes = b.Opens.Add(5 * time.Minute)
			failed := 0
			b.answer = func(_ []int, e *broker.Exchange) {
				if time.Since(b.Opens) < 30*time.Second {
					failed++
					failWhole(e, turningAway[i])
				}
			}
			during := b.readingAt(20 * time.Second)
			b.run()
			require.Equal(t, want, during().State)
			require.Less(t, failed, 120)
			b.requireConfirmedOnce(5000)
		})
	}
}

func TestASlowKeyLeavesSlotsAndRoomInTheLaneToTheOthers(t *testing.T) {
	for _, c := range []struct{ keys, slow int }{{2, 1}, {100, 1}, {10, 4}} {
		withTenants(t, c.keys, 40_000, func(b *tenants) {
			b.limit(200, 1)
			b.takes = func() time.Duration {
				if b.requests[len(b.requests)-1][0]%b.keys < c.slow {
					return 25 * time.Second
				}
				return 5 * time.Millisecond
			}
			b.run()
			require.Greater(t, b.confirmedOf(c.slow), 11_400, "%+v", c)
			require.Less(t, b.received-len(b.confirmed), 300, "%+v", c)
		})
	}
}

// New York's clocks go forward on 14 March 2027, so its 09:00 is an hour earlier than the day before.
func TestNoMessageLeavesOutsideItsLocalHours(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	withTenants(t, 1, 1000, func(b *tenants) {
		b.Opens = time.Date(2027, 3, 13, 20, 59, 50, 0, newYork)
		b.Closes = b.Opens.Add(time.Minute)
		time.Sleep(time.Until(b.Opens))
		b.limit(10, 1)
		b.Hours = func(m *broker.Message) (*window.Schedule, bool) {
			n, _ := strconv.Atoi(m.ID)
			return &window.Schedule{Zone: newYork, Windows: []window.Window{{Start: 9 * 3600, End: 21 * 3600}}}, n%2 == 0
		}
		late := b.readingAt(50 * time.Second)
		b.run()
		require.InDelta(t, 100, len(b.sends), 1)
		require.True(t, b.sends[len(b.sends)-1].Before(b.Opens.Add(10*time.Second)))
		require.Equal(t, "2027-03-14T13:00:00Z", b.deferred["999"].UTC().Format(time.RFC3339))
		require.InDelta(t, 50, late().Counts.ZoneUnknown, 1)
		require.Equal(t, report.Withheld, late().State)
	})
}

func TestALowerTurnGoesAheadOfWhatTheLaneHolds(t *testing.T) {
	q := newQueue(false)
	for id, number := range []int64{5, 7, 7, 4, 6} {
		q.add(&heldMessage{Delivery: &broker.Delivery{Message: broker.Message{ID: fmt.Sprint(id)}, Turn: broker.Turn{Number: number}}})
	}
	require.Equal(t, "30412", idsOf(q.waiting))
}
