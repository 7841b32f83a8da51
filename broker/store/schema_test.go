package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// Users' databases have what these stand for. To change the schema, add a migration, and a test that fills the version
// before it.
func TestWhatIsStoredDoesNotChange(t *testing.T) {
	t.Parallel()
	sum := sha256.Sum256(fmt.Append(nil, migrations[0]))
	assert.Equal(t, "f974404afd56a72a", hex.EncodeToString(sum[:8]))
	hash, rest := hashOf("orders", useDedupKey, "k")
	assert.Equal(t, "184a5554a465edf9 6b2531b1e09b31fe", fmt.Sprintf("%x %x", hash, rest))
	assert.Equal(t, []state{0, 1, 2, 3}, []state{held, ready, behind, dead})

	m := broker.Message{
		Body: []byte{}, Tag: "t", Keys: []string{"k", ""}, OrderKey: "g", Sequence: "s", Timestamp: time.UnixMicro(-1),
		Headers: []broker.Header{{Name: "null"}, {Name: "", Value: []byte{}}, {Name: "null", Value: []byte{0}}},
	}
	assert.Equal(t, "3ec1d7343d7a1219ffffffffffffffff02017404016705017303016b030006046e756c6c0600070006046e756c6c0701000100", hex.EncodeToString(encode(&m)))
	decoded, err := decode(encode(&m))
	require.NoError(t, err)
	require.Equal(t, m, decoded)
}

func TestAMigrationKeepsTheMessagesAndIsAllOrNothing(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b.accept(offer("a", "g"))
		db, err := b.topic.store.database()
		require.NoError(t, err)
		next := database.Migration{`ALTER TABLE messages ADD COLUMN extra INTEGER NOT NULL DEFAULT 7`, `UPDATE messages SET extra = extra + 1`}
		broken := slices.Concat(migrations, []database.Migration{next, {`UPDATE nothing SET a = 1`}})
		require.Error(t, db.Migrate(t.Context(), broken))
		version, err := db.Version(t.Context(), migrations)
		require.NoError(t, err)
		require.Equal(t, len(migrations), version)

		var processes sync.WaitGroup
		for range 4 {
			db, err := b.reopened().topic.store.database()
			require.NoError(t, err)
			processes.Go(func() { assert.NoError(t, db.Migrate(t.Context(), broken[:len(broken)-1])) })
		}
		processes.Wait()
		require.Equal(t, []int64{8}, b.integers(`SELECT extra FROM messages`), "it ran once")
		require.Equal(t, []string{"a"}, bodies(conformance.Receive(t, b.lane(), 1)))
		require.ErrorContains(t, b.reopened().Open(t.Context()), "use the release that wrote it")
	})
}

func TestReadingCreatesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		m, err := b.topic.measure(t.Context())
		require.NoError(t, err)
		require.Zero(t, m)
		_, err = b.topic.store.forReading(t.Context())
		require.ErrorIs(t, err, errNotMade)

		b.accept(offer("a", ""))
		m, err = b.reopened().topic.measure(t.Context())
		require.NoError(t, err)
		require.Empty(t, m.Hazards, "each commit is synced")
		require.WithinDuration(t, time.Now(), m.Oldest(), 30*time.Second)
		require.InDelta(t, 1.0/3600, m.Inflow.Hour, 1e-9)
	})
}
