package forward

import (
	"cmp"
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/panics"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// loop is the state of a running lane. One goroutine owns it, so it has no locks.
//
// Calls to the buffer and the target run in other goroutines (see call). Each posts back a function that records its
// outcome, and the loop's goroutine runs that function. The limiter and the gate's Check are called on the loop's
// goroutine, so the loop waits for them.
type loop struct {
	Lane
	can broker.Abilities

	// drainCtx is not cancelled when the lane stops, so that a send that has begun is finished and acknowledged.
	drainCtx context.Context
	// jobs is read by the goroutines that have finished a call and are idle.
	jobs chan job
	// outcomes has the results of finished jobs.
	outcomes chan func()
	// calls counts the jobs whose outcome has not been recorded yet.
	calls int
	// wake is when the next step runs, unless an outcome arrives first.
	wake time.Time
	// fatal is the error that ends the lane early.
	fatal error

	inFlight inFlight
	target   health

	// Each of these is declared in the file that uses it most.
	fetchState
	sendState
	paceState
	expiryState
	ruleState
	settleState
	portionState
	retryState
	blockedState
	reportState
}

// job is work that may block. It runs outside the loop's goroutine, and so must not change the loop. It returns a
// function that does run on the loop's goroutine, and records the outcome.
type job func() (record func())

func newLoop(ctx context.Context, lane Lane) *loop {
	can := broker.AbilitiesOf(lane.Source, lane.Sink)
	return &loop{
		Lane:         lane,
		drainCtx:     context.WithoutCancel(ctx),
		jobs:         make(chan job),
		outcomes:     make(chan func(), maxSends),
		inFlight:     newInFlight(can.BatchSink != nil),
		can:          can,
		paceState:    paceState{pacer: pace.New(lane.Settings)},
		ruleState:    ruleState{lastSlots: make(map[uint64]keySlots)},
		portionState: portionState{extendAt: lane.Portion / 2},
		target:       newHealth(can.Router),
		reportState:  reportState{unsaturatedAt: time.Now()},
	}
}

func (l *loop) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopPacer := l.startPacer()
	l.guard(func() { l.forward(ctx) })

	ranToEnd := !time.Now().Before(l.Closes) || l.portionUsed()
	stop()
	l.drain()
	stopPacer()
	l.Meter.update(func(r *report.Reading) { r.PacedRate = l.pacedRate.mean() })
	// A lane that was stopped early keeps no messages, because the next lane may have different rules.
	if ranToEnd {
		l.guard(l.keepHeldUp)
	}
	return l.fatal
}

// forward runs steps until the lane must begin no more sends.
func (l *loop) forward(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil && l.fatal == nil {
		now := time.Now()
		if !now.Before(l.Closes) || l.portionUsed() {
			return
		}
		l.step(ctx, now)

		timer.Reset(time.Until(l.wake))
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-l.pacer.Changed():
		case outcome := <-l.outcomes:
			l.record(outcome)
			for range len(l.outcomes) {
				l.record(<-l.outcomes)
			}
		}
	}
}

// step begins every call that can begin now, and sets l.wake.
func (l *loop) step(ctx context.Context, now time.Time) {
	l.wake = now.Add(min(time.Second, l.Closes.Sub(now)))
	wasThrottled := l.throttled
	if l.dueOrWake(l.inspectAt, now) {
		l.inspectAt = now.Add(time.Second)
		l.target.findSlowParts(now)
		l.readBufferFaults()
		l.findBlockers(now)
		l.earnGiveBacks(1)
	}
	if l.isOpen(now) {
		l.releaseLapsed(now)
		l.clearExpired(now)
		l.hurryIfStalled(now)
		l.applyPace(now)
		l.send(ctx, now)
		l.extendPortion(ctx)
		l.countHeldUp(now)
		l.giveBackBlocked(now)
		l.fetch(ctx, now)
	}
	l.ack()
	l.report(now, wasThrottled)
}

// drain waits for the calls in progress, and acknowledges the messages that they have sent.
func (l *loop) drain() {
	l.Meter.SetState(report.Draining)
	l.ack()
	for l.calls > 0 {
		l.guard(func() { l.record(<-l.outcomes) })
		l.ack()
	}
	close(l.jobs)
	l.reportSpent()
}

// call runs a job on an idle goroutine, or on a new one if none is idle. It does not wait.
func (l *loop) call(work job) {
	l.calls++
	select {
	case l.jobs <- work:
	default:
		go l.serve(work)
	}
}

// serve runs a job and then waits for more. Reusing the goroutine saves growing a new stack for each call.
func (l *loop) serve(first job) {
	l.outcomes <- l.outcomeOf(first)
	for work := range l.jobs {
		l.outcomes <- l.outcomeOf(work)
	}
}

// outcomeOf runs a job. If the job panics, its outcome is to abort the lane.
func (l *loop) outcomeOf(work job) (record func()) {
	err := panics.Catch(func() { record = work() })
	if err != nil {
		return func() { l.abort(err) }
	}
	return record
}

func (l *loop) record(outcome func()) {
	l.calls--
	outcome()
}

// guard runs f on the loop's goroutine, and aborts the lane if f panics.
func (l *loop) guard(f func()) { l.abort(panics.Catch(f)) }

// abort ends the lane with err, unless err is nil. The first error wins. Calls in progress are still finished.
func (l *loop) abort(err error) { l.fatal = cmp.Or(l.fatal, err) }

// dueOrWake reports whether t has come. If it has not, the loop is set to wake by then.
func (l *loop) dueOrWake(t, now time.Time) bool {
	l.wakeBy(t, now)
	return !t.After(now)
}

// wakeBy makes the next step run no later than t, if t is in the future.
func (l *loop) wakeBy(t, now time.Time) {
	if t.After(now) && t.Before(l.wake) {
		l.wake = t
	}
}

// isOpen reports whether now is inside the send period. It goes by the wall clock, because a window is a promise about
// the time of day.
func (l *loop) isOpen(now time.Time) bool { return !now.Before(l.Opens) && now.Before(l.Closes) }

// backoff is the wait after the nth failure in a row. It doubles with each failure.
func (l *loop) backoff(n int) time.Duration { return min(firstBackoff<<min(n-1, 20), l.MaxBackoff) }

// outageBackoff is the wait after the nth failed receive or probe in a row. It stays short, because a proxy that has
// lost a broker must be called several times before it finds the broker again.
func (l *loop) outageBackoff(n int) time.Duration { return min(l.backoff(n), 2*time.Second) }
