package shared

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

// counter answers with the number of times that it has been asked.
type counter struct {
	asked int
	takes time.Duration
	err   error
}

func (c *counter) read(ctx context.Context) (int, error) {
	c.asked++
	time.Sleep(c.takes)
	return c.asked, cmp.Or(c.err, ctx.Err())
}

func TestCallersShareAReadUntilItIsOld(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var cache Cache[int]
		server := &counter{takes: time.Second}
		get := func(key string) int {
			return cache.Get(t.Context(), key, Terms{FreshFor: time.Minute}, server.read).Value
		}
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { get("a") })
		}
		callers.Wait()
		require.Equal(t, 1, get("a"))
		require.Equal(t, 2, get("b"))

		time.Sleep(time.Minute)
		require.Zero(t, cache.Last("a"))
		require.Equal(t, 3, get("a"))
		require.Len(t, cache.entries, 1, "the other key is dropped")
	})
}

func TestAnErrorIsReusedUnlessItIsToBeRetried(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var cache Cache[int]
		server := &counter{err: errors.New("down")}
		for range 2 {
			require.EqualError(t, cache.Get(t.Context(), "", Terms{FreshFor: time.Minute}, server.read).Err, "down")
		}
		require.Equal(t, 1, server.asked)
		server.err = nil
		require.NoError(t, cache.Get(t.Context(), "", Terms{FreshFor: time.Minute, RetryErrors: true}, server.read).Err)
	})
}

func TestASlowReadIsWaitedForOnceAndTheLastResultStandsIn(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var cache Cache[int]
		server := new(counter)
		get := func() Result[int] {
			return cache.Get(t.Context(), "", Terms{Wait: time.Second, StandInFor: time.Minute}, server.read)
		}
		first := get()
		server.takes = time.Hour
		require.Equal(t, first, get())
		require.Equal(t, first, get())
		require.Equal(t, time.Second, time.Since(first.At))

		time.Sleep(time.Minute)
		require.Equal(t, Result[int]{Err: ErrSlow}, get())
		time.Sleep(time.Hour)
		require.Equal(t, 2, cache.Get(t.Context(), "", Terms{FreshFor: time.Hour}, server.read).Value)
	})
}

func TestAReadOutlivesItsCaller(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var cache Cache[int]
		server := &counter{takes: time.Minute}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, cache.Get(impatient, "", Terms{}, server.read).Err, context.DeadlineExceeded)

		second := cache.Get(t.Context(), "", Terms{}, server.read)
		require.NoError(t, second.Err)
		require.Equal(t, 1, second.Value)
	})
}
