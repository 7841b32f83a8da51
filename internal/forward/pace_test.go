package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// endpointLimits are those of an HTTP target.
func endpointLimits(maxInFlight int, timeout time.Duration) broker.SinkLimits {
	return broker.SinkLimits{MaxInFlight: maxInFlight, Timeout: timeout, Slow: true, RunsCode: true}
}

// runLanes runs several lanes on the world's buffer and target. They share its limiter and its board. A maxInFlight of
// 0 stands for a sink that has no limits.
func (w *world) runLanes(lanes, maxInFlight int) {
	if w.Board == nil {
		w.Board = new(pace.MemoryBoard)
	}
	if maxInFlight > 0 {
		w.SinkLimits = endpointLimits(maxInFlight, 30*time.Second)
	}
	var all sync.WaitGroup
	for i := range lanes {
		lane := w.Lane
		lane.Index = i
		lane.Lanes = lanes
		if i > 0 {
			lane.Meter = new(Meter)
		}
		all.Go(func() {
			err := lane.Run(w.t.Context())
			if err != nil {
				w.t.Error(err)
			}
		})
	}
	all.Wait()
}

// slowTarget takes each send after a delay, and returns a function that gives the most that it had at once.
func (w *world) slowTarget(delay time.Duration) (peak func() int) {
	var (
		mu            sync.Mutex
		current, most int
	)
	w.respond = func(*broker.Message) error {
		mu.Lock()
		current++
		most = max(most, current)
		mu.Unlock()
		time.Sleep(delay)
		mu.Lock()
		defer mu.Unlock()
		current--
		return nil
	}
	return func() int { return most }
}

func TestMaxInFlightHoldsOverAllLanes(t *testing.T) {
	for _, c := range []struct{ lanes, maxInFlight int }{{1, 1}, {3, 8}, {1, 100}} {
		inWorld(t, 1500, func(w *world) {
			peak := w.slowTarget(20 * time.Second) // longer than the loop waits for other sinks
			reading := w.readingAt(10 * time.Second)
			w.runLanes(c.lanes, c.maxInFlight)
			require.Equal(t, c.maxInFlight, peak())
			require.Len(t, w.acked, len(w.sends))
			require.True(t, reading().AtMaxInFlight)
			require.False(t, reading().Saturated)
		})
	}
}

// mortalBoard is a board as one worker sees it. From a given time on, it fails.
type mortalBoard struct {
	pace.Board
	diesAt time.Time
}

func (b mortalBoard) Exchange(ctx context.Context, notes []pace.Note) ([]pace.Note, error) {
	if !time.Now().Before(b.diesAt) {
		return nil, errors.New("down")
	}
	return b.Board.Exchange(ctx, notes)
}

func TestALaneWaitsForTheSlotsOfOneThatDied(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		w.Board = new(pace.MemoryBoard)
		diedAt := time.Now().Add(time.Second)
		dead := pace.New(pace.Settings{
			Lanes: 1, Board: mortalBoard{w.Board, diedAt}, SinkLimits: endpointLimits(4, 30*time.Second),
		})
		ctx, cancel := context.WithDeadline(w.t.Context(), diedAt)
		defer cancel()
		dead.Run(ctx)

		w.runLanes(1, 4)
		require.WithinRange(t, w.sends[0], diedAt.Add(30*time.Second), diedAt.Add(35*time.Second))
		require.Len(t, w.acked, 10)
	})
}

func TestOnErrorDecidesWhileThePaceCannotBeShared(t *testing.T) {
	for hold, want := range map[bool]report.State{true: report.LimiterHolding, false: report.LimiterFailing} {
		inWorld(t, 500, func(w *world) {
			peak := w.slowTarget(time.Second)
			w.Settings = pace.Settings{
				Lanes: 2, Board: mortalBoard{}, HoldOnError: hold, SinkLimits: endpointLimits(8, time.Minute),
			}
			reading := w.readingAt(10 * time.Second)
			require.NoError(t, w.Run(w.t.Context()))
			require.Equal(t, want, reading().State)
			require.Equal(t, map[bool]int{true: 0, false: 4}[hold], peak())
		})
	}
}

func TestEveryLaneWaitsOutRetryAfterAndNoAttemptIsUsed(t *testing.T) {
	inWorld(t, 3000, func(w *world) {
		w.limit(50, 1)
		w.MaxAttempts = 2
		var (
			once        sync.Once
			throttledAt time.Time
		)
		w.respond = func(m *broker.Message) (err error) {
			if m.ID == "200" {
				once.Do(func() {
					throttledAt = time.Now()
					err = &broker.ThrottledError{RetryAfter: 20 * time.Second}
				})
			}
			return err
		}
		paused, resumed := w.readingAt(20*time.Second), w.readingAt(28*time.Second)
		w.runLanes(3, 64)

		duringPause := func(at time.Time) bool {
			return at.After(throttledAt.Add(250*time.Millisecond)) && at.Before(throttledAt.Add(20*time.Second))
		}
		require.False(t, slices.ContainsFunc(w.sends, duringPause))
		require.Equal(t, report.Throttled, paused().State)
		require.InDelta(t, 35, resumed().SlowedRate, 12)
		require.Zero(t, resumed().WarmRate)
		require.Empty(t, w.rejected)
		lastTen := slices.DeleteFunc(w.sends, func(at time.Time) bool { return at.Before(w.Closes.Add(-10 * time.Second)) })
		require.InDelta(t, 500, len(lastTen), 5, "the rate climbs back")
	})
}

func TestALongRetryAfterIsNoFailure(t *testing.T) {
	inWorld(t, 100, func(w *world) {
		w.Closes = w.Opens.Add(200 * time.Second)
		w.respond = func(*broker.Message) error { return &broker.ThrottledError{RetryAfter: 5 * time.Minute} }
		late := w.readingAt(150 * time.Second)
		w.runLanes(1, 64)
		require.Equal(t, report.Throttled, late().State)
		require.WithinDuration(t, w.Opens.Add(5*time.Minute), late().ThrottledUntil, time.Second)
	})
}

func TestASlowTargetIsNotFetchedFarAheadOf(t *testing.T) {
	inWorld(t, 2000, func(w *world) {
		w.slowTarget(2 * time.Second)
		w.runLanes(1, 2)
		require.InDelta(t, 60, len(w.acked), 2)
		require.LessOrEqual(t, w.received-len(w.acked), 10)
	})
}

func TestMessagesThatAlwaysFailDoNotHoldUpLaterOnes(t *testing.T) {
	inWorld(t, 8, func(w *world) {
		w.respond = func(m *broker.Message) error {
			if strings.HasPrefix(m.ID, "good") {
				return nil
			}
			return broker.ErrUnavailable
		}
		time.AfterFunc(20*time.Second, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			for i := range 200 {
				w.backlog = append(w.backlog, &broker.Delivery{Message: broker.Message{ID: fmt.Sprint("good", i)}})
			}
		})
		w.runLanes(1, 64)
		require.Len(t, w.acked, 200)
		require.Empty(t, w.rejected)
	})
}

func TestATargetThatOnlyThrottlesCountsAsFailing(t *testing.T) {
	inWorld(t, 100, func(w *world) {
		w.limit(100, 10)
		w.Closes = w.Opens.Add(100 * time.Second)
		w.respond = func(*broker.Message) error {
			if time.Since(w.Opens) < 90*time.Second {
				return &broker.ThrottledError{}
			}
			return nil
		}
		early, late := w.readingAt(30*time.Second), w.readingAt(80*time.Second)
		w.runLanes(1, 64)
		require.Equal(t, report.Throttled, early().State)
		require.Equal(t, report.TargetFailing, late().State)
		require.Len(t, w.acked, 100, "the outage must not cut the rate again and again")
	})
}

// The target is a token bucket, as nginx's limit_req is. The clock is simulated, so this does not measure speed.
// The result still varies a little, because sends that begin at the same instant run in any order. Some orders lead to
// more Retry-After pauses, and each pause costs 1% of the run.
func TestTheRateSettlesJustUnderWhatTheTargetTakes(t *testing.T) {
	capacity := limiter.Limit{Rate: 40, Burst: 4}
	for _, c := range []struct {
		lanes      int
		windowRate float64
		retryAfter time.Duration
		leastUsed  float64
	}{
		{1, 200, 0, 0.85},
		{1, 200, time.Second, 0.85},
		{3, 200, time.Second, 0.85},
		{1, 0, time.Second, 0.8}, // This window has no rate, so the lane starts far too fast and is paused more often.
	} {
		inWorld(t, 5000, func(w *world) {
			w.Closes = w.Opens.Add(100 * time.Second)
			if c.windowRate > 0 {
				w.limit(c.windowRate, c.windowRate/10)
			}
			var bucket limiter.Local
			w.respond = func(*broker.Message) error {
				grant, _ := bucket.Take(w.t.Context(), capacity, 1)
				time.Sleep(5 * time.Millisecond)
				if grant.Tokens == 0 {
					return &broker.ThrottledError{RetryAfter: c.retryAfter}
				}
				return nil
			}
			w.runLanes(c.lanes, 64)
			used := float64(len(w.delivered)) / (capacity.Rate * 100)
			throttled := 1 - float64(len(w.delivered))/float64(len(w.sends))
			outcome := fmt.Sprintf("%+v: %.1f%% of the capacity used, %.1f%% throttled", c, 100*used, 100*throttled)
			t.Log(outcome)
			require.Greater(t, used, c.leastUsed, outcome)
			require.Less(t, throttled, 0.05, outcome)
		})
	}
}
