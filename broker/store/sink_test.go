package store

import (
	"bytes"
	"crypto/rand"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func keyed(body, key string) driver.Offer {
	o := offer(body, "")
	o.DedupKey, o.DedupWindow, o.SameBody = key, time.Hour, true
	return o
}

func TestARepeatIsStoredOnce(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		ids := make([]string, 8)
		var posts sync.WaitGroup
		for i := range ids {
			process := b.reopened()
			posts.Go(func() {
				accepted, err := process.Accept(t.Context(), []driver.Offer{keyed("a", "k"), keyed("a", "k")})
				if assert.NoError(t, err) {
					ids[i] = accepted[1].ID
				}
			})
		}
		posts.Wait()
		lane := b.lane()
		only := conformance.Receive(t, lane, 1)[0]
		for _, id := range ids {
			require.Equal(t, only.ID, id)
		}
		b.ack(lane, only)

		accepted, err := b.Accept(t.Context(), []driver.Offer{keyed("a", "k")})
		require.NoError(t, err)
		require.Equal(t, []driver.Acceptance{{ID: only.ID, Repeat: true}}, accepted, "the key outlasts its message")
		_, err = b.Accept(t.Context(), []driver.Offer{keyed("new", "other"), keyed("b", "k")})
		require.ErrorIs(t, err, driver.ErrKeyReused)
		b.nothingFor(lane)

		b.exec(`UPDATE dedup_keys SET expires = 1`)
		require.NotEqual(t, only.ID, b.accept(keyed("b", "k"))[0], "past its window, a key is free again")
	})
}

func TestAForwardedDuplicateIsStoredOnce(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		m := (&broker.Message{ID: "orders/0/7", Body: []byte("a"), Sequence: broker.QueueSequence("3"), Timestamp: time.UnixMilli(5)}).Stamped()
		receipts := b.SendBatch(t.Context(), []*broker.Message{m, m})
		require.NoError(t, receipts[0].Err)
		require.Equal(t, receipts[0], receipts[1])
		lane := b.lane()
		got := conformance.Receive(t, lane, 1)[0]
		require.Equal(t, m.DedupID(), got.DedupID())
		require.Equal(t, m.Sequence, got.Sequence)
		require.Equal(t, m.Timestamp, got.Timestamp)
		b.nothingFor(lane)
	})
}

func TestAFullTopicRefusesAndGoesOnSending(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		const maxBytes = 1 << 20
		lane := b.open(maxBytes)
		third := driver.Offer{Message: broker.Message{Body: make([]byte, maxBytes/3-1000)}}
		b.accept(third, third)
		_, err := b.Accept(t.Context(), []driver.Offer{third, third})
		require.ErrorIs(t, err, driver.ErrFull)

		// A lane's batch is stored as far as it fits, and nothing overtakes what does not.
		never, small := &broker.Message{Body: make([]byte, maxBytes)}, &broker.Message{Body: []byte("small")}
		receipts := b.reopened().SendBatch(t.Context(), []*broker.Message{never, &third.Message, &third.Message, small})
		require.ErrorIs(t, receipts[0].Err, broker.ErrRefused)
		require.NoError(t, receipts[1].Err)
		require.ErrorIs(t, receipts[2].Err, broker.ErrUnavailable)
		require.ErrorIs(t, receipts[3].Err, broker.ErrUnavailable)

		require.Len(t, b.topic.fillingUp(t.Context()), 1)
		b.ack(lane, conformance.Receive(t, lane, 3)...)
		require.Empty(t, b.topic.fillingUp(t.Context()))
		b.nothingFor(lane)
		b.accept(third, third, third)
	})
}

func TestAFileShrinksAsMessagesLeave(t *testing.T) {
	t.Parallel()
	b := bench{t: t, location: location{file: t.TempDir() + "/a store?.db"}, name: "orders"}.reopened()
	large := driver.Offer{Message: broker.Message{Body: make([]byte, 4<<20)}}
	_, _ = rand.Read(large.Message.Body)
	for range 12 {
		b.accept(large)
	}
	lane := b.lane()
	for range 12 {
		d := conformance.Receive(t, lane, 1)[0]
		require.True(t, bytes.Equal(large.Message.Body, d.Body))
		b.ack(lane, d)
	}
	require.NoError(t, lane.Close())
	require.NoError(t, b.topic.store.close())
	info, err := os.Stat(b.file)
	require.NoError(t, err)
	require.Less(t, info.Size(), int64(20<<20))
	require.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestAMessageTellsItsState(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		later := offer("later", "")
		later.Delay = time.Hour
		ids := b.accept(append(numbered(4, ""), later)...)
		require.Equal(t, broker.Waiting, b.stateOf(ids[0]))
		standing, err := b.Lookup(t.Context(), ids[4])
		require.NoError(t, err)
		require.Equal(t, broker.Deferred, standing.State)
		require.Equal(t, time.Hour, standing.NotBefore.Sub(standing.AcceptedAt))

		for range 2 {
			standing, err = b.Cancel(t.Context(), ids[3])
			require.NoError(t, err)
			require.Equal(t, broker.Cancelled, standing.State)
		}
		lane := b.lane()
		got := conformance.Receive(t, lane, 3)
		b.nothingFor(lane)
		standing, err = b.Cancel(t.Context(), ids[0])
		require.NoError(t, err)
		require.Equal(t, broker.Sending, standing.State, "it may have been sent")

		got[1].Outcome = broker.Dropped
		b.ack(lane, got[:2]...)
		_, err = lane.Reject(t.Context(), got[2], "bad \x00\xff")
		require.NoError(t, err)
		require.Equal(t, []broker.State{broker.Sent, broker.Dropped}, []broker.State{b.stateOf(ids[0]), b.stateOf(ids[1])})
		standing, err = b.Cancel(t.Context(), ids[2])
		require.NoError(t, err)
		require.Equal(t, broker.Dead, standing.State)
		require.Equal(t, "bad \x00\xff", standing.Reason)

		other := sink{topic: b.topic.store.topic("another")}
		require.NoError(t, other.Open(t.Context()))
		_, err = other.Cancel(t.Context(), ids[4])
		require.ErrorIs(t, err, driver.ErrNoSuchMessage, "a token is good for one scheduler")
		genuine := parseMessageID(ids[4])
		for _, id := range []string{"", "0-0", "x", ids[4] + " ", messageID{genuine.stored + 1, genuine.id}.String()} {
			_, err = b.Cancel(t.Context(), id)
			require.ErrorIs(t, err, driver.ErrNoSuchMessage, id)
		}
		require.Equal(t, broker.Deferred, b.stateOf(ids[4]))
	})
}

func TestOldRecordsAreTidiedAway(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		first, waits := keyed("a", "k"), offer("waits", "")
		first.Message.Keys, waits.Message.Keys = []string{"x"}, []string{"y"}
		ids := b.accept(first, waits)
		lane := b.lane()
		b.ack(lane, conformance.Receive(t, lane, 1)...)
		b.exec(`UPDATE outcomes SET ended = 1`)
		b.exec(`UPDATE dedup_keys SET expires = 1`)
		b.exec(`INSERT INTO minutes SELECT id, 1, 5, 0 FROM topics`)
		b.reopened().exec(`SELECT 1`)

		_, err := b.Lookup(t.Context(), ids[0])
		require.ErrorIs(t, err, driver.ErrNoSuchMessage)
		require.Equal(t, []int64{parseMessageID(ids[1]).id}, b.integers(`SELECT id FROM labels`))
		require.Empty(t, b.integers(`SELECT id FROM dedup_keys`))
		require.Empty(t, b.integers(`SELECT minute FROM minutes WHERE minute = 1`))
		require.Equal(t, []int64{0}, b.integers(`SELECT outcomes FROM topics`))
	})
}

func TestOnlyTheLatestDedupIDsAreKept(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		for _, id := range []string{"old", "new"} {
			_, err := b.Send(t.Context(), (&broker.Message{ID: id}).Stamped())
			require.NoError(t, err)
		}
		b.accept(keyed("a", "k"))
		require.NoError(t, b.topic.write(t.Context(), func(c *change) { c.serial = mostForwardedKeys + 1 }))
		b.reopened().exec(`SELECT 1`)
		require.Len(t, b.integers(`SELECT id FROM dedup_keys`), 2)
	})
}

func TestACommitIsBoundedAndLanesGoFirst(t *testing.T) {
	t.Parallel()
	batch := func() *operation { return &operation{ctx: t.Context(), adds: make([]entry, messagesPerCommit/2)} }
	queued := []*operation{batch(), batch(), batch(), {ctx: t.Context()}, batch()}
	topic := &topic{queued: queued}
	require.Equal(t, []*operation{queued[0], queued[1], queued[3]}, topic.takeQueued())
	require.Len(t, topic.takeQueued(), 2)
}

func TestAFullDiskStillLetsMessagesMoveWithinTheStore(t *testing.T) {
	t.Parallel()
	disk := testenv.SmallDisk(t, 192)
	b := bench{t: t, location: location{file: disk + "/store.db"}, name: "orders"}.reopened()
	b.accept(offer("a", ""))
	require.ErrorIs(t, os.WriteFile(disk+"/filler", make([]byte, 192<<20), 0o600), syscall.ENOSPC)
	_, err := b.Accept(t.Context(), []driver.Offer{offer("b", "")})
	require.ErrorIs(t, err, driver.ErrFull)

	m, err := b.topic.measure(t.Context())
	require.NoError(t, err)
	require.True(t, m.Room.DiskFull)
	lane := b.lane()
	d := conformance.Receive(t, lane, 1)[0]
	require.NoError(t, lane.Divert(t.Context(), d, "orders-excess", "{}"))
	b.ack(lane, d)
}

func TestNothingIsConfirmedIntoADeletedFile(t *testing.T) {
	t.Parallel()
	b := bench{t: t, location: location{file: t.TempDir() + "/store.db"}, name: "orders"}.reopened()
	b.accept(offer("a", ""))
	require.NoError(t, os.Remove(b.file))
	_, err := b.Accept(t.Context(), []driver.Offer{offer("b", "")})
	require.ErrorContains(t, err, "has been deleted")
}
