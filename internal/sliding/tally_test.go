package sliding_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// taker draws from tallies, and keeps its place in their lines.
type taker struct {
	sliding.Draw
	t     *testing.T
	store sliding.Store
}

func newTaker(t *testing.T, store sliding.Store, name string, tallies ...sliding.Tally) *taker {
	return &taker{Draw: sliding.Draw{Tallies: tallies, Taker: name}, t: t, store: store}
}

func (k *taker) take(events ...[]int64) int {
	k.t.Helper()
	k.Events = events
	require.NoError(k.t, k.store.Draw(k.t.Context(), &k.Draw))
	return k.Admitted
}

func (k *taker) correct(at time.Time, changes ...int64) {
	k.t.Helper()
	require.NoError(k.t, k.store.Correct(k.t.Context(), sliding.Correction{Tallies: k.Tallies, At: at, Changes: changes}))
}

func tally(name string, limit int64, length time.Duration) sliding.Tally {
	return sliding.Tally{Namespace: "n", Name: name, Length: length, Limit: limit}
}

func TestEveryStoreKeepsTalliesAlike(t *testing.T) {
	testenv.EachStore(t, func(t *testing.T, handle sliding.Handle) {
		store := sliding.Unwrap(handle)
		t.Run("an event takes from all or none", func(t *testing.T) {
			k := newTaker(t, store, "a", tally("requests", 10, time.Hour), tally("tokens", 1e12, time.Hour))
			require.Equal(t, 2, k.take([]int64{1, 6e11}, []int64{1, 3e11}, []int64{1, 2e11}, []int64{1, 1}))
			require.Equal(t, sliding.Level{Used: 2}, k.Levels[0])
			require.EqualValues(t, 9e11, k.Levels[1].Used)
			require.InDelta(t, time.Hour, k.Levels[1].Wait, float64(time.Minute))

			k.correct(k.At, 0, -5e11)
			require.Equal(t, 1, k.take([]int64{1, 2e11}))
			k.correct(k.At, 20, 0)
			require.Zero(t, k.take([]int64{1, 0}))
			require.Equal(t, 1, k.take([]int64{0, 1}), "what costs nothing needs no room")
			k.correct(k.At.Add(-2*time.Hour), -3, -3)
			k.take()
			require.Equal(t, []sliding.Level{{Used: 23}, {Used: 6e11 + 1}}, k.Levels)
		})

		t.Run("room is kept for those in line", func(t *testing.T) {
			shared := tally("shared", 100, time.Hour)
			cheap, costly := newTaker(t, store, "cheap", shared), newTaker(t, store, "costly", shared)
			require.Equal(t, 1, cheap.take([]int64{50}))
			first := cheap.At
			// A place lasts a second, so a pause of this machine can lose it.
			testenv.Eventually(t, "the cheap one waits", func() bool {
				require.Zero(t, costly.take([]int64{80}))
				admitted := cheap.take([]int64{1})
				cheap.correct(cheap.At, int64(-admitted))
				return admitted == 0
			})
			cheap.correct(first, -40)
			require.Equal(t, 1, costly.take([]int64{80}, []int64{80}))
			require.Equal(t, 1, cheap.take([]int64{1}, []int64{1}), "it is ahead of the second costly one, and its own second is not")
		})

		t.Run("amounts stop counting", func(t *testing.T) {
			k := newTaker(t, store, "a", tally("brief", 5, 200*time.Millisecond))
			require.Equal(t, 1, k.take([]int64{5}, []int64{5}))
			first := k.At
			testenv.Eventually(t, "there is room again", func() bool { return k.take([]int64{5}) == 1 })
			require.GreaterOrEqual(t, k.At.Sub(first), 200*time.Millisecond)
			require.EqualValues(t, 5, k.Levels[0].Used)
		})
	})
}

func TestATallyIsNeverPassedAndNearlyReached(t *testing.T) {
	const limit, length = 5000, time.Minute
	for seed := range uint64(5) {
		fakeclock.Test(t, func(t *testing.T) {
			type event struct {
				at     time.Time
				amount int64
			}
			var admitted []event
			random, k := rand.New(rand.NewPCG(seed, 0)), newTaker(t, sliding.NewMemory(), "a", tally("t", limit, length))
			var total int64
			for ends := time.Now().Add(20 * length); time.Now().Before(ends); time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond) {
				amount := 1 + random.Int64N(100)
				if k.take([]int64{amount}) == 0 {
					time.Sleep(k.Levels[0].Wait)
					require.Equal(t, 1, k.take([]int64{amount}), "the wait was too short")
				}
				admitted = append(admitted, event{time.Now(), amount})
				total += amount
			}
			var sum int64
			oldest := 0
			for _, e := range admitted {
				for sum += e.amount; e.at.Sub(admitted[oldest].at) > length; oldest++ {
					sum -= admitted[oldest].amount
				}
				require.LessOrEqual(t, sum, int64(limit), "seed %d", seed)
			}
			require.Greater(t, total, int64(0.97*20*limit), "seed %d", seed)
		})
	}
}
