package forward

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Under per_key the buffer chooses whose turn it is, and keeps each key's limits. The lane's part is to keep a slow key from
// taking all its slots, and to tell a key that the target turns away from a target that turns away all.

// keyUsage is a lane's view of the keys of its messages.
type keyUsage struct {
	// isOn is false without per_key. Nothing else is then used.
	isOn bool
	// sending counts each key's messages that are being sent.
	sending map[broker.KeyID]int
	// crowdedOut counts the waiting messages whose keys may have no more slots.
	crowdedOut int
	passedOver []broker.KeyID

	// busy has the keys that have had a message received or sent since busySince, and turnedAway those of them that the target
	// has turned away.
	busy, turnedAway map[broker.KeyID]bool
	busySince        time.Time
}

const (
	// The last 1 ÷ reservedShare of a lane's slots is kept for the keys that have few sends under way.
	reservedShare = 4
	// together is the time in which most keys must be turned away for that to count against the whole target.
	together = 2 * time.Second
	// permitRetry is how often the lane asks for a permit that the buffer has not given.
	permitRetry = 20 * time.Millisecond
)

func newKeyUsage(isOn bool) *keyUsage {
	return &keyUsage{isOn: isOn, sending: make(map[broker.KeyID]int), busy: make(map[broker.KeyID]bool), turnedAway: make(map[broker.KeyID]bool)}
}

func (k *keyUsage) noteBusy(messages []*heldMessage, now time.Time) {
	if !k.isOn {
		return
	}
	if now.Sub(k.busySince) > together {
		k.busySince = now
		clear(k.busy)
		clear(k.turnedAway)
	}
	for _, m := range messages {
		k.busy[m.Turn.Key] = true
	}
}

func (k *keyUsage) callBegan(batch []*heldMessage, now time.Time) {
	if !k.isOn {
		return
	}
	k.noteBusy(batch, now)
	for _, m := range batch {
		k.sending[m.Turn.Key]++
	}
}

func (k *keyUsage) callEnded(batch []*heldMessage) {
	if !k.isOn {
		return
	}
	for _, m := range batch {
		k.sending[m.Turn.Key]--
		if k.sending[m.Turn.Key] == 0 {
			delete(k.sending, m.Turn.Key)
		}
	}
}

// room says how many more messages can be in flight, of how many in all.
type room struct{ free, all int }

// admits lets a key into the reserve only while that has more room left than the key uses. So some is always left.
func (r room) admits(sending int) bool { return r.free > r.all/reservedShare || sending < r.free }

// filter returns a function that reports whether a message's key may have a slot, on top of those that the function has
// already given.
func (k *keyUsage) filter(r room) func(*heldMessage) bool {
	given := make(map[broker.KeyID]int)
	return func(m *heldMessage) bool {
		if !k.isOn {
			return true
		}
		key := m.Turn.Key
		if !r.admits(k.sending[key] + given[key]) {
			return false
		}
		given[key]++
		r.free--
		return true
	}
}

// countCrowdedOut also finds the keys that have enough waiting for two more rounds of sends. It reports whether those have
// changed. Without that, a slow key would fill the lane.
func (k *keyUsage) countCrowdedOut(waiting []*heldMessage, r room) (changed bool) {
	k.crowdedOut = 0
	var enough []broker.KeyID
	if k.isOn && r.free <= r.all/reservedShare {
		counts := make(map[broker.KeyID]int)
		for _, m := range waiting {
			key := m.Turn.Key
			if k.sending[key] == 0 || r.admits(k.sending[key]) {
				continue
			}
			k.crowdedOut++
			counts[key]++
			if counts[key] == 2*k.sending[key] {
				enough = append(enough, key)
			}
		}
	}
	slices.Sort(enough)
	changed = !slices.Equal(enough, k.passedOver)
	k.passedOver = enough
	return changed
}

// isAboutKey reports whether a failure of the messages holds their key.
func (k *keyUsage) isAboutKey(messages []*heldMessage, f failure, receipt broker.Receipt) bool {
	// A 503 is about the server. A throttle with no answer is the rest of a wait that came with another message.
	isOverItsLimit := f.kind == throttled && receipt.Response != nil && receipt.Response.Status < http.StatusInternalServerError
	turnsAway := isOverItsLimit || errors.Is(f.err, broker.ErrDenied)
	return k.isOn && turnsAway && !slices.ContainsFunc(messages, func(m *heldMessage) bool { return m.Turn.Key != messages[0].Turn.Key })
}

// noteTurnedAway reports whether the target has turned away most keys together. A key that was held before says nothing new.
func (k *keyUsage) noteTurnedAway(m *heldMessage) (most bool) {
	if m.Turn.IsProbe {
		return false
	}
	k.turnedAway[m.Turn.Key] = true
	return len(k.turnedAway) >= failingStreak && 2*len(k.turnedAway) > max(len(k.busy), len(k.sending))
}

// room counts a batch's slot as all the messages that it can have.
func (l *loop) room() room {
	slots, size := l.pacing.allowed.Slots, l.batching.size()
	return room{free: max(slots-l.target.sends, 0) * size, all: slots * size}
}

// passOverCrowded tells the buffer of which keys the lane wants no more messages.
func (l *loop) passOverCrowded() {
	if l.keys.countCrowdedOut(l.queue.waiting, l.room()) {
		l.can.Sharer.PassOver(l.keys.passedOver)
	}
}

// mayGo reports whether a message has waited long enough, and has the buffer's permit. If not, the loop is set to wake.
func (l *loop) mayGo(m *heldMessage, now time.Time) bool {
	if !l.retries.waitIsOver(m, now) {
		return false
	}
	if l.can.Sharer == nil || m.defect != nil || m.reply != nil || l.can.Sharer.Permits(m.Delivery) {
		return true
	}
	l.timing.wakeAt(now.Add(permitRetry))
	return false
}

// withheld reports whether the buffer has messages that may not leave yet.
func (l *loop) withheld() bool { return l.can.Sharer != nil && l.can.Sharer.Withholds() }

// holdKey gives back active messages of one key, which the target has turned away. That uses none of their attempts.
func (l *loop) holdKey(messages []*heldMessage, f failure, call sendCall) {
	first := messages[0]
	if l.keys.noteTurnedAway(first) || first.part.failing && !first.Turn.IsProbe {
		l.target.blame(first.part, f, call.ended)
		l.reportError("the target turns away most keys", f.err)
		if f.kind == throttled {
			l.pacing.Throttled(call.began, call.ended, f.retryAfter, l.pacing.allowed.Limit.Rate)
		}
	}
	if call.isProbe && first.part.failing {
		l.target.probeFailed(first, call.ended)
	}
	if !first.Turn.IsProbe {
		l.log.Warn("a key is held", "error", f.err)
	}
	l.meter.Add(report.Counts{SendFailures: int64(len(messages))})
	hold := broker.Hold{Reason: f.err.Error(), RetryAfter: f.retryAfter, IsGeneral: first.part.failing}
	for _, m := range messages {
		l.portion.refund(m)
		l.callFor(m, outcome{way: givenBack}, func(ctx context.Context) func() {
			err := l.can.Sharer.HoldKey(ctx, m.Delivery, hold)
			return func() {
				if err != nil {
					l.reportError("cannot hold a key, so it will be tried again too soon", err)
				}
				l.queue.remove(m)
			}
		})
	}
}
