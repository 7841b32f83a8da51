package forward

import (
	"context"
	"math"
	"time"
)

// fetcher is the loop's state for receiving.
type fetcher struct {
	receiving       bool
	receiveFailures int
	receiveAt       time.Time
}

// emptyPause keeps a source that does not wait for messages from spinning.
const emptyPause = 10 * time.Millisecond

func (l *loop) fetch(ctx context.Context, now time.Time) {
	if l.receiving || !l.due(l.receiveAt, now) {
		return
	}
	n := l.room(now)
	if n <= 0 {
		return
	}
	l.receiving = true
	l.call(func() func() {
		if !l.open(time.Now()) {
			return func() { l.receiving = false }
		}
		deliveries, err := l.Source.Receive(ctx, n)
		return func() {
			l.receiving = false
			for _, d := range deliveries {
				l.hand.add(d)
			}
			switch {
			case ctx.Err() != nil:
			case err != nil:
				l.receiveFailures++
				l.receiveAt = time.Now().Add(l.backoff(l.receiveFailures))
				l.fail("cannot receive from the buffer", err)
			case len(deliveries) == 0:
				l.receiveFailures, l.receiveAt = 0, now.Add(emptyPause)
			default:
				l.receiveFailures = 0
			}
		}
	})
}

// room is how many messages to ask for. Each one fetched and not sent by the close costs a delivery
// attempt, so it is no more than the limit will soon pass.
func (l *loop) room(now time.Time) int {
	switch {
	case l.hand.bytes >= maxHeldBytes || l.hand.size >= maxHeld || l.limiterHolding:
		return 0
	case l.targetFailing:
		return l.witnessesWanted()
	}
	want := maxHeld
	if l.Limiter != nil {
		horizon := min(lookahead, l.Closes.Sub(now))
		want = int(min(math.Ceil(l.Limit.Rate/float64(l.Lanes)*horizon.Seconds()), maxHeld))
	}
	// Messages that wait out a back-off, or stand behind one that does, use none of the limit.
	room := want - len(l.hand.waiting)
	if len(l.hand.waiting) > 0 && l.sends == 0 && len(l.hand.next(1, func(t time.Time) bool { return !t.After(now) })) == 0 {
		room = want
	}
	if room < want/4 {
		return 0 // A few large receives cost less than many small ones.
	}
	return min(room, maxHeld-l.hand.size)
}

// witnessesWanted is 1 if only a new message can show whether the target or the messages are at fault.
func (l *loop) witnessesWanted() int {
	candidates := l.hand.next(maxWitnesses, func(time.Time) bool { return true })
	if l.sends > 0 || len(candidates) == maxWitnesses {
		return 0
	}
	for _, m := range candidates {
		if m.failures == 0 {
			return 0
		}
	}
	return 1
}
