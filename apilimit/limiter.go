// Package apilimit limits how often each app may call each API, as in "app-1 may call /v1/order 50 times a
// second". Its windows slide, so an app cannot send one burst just before a second ends and another just after.
// Only admitted requests count. Its rules can change while it runs.
package apilimit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// Options are a limiter's settings. The zero value is ready to use.
type Options struct {
	// Store holds the counts. The default is a new store in memory, for this limiter alone.
	Store Store
	// Resource names what is limited. The default is "api". Limiters with the same store and resource share
	// their counts.
	Resource string
	// NewMatcher is called for each set of rules. The default is NewTree.
	NewMatcher func(Rules) (Matcher, error)
	// Pending is for callers that use Confirm. It is the longest time expected between Check and the request itself.
	// Until a request is confirmed, it is recorded as made that much later than the check, so the limit holds even
	// if the caller dies. Pending is capped at an hour.
	Pending time.Duration
	// OnResult, unless nil, is called for each request that has been checked, on the caller's goroutine.
	OnResult func(Request, Result)
}

// Limiter checks requests against the rules. It is safe for concurrent use.
type Limiter struct {
	options Options
	store   sliding.Store
	matcher atomic.Pointer[Matcher]
}

// New validates the rules and returns a limiter.
func New(rules Rules, options Options) (*Limiter, error) {
	options.Resource = cmp.Or(options.Resource, "api")
	if options.NewMatcher == nil {
		options.NewMatcher = NewTree
	}
	l := &Limiter{options: options, store: sliding.Unwrap(options.Store)}
	if err := l.Update(rules); err != nil {
		return nil, err
	}
	return l, nil
}

// Update replaces the rules, unless the new ones are invalid. The counts are kept, and a changed limit applies at once.
func (l *Limiter) Update(rules Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	matcher, err := l.options.NewMatcher(rules)
	if err == nil {
		l.matcher.Store(&matcher)
	}
	return err
}

// Check compares a request with its limit, and counts the request if it is within that limit.
func (l *Limiter) Check(ctx context.Context, request Request) Result {
	return l.CheckAll(ctx, []Request{request})[0]
}

// CheckAll checks each request in order, as Check does, with one round trip to Redis for about every hundred requests.
func (l *Limiter) CheckAll(ctx context.Context, requests []Request) []Result {
	results := l.apply(ctx, sliding.Record, requests)
	if l.options.OnResult != nil {
		for i, request := range requests {
			l.options.OnResult(request, results[i])
		}
	}
	return results
}

// Look returns what Check would return, but counts nothing.
func (l *Limiter) Look(ctx context.Context, request Request) Result {
	return l.apply(ctx, sliding.Look, []Request{request})[0]
}

// Forget stops counting requests that were allowed but were not made after all. It finds them by their IDs.
func (l *Limiter) Forget(ctx context.Context, requests ...Request) error {
	return storeFailure(l.apply(ctx, sliding.Forget, requests))
}

// Confirm moves the entries of allowed requests to the present time. Call it once the requests have been made.
// It finds the entries by the requests' IDs, and counts the requests even if a limit has no room.
func (l *Limiter) Confirm(ctx context.Context, requests ...Request) error {
	return storeFailure(l.apply(ctx, sliding.Confirm, requests))
}

func storeFailure(results []Result) error {
	for _, result := range results {
		if result.Outcome == StoreFailed {
			return result.Err
		}
	}
	return nil
}

func (l *Limiter) apply(ctx context.Context, verb sliding.Verb, requests []Request) []Result {
	results := make([]Result, len(requests))
	matcher := *l.matcher.Load()
	var (
		claims []sliding.Claim
		owners []*Result // for each claim, the result that its answer goes into
	)
	for i, request := range requests {
		results[i] = match(matcher, request)
		if results[i].Outcome == WithinLimit {
			claims = append(claims, l.claimOf(request, results[i].Limit))
			owners = append(owners, &results[i])
		}
	}
	for batch := range slices.Chunk(claims, sliding.MaxClaims) {
		err := l.store.Apply(ctx, sliding.Op{Verb: verb, Lead: min(max(l.options.Pending, 0), time.Hour)}, batch)
		for i, claim := range batch {
			if err != nil {
				owners[i].Outcome = StoreFailed
				owners[i].Err = fmt.Errorf("API limits of %q: %w", l.options.Resource, err)
			} else if verb.Answers() {
				owners[i].setAnswer(claim.Answer)
			}
		}
		owners = owners[len(batch):]
	}
	return results
}

// match finds a request's limit. If there is one, the outcome is WithinLimit until the store's answer says otherwise.
func match(matcher Matcher, request Request) Result {
	path, err := pathOf(request.URL)
	if err != nil {
		return Result{Outcome: InvalidURL, Err: err}
	}
	limit, found := matcher.Match(request.App, path)
	if !found {
		return Result{Outcome: NoLimit}
	}
	limit.Unit = max(limit.Unit, 1)
	return Result{Outcome: WithinLimit, Limit: limit}
}

func (l *Limiter) claimOf(request Request, limit Limit) sliding.Claim {
	window := sliding.Window{Threshold: max(limit.Limit, 0), Length: time.Duration(limit.Unit) * time.Second}
	shape := &sliding.Shape{Namespace: l.options.Resource, Name: "api", Windows: []sliding.Window{window}}
	logs := []sliding.Log{{Shape: shape, Key: []string{request.App, limit.API}}}
	return sliding.Claim{ID: request.ID, Copy: request.Copy, Logs: logs}
}

func (r *Result) setAnswer(answer sliding.Answer) {
	reading := answer.Readings[0]
	r.Count = reading.Count
	r.Repeated = answer.Repeated
	if reading.Wait > 0 {
		r.Outcome = OverLimit
	}
	if reading.Wait != sliding.Never {
		r.RetryAfter = reading.Wait
	}
}

// Store holds the counts. InMemory and InRedis create one. Many limiters may share a store, including those of
// package frequency. The entries of an API are bounded by its limit, and they expire.
type Store = sliding.Handle

// InMemory returns a store in this process. It holds about 1 GiB, and fails past that.
func InMemory() Store { return sliding.Wrap(sliding.NewMemory()) }

// InRedis returns a store in Redis or Redis Cluster. It uses Redis's clock. In a cluster, all keys of a resource
// are in one hash slot. Every key begins with prefix. The timeout bounds each round trip, and 0 means 100 ms.
func InRedis(client redis.Scripter, prefix string, timeout time.Duration) Store {
	return sliding.Wrap(sliding.NewRedis(client, prefix, timeout))
}
