package disk

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

var twoADay = &sliding.Shape{Namespace: "n", Name: "daily", Windows: []sliding.Window{{Threshold: 2, Unit: sliding.Day, Zone: time.UTC}}}

// restore opens the folder anew. It leaves any earlier store open, as a crash does.
func restore(tb testing.TB, dir, scheduler string) (*sliding.Memory, *Counts) {
	tb.Helper()
	counts := In(dir)
	tb.Cleanup(func() { require.NoError(tb, counts.Close()) })
	store, err := sliding.Restore(counts.Journal(scheduler))
	require.NoError(tb, err)
	return store, counts
}

func claimFor(user, id string) []sliding.Claim {
	return []sliding.Claim{{ID: id, Note: "note", Logs: []sliding.Log{{Shape: twoADay, Key: []string{user}}}}}
}

func admits(t *testing.T, store sliding.Store, user, id string) bool {
	t.Helper()
	claims := claimFor(user, id)
	require.NoError(t, store.Apply(t.Context(), sliding.Op{}, claims))
	return claims[0].Readings[0].Wait == 0
}

func TestATallyOutlastsACrashWithItsCorrections(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		dir, daily := t.TempDir(), []sliding.Tally{{Namespace: "n", Name: "tokens", Length: 24 * time.Hour, Limit: 100}}
		drawn := func(amounts ...[]int64) *sliding.Draw {
			store, _ := restore(t, dir, "s")
			d := &sliding.Draw{Tallies: daily, Events: amounts}
			require.NoError(t, store.Draw(t.Context(), d))
			return d
		}
		first := drawn([]int64{60})
		time.Sleep(time.Hour)
		require.Equal(t, 1, drawn([]int64{30}, []int64{30}).Admitted)

		store, _ := restore(t, dir, "s")
		require.NoError(t, store.Correct(t.Context(), sliding.Correction{Tallies: daily, At: first.At, Changes: []int64{-45}}))
		require.EqualValues(t, 45, drawn().Levels[0].Used)
		time.Sleep(23*time.Hour + 2*time.Minute)
		require.EqualValues(t, 30, drawn().Levels[0].Used)
	})
}

func TestTwoADayOutlastsACrashButNotTheDay(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "a folder?#")
		require.NoError(t, os.Mkdir(dir, 0o700))
		store, _ := restore(t, dir, "s")
		require.True(t, admits(t, store, "alice", "1"))
		require.True(t, admits(t, store, "alice", "2"))

		store, _ = restore(t, dir, "s")
		require.False(t, admits(t, store, "alice", "3"))
		require.True(t, admits(t, store, "alice", "2"), "a redelivery does not count against itself")
		other, _ := restore(t, dir, "another scheduler")
		require.True(t, admits(t, other, "alice", "3"))

		time.Sleep(24 * time.Hour)
		store, _ = restore(t, dir, "s")
		require.True(t, admits(t, store, "alice", "3"))
	})
}

func TestARestoredStoreAnswersAsOneThatNeverStopped(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		shapes := []*sliding.Shape{
			{Name: "a", Windows: []sliding.Window{{Threshold: 2, Length: 10 * time.Second}, {Threshold: 4, Length: time.Minute}}},
			{Name: "b", Advisory: true, Windows: []sliding.Window{{Threshold: 3, Length: 30 * time.Second}}},
		}
		random, dir := rand.New(rand.NewPCG(20, 4)), t.TempDir()
		steady := sliding.NewMemory()
		restarted, _ := restore(t, dir, "s")
		for step := range 1500 {
			if step%25 == 0 {
				restarted, _ = restore(t, dir, "s")
			}
			verb := []sliding.Verb{sliding.Record, sliding.Record, sliding.Confirm, sliding.Forget, sliding.Describe}[random.IntN(5)]
			id := step/8 + random.IntN(3)
			key := []string{fmt.Sprint(id % 3)}
			want := []sliding.Claim{{
				ID: fmt.Sprint(id), Note: fmt.Sprint("\xff", id), Copy: fmt.Sprint(random.IntN(2)),
				Logs: []sliding.Log{{Shape: shapes[0], Key: key}, {Shape: shapes[1], Key: key}},
			}}
			got := slices.Clone(want)
			op := sliding.Op{Verb: verb, Detail: 10, Lead: time.Second}
			require.NoError(t, steady.Apply(t.Context(), op, want))
			require.NoError(t, restarted.Apply(t.Context(), op, got))
			require.Equal(t, want[0].Answer, got[0].Answer, "step %d", step)
			time.Sleep(time.Duration(1+random.IntN(1_000_000)) * time.Microsecond)
		}
	})
}

func TestExpiredRowsAreRemovedAsOthersAreWritten(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		store, counts := restore(t, t.TempDir(), "s")
		for day := range 3 {
			for user := range 600 {
				admits(t, store, fmt.Sprint(user), fmt.Sprint(day))
			}
			time.Sleep(24 * time.Hour)
		}
		var rows int
		require.NoError(t, counts.db.QueryRow(`SELECT count(*) FROM counts`).Scan(&rows))
		require.Equal(t, 600, rows)
	})
}

func TestNothingIsAdmittedWhileTheFileCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	store, counts := restore(t, dir, "s")
	_, err := counts.db.Exec(`PRAGMA query_only = true`)
	require.NoError(t, err)
	for _, id := range []string{"1", "2"} {
		require.ErrorContains(t, store.Apply(t.Context(), sliding.Op{}, claimFor("alice", id)), "counts.db")
	}
	_, err = counts.db.Exec(`PRAGMA query_only = false`)
	require.NoError(t, err)
	require.True(t, admits(t, store, "alice", "1"))
	require.True(t, admits(t, store, "alice", "2"))
	store, _ = restore(t, dir, "s")
	require.False(t, admits(t, store, "alice", "3"))
}

func TestADamagedFileIsNamedAndKept(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "counts.db")
	require.NoError(t, os.WriteFile(path, []byte("this is no database, and it is long enough to show that"), 0o600))
	_, err := sliding.Restore(In(dir).Journal("s"))
	require.ErrorContains(t, err, path)
	require.FileExists(t, path)
}

// Later releases must read what this one has stored.
func TestTheFormat(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		store, counts := restore(t, t.TempDir(), "s")
		admits(t, store, "alice", "1")
		var row, mode string
		require.NoError(t, counts.db.QueryRow(`SELECT concat_ws(' ', scheduler, hex(key), copy, at, expires, note) FROM counts`).Scan(&row))
		require.Equal(t, "s D5AD76EA9DA68FD495795166877A015702F9C1AEFC5ECE31 0 946684800000000 946771200000000 note", row)
		require.NoError(t, counts.db.QueryRow(`PRAGMA journal_mode`).Scan(&mode))
		require.Equal(t, "wal", mode)
	})
}

// BenchmarkRecordAndConfirm gives the cost of one message, in batches of 64.
func BenchmarkRecordAndConfirm(b *testing.B) {
	store, _ := restore(b, b.TempDir(), "s")
	var batch []sliding.Claim
	for i := 0; b.Loop(); i++ {
		batch = append(batch, claimFor(fmt.Sprint(i), "1")...)
		if len(batch) == 64 {
			require.NoError(b, store.Apply(b.Context(), sliding.Op{Verb: sliding.Record}, batch))
			require.NoError(b, store.Apply(b.Context(), sliding.Op{Verb: sliding.Confirm}, batch))
			batch = batch[:0]
		}
	}
}
