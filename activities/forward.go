package activities

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/expiry"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/localhours"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// ForwardInput is the work of one lane.
type ForwardInput struct {
	window.Opening
	// By is the signal that opened the lane, "override" or "release", or empty for a window's own opening.
	By         string `json:"by,omitempty"`
	Lane       int    `json:"lane"`
	Generation int    `json:"generation"`
	// ID and Abandoned are those of a driver.Lane.
	ID        string   `json:"id,omitempty"`
	Abandoned []string `json:"abandoned,omitempty"`
	// Prepared reports that the buffer has been prepared, so the lane does not need admin access.
	Prepared bool `json:"prepared,omitempty"`
	// Portion is the lane's part of a quota: how many messages it may send before it must ask for more. With 0 there
	// is no such limit. Stored histories fix its name in JSON.
	Portion int64 `json:"budget,omitempty"`
	// QuotaLeft is what the lanes that have ended have left of that quota. It is set only if the window spreads.
	QuotaLeft int64         `json:"quota_left,omitempty"`
	Warmth    report.Warmth `json:"warmth,omitzero"`
	// Skip has the source ids of the messages that an operator has given up on.
	Skip []string `json:"skip,omitempty"`
	// Config has only the window that opens, with the changes that an override or a release makes to it.
	Config *config.Scheduler `json:"config"`
}

// ForwardResult is how a lane ended.
type ForwardResult struct {
	Progress
	// Closed is false if the lane was stopped while its window had time left.
	Closed bool `json:"closed"`
}

// forwardBatch runs one lane until its window closes, by this worker's clock, or it is asked to stop.
func (a activities) forwardBatch(ctx context.Context, in ForwardInput) (ForwardResult, error) {
	lane := driver.Lane{Config: in.Config, Window: in.Window, By: in.By, Index: in.Lane, ID: in.ID, Abandoned: in.Abandoned, Prepared: in.Prepared}
	run := a.newRun(ctx, lane, in.Generation)
	run.log = run.log.With("window", run.OpeningName(), "lane", in.Lane)
	err := a.connector.Plugins.Catalog().CheckKeys(in.Config)
	if err != nil {
		return ForwardResult{}, run.failure(err) // Failing lets another worker take the lane.
	}
	run.tallier = a.newTallier(run, in)
	run.supervise(ctx, func(ctx context.Context) {
		var tallying sync.WaitGroup
		open, cancel := context.WithDeadline(ctx, in.Closes)
		tallying.Go(func() { run.tallier.run(open) })
		if open.Err() == nil {
			run.withEnds(open, a.connector, func(ctx context.Context, ends connect.Ends) {
				err = a.runLane(ctx, run, ends, in)
			})
		}
		cancel()
		tallying.Wait()
		if ctx.Err() == nil { // A lane that was told to stop must not keep its successor waiting.
			run.tallier.noteBacklogLeft(ctx)
		}
	})
	if err != nil {
		return ForwardResult{}, run.failure(err)
	}
	return ForwardResult{Progress: run.progress(), Closed: !time.Now().Before(in.Closes)}, nil
}

// runLane opens the ends, sets up the limiter and the gate, and runs the forwarding loop. It returns nil if ctx ends
// during the setup.
func (a activities) runLane(ctx context.Context, run *activityRun, ends connect.Ends, in ForwardInput) error {
	opened := run.open(ctx, ends.OpenSource, ends.OpenSink)
	if !opened {
		return nil
	}
	w := run.Config.Window(run.Window)
	lane := forward.Lane{
		Source: ends.Source, Sink: ends.Sink, Opens: in.Opens, Closes: in.Closes,
		Settings: pace.Settings{
			Index: in.Lane, Lanes: run.Config.Lanes, WarmUp: time.Duration(w.WarmUp), Warmth: in.Warmth, QuotaLeft: in.QuotaLeft,
		},
		Portion: in.Portion, ExtendPortion: run.extendPortion, MaxAttempts: run.Config.MaxAttempts, MaxBackoff: run.Config.MaxBackoff(),
		PerKey: run.Config.PerKey != nil, Skip: in.Skip, Replies: a.connector.Replies(run.Config), OnFailure: a.connector.OnFailure(run.Config.Name), Meter: &run.meter, Log: run.log,
	}
	for _, observe := range a.connector.Observers {
		sent, ended := observe(run.Lane, &run.meter)
		lane.OnSend = append(lane.OnSend, sent)
		defer ended()
	}
	var release func()
	ok := run.retry(ctx, "cannot set up the rate limiter", func(ctx context.Context) (err error) {
		if run.Config.Budget != nil {
			lane.Budget, lane.Limiter, release, err = a.connector.Budget(ctx, run.Lane)
		} else {
			lane.Limiter, release, err = a.connector.Limiter(ctx, run.Lane)
		}
		return err
	})
	if !ok {
		return nil
	}
	defer release()
	if ends.LimitedSink != nil {
		lane.SinkLimits = ends.LimitedSink.Limits()
	}
	var releasePace func()
	ok = run.retry(ctx, "cannot set up the pacing", func(context.Context) (err error) {
		releasePace, err = a.connector.Pace(run.Lane, in.Closes, &lane.Settings)
		return err
	})
	if !ok {
		return nil
	}
	defer releasePace()
	if run.Config.HasRules() {
		var releaseGate func()
		ok = run.retry(ctx, "cannot set up the rules", func(context.Context) (err error) {
			lane.Gate, releaseGate, err = a.connector.Gate(run.Config, lane.SinkLimits.Timeout)
			return err
		})
		if !ok {
			return nil
		}
		defer releaseGate()
	}
	if len(run.Config.Limits) > 0 {
		var releaseLimits func()
		ok = run.retry(ctx, "cannot set up the limits", func(context.Context) (err error) {
			lane.Limits, releaseLimits, err = a.connector.Limits(run.Config)
			return err
		})
		if !ok {
			return nil
		}
		defer releaseLimits()
	}
	if err := setTerms(&lane, run.Config); err != nil {
		return err
	}
	if limit := w.Limit(); limit != nil {
		lane.Limit = *limit
	}

	run.log.Info("lane ready", "opens", in.Opens, "closes", in.Closes, "rate", lane.Limit.Rate, "generation", run.generation)
	err := lane.Run(ctx)
	counts := run.meter.Read().Counts
	run.log.Info("lane ended", "forwarded", counts.Forwarded, "dead_lettered", counts.DeadLettered, "expired", counts.Expired)
	return err
}

// setTerms tells a lane when each message may leave.
func setTerms(lane *forward.Lane, s *config.Scheduler) error {
	if e := s.Expiry; e != nil {
		policy, err := expiry.New(s)
		if err != nil {
			return err
		}
		lane.Expiry = &forward.Expiry{Deadline: policy.Deadline, Drop: e.Action == config.ExpiryDrop, DivertTopic: e.DivertTopic}
	}
	zones, err := localhours.New(s.LocalHours)
	if zones != nil {
		lane.Hours = zones.Of
	}
	return err
}

// ExtendPortionName is the workflow update by which a running lane gets more of the quota. It takes a PortionRequest, and
// returns the lane's total portion since its start.
const ExtendPortionName = "extend-budget"

// PortionRequest names a lane, and says how much of its portion the lane has used.
type PortionRequest struct {
	ActivityID string `json:"activity_id"`
	Spent      int64  `json:"spent"`
}

// extendPortion asks the workflow to extend the lane's portion. It returns the new total, or 0 if the lane gets no more. The lane
// then ends when its portion is spent, and the workflow starts another if any quota is left. So a Temporal without
// updates costs only a restart.
func (run *activityRun) extendPortion(ctx context.Context, spent int64) (portion int64) {
	err := updateWorkflow(ctx, ExtendPortionName, PortionRequest{ActivityID: activity.GetInfo(ctx).ActivityID, Spent: spent}, &portion)
	if err != nil {
		run.log.Debug("the lane gets no more of the quota", "error", err)
	}
	return portion
}
