package forward

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// A rule may defer many messages of one key. If they all came back when the key next has room, one would pass and the
// rest would be deferred again, over and over. So each gets a slot: its own time at which to come back. The slots of a
// key are one Ruling.Pace apart.

// keySlots has the latest slots that were given to the messages of one key.
type keySlots struct {
	inLane   time.Time // to a message that waits in the lane
	atBroker time.Time // to a message that was given back to the broker
}

const (
	// A message waits in the lane if its slot is within longestHold. A round trip through the broker would take about as
	// long, and a message that came back a moment too early would lose its slot.
	longestHold = 5 * time.Second
	// No slot is given beyond slotHorizon. A key's remaining messages come back then, and are checked against the rules
	// that apply at that time.
	slotHorizon = time.Hour
	// maxSlotKeys bounds the memory for slots. Forgetting them only makes some messages come back too early.
	maxSlotKeys = 1 << 16
)

// postpone carries out a Defer ruling on a waiting message. The message waits in the lane if it is pinned or the wait
// is short. Otherwise it is given back to the broker.
func (l *loop) postpone(m *heldMessage, v Ruling, now time.Time) {
	if v.FreesAt.IsZero() { // The key will never have room under the present rules.
		if m.pinned() {
			v.FreesAt = now.AddDate(2, 0, 0) // later than any send period ends
		} else {
			v.FreesAt = now.Add(slotHorizon)
		}
	}
	// Each send takes a moment, so a key has room slightly after the slot that was planned. If it has room only much
	// later, another message has used the slot, and this one needs a new slot.
	tolerance := min(max(2*v.Pace, tokenLife), longestHold)
	keepsSlot := v.FreesAt.Sub(m.slot) <= tolerance
	if m.pinned() || keepsSlot {
		l.holdUp(m, v.FreesAt)
		return
	}

	if len(l.lastSlots) == maxSlotKeys {
		clear(l.lastSlots)
	}
	last := l.lastSlots[v.Key]
	inLane := window.Later(v.FreesAt, last.inLane.Add(v.Pace))
	atBroker := window.Later(inLane, last.atBroker.Add(v.Pace))
	// An ordered message that waited in the lane would hold up the messages behind it.
	mayHold := !m.ordered() && l.heldUp < maxInFlight/4 && l.inFlight.bytes < maxInFlightBytes/2
	switch {
	case mayHold && inLane.Sub(now) <= longestHold && inLane.Before(l.Closes):
		last.inLane = inLane
		m.slot = inLane
		l.holdUp(m, inLane)
	case atBroker.Sub(now) <= slotHorizon:
		last.atBroker = atBroker
		l.giveBack(m, window.Later(atBroker, now.Add(time.Second)))
	default:
		l.giveBack(m, window.Later(v.FreesAt, now.Add(slotHorizon)))
	}
	l.lastSlots[v.Key] = last
}

// holdUp leaves a message in the waiting list, and keeps it from being sent before until.
func (l *loop) holdUp(m *heldMessage, until time.Time) {
	m.heldUntil = until
	l.lastHeldUntil = window.Later(l.lastHeldUntil, until)
	l.heldUp++
}

// giveBack returns a waiting message to the broker, to be redelivered at until.
func (l *loop) giveBack(m *heldMessage, until time.Time) {
	l.Meter.Add(report.Counts{DeferredUntil: until})
	l.inFlight.activate(m)
	l.callFor(m, func(ctx context.Context) func() {
		err := l.Source.Defer(ctx, m.Delivery, until)
		return func() {
			if err != nil {
				l.reportError("cannot defer a message, so it will be looked at again too soon", err)
			}
			// After an error, a movable message is still with the lane. The broker redelivers any other.
			if err != nil && m.Movable {
				l.retryLater(m)
				return
			}
			l.inFlight.remove(m)
		}
	})
}

// keepHeldUp asks the source not to give back, when it closes, the pinned messages that a rule still holds up. Such a
// message would otherwise use up a delivery attempt at every close until its key has room.
func (l *loop) keepHeldUp() {
	if l.can.Keeper == nil {
		return
	}
	for _, m := range l.inFlight.waiting {
		if m.pinned() && m.heldUntil.After(time.Now()) {
			l.can.Keeper.Keep(m.Delivery, m.heldUntil)
		}
	}
}
