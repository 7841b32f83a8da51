package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

const (
	// failureGrace is how long an operation may keep failing before it is reported as a fault. A rebalance or a leader
	// election takes less time.
	failureGrace = 5 * time.Second
	// fetchErrLife is how long a fetch error is reported. It must expire, because the client does not report a
	// successful fetch that is empty. The client repeats an error that persists.
	fetchErrLife = 15 * time.Second
)

// failureStreak tracks the consecutive failures of an operation that is retried. err is the latest error, or nil after
// a success.
type failureStreak struct {
	err         error
	first, last time.Time
}

func (t *failureStreak) note(err error) {
	if t.err == nil {
		t.first = time.Now()
	}
	t.err = err
	t.last = time.Now()
}

// persistent returns the latest error if the attempts have been failing for failureGrace, and otherwise nil.
func (t *failureStreak) persistent() error {
	if t.last.Sub(t.first) < failureGrace {
		return nil
	}
	return t.err
}

// Faults implements broker.FaultReporter.
func (s *Source) Faults() []broker.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults((*failureStreak).persistent)
}

// faults lists the current faults. errOf decides whether a failure streak counts as one. It must be called with s.mu
// held.
func (s *Source) faults(errOf func(*failureStreak) error) (faults []broker.Fault) {
	add := func(part string, err error) {
		if err != nil {
			faults = append(faults, broker.Fault{Part: part, Err: err})
		}
	}
	for topic, err := range s.topicErrs {
		add("topic "+topic, err)
	}
	for _, p := range s.partitions {
		part := "partition " + p.name
		switch {
		case s.topicErrs[p.topic] != nil:
		case p.endFound != nil:
			add(part, s.pastEnd(p))
		case time.Since(p.fetchFailedAt) < fetchErrLife:
			add(part, cmp.Or(p.fetchErr, errOf(&p.leaderFailures)))
		default:
			add(part, errOf(&p.leaderFailures))
		}
	}
	if err := s.commitFailures.persistent(); err != nil {
		add("group "+s.options.Group, fmt.Errorf("commits fail, so what is forwarded now may be forwarded again: %w", err))
	}
	if err := errOf(&s.rewriteFailures); err != nil {
		add("topic "+s.deferTo,
			fmt.Errorf("deferred messages cannot be written back to the topic, so they may leave late: %w", err))
	}
	slices.SortStableFunc(faults, func(a, b broker.Fault) int { return cmp.Compare(a.Part, b.Part) })
	return faults
}

// unreadable checks the cluster now, and returns an error unless all of the source's partitions can be read.
func (s *Source) unreadable(ctx context.Context) error {
	s.inspect(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := []error{ctx.Err(), s.outage}
	for _, fault := range s.faults(func(t *failureStreak) error { return t.err }) {
		errs = append(errs, fmt.Errorf("%s: %w", fault.Part, fault.Err))
	}
	return errors.Join(errs...)
}
