package forward

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// noon is the time in the tests of the loop's parts, which read no clock.
var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fill adds a message of one byte for each order, and returns them. Their ids count from 0.
func (q *queue) fill(p *part, orders ...string) []*heldMessage {
	var added []*heldMessage
	for i, order := range orders {
		q.add(&heldMessage{Delivery: &broker.Delivery{Message: broker.Message{ID: strconv.Itoa(i), OrderKey: order, Body: []byte("x")}}, part: p})
		added = append(added, q.waiting[len(q.waiting)-1])
	}
	return added
}

func anyMessage(*heldMessage) bool { return true }

// idsOf joins ids of one digit.
func idsOf(messages []*heldMessage) (ids string) {
	for _, m := range messages {
		ids += m.ID
	}
	return ids
}

func TestTheQueuePicksOneMessageOfAnOrderUnlessTheyShareABatch(t *testing.T) {
	for batching, want := range map[bool]string{false: "0234", true: "01234"} {
		q := newQueue(batching)
		q.fill(new(part), "a", "a", "b", "", "")
		require.Equal(t, want, idsOf(q.next(9, anyMessage)))
		require.Equal(t, "0234", idsOf(q.heads(anyMessage)))
	}
}

func TestAnActiveMessageHoldsUpItsOrderAndKeepsItsPlace(t *testing.T) {
	q := newQueue(false)
	m := q.fill(new(part), "b", "a", "a")
	q.activate(m[1])
	require.Equal(t, "0", idsOf(q.next(9, anyMessage)))
	q.putBack(m[1])
	require.Equal(t, "012", idsOf(q.waiting))
	q.activate(m[0], m[1])
	q.finish(m[1])
	require.Equal(t, "2", idsOf(q.next(9, anyMessage)))

	require.Equal(t, 3, q.size, "a message counts until it is acknowledged")
	q.forget(m[1].Delivery)
	require.Equal(t, []int{2, 2}, []int{q.size, q.bytes})
}

func TestAMessageThatIsSetAsideNeitherHoldsNorFreesItsOrder(t *testing.T) {
	q := newQueue(false)
	m := q.fill(new(part), "a", "a", "a")
	q.activate(m[0])
	q.putBack(m[0])
	q.setAside(m[0])
	require.Equal(t, "1", idsOf(q.next(9, anyMessage)))
	q.activate(m[1])
	q.remove(m[0])
	require.Empty(t, q.next(9, anyMessage))
}

func TestNothingOvertakesInAPartitionUntilItIsLetPass(t *testing.T) {
	q := newQueue(false)
	m := q.fill(new(part), "a", "a", "b")
	for _, each := range m {
		each.Partition = "0"
	}
	allButFirst := func(each *heldMessage) bool { return each != m[0] }
	require.Empty(t, q.next(9, allButFirst))
	q.letPass(m[0])
	require.Equal(t, "2", idsOf(q.next(9, allButFirst)))
}

func TestTheQueueCountsWhatIsHeldUpByItsCause(t *testing.T) {
	q := newQueue(false)
	sick := &part{name: "sick", failing: true}
	m := q.fill(new(part), "ruled", "ruled", "failed", "failed", "free")
	q.fill(sick, "")
	q.holdUp(m[0], noon.Add(time.Second))
	m[2].evidence = new(evidence)

	q.countHeldUp(map[*part]bool{sick: true}, noon)
	require.Equal(t, 1, q.ready())
	require.Equal(t, 2, q.heldByFailures)
	require.Equal(t, 1, m[2].behind)
	require.Equal(t, 1, q.unpartitionedBlocked)
	require.Equal(t, 1, sick.held)

	q.countHeldUp(map[*part]bool{sick: true}, noon.Add(time.Second))
	require.Equal(t, 3, q.ready())
}

func TestAMessageThatLeavesIsNoLongerStuck(t *testing.T) {
	q := newQueue(false)
	m := q.fill(new(part), "")[0]
	q.setStuck(m, true)
	q.setStuck(m, true)
	require.Equal(t, 1, q.stuck)
	q.activate(m)
	q.remove(m)
	require.Zero(t, q.stuck)
}
