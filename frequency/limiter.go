// Package frequency limits how often something may happen for each key, as in "at most 4 in 10 s and 10 a
// minute per user and IP". Its windows slide, and only admitted events count. An event is checked against all
// the rules, and then counted under all of them or under none. That is atomic across the limiters that share a store.
package frequency

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// Options are a limiter's settings. The zero value is ready to use.
type Options struct {
	// Store holds the counts. The default is a new store in memory, for this limiter alone.
	Store Store
	// Zone is the time zone of the periods Day, Week and Month. The default is UTC.
	Zone *time.Location
	// Detail is the most events that a Standing lists. The default is 100.
	Detail int
	// Pending is for callers that use Confirm. It is the longest time expected between Check and the event itself.
	// Until an event is confirmed, it is recorded as happening that much later than the check, so the threshold holds
	// even if the caller dies. Pending is capped at an hour.
	Pending time.Duration
}

// Limiter checks events against the rules. It is safe for concurrent use.
type Limiter struct {
	config  Config
	groups  []*group
	store   sliding.Store
	detail  int
	pending time.Duration
}

// Mode says what a check does. The values are the same as in fctrl.
type Mode int

// The Record modes count the event if it is allowed. The Look modes only report whether it would be allowed.
// The modes with detail also list the counted events of each rule that is hit.
const (
	RecordWithDetail Mode = 0
	Record           Mode = 1
	LookWithDetail   Mode = -1
	Look             Mode = -2
)

// MaxBatch is the most events in one call.
const MaxBatch = sliding.MaxClaims

// New validates the config and returns a limiter. To change the rules and keep the counts, make a new limiter
// with the same store.
func New(config Config, options Options) (*Limiter, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("frequency: %w", err)
	}
	config.RecordFields = slices.Clone(config.RecordFields)
	config.Rules = slices.Clone(config.Rules)
	for i, rule := range config.Rules {
		config.Rules[i].Name = cmp.Or(rule.Name, rule.Summary())
	}
	return &Limiter{
		config:  config,
		groups:  groupsOf(config, cmp.Or(options.Zone, time.UTC)),
		store:   sliding.Unwrap(options.Store),
		detail:  cmp.Or(max(options.Detail, 0), 100),
		pending: min(max(options.Pending, 0), time.Hour),
	}, nil
}

// Check checks one event against the rules. It fails if the mode is unknown or the store fails. After a failure
// of the store, the event may still have been counted.
func (l *Limiter) Check(ctx context.Context, mode Mode, event Event) (Result, error) {
	var result [1]Result
	err := l.check(ctx, mode, []Event{event}, result[:])
	return result[0], err
}

// CheckAll checks each event in order, as Check does, with one round trip to Redis for about every hundred events.
// Other callers' events may be counted in between.
func (l *Limiter) CheckAll(ctx context.Context, mode Mode, events []Event) ([]Result, error) {
	results := make([]Result, len(events))
	if err := l.check(ctx, mode, events, results); err != nil {
		return nil, err
	}
	return results, nil
}

// Forget stops counting events that were allowed but did not happen after all. It finds them by their IDs.
func (l *Limiter) Forget(ctx context.Context, events ...Event) error {
	return l.apply(ctx, sliding.Op{Verb: sliding.Forget}, events, func(int, *sliding.Claim) {})
}

// Confirm moves the entries of allowed events to the time when they really happened: their Time, or else now.
// It finds the entries by the events' IDs, and counts the events even if a rule has no room.
func (l *Limiter) Confirm(ctx context.Context, events ...Event) error {
	return l.apply(ctx, sliding.Op{Verb: sliding.Confirm}, events, func(int, *sliding.Claim) {})
}

// Standings returns a key's count and newest events under each rule whose fields are all given. It counts nothing.
func (l *Limiter) Standings(ctx context.Context, fields map[string]string) (standings []Standing, err error) {
	event := Event{Fields: fields}
	op := sliding.Op{Verb: sliding.Describe, Detail: l.detail}
	err = l.apply(ctx, op, []Event{event}, func(_ int, claim *sliding.Claim) {
		standings = l.resultOf(claim, true).Hits
	})
	return standings, err
}

func (l *Limiter) check(ctx context.Context, mode Mode, events []Event, results []Result) error {
	var op sliding.Op
	switch mode {
	case RecordWithDetail:
		op = sliding.Op{Verb: sliding.Record, Detail: l.detail}
	case Record:
		op = sliding.Op{Verb: sliding.Record}
	case LookWithDetail:
		op = sliding.Op{Verb: sliding.Look, Detail: l.detail}
	case Look:
		op = sliding.Op{Verb: sliding.Look}
	default:
		return fmt.Errorf("frequency: there is no mode %d", mode)
	}
	return l.apply(ctx, op, events, func(i int, claim *sliding.Claim) { results[i] = l.resultOf(claim, false) })
}

// scratch holds the buffers of one call. They are pooled because allocating them would take a third of the time
// of a check against the memory store.
type scratch struct {
	claims []sliding.Claim
	values []string
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// apply runs op in the store for each event, and then calls read with each event's index and answered claim.
func (l *Limiter) apply(ctx context.Context, op sliding.Op, events []Event, read func(int, *sliding.Claim)) error {
	if len(events) > MaxBatch {
		return fmt.Errorf("frequency: there are %d events, and the limit for one call is %d", len(events), MaxBatch)
	}
	op.Lead = l.pending
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	s.claims = slices.Grow(s.claims[:0], len(events))[:len(events)]
	s.values = s.values[:0]
	for i, event := range events {
		c := &s.claims[i]
		*c = sliding.Claim{
			ID: event.ID, Copy: event.Copy, Note: noteOf(l.config.RecordFields, event.Fields), At: event.Time,
			Logs: c.Logs[:0], Answer: sliding.Answer{Readings: c.Readings[:0]},
		}
		for _, g := range l.groups {
			first := len(s.values)
			var complete bool
			s.values, complete = g.appendKey(s.values, event.Fields)
			if complete {
				c.Logs = append(c.Logs, sliding.Log{Shape: &g.Shape, Key: s.values[first:]})
			}
		}
	}
	if err := l.store.Apply(ctx, op, s.claims); err != nil {
		return fmt.Errorf("frequency rules of %q: %w", l.config.Resource, err)
	}
	for i := range s.claims {
		read(i, &s.claims[i])
	}
	return nil
}

// resultOf turns the store's answer into a Result. Hits lists the rules that have no room or, if all is set,
// every rule that was not skipped.
func (l *Limiter) resultOf(claim *sliding.Claim, all bool) Result {
	result := Result{Allowed: true, Repeated: claim.Repeated}
	logs, readings := claim.Logs, claim.Readings
	for _, g := range l.groups {
		if len(logs) == 0 || logs[0].Shape != &g.Shape {
			result.Skipped = append(result.Skipped, g.rules...)
			continue
		}
		for i, index := range g.rules {
			r := readings[i]
			if r.Wait > 0 || all {
				result.Hits = append(result.Hits, l.standingOf(index, r, claim.At))
				result.Allowed = result.Allowed && g.Advisory
			}
		}
		logs = logs[1:]
		readings = readings[len(g.rules):]
	}
	slices.Sort(result.Skipped)
	slices.SortFunc(result.Hits, func(a, b Standing) int { return a.Index - b.Index })
	return result
}

func (l *Limiter) standingOf(index int, r sliding.Reading, at time.Time) Standing {
	s := Standing{Rule: l.config.Rules[index], Index: index, Count: r.Count}
	if r.Wait > 0 && r.Wait != sliding.Never {
		if at.IsZero() {
			at = time.Now()
		}
		s.FreesAt = at.Add(r.Wait)
	}
	for _, entry := range r.Entries {
		s.Events = append(s.Events, Recorded{Time: entry.At, Fields: fieldsOf(entry.Note)})
	}
	return s
}

// Store holds the counts. InMemory and InRedis create one. Many limiters may share a store, including those of
// package apilimit. The entries of a key are bounded by the thresholds, and they expire.
type Store = sliding.Handle

// InMemory returns a store in this process. It holds about 1 GiB, and fails past that.
func InMemory() Store { return sliding.Wrap(sliding.NewMemory()) }

// InRedis returns a store in Redis or Redis Cluster. It uses Redis's clock. In a cluster, all keys of a resource
// are in one hash slot. Every key begins with prefix. The timeout bounds each round trip, and 0 means 100 ms.
func InRedis(client redis.Scripter, prefix string, timeout time.Duration) Store {
	return sliding.Wrap(sliding.NewRedis(client, prefix, timeout))
}
