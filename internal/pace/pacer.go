package pace

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Settings describe how one lane is paced. Only Lanes is required.
type Settings struct {
	// Limit is the window's limit, or zero if it has none.
	Limit limiter.Limit
	// Index is which of the scheduler's Lanes this is, from 0.
	Index, Lanes int
	// BucketPerLane is set if each lane has its own token bucket, with an equal share of the limit.
	BucketPerLane bool
	// AnyBurst is set if the limiter allows whatever burst it is given under a strict limit. The built-in ones do.
	AnyBurst bool
	// WarmUp is how long the rate takes to climb from a tenth of the limit to the full limit.
	WarmUp time.Duration
	// Warmth is how far an earlier lane got with the warm-up.
	Warmth report.Warmth
	// QuotaLeft is what the lanes that ended before this one began have left of the opening's quota, or 0 for no quota.
	QuotaLeft int64

	// SinkLimits is zero unless the sink is a broker.LimitedSink.
	SinkLimits broker.SinkLimits
	// Monitors are the links that take readings: backpressure and spreading.
	Monitors []Monitor
	// Budget is nil unless the scheduler is a member of one. It must also be the lane's limiter.
	Budget *Budget

	// Board may be nil unless NeedsBoard.
	Board Board
	// HoldOnError stops sends while the Board fails. Otherwise the lane goes on with its share of MaxInFlight.
	HoldOnError bool
}

// NeedsBoard reports whether the lanes have anything to agree on: slots, throttles or readings.
func (s *Settings) NeedsBoard() bool {
	return !s.SinkLimits.IsZero() || len(s.Monitors) > 0
}

// SendTimeout bounds one call to the sink. A sink that has its own timeout gets the time to report it.
func (s *Settings) SendTimeout() time.Duration {
	if s.SinkLimits.Timeout == 0 {
		return 15 * time.Second
	}
	return s.SinkLimits.Timeout + time.Second
}

// LongestRetryAfter bounds a wait that the target asks for.
func (s *Settings) LongestRetryAfter() time.Duration {
	return cmp.Or(s.SinkLimits.MaxRetryAfter, time.Hour)
}

// IsStrict reports whether the window or the budget has a rate that is the most in any second.
func (s *Settings) IsStrict() bool {
	return s.Limit.Strict || s.Budget != nil && s.Budget.member.Total.Strict
}

// Pacer tells one lane how fast it may send. It is safe for concurrent use, and only Run blocks.
type Pacer struct {
	Settings
	// id tells this lane apart from earlier and later lanes that have the same Index.
	id string
	// changed wakes the lane, and exchangeNow wakes the goroutine that calls the Board.
	changed, exchangeNow chan struct{}

	mu         sync.Mutex
	chain      []link
	verdicts   []report.Verdict // reused by consult
	warmUp     warmUp
	throttling throttling
	monitors   []*monitor
	shares     *report.Shares

	// began counts the sends that this lane has begun.
	began  int64
	sends  sendCounts
	demand demandMeter
	// waiting is how many messages the lane has that could use a token.
	waiting int
	// slowestSend is the longest that a send of this lane has taken.
	slowestSend time.Duration
	// drainingSlots is nil until the lane begins no more sends. It is then how many slots the lane still uses.
	drainingSlots *int

	boardState
	ownSlots int
	// creditLimit is how many sends the lane may have begun, counted from its start.
	creditLimit int64
	// unclaimed is how much credit no lane had claimed at the last exchange.
	unclaimed int64
}

// New returns a pacer. If the settings have a Board, the pacer allows no send until Run has been called.
func New(settings Settings) *Pacer {
	p := &Pacer{
		Settings: settings, id: rand.Text()[:12],
		changed: make(chan struct{}, 1), exchangeNow: make(chan struct{}, 1),
		warmUp:     warmUp{Warmth: settings.Warmth, length: settings.WarmUp, windowRate: settings.Limit.Rate},
		throttling: throttling{maxRetryAfter: settings.LongestRetryAfter(), lanes: settings.Lanes},
	}
	p.chain = []link{&p.warmUp, &p.throttling}
	for _, settings := range settings.Monitors {
		m := &monitor{Monitor: settings, description: settings.Law.describe(), pacer: p, startedAt: time.Now()}
		p.monitors = append(p.monitors, m)
		p.chain = append(p.chain, m)
	}
	return p
}

// Run takes readings and keeps the lane in agreement with the others, until ctx ends. By then the lane must have no
// send in flight, because Run hands back the lane's slots and credit.
func (p *Pacer) Run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	if p.Budget != nil {
		all.Go(func() { p.followShares(ctx) })
	}
	if p.Board == nil {
		return
	}
	p.exchange(ctx) // The monitors go on from what earlier lanes have left on the board.
	for _, m := range p.monitors {
		all.Go(func() { m.run(ctx) })
	}
	p.keepExchanging(ctx)
}

// Changed receives a value when Allow may have a new answer, other than by the passing of time.
func (p *Pacer) Changed() <-chan struct{} { return p.changed }

// notify wakes whoever waits on a channel with room for one value.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// unlimited is a count of messages that nothing limits.
const unlimited = math.MaxInt32

// Allowance is what a lane may do at one moment.
type Allowance struct {
	// Limit is the rate limit in force over all lanes, or zero if there is none.
	Limit limiter.Limit
	// Tokens is the limit to pass to the limiter. It is above Limit if the lane takes the share of idle lanes.
	Tokens limiter.Limit
	// LoweredBy is empty if Limit is the window's own.
	LoweredBy report.LinkKind
	// Gather is how long a lane with a backlog lets tokens gather for its next batch. It is 0 without batches.
	Gather time.Duration
	// Sends is how many sends backpressure lets the lane begin, if it gets tokens for them.
	Sends int
	// Slots is how many sends the lane may have in flight.
	Slots int
	// Lookahead is the most messages that the lane should have waiting.
	Lookahead int
	// ResumeAt is when the pause that the target has asked for ends.
	ResumeAt time.Time
	// Warmth is for the lane that follows this one.
	Warmth report.Warmth
	// BoardErr is the error of the last call to the Board.
	BoardErr error
}

// Allow consults the chain. The lane says how many of its messages could use a token, and whether a fault keeps it from
// forwarding.
func (p *Pacer) Allow(now time.Time, waiting int, failing bool) Allowance {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = waiting
	p.advanceWarmUp(now, failing)
	a := Allowance{
		Limit: p.Limit, Tokens: p.Limit, Sends: p.credit(now), Slots: p.slots(now), Lookahead: unlimited,
		ResumeAt: p.throttling.ResumeAt, Warmth: p.warmUp.Warmth, BoardErr: p.boardErr,
	}
	if p.Budget != nil {
		// A share can change at any moment, so the lane goes by the tokens that it has been getting. It needs one
		// message to ask for a token with.
		a.Lookahead = max(p.demand.nextSecond(now), 1)
	}
	if winner := report.Lowest(p.consult(now), p.Limit.Rate); winner != nil {
		a.Limit = lower(p.Limit, *winner)
		a.Tokens = lower(p.Limit, p.forBusyLanes(*winner))
		a.LoweredBy = winner.Kind
	}
	switch {
	case a.LoweredBy != "" && a.Limit.Rate == 0:
		a.Sends = 0
		a.Lookahead = 0
	case a.Tokens.Rate > 0 && p.SinkLimits.Batch.MaxMessages > 1 && p.AnyBurst:
		a.Tokens.Burst, a.Gather = p.forBatches(a.Tokens)
	}
	return a
}

// forBatches returns a burst that has room for a batch in each lane, and the time in which to gather the tokens. The
// burst is at most a second's worth, and never above one that the window names. The time divides a second evenly, since a
// strict limit would otherwise leave a part of each second unused.
func (p *Pacer) forBatches(limit limiter.Limit) (burst float64, gather time.Duration) {
	perRound := float64(p.SinkLimits.Batch.MaxMessages * p.Lanes)
	burst = min(2*perRound, limit.Rate+float64(p.Lanes))
	if p.Limit.Rate > 0 && !p.Limit.Strict {
		burst = min(burst, p.Limit.Burst)
	}
	burst = max(burst, limit.Burst)
	if burst <= limit.Rate {
		perRound = min(perRound, burst/2) // The other half keeps what is earned while the lane is late.
	}
	second := time.Second
	if limit.Strict {
		second = lastsecond.Length
	}
	return burst, second / time.Duration(math.Ceil(limit.Rate/perRound))
}

// forBusyLanes raises a monitor's rate where each lane has its own bucket, so that the lanes that have messages reach
// that rate between them. Otherwise a backlog in one partition would go at a fraction of what the law has worked out.
// No lane gets more than its share of the window's rate.
func (p *Pacer) forBusyLanes(v report.Verdict) report.Verdict {
	if !p.BucketPerLane || v.Kind == report.KindWarmUp || v.Kind == report.KindThrottling {
		return v
	}
	busy := p.Lanes
	for id, lane := range p.lanes {
		if id != p.id && !lane.Gone && lane.Waiting == 0 {
			busy--
		}
	}
	rate := *v.Rate * float64(p.Lanes) / float64(max(busy, 1))
	v.Rate = new(min(rate, cmp.Or(p.Limit.Rate, rate)))
	return v
}

// consult returns the verdicts of the links that have something to say. The slice is valid until the next call.
func (p *Pacer) consult(now time.Time) []report.Verdict {
	p.verdicts = p.verdicts[:0]
	for _, l := range p.chain {
		if v := l.verdict(now); v.Kind != "" {
			p.verdicts = append(p.verdicts, v)
		}
	}
	return p.verdicts
}

// advanceWarmUp starts the warm-up again for as long as a health check fails, and after any other long stop.
func (p *Pacer) advanceWarmUp(now time.Time, failing bool) {
	stopped := false
	for _, m := range p.monitors {
		v := m.verdict(now)
		stops := v.Held && v.Stops() && !v.Observed
		stopped = stopped || stops
		if stops && v.Kind == report.KindHealth {
			p.warmUp.restart(now)
		}
	}
	p.warmUp.advance(now, !failing && !stopped)
}

// Begin records that sends are about to begin, and returns how many of them may. That is fewer only if the lane has
// lost credit since Allow.
func (p *Pacer) Begin(sends int, now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	sends = min(sends, p.credit(now))
	if sends > 0 {
		p.began += int64(sends)
		p.demand.add(sends, now)
		p.throttling.sends.add(sends, now)
	}
	return sends
}

// Ended records that sends have ended, and how many of them the target has confirmed.
func (p *Pacer) Ended(sends, confirmed int, began, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slowestSend = max(p.slowestSend, now.Sub(began))
	p.sends.Ended += int64(sends)
	p.sends.Confirmed += int64(confirmed)
	if confirmed > 0 {
		p.throttling.confirmedAt = now
	}
}

// Throttled records that the target has throttled a send. The rate is what the lanes were allowed, or 0 for no limit.
func (p *Pacer) Throttled(began, now time.Time, retryAfter time.Duration, rate float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.throttling.record(began, now, retryAfter, rate)
	notify(p.exchangeNow)
}

// boundsLag reports whether the lane needs credit to send.
func (p *Pacer) boundsLag() bool { return slices.ContainsFunc(p.monitors, (*monitor).boundsLag) }

// Drain records that the lane begins no more sends, and how many are in flight. It claims no other slots from then on.
func (p *Pacer) Drain(inFlight int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainingSlots = &inFlight
}

// Report returns nil if no link has anything to say. The other verdicts are of what the lane enforces by itself.
func (p *Pacer) Report(now time.Time, others ...report.Verdict) *report.Pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &report.Pace{Verdicts: slices.Concat(p.consult(now), others), Budget: p.shares}
	if p.shares != nil {
		r.Verdicts = append(r.Verdicts, p.shares.VerdictFor(p.Budget.member.Scheduler, p.waiting > 0))
	}
	if len(r.Verdicts) == 0 {
		return nil
	}
	r.InForce = report.Lowest(r.Verdicts, p.Limit.Rate)
	return r
}
