package nsq

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

func (c client) BacklogReader(s *config.Scheduler) (backlog.Reader, error) {
	buffer := settingsOf(s.Source)
	read := func(ctx context.Context) (backlog.Measurement, error) { return c.readBacklog(ctx, buffer) }
	return backlog.Reader{Cluster: buffer.servers(), Read: read}, nil
}

// readBacklog gives no ages, because nsqd does not report them. It gives no retention, because nsqd keeps a message
// for ever.
func (c client) readBacklog(ctx context.Context, buffer *settings) (backlog.Measurement, error) {
	stats, err := c.roster.Inspect(ctx, adminOf(buffer), buffer.Topic, buffer.Channel)
	if err != nil {
		return backlog.Measurement{}, err
	}
	r := backlog.Measurement{Inflow: backlog.Inflow{Hour: stats.Inflow, Day: stats.Inflow}, Hazards: at("buffer", stats.BufferHazards())}
	r.Deferred = stats.Deferred
	if stats.Waiting > stats.Deferred {
		r.Cohorts = []backlog.Cohort{{Messages: stats.Waiting - stats.Deferred}}
	}
	for _, outage := range stats.Outages {
		r.Unreadable = append(r.Unreadable, outage.Server)
	}
	for _, missing := range stats.Missing {
		r.Unreadable = append(r.Unreadable, fmt.Sprintf("%s, which had %d messages when nsqlookupd last listed it", missing.Node, missing.Waiting))
	}
	return r, nil
}

func (client) CountDeadLetters(ctx context.Context, s *config.Scheduler) (backlog.DeadLetters, error) {
	buffer := settingsOf(s.Source)
	stats, err := adminOf(buffer).Inspect(ctx, s.DeadLetterTopic, buffer.Channel)
	return backlog.DeadLetters{Waiting: stats.Waiting}, cmp.Or(err, stats.Silent)
}

// missingLagLife is how long the lag on an nsqd that has gone still counts. It is bounded, because that lag holds the
// scheduler back, and the nsqd may have been retired.
const missingLagLife = 15 * time.Minute

// Lag counts the channel's messages that are queued, in flight or deferred. Nobody can publish to an nsqd that has gone,
// or consume from it, so its last figures are still current.
func (c client) Lag(ctx context.Context, s *config.Scheduler, channel string) (backlog.Lag, error) {
	target := settingsOf(s.Target)
	stats, err := c.roster.Inspect(ctx, adminOf(target), target.Topic, channel)
	switch {
	case err != nil:
		return backlog.Lag{}, err
	case stats.Silent != nil:
		return backlog.Lag{}, stats.Silent
	case stats.Channels == 0:
		return backlog.Lag{}, fmt.Errorf("topic %q has no channel %q: start its consumer, or correct its name", target.Topic, channel)
	}
	for _, missing := range stats.Missing {
		if time.Since(missing.SeenAt) < missingLagLife {
			stats.Waiting += missing.Waiting
			stats.Published += missing.Published
		}
	}
	return backlog.Lag{Messages: stats.Waiting, Consumed: stats.Published - stats.Waiting}, nil
}

func (client) TargetHazards(ctx context.Context, end *config.End) []report.Hazard {
	target := settingsOf(end)
	stats, _ := adminOf(target).Inspect(ctx, target.Topic, "") // The lanes report a target that is down.
	return at("target", stats.TargetHazards())
}

// at says at which end the hazards are.
func at(role string, hazards []report.Hazard) []report.Hazard {
	for i := range hazards {
		hazards[i].Problem = "at the " + role + ", " + hazards[i].Problem
	}
	return hazards
}
