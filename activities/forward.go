package activities

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// ForwardInput is the work of one lane.
type ForwardInput struct {
	window.Opening
	Lane       int `json:"lane"`
	Generation int `json:"generation"`
	// Config has only the window that opens.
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
	s := a.newShift(connect.Lane{Config: in.Config, Window: in.Window, Index: in.Lane}, in.Generation)
	s.log = s.log.With("window", in.Window, "lane", in.Lane)
	s.supervise(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithDeadline(ctx, in.Closes)
		defer cancel()
		if ctx.Err() == nil {
			s.withEnds(ctx, a.connector, func(ctx context.Context, ends connect.Ends) { a.runLane(ctx, s, ends, in.Opening) })
		}
	})
	return ForwardResult{Progress: s.progress(), Closed: !time.Now().Before(in.Closes)}, nil
}

func (a activities) runLane(ctx context.Context, s *shift, ends connect.Ends, opening window.Opening) {
	if !s.open(ctx, ends.OpenSource, ends.OpenSink) {
		return
	}
	lane := forward.Lane{
		Source: ends.Source, Sink: ends.Sink, Opens: opening.Opens, Closes: opening.Closes,
		Lanes: s.Config.Lanes, MaxAttempts: s.Config.MaxAttempts, MaxBackoff: s.Config.MaxBackoff(),
		Meter: &s.meter, Log: s.log,
	}
	var release func()
	if !s.persist(ctx, "cannot set up the rate limiter", func(ctx context.Context) (err error) {
		lane.Limiter, release, err = a.connector.Limiter(ctx, s.Lane)
		return err
	}) {
		return
	}
	defer release()
	if limit := s.Config.Window(s.Window).Limit(); limit != nil {
		lane.Limit = *limit
	}

	s.log.Info("lane ready", "opens", opening.Opens, "closes", opening.Closes, "rate", lane.Limit.Rate, "generation", s.generation)
	lane.Run(ctx)
	counts := s.meter.Read().Counts
	s.log.Info("lane ended", "forwarded", counts.Forwarded, "dead_lettered", counts.DeadLettered)
}
