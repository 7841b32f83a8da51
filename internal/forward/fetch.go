package forward

import (
	"context"
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// fetchState is the loop's state for receiving.
type fetchState struct {
	receiving       bool      // a receive is in progress
	receiveFailures int       // in a row
	receiveAt       time.Time // the earliest time for the next receive
	receivedAt      time.Time // when a receive last returned messages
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
	if l.receiving || !l.dueOrWake(l.receiveAt, now) {
		return
	}
	n := l.capToPortion(l.fetchSize(now))
	if n <= 0 {
		return
	}
	l.receiving = true
	l.call(func() func() {
		if !l.isOpen(time.Now()) {
			return func() { l.receiving = false }
		}
		deliveries, err := l.Source.Receive(ctx, n)
		return func() {
			l.receiving = false
			for _, d := range deliveries {
				l.inFlight.add(d, l.target.partFor(&d.Message))
			}
			l.setDeadlines(l.inFlight.waiting[len(l.inFlight.waiting)-len(deliveries):])
			lost, isLoss := errors.AsType[*broker.LostError](err)
			switch {
			case isLoss:
				l.Meter.Add(report.Counts{Lost: lost.Messages})
				l.reportError("the buffer has a gap", err)
			case ctx.Err() != nil:
				// The lane is stopping, so an error is expected.
				if time.Since(now) > freshAge && len(deliveries) == 0 {
					l.noteEmpty(now)
				}
			case err != nil:
				l.receiveFailures++
				l.receiveAt = time.Now().Add(l.outageBackoff(l.receiveFailures))
				l.reportError("cannot receive from the buffer", err)
			case len(deliveries) == 0:
				l.receiveFailures = 0
				l.receiveAt = now.Add(emptyPause)
				l.noteEmpty(now)
			default:
				l.receiveSucceeded(deliveries, n)
			}
		}
	})
}

// receiveSucceeded records a receive that returned at least one message.
func (l *loop) receiveSucceeded(deliveries []*broker.Delivery, asked int) {
	l.receiveFailures = 0
	l.receivedAt = time.Now()
	l.largestBody /= 2
	for _, d := range deliveries {
		l.largestBody = max(l.largestBody, len(d.Body))
	}
	// A buffer with a backlog returns several messages, and old ones. Otherwise the lane is keeping up.
	tooFew := len(deliveries) < min(asked, 2)
	justPublished := l.receivedAt.Sub(deliveries[0].Timestamp) < freshAge
	if tooFew || justPublished {
		l.unsaturatedAt = l.receivedAt
	}
	l.Meter.update(func(r *report.Reading) {
		switch {
		case r.EmptiedAt.IsZero() && justPublished:
			r.EmptiedAt = l.receivedAt
		case r.EmptiedAt.Sub(deliveries[0].Timestamp) > freshAge:
			r.EmptiedAt = time.Time{} // The message was waiting then, as during a rebalance or on another partition.
		}
	})
}

// noteEmpty records a receive that began at a time, and found nothing.
func (l *loop) noteEmpty(at time.Time) {
	l.Meter.update(func(r *report.Reading) {
		if r.EmptiedAt.IsZero() && l.inFlight.size == 0 {
			r.EmptiedAt = at
		}
	})
}

// fetchSize returns how many messages to ask the source for. It is no more than the rate limit will soon allow,
// because each message that is fetched and not sent before the close uses up a delivery attempt.
func (l *loop) fetchSize(now time.Time) int {
	capacity := maxInFlight
	if l.can.BatchSink != nil {
		capacity = maxBatched
	}
	waiting := len(l.inFlight.waiting)
	switch {
	case l.allowed.Lookahead == 0:
		return 0
	case l.inFlight.bytes >= maxInFlightBytes || l.inFlight.size >= capacity || l.unpartitionedBlocked >= maxBlocked:
		return 0
	case (l.limiterHolding || l.gateHolding) && waiting > l.heldUp:
		// Nothing can be sent. The lane still needs one message that is ready, because it calls the limiter and the
		// gate only for such a message, and would not otherwise see them recover.
		return 0
	case l.target.whole.failing:
		// An expired message is no probe. If those were cleared one at a time, the lane might never reach a fresh one.
		return max(l.freshProbesWanted(now), min(l.expiredAhead-waiting, capacity-l.inFlight.size))
	}

	want := min(capacity, l.paceLookahead(now)) + l.expiredAhead
	// Messages that cannot be sent use no tokens, so they do not count towards what the lane wants. Those are the
	// messages that a rule or a failing part holds up, or all of them if none is ready, as during a back-off.
	room := want - waiting + l.heldUp
	couldSend := l.sends == 0 || (l.SinkLimits.Slow && l.freeSlots(now) > 0)
	if waiting > 0 && couldSend && !l.anyReady(now) {
		room = want
	}
	if room < max(want/4, min(want, 2)) {
		return 0 // A few large receives cost less than many small ones.
	}
	roomByCount := capacity - l.inFlight.size
	roomByBytes := 1 + (maxInFlightBytes-l.inFlight.bytes-1)/max(l.largestBody, 1) // rounded up
	return min(room, roomByCount, roomByBytes)
}

// anyReady reports whether some waiting message is free of back-offs and rules, and is next in its order.
func (l *loop) anyReady(now time.Time) bool {
	ready := l.inFlight.next(1, func(m *heldMessage) bool { return l.waitIsOver(m, now) })
	return len(ready) > 0
}
