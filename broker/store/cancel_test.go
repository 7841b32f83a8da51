package store

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func TestACancellationTakesWhatWasCountedAndNothingElse(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{}, nil)
		lane := b.lane()
		ids := b.accept(slices.Concat(ofTenant("a", 0, 3*sweptAtOnce), ofTenant("b", 0, 4), numbered(1, ""))...)
		_, err := lane.Reject(t.Context(), b.claim(lane, 1)[0], "bad")
		require.NoError(t, err)

		matches, err := lane.CountMatches(t.Context(), driver.Selection{Where: "body.n < 2"})
		require.NoError(t, err)
		require.Equal(t, []int64{3, 1}, []int64{matches.Messages, matches.Unjudged})
		_, err = lane.CountMatches(t.Context(), driver.Selection{Where: "response.status == 200"})
		require.ErrorContains(t, err, "there is no response")

		selection := driver.Selection{Key: new("a"), Where: "body.n != 7"}
		matches, err = lane.CountMatches(t.Context(), selection)
		require.NoError(t, err)
		b.accept(ofTenant("a", 9000, 1)...)
		selection.Through = matches.Through
		done, err := lane.Cancel(t.Context(), selection, func(int64) {})
		require.NoError(t, err)
		require.Equal(t, driver.Cancelled{Removed: 3*sweptAtOnce - 2}, done)
		require.Equal(t, done.Removed, matches.Messages)
		require.Equal(t, []broker.State{broker.Dead, broker.Cancelled}, []broker.State{b.stateOf(ids[0]), b.stateOf(ids[1])})
		require.ElementsMatch(t, []string{"a7", "a9000", "b0", "b1", "b2", "b3", ""}, b.send(lane, 100))
		require.Empty(t, b.integers(`SELECT id FROM cancellations`))
		b.requireCountsRight()
	})
}

func TestACancellationOutlastsItsCommandAndReachesWhatLanesHold(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		lane, command := b.lane(), b.reopened().lane()
		ids := b.accept(slices.Concat(ofTenant("a", 0, 10), ofTenant("b", 0, 1), ofTenant("a", 10, 5))...)
		held := b.claim(lane, 2)
		ctx, kill := context.WithCancel(t.Context())
		_, err := command.Cancel(ctx, driver.Selection{Where: "body.tenant == 'a'"}, func(int64) { kill() })
		require.ErrorIs(t, err, context.Canceled)

		time.Sleep(newsLife)
		require.True(t, !lane.Permits(held[1]) || lane.Expired(held[1]), "the lane could still send it")
		require.Eventually(t, func() bool { return lane.Expired(held[1]) }, 20*time.Second, 10*time.Millisecond)
		b.ack(lane, held[0]) // Its send had begun.
		require.NoError(t, lane.Defer(t.Context(), held[1], time.Now()))
		require.Equal(t, []string{"b0"}, b.send(lane, 10))
		require.Equal(t, []broker.State{broker.Sent, broker.Cancelled}, []broker.State{b.stateOf(ids[0]), b.stateOf(ids[1])})

		b.exec(`UPDATE cancellations SET stored = stored - $1`, abandonedAfter.Milliseconds())
		require.Empty(t, b.send(b.reopened().lane(), 1))
		require.Eventually(t, func() bool { return len(b.integers(`SELECT id FROM cancellations`)) == 0 }, 20*time.Second, 10*time.Millisecond)
		require.Empty(t, b.integers(`SELECT id FROM messages`))
	})
}

func TestALaneThatIsCutOffBeginsNoSend(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		lane := b.lane()
		b.accept(offer("a", ""))
		held := b.claim(lane, 1)[0]
		lane.stop()
		time.Sleep(newsLife + touchPeriod)
		require.True(t, !lane.Permits(held) || lane.Expired(held))
	})
}
