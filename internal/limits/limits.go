// Package limits keeps a lane within limits as vendors state them: those of the config, such as 40,000 tokens in any
// minute, and those that a target reports in its answers. The counts of the former are tallies of package sliding.
//
// A message is priced when it is received. The lane calls Take for the messages that are ready, and then either begins
// their requests or returns what it has taken. docs/limits.md describes the behaviour.
package limits

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// Store is a sliding.Store that may have a fallback.
type Store interface {
	sliding.Store
	// Fault returns the error of the usual store, while the fallback is in use.
	Fault() error
}

// Set is one lane's view of the limits. Price and Settle may be called concurrently, and the other methods may not.
// The zero value has only the limits that a target reports.
type Set struct {
	limits []*limit
	store  Store
	// draw is the latest one. It keeps the lane's place in the line.
	draw sliding.Draw
	// drawnAt is when the store last answered, and failing is set if it has not since.
	drawnAt time.Time
	failing bool

	vendor vendor
}

type limit struct {
	config.Limit
	// cost and actual are nil unless the config has them.
	cost, actual *expr.Value

	used int64
	// bindsUntil is when the limit stops counting as the one in force. roomAt is zero unless it is reached.
	bindsUntil, roomAt time.Time
	// spent and messages fade together. Their ratio is what a message has cost of late.
	spent, messages float64
}

// New returns the set of a scheduler that has limits.
func New(s *config.Scheduler, store Store) (*Set, error) {
	set := &Set{store: store, draw: sliding.Draw{Taker: rand.Text()[:12]}}
	for _, c := range s.Limits {
		cost, errCost := compile(c.Cost, expr.OfMessage)
		actual, errActual := compile(c.Actual, expr.OfAnswer)
		if err := cmp.Or(errCost, errActual); err != nil {
			return nil, fmt.Errorf("the limit of %s: %w", c, err)
		}
		set.limits = append(set.limits, &limit{Limit: c, cost: cost, actual: actual})
		period := time.Duration(c.Period)
		tally := sliding.Tally{Namespace: s.LimitsStore.Resource, Name: c.ID(), Length: period + margin(period), Limit: c.Limit}
		set.draw.Tallies = append(set.draw.Tallies, tally)
	}
	return set, nil
}

func compile(text string, scope expr.Scope) (*expr.Value, error) {
	if text == "" {
		return nil, nil
	}
	return expr.CompileValue(text, scope)
}

// margin is how much longer than its period an amount counts. The target counts a request when it arrives, and some take
// longer on their way than others.
func margin(period time.Duration) time.Duration {
	return min(max(period/100, lastsecond.Margin), time.Second)
}

// Cost is what one message takes from each limit. It is 0 for a limit that counts requests.
type Cost []int64

// Price fails for a message whose cost cannot be worked out, or can never fit.
func (s *Set) Price(m *broker.Message) (Cost, error) {
	if len(s.limits) == 0 {
		return nil, nil
	}
	in := &expr.Input{Message: *m}
	cost := make(Cost, len(s.limits))
	for i, l := range s.limits {
		var err error
		switch {
		case l.cost != nil:
			cost[i], err = l.cost.Amount(in, config.MaxMessages+1)
		case l.Counts != config.CountsRequests:
			cost[i] = 1
		}
		if err != nil {
			return nil, fmt.Errorf("cannot work out its cost in %s: %w", l.Name, err)
		}
		if cost[i] > l.Limit.Limit {
			return nil, fmt.Errorf("it costs %d, and so can never fit the limit of %s", cost[i], l.Limit)
		}
	}
	return cost, nil
}

// Item is a message that is ready to be sent.
type Item struct {
	Cost Cost
	// First is set for the first message of a request.
	First bool
}

// Amounts returns what the items take from each limit.
func (s *Set) Amounts(items ...Item) []int64 {
	amounts := make([]int64, len(s.limits))
	for _, item := range items {
		for i, l := range s.limits {
			amounts[i] += item.Cost[i]
			if item.First && l.Counts == config.CountsRequests {
				amounts[i]++
			}
		}
	}
	return amounts
}

// IsIdle reports whether there is no limit for Take to keep.
func (s *Set) IsIdle() bool { return len(s.limits) == 0 && len(s.vendor.left) == 0 }

const (
	// longestAskWait keeps the lane's place in the line. Room can also come early, when an answer lowers a cost.
	longestAskWait  = 250 * time.Millisecond
	shortestAskWait = 2 * time.Millisecond
	// mostDrawn keeps each call short, because Redis serves nobody else meanwhile.
	mostDrawn = 2048
)

// Grant is the answer of Take.
type Grant struct {
	// Items is how many of the first items have been taken.
	Items int
	// RetryAfter is how long to wait before asking for the next.
	RetryAfter time.Duration
}

// Take takes from all the limits, for as many of the first items as fit. A fallback may grant some in spite of an error.
func (s *Set) Take(ctx context.Context, items []Item) (Grant, error) {
	fitting := s.vendor.fit(items, s.limits, time.Now())
	grant := Grant{Items: fitting}
	if fitting < len(items) {
		grant.RetryAfter = s.vendor.retryAfter()
	}
	if len(s.limits) == 0 || fitting == 0 {
		return grant, nil
	}
	most := mostDrawn
	if s.failing {
		most = 1 // A call that times out may take from the limits all the same.
	}
	items = items[:min(fitting, most)]
	err := s.drawFor(ctx, items)
	if err != nil {
		return Grant{RetryAfter: longestAskWait}, err
	}
	grant.Items = s.draw.Admitted
	if grant.Items < len(items) {
		longest := slices.MaxFunc(s.draw.Levels, func(a, b sliding.Level) int { return cmp.Compare(a.Wait, b.Wait) })
		grant.RetryAfter = min(max(longest.Wait, shortestAskWait), longestAskWait)
	}
	return grant, s.store.Fault()
}

func (s *Set) drawFor(ctx context.Context, items []Item) error {
	s.draw.Events = s.draw.Events[:0]
	for _, item := range items {
		s.draw.Events = append(s.draw.Events, s.Amounts(item))
	}
	err := s.store.Draw(ctx, &s.draw)
	s.failing = err != nil
	s.drawnAt = time.Now()
	if err != nil {
		return err
	}
	for i, l := range s.limits {
		l.note(s.draw.Levels[i], s.drawnAt)
	}
	return nil
}

// Return gives back items of the latest Take that will not be sent. If the store fails, they stay counted.
func (s *Set) Return(ctx context.Context, items []Item) {
	changes := s.Amounts(items...)
	for i, l := range s.limits {
		l.used -= changes[i]
		changes[i] = -changes[i]
	}
	_ = s.correct(ctx, s.draw.At, changes)
}

func (s *Set) correct(ctx context.Context, at time.Time, changes []int64) error {
	if !slices.ContainsFunc(changes, func(change int64) bool { return change != 0 }) {
		return nil
	}
	return s.store.Correct(ctx, sliding.Correction{Tallies: s.draw.Tallies, At: at, Changes: changes})
}

// Request is one call to the target, from Begin to End.
type Request struct {
	items []Item
	// takenAt is by the store's clock.
	takenAt, began time.Time
	// amounts is what it has taken from each limit. Settle corrects it.
	amounts []int64
}

// Begin records a request. Its items are from the latest Take.
func (s *Set) Begin(items []Item) *Request {
	r := &Request{items: items, takenAt: s.draw.At, began: time.Now(), amounts: s.Amounts(items...)}
	s.vendor.begin(r)
	return r
}

// Settle corrects what a request has taken, by its exchange. A cost that cannot be corrected stays. That is an error
// only after a success, since an answer that reports a failure seldom has the fields.
func (s *Set) Settle(ctx context.Context, r *Request, messages []*broker.Message, exchange broker.Exchange) (err error) {
	changes := make([]int64, len(s.limits))
	for i, l := range s.limits {
		switch {
		case exchange.NotSent:
			changes[i] = -r.amounts[i]
		case l.actual != nil && !exchange.FailedWhole:
			for n, receipt := range exchange.Receipts {
				change, errActual := l.correction(messages[n], receipt, r.items[n].Cost[i])
				changes[i] += change
				err = cmp.Or(err, errActual)
			}
		}
		if !exchange.NotSent {
			r.amounts[i] += changes[i]
		}
	}
	return cmp.Or(s.correct(ctx, r.takenAt, changes), err)
}

func (l *limit) correction(m *broker.Message, receipt broker.Receipt, cost int64) (int64, error) {
	if receipt.Response == nil {
		return 0, nil
	}
	actual, err := l.actual.Amount(&expr.Input{Message: *m, Response: *receipt.Response}, config.MaxMessages)
	switch {
	case err == nil:
		return actual - cost, nil
	case receipt.Err == nil:
		return 0, fmt.Errorf("the actual %s: %w", l.Name, err)
	default:
		return 0, nil
	}
}

// End records that a request is settled, and what its answer says is left of the target's limits.
func (s *Set) End(r *Request, remaining []broker.Remaining) {
	const fading = 0.98
	for i, l := range s.limits {
		l.spent = l.spent*fading + float64(r.amounts[i])
		l.messages = l.messages*fading + float64(len(r.items))
	}
	s.vendor.end(r, remaining, time.Now())
}
