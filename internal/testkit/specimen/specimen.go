// Package specimen has made-up scheduler statuses, for testing the code that displays them.
package specimen

import (
	"context"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Closed returns a scheduler with a backlog, and a window of 100 msg/s that opens in two hours.
func Closed(name string) status.Scheduler { return opening(name, time.Now().Add(2*time.Hour)) }

// Open returns a scheduler that forwards at 98 msg/s.
func Open(name string) status.Scheduler {
	s := opening(name, time.Now().Add(-time.Hour))
	s.State, s.Reason, s.Rate = workflows.StateOpen, "forwarding", 98
	s.Lanes = []status.Lane{{
		LaneStatus: workflows.LaneStatus{ActivityID: "lane-0", Window: s.Window}, Worker: "7@pod-a", LastHeartbeat: time.Now(),
		Reading: &report.Reading{State: report.Forwarding, Rate: s.Rate},
	}}
	return s
}

// Failing returns an open scheduler whose target answers with an error.
func Failing(name, message string) status.Scheduler {
	s := Open(name)
	s.Reason, s.Rate, s.LastError = "the target is failing, so messages wait in the buffer", 0, report.NewFault(time.Now(), message)
	s.Lanes[0].Reading = &report.Reading{State: report.TargetFailing, LastError: s.LastError}
	return s
}

func opening(name string, opens time.Time) status.Scheduler {
	const length = 8 * time.Hour
	now, limit := time.Now(), &limiter.Limit{Rate: 100, Burst: 100}
	opens = opens.Truncate(time.Minute)
	s := status.Scheduler{
		Status: workflows.Status{
			Scheduler: name, State: workflows.StateClosed, Reason: "waiting for window night", Timezone: "UTC",
			Window: "night", Opens: opens, Closes: opens.Add(length), Limit: limit,
			Prepared: true, Generation: 1,
		},
		Lanes: []status.Lane{},
		Backlog: status.Backlog{Known: &status.Known{
			ReadAt: now, Messages: 1_204_000, Oldest: now.Add(-9 * time.Hour), Inflow: 12, RetentionSeconds: 72 * 3600,
			DrainsAt: opens.Add(3 * time.Hour), ClearsAt: opens.Add(4 * time.Hour), Forecast: "window night clears it",
		}},
	}
	for ; opens.Before(now.Add(48 * time.Hour)); opens = opens.Add(24 * time.Hour) {
		s.Openings = append(s.Openings, forecast.Opening{Opening: window.Opening{Window: s.Window, Opens: opens, Closes: opens.Add(length)}, Limit: limit})
	}
	return s
}

// Source stands in for Temporal, and returns the answers that a test sets. It is safe for concurrent use.
type Source struct {
	mu         sync.Mutex
	schedulers []status.Scheduler
	err        error
}

// Answer sets what reads return from now on.
func (s *Source) Answer(schedulers ...status.Scheduler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.schedulers, s.err = schedulers, nil
}

// Fail makes reads fail until the next call of Answer.
func (s *Source) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.schedulers, s.err = nil, err
}

// Read returns what Answer or Fail has set. It ignores the names.
func (s *Source) Read(context.Context, ...string) ([]status.Scheduler, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Completed(s.schedulers...), s.err
}

// Completed returns the schedulers with their concerns, as a status.Reader does.
func Completed(schedulers ...status.Scheduler) []status.Scheduler {
	completed := make([]status.Scheduler, len(schedulers))
	for i, s := range schedulers {
		completed[i] = s.Completed(time.Now())
	}
	return completed
}
