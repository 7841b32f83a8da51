package forward

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// intake is how the lane's receives have fared.
type intake struct {
	receiving  bool      // a receive is in progress
	failures   int       // in a row
	receiveAt  time.Time // the earliest time for the next receive
	receivedAt time.Time // when a receive last returned messages
	// largestBody is the size of the largest recent body. It is halved at each receive, so that old sizes fade.
	largestBody int
}

const (
	// emptyPause is the least time between receives that return nothing. Without it, a source that does not wait for
	// messages would make the loop spin.
	emptyPause = 10 * time.Millisecond

	// freshAge is the age under which a message has not been waiting in a backlog.
	freshAge = time.Second
)

// fetch begins a receive, if none is in progress and the lane has room for more messages.
func (l *loop) fetch(ctx context.Context, now time.Time) {
	if l.intake.receiving || !l.timing.dueOrWake(l.intake.receiveAt, now) {
		return
	}
	// Messages that are held up, or are expected to have expired, leave the portion to others.
	n := l.portion.capFetch(l.fetchSize(now), l.queue.waiting, l.queue.heldUp+l.expiry.ahead)
	if n <= 0 {
		return
	}
	l.intake.receiving = true
	l.calls.start(func() func() {
		if !l.timing.isOpen(time.Now()) {
			return func() { l.intake.receiving = false }
		}
		deliveries, err := l.source.Receive(ctx, n)
		prepared := l.prepare(deliveries)
		return func() {
			l.intake.receiving = false
			receivedAt := time.Now()
			received := make([]*heldMessage, len(deliveries))
			for i, d := range deliveries {
				received[i] = &heldMessage{Delivery: d, preparation: prepared[i], receivedAt: receivedAt, part: l.target.partFor(&d.Message)}
				l.queue.add(received[i])
			}
			l.keys.noteBusy(received, receivedAt)
			l.meter.Add(l.expiry.setDeadlines(received, receivedAt))
			lost, isLoss := errors.AsType[*broker.LostError](err)
			switch {
			case isLoss:
				l.meter.Add(report.Counts{Lost: lost.Messages})
				l.reportError("the buffer has a gap", err)
			case ctx.Err() != nil:
				// The lane is stopping, so an error is expected.
				if time.Since(now) > freshAge && len(deliveries) == 0 {
					l.noteEmpty(now)
				}
			case err != nil:
				l.intake.failures++
				l.intake.receiveAt = time.Now().Add(l.timing.outageBackoff(l.intake.failures))
				l.reportError("cannot receive from the buffer", err)
			case len(deliveries) == 0:
				l.intake.failures = 0
				l.intake.receiveAt = now.Add(emptyPause)
				l.noteEmpty(now)
			default:
				l.receiveSucceeded(deliveries, n)
			}
		}
	})
}

// receiveSucceeded records a receive that returned at least one message.
func (l *loop) receiveSucceeded(deliveries []*broker.Delivery, asked int) {
	l.intake.failures = 0
	gap := time.Since(l.intake.receivedAt)
	l.intake.receivedAt = time.Now()
	l.intake.largestBody /= 2
	for _, d := range deliveries {
		l.intake.largestBody = max(l.intake.largestBody, len(d.Body))
	}
	// A buffer with a backlog returns several messages, and old ones. Otherwise the lane is keeping up.
	tooFew := len(deliveries) < min(asked, 2)
	justPublished := l.intake.receivedAt.Sub(deliveries[0].Timestamp) < freshAge
	// An ordered key gives one message at a time. If each comes right after the last send, the order sets the pace.
	followsItsOrder := deliveries[0].Turn.IsOrdered && gap < 2*l.pacing.sendTime
	switch {
	case justPublished || tooFew && !followsItsOrder:
		l.bottleneck.unsaturatedAt = l.intake.receivedAt
	case tooFew:
		l.bottleneck.orderBoundAt = l.intake.receivedAt
	}
	l.meter.update(func(r *report.Reading) {
		switch {
		case r.EmptiedAt.IsZero() && justPublished && deliveries[0].Turn.Key == 0: // In turns, a new message passes a backlog.
			r.EmptiedAt = l.intake.receivedAt
		case r.EmptiedAt.Sub(deliveries[0].Timestamp) > freshAge:
			r.EmptiedAt = time.Time{} // The message was waiting then, as during a rebalance or on another partition.
		}
	})
}

// noteEmpty records a receive that began at a time, and found nothing.
func (l *loop) noteEmpty(at time.Time) {
	l.meter.update(func(r *report.Reading) {
		if r.EmptiedAt.IsZero() && l.queue.size == 0 && !l.withheld() {
			r.EmptiedAt = at
		}
	})
}

// fetchSize returns how many messages to ask the source for. It is no more than the rate limit will soon allow,
// because each message that is fetched and not sent before the close uses up a delivery attempt.
func (l *loop) fetchSize(now time.Time) int {
	capacity := maxInFlight
	if l.can.BatchSink != nil || l.batching.isOn() {
		capacity = maxBatched
	}
	waiting := len(l.queue.waiting)
	switch {
	case l.pacing.allowed.Lookahead == 0 || l.replies.areBehind():
		return 0
	case l.queue.bytes >= maxInFlightBytes || l.queue.size >= capacity || l.queue.unpartitionedBlocked >= maxBlocked:
		return 0
	case l.limits.IsReached(now) && l.queue.ready() >= l.batching.size():
		return 0
	case l.storeHolds() && l.queue.ready() > 0:
		// Nothing can be sent. The lane still needs one message that is ready, because it calls the limiter, the limits
		// and the gate only for such a message, and would not otherwise see them recover.
		return 0
	case l.target.whole.failing:
		// An expired message is no probe. If those were cleared one at a time, the lane might never reach a fresh one.
		return max(l.target.freshProbesWanted(l.intake.receivedAt, now), min(l.expiry.ahead-waiting, capacity-l.queue.size))
	}

	want := min(capacity, l.pacing.worthFetching(l.timing.closes.Sub(now), l.target.successes > 0)) + l.expiry.ahead
	// Messages that cannot be sent use no tokens, so they do not count towards what the lane wants. Those are the
	// messages that a rule, a failing part or a slow key holds up, or all of them if none is ready, as during a back-off.
	room := want - max(l.queue.ready()-l.keys.crowdedOut, 0)
	couldSend := l.target.sends == 0 || (l.target.limits.Slow && l.freeSlots(now) > 0)
	if waiting > 0 && couldSend && !l.anyReady(now) {
		room = want
	}
	if room < max(want/4, min(want, 2)) {
		return 0 // A few large receives cost less than many small ones.
	}
	roomByCount := capacity - l.queue.size
	roomByBytes := 1 + (maxInFlightBytes-l.queue.bytes-1)/max(l.intake.largestBody, 1) // rounded up
	return min(room, roomByCount, roomByBytes)
}

// anyReady reports whether some waiting message is free of back-offs and rules, and is next in its order.
func (l *loop) anyReady(now time.Time) bool {
	ready := l.queue.next(1, func(m *heldMessage) bool { return l.retries.waitIsOver(m, now) })
	return len(ready) > 0
}

// While one part of the target fails, the lane holds that part's messages and goes on fetching for the other parts.
// A buffer with partitions delivers only a limited number of messages from each, so those cannot fill the lane.
// Messages that have no partition could. So the lane gives some of them back to the broker for a while, if that breaks
// no order.

const (
	// These two count the blocked messages that have no partition. The lane gives back those beyond keptBlocked, and
	// stops fetching at maxBlocked.
	keptBlocked = maxInFlight / 2
	maxBlocked  = maxInFlight
	// blockedDeferral is how long the broker is asked to wait before it redelivers one.
	blockedDeferral = 30 * time.Second
	// The lane may give back giveBacksPerSend messages for each that arrives at the target, and one more each second.
	// This keeps it from spinning through a backlog in which every message is for a failing part.
	giveBacksPerSend = 8
)

func (l *loop) earnGiveBacks(n int) { l.giveBacks = min(l.giveBacks+n, maxBlocked) }

// giveBackBlocked gives back the newest of the messages that wait for a failing part, if there are too many.
func (l *loop) giveBackBlocked(now time.Time) {
	excess := l.queue.unpartitionedBlocked - keptBlocked
	if l.queue.unpartitionedBlocked > 1 && l.queue.bytes > maxInFlightBytes/2 {
		excess = max(excess, l.queue.unpartitionedBlocked/2)
	}
	wanted := min(excess, l.giveBacks)
	var chosen []*heldMessage
	for _, m := range slices.Backward(l.queue.waiting) {
		if len(chosen) >= wanted {
			break
		}
		partIsDown := m.part.failing && m.part.blocked()
		mayGoBack := m.Partition == "" && (!m.pinned() || m.OrderNotKept)
		// A message whose send has failed stays, since it has used quota and may have a charge under the rules.
		if partIsDown && mayGoBack && m.failures == 0 {
			chosen = append(chosen, m)
		}
	}
	for _, m := range chosen {
		// The call counts as a send to the message's part. On the failing part, that would delay the probes.
		m.part = l.target.whole
		l.settle(m, outcome{way: givenBack, until: now.Add(blockedDeferral)})
	}
	if len(chosen) > 0 {
		l.giveBacks -= len(chosen)
		l.queue.countHeldUp(l.target.troubled, now)
	}
}
