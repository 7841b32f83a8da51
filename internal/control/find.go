package control

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// Find says where a message is, when it will leave if it waits, and which rule holds it if it is deferred. The options
// are those of a worker.
func (s Subject) Find(ctx context.Context, options connect.Options, query broker.Query) (inspect.Findings, error) {
	findings, err := inspect.Find(ctx, s.Config, s.Source, s.target, query)
	if err != nil {
		return findings, err
	}
	for i, f := range findings.Found {
		if f.State == broker.Waiting && !s.Config.TakesTurns() { // It leaves when a backlog that ended with it would be drained.
			upToIt := backlog.Measurement{Cohorts: []backlog.Cohort{{Messages: f.Ahead + 1}}}
			findings.Found[i].LeavesAt = status.Assess(s.Config, s.Scheduler, upToIt, time.Now()).DrainsAt
		}
	}
	nameDeferringRules(ctx, options, s.Config, &findings)
	return findings, nil
}

// DescribeNoMatch is for findings that have none.
func DescribeNoMatch(findings inspect.Findings) string {
	if len(findings.NotSearched) > 0 {
		return "not found in the places that were searched"
	}
	return "not found: it was never published here, or the buffer has forgotten it"
}

// DescribeMatch says what has become of a message, or when it will leave.
func DescribeMatch(f inspect.Match, clock status.Clock) string {
	at := clock.At
	switch f.State {
	case broker.Waiting:
		leaves := "no time to leave can be forecast: see `bufferbridge status`"
		if !f.LeavesAt.IsZero() {
			leaves = "leaves about " + at(f.LeavesAt)
		}
		return fmt.Sprintf("behind about %s; %s", status.Plural(f.Ahead, "message"), leaves)
	case broker.Deferred:
		if f.Rule == "" {
			return "until " + at(f.Until)
		}
		return fmt.Sprintf("until %s, by %s", at(f.Until), describeRule(f.Rule))
	case broker.Sending:
		return "a lane has it"
	case broker.Sent, broker.Dropped, broker.Cancelled, broker.Discarded:
		return at(f.At)
	case broker.Dead:
		return at(f.At) + ": " + f.Reason
	case broker.Diverted:
		return at(f.At) + ", by " + describeRule(f.Rule)
	case broker.Arrived:
		if f.At.IsZero() {
			return "at the target, which did not record when"
		}
		return "at the target since " + at(f.At)
	default:
		if f.Rule == "" {
			return "read from the buffer and seen nowhere else: delivered to a target that was not searched, or else in a lane, deferred, dropped, discarded or skipped"
		}
		text := "read from the buffer and seen nowhere else; it may be deferred, since " + describeRule(f.Rule) + " has no room for it"
		if !f.Until.IsZero() {
			text += " until " + at(f.Until)
		}
		return text
	}
}

func describeRule(name string) string { return "rule " + cmp.Or(name, "unknown") }
