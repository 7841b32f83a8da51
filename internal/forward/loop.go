package forward

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/panics"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// loop is a running lane. One goroutine owns it and all its parts, so they have no locks. Each part keeps its own state,
// and knows nothing of the loop. The loop's methods are the stages, which take a message from one part to the next.
//
// The limiter, the limits and the gate's Check are called on the loop's goroutine, so the loop waits for them.
type loop struct {
	source    broker.Source
	sink      broker.Sink
	can       broker.Abilities
	onSend    []SendHook
	onFailure func(context.Context, Failure)
	meter     *Meter
	log       *slog.Logger

	calls      *calls
	timing     *timing
	queue      *queue
	target     *target
	retries    *retries
	portion    *portion
	pacing     *pacing
	tokens     *tokens
	limits     *limits.Set
	batching   batching
	replies    replies
	rules      rules
	turns      turns
	keys       *keyUsage
	hours      Hours
	expiry     expirer
	intake     intake
	acks       acks
	bottleneck bottleneck

	// isDraining is set once the lane begins no more sends.
	isDraining bool
	// giveBacks is how many blocked messages may be given back now.
	giveBacks int
	// leasesCheckAt is when releaseLapsed looks next.
	leasesCheckAt time.Time
	// inspectAt is when to look next for slow parts of the target, for blockers and for faults of the buffer.
	inspectAt    time.Time
	blockers     []report.Blocker
	bufferFaults []report.PartFault
	reportedAt   time.Time
}

func newLoop(ctx context.Context, lane Lane) *loop {
	can := broker.AbilitiesOf(lane.Source, lane.Sink)
	clock := &timing{opens: lane.Opens, closes: lane.Closes, maxBackoff: lane.MaxBackoff}
	q := newQueue(can.BatchSink != nil)
	t := newTarget(can.Router, lane.SinkLimits, q, clock)
	limitSet := cmp.Or(lane.Limits, new(limits.Set))
	limitSet.ShareAmong(lane.Index, lane.Lanes, lane.LongestRetryAfter())
	if lane.Replies != nil {
		lane.Replies.Unwritten.prune()
	}
	horizon := lookahead
	if (lane.PerKey || lane.Hours != nil) && lane.SinkLimits.Batch.MaxMessages == 0 {
		horizon = turnsLookahead
	}
	return &loop{
		source: lane.Source, sink: lane.Sink, can: can,
		onSend: lane.OnSend, onFailure: lane.OnFailure, meter: lane.Meter, log: lane.Log,
		calls: newCalls(ctx), timing: clock, queue: q, target: t,
		retries:    &retries{maxAttempts: lane.MaxAttempts, skip: lane.Skip, queue: q, target: t, timing: clock},
		portion:    &portion{size: lane.Portion, extend: lane.ExtendPortion, extendAt: lane.Portion / 2},
		pacing:     &pacing{Pacer: pace.New(lane.Settings), lookahead: horizon, limits: limitSet, log: lane.Log},
		tokens:     &tokens{limiter: lane.Limiter, lanes: lane.Lanes, timing: clock},
		limits:     limitSet,
		batching:   batching{Batch: lane.SinkLimits.Batch, timing: clock},
		replies:    replies{Replies: lane.Replies, to: can.Replier},
		rules:      rules{gate: lane.Gate},
		turns:      make(turns),
		keys:       newKeyUsage(lane.PerKey),
		hours:      lane.Hours,
		expiry:     expirer{policy: lane.Expiry},
		bottleneck: bottleneck{unsaturatedAt: time.Now()},
	}
}

func (l *loop) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The pacer outlasts ctx, because it must keep the lane's claims while the lane drains.
	var pacer sync.WaitGroup
	pacerCtx, stopPacer := context.WithCancel(l.calls.ctx)
	pacer.Go(func() { l.pacing.Run(pacerCtx) })
	l.calls.guard(func() { l.forward(ctx) })

	ranToEnd := !time.Now().Before(l.timing.closes) || l.portionUsed()
	stop()
	l.drain()
	stopPacer()
	pacer.Wait()
	l.meter.update(func(r *report.Reading) {
		r.PacedRate = l.pacing.pacedRate.mean()
		r.ReachedRate = l.bottleneck.reach.mean()
	})
	// A lane that was stopped early keeps no messages, because the next lane may have different rules.
	if ranToEnd {
		l.calls.guard(l.keepHeldUp)
	}
	return l.calls.fatal
}

// forward runs steps until the lane must begin no more sends.
func (l *loop) forward(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil && l.calls.fatal == nil {
		now := time.Now()
		if !now.Before(l.timing.closes) || l.portionUsed() {
			return
		}
		l.step(ctx, now)

		timer.Reset(time.Until(l.timing.wake))
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-l.pacing.Changed():
		case result := <-l.calls.results:
			l.calls.record(result)
			for range len(l.calls.results) {
				l.calls.record(<-l.calls.results)
			}
		}
	}
}

// step begins every call that can begin now, and sets the time of the next step.
func (l *loop) step(ctx context.Context, now time.Time) {
	l.timing.beginStep(now)
	wasShort := l.tokens.short
	if l.timing.dueOrWake(l.inspectAt, now) {
		l.inspectAt = now.Add(time.Second)
		l.target.findSlowParts(now)
		l.readBufferFaults()
		l.limits.Refresh(l.calls.ctx, now)
		l.blockers = l.retries.blockers(now)
		l.earnGiveBacks(1)
	}
	if l.timing.isOpen(now) {
		l.releaseLapsed(now)
		l.clearExpired(now)
		l.retries.hurryIfStalled(now)
		l.applyPace(now)
		l.batching.setStalled(l.limits.IsReached(now), now)
		l.send(ctx, now)
		l.portion.askForMore(ctx, l.calls)
		l.queue.countHeldUp(l.target.troubled, now)
		l.giveBackBlocked(now)
		l.passOverCrowded()
		l.fetch(ctx, now)
	}
	l.ack()
	l.report(now, wasShort)
}

// applyPace asks the pacer what the lane may do in this step.
func (l *loop) applyPace(now time.Time) {
	err := l.pacing.consult(l.state(now), l.queue.ready(), l.tokens.short, now)
	if err != nil {
		l.reportError("cannot share the pace with the other lanes", err)
	}
}

// portionUsed reports whether the lane should end because its portion is spent and it has nothing left to send.
func (l *loop) portionUsed() bool {
	return l.portion.isSpent() && l.target.sends == 0 && !slices.ContainsFunc(l.queue.waiting, l.retries.worthStayingFor)
}

// drain waits for the calls in progress, and acknowledges the messages that they have sent.
func (l *loop) drain() {
	l.isDraining = true
	l.meter.SetState(report.Draining)
	l.ack()
	for l.calls.pending > 0 {
		l.pacing.Drain(l.target.sends)
		l.calls.guard(func() { l.calls.record(<-l.calls.results) })
		l.ack()
	}
	close(l.calls.jobs)
	l.meter.update(l.portion.show)
}

// calls runs the loop's calls to the buffer and the target in other goroutines. Each posts back a function that records
// its result, and the loop's goroutine runs that function.
type calls struct {
	// ctx is not cancelled when the lane stops, so that a send that has begun is finished and acknowledged.
	ctx context.Context
	// jobs is read by the goroutines that have finished a call and are idle.
	jobs chan job
	// results has the results of finished jobs.
	results chan func()
	// pending counts the jobs whose result has not been recorded yet.
	pending int
	// fatal is the error that ends the lane early.
	fatal error
}

// job is work that may block. It runs outside the loop's goroutine, and so must not change the loop. It returns a
// function that does run on the loop's goroutine, and records the result.
type job func() (record func())

func newCalls(ctx context.Context) *calls {
	return &calls{ctx: context.WithoutCancel(ctx), jobs: make(chan job), results: make(chan func(), maxSends)}
}

// start runs a job on an idle goroutine, or on a new one if none is idle. It does not wait.
func (c *calls) start(work job) {
	c.pending++
	select {
	case c.jobs <- work:
	default:
		go c.serve(work)
	}
}

// startTimed is like start, for a job that gets callTimeout.
func (c *calls) startTimed(work func(context.Context) (record func())) {
	c.start(func() func() {
		ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
		defer cancel()
		return work(ctx)
	})
}

// serve runs a job and then waits for more. Reusing the goroutine saves growing a new stack for each call.
func (c *calls) serve(first job) {
	c.results <- c.resultOf(first)
	for work := range c.jobs {
		c.results <- c.resultOf(work)
	}
}

// resultOf runs a job. If the job panics, its result is to abort the lane.
func (c *calls) resultOf(work job) (record func()) {
	err := panics.Catch(func() { record = work() })
	if err != nil {
		return func() { c.abort(err) }
	}
	return record
}

func (c *calls) record(result func()) {
	c.pending--
	result()
}

// guard runs f on the loop's goroutine, and aborts the lane if f panics.
func (c *calls) guard(f func()) { c.abort(panics.Catch(f)) }

// abort ends the lane with err, unless err is nil. The first error wins. Calls in progress are still finished.
func (c *calls) abort(err error) { c.fatal = cmp.Or(c.fatal, err) }
