package forward

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPortionChargesAMessageOnceAndRefundsOnlyWhatCannotHaveArrived(t *testing.T) {
	p := portion{size: 2}
	refused, timedOut := new(heldMessage), &heldMessage{mayHaveArrived: true}
	p.charge(timedOut)
	p.charge(timedOut)
	require.False(t, p.isSpent())
	p.charge(refused)
	require.True(t, p.isSpent())
	p.refund(refused)
	p.refund(timedOut)
	require.EqualValues(t, 1, p.spent)
}

func TestAPortionBoundsWhatIsPickedAndFetched(t *testing.T) {
	p := portion{size: 3}
	retried := new(heldMessage)
	p.charge(retried)
	fits := p.filter()
	require.Equal(t, []bool{true, true, false, true}, []bool{fits(new(heldMessage)), fits(new(heldMessage)), fits(new(heldMessage)), fits(retried)})

	waiting := []*heldMessage{retried, {}}
	require.Equal(t, 1, p.capFetch(100, waiting, 0))
	require.Equal(t, 2, p.capFetch(100, waiting, 1))
	require.Equal(t, 100, new(portion).capFetch(100, waiting, 0))
}

func TestAPortionAsksForMoreAtHalfUntilItIsRefused(t *testing.T) {
	c := newCalls(t.Context())
	defer close(c.jobs)
	var askedAt []int64
	p := portion{size: 4, extendAt: 2, extend: func(_ context.Context, spent int64) int64 {
		askedAt = append(askedAt, spent)
		return 10
	}}
	for !p.isSpent() {
		p.charge(new(heldMessage))
		p.askForMore(t.Context(), c)
		p.askForMore(t.Context(), c)
		for c.pending > 0 {
			c.record(<-c.results)
		}
	}
	require.Equal(t, []int64{2, 6}, askedAt)
	require.EqualValues(t, 10, p.spent)
}
