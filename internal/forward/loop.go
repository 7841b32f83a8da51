package forward

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// loop is the state of a running lane. One goroutine owns it. Every call that can block runs in
// another goroutine, and posts back a function that records the outcome.
type loop struct {
	Lane

	// settling outlives a stop, so that a send that has begun is finished and acknowledged.
	settling context.Context
	outcomes chan func()
	spare    chan func() func() // read by the goroutines that have no work
	calls    int                // yet to post
	wake     time.Time          // when a step that had to wait can go on
	// slackAt is when the lane was last seen to wait for messages, for the limit or for a fault to pass.
	slackAt    time.Time
	reportedAt time.Time

	limit limiter.Limit // Limit, less what the warm-up holds back
	spent int64         // of the budget

	hand hand
	fetcher
	sender
	settler
	screener
}

func newLoop(ctx context.Context, lane Lane) *loop {
	batchSink, batches := lane.Sink.(broker.BatchSink)
	return &loop{
		Lane:     lane,
		settling: context.WithoutCancel(ctx),
		outcomes: make(chan func(), maxSends),
		spare:    make(chan func() func()),
		slackAt:  time.Now(),
		hand:     newHand(batches),
		sender:   sender{batchSink: batchSink},
		screener: screener{lines: make(map[uint64]line)},
	}
}

func (l *loop) run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	timer := time.NewTimer(0)
	defer timer.Stop()

	for ctx.Err() == nil {
		now := time.Now()
		if !now.Before(l.Closes) || l.budgetUsed() {
			break
		}
		l.wake = now.Add(min(time.Second, l.Closes.Sub(now)))
		wasThrottled := l.throttled
		if l.open(now) {
			l.keepWarm(now)
			l.send(ctx, now)
			l.countHeldUp(now)
			l.fetch(ctx, now)
		}
		l.ack()
		l.report(now, wasThrottled)

		timer.Reset(time.Until(l.wake))
		select {
		case <-ctx.Done():
		case <-timer.C:
		case outcome := <-l.outcomes:
			l.record(outcome)
			for range len(l.outcomes) {
				l.record(<-l.outcomes)
			}
		}
	}

	finished := !time.Now().Before(l.Closes) || l.budgetUsed()
	stop()
	l.Meter.SetState(Draining)
	for l.ack(); l.calls > 0; l.ack() {
		l.record(<-l.outcomes)
	}
	close(l.spare)
	l.reportSpent()
	if finished { // A lane that was stopped may have a successor with other rules.
		l.keepHeldUp()
	}
}

// call runs work aside, and then the function that it returns in the loop.
func (l *loop) call(work func() (record func())) {
	l.calls++
	select {
	case l.spare <- work:
	default:
		go l.serve(work)
	}
}

// serve stays for more work, because a new goroutine would have to grow its stack all over again.
func (l *loop) serve(work func() (record func())) {
	l.outcomes <- work()
	for work := range l.spare {
		l.outcomes <- work()
	}
}

func (l *loop) record(outcome func()) {
	l.calls--
	outcome()
}

// due reports whether t has come. If it has not, the loop will wake by then.
func (l *loop) due(t, now time.Time) bool {
	if t.After(now) && t.Before(l.wake) {
		l.wake = t
	}
	return !t.After(now)
}

// open compares wall clocks, as a window is a promise about the time of day.
func (l *loop) open(now time.Time) bool { return !now.Before(l.Opens) && now.Before(l.Closes) }

// backoff is the wait after the nth failure in a row.
func (l *loop) backoff(n int) time.Duration { return min(firstBackoff<<min(n-1, 20), l.MaxBackoff) }

// outageBackoff is the wait after the nth sign of an outage. It stays short: a proxy that has lost a broker
// must be asked several times before it finds it again.
func (l *loop) outageBackoff(n int) time.Duration { return min(l.backoff(n), 2*time.Second) }

// fail makes an error known to the operator.
func (l *loop) fail(what string, err error) {
	l.Log.Warn(what, "error", err)
	l.Meter.Fail(what, err)
}

func (l *loop) report(now time.Time, wasThrottled bool) {
	state := l.state()
	// A lane that is faster than its receives is idle between them, and yet has a backlog.
	betweenReceives := state == Idle && now.Sub(l.receivedAt) < time.Second
	if state != Forwarding && !betweenReceives {
		l.slackAt = now
	}
	l.Meter.update(func(r *Reading) {
		r.State, r.Saturated, r.Warmth, r.WarmRate = state, now.Sub(l.slackAt) >= ratePeriod, l.Warmth, 0
		if l.limit.Rate < l.Limit.Rate {
			r.WarmRate = l.limit.Rate
		}
		if wasThrottled && state == Forwarding {
			r.Throttled += Seconds(now.Sub(l.reportedAt).Seconds())
		}
	})
	l.reportedAt = now
	l.reportSpent()
}

func (l *loop) state() State {
	switch {
	case l.targetFailing:
		return TargetFailing
	case l.stuck > 0:
		return Stuck
	case l.limiterHolding || l.gateHolding && l.hand.size > 0:
		return LimiterHolding
	case (l.limiterFailing || l.gateFailing) && (l.hand.size > 0 || time.Since(l.askAt) < ratePeriod): // An idle lane would not see it recover.
		return LimiterFailing
	case l.receiveFailures > 0:
		return BufferFailing
	case l.hand.size == 0:
		return Idle
	case l.hand.size == l.heldUp:
		return Deferring
	default:
		return Forwarding
	}
}
