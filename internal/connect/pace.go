package connect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/conf"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/pace/probe"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Pace adds a lane's monitors to its settings, and the board if the lane needs one. The lane's send period ends at
// closes. The caller must call release when the lane has ended.
func (c *Connector) Pace(lane driver.Lane, closes time.Time, settings *pace.Settings) (release func(), err error) {
	s, w := lane.Config, lane.Config.Window(lane.Window)
	settings.BucketPerLane = s.Budget == nil && (w.Limiter == nil || w.LimiterType == config.LimiterLocal)
	settings.AnyBurst = s.Budget == nil && (settings.BucketPerLane || w.UsesRedis() && c.hasStockScript(w))
	c.mu.Lock()
	c.longestSend = max(c.longestSend, settings.SinkLimits.Timeout)
	c.mu.Unlock()
	settings.Monitors, err = c.monitors(s, w, closes)
	if err != nil || !settings.NeedsBoard() {
		return func() {}, err
	}
	owner, inRedis := c.BoardOwner(s, w)
	if !inRedis {
		settings.Board = c.boardInMemory(s.Name)
		return func() {}, nil
	}
	client, err := c.RedisClient(s, owner)
	if err != nil {
		return nil, err
	}
	server := s.RedisOf(owner)
	settings.Board = pace.RedisBoard{Client: client, Key: c.BoardKey(s), Address: cmp.Or(server.Address, c.Redis.Address)}
	settings.HoldOnError = server.OnError == config.OnErrorHold
	return func() { _ = client.Close() }, nil
}

func (c *Connector) hasStockScript(w *config.Window) bool {
	return cmp.Or(w.Limiter.Script, c.Redis.Script, conf.RedisScript()) == conf.RedisScript()
}

// BoardOwner says whose Redis the lanes of a window agree through. Without one, only the lanes of each worker agree.
// That will not do for the bound on a lag, so several lanes then use the worker's default Redis.
func (c *Connector) BoardOwner(s *config.Scheduler, w *config.Window) (owner config.RedisOwner, inRedis bool) {
	switch {
	case s.Budget != nil:
		return config.OwnerBudget, true
	case w.UsesRedis():
		return config.RedisOwner(w.ID), true
	default:
		return config.OwnerWorker, s.SharesLagBound() && !c.Embedded
	}
}

// BoardKey returns the Redis key of a scheduler's board. No bucket has this key, since a percent sign in a window's id
// is escaped as %25.
func (c *Connector) BoardKey(s *config.Scheduler) string {
	return c.Redis.KeyPrefix + s.Name + ":%board"
}

func (c *Connector) boardInMemory(scheduler string) *pace.MemoryBoard {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.boards[scheduler] == nil {
		c.boards[scheduler] = new(pace.MemoryBoard)
	}
	return c.boards[scheduler]
}

func (c *Connector) monitors(s *config.Scheduler, w *config.Window, closes time.Time) ([]pace.Monitor, error) {
	var monitors []pace.Monitor
	// A reading is of no use once the scheduler has other ends.
	ends := fmt.Sprintf("%.16s/", s.EndsDigest())
	for i, entry := range s.Backpressure {
		monitors = append(monitors, pace.Monitor{
			ID: ends + entry.Digest(), Entry: i + 1, Law: c.law(entry, s, w),
			Observe: entry.Observe, AllowOnError: entry.OnError == config.OnErrorAllow,
		})
	}
	if !w.Spread {
		return monitors, nil
	}
	spread, err := c.spread(s, w)
	return append(monitors, pace.Monitor{ID: fmt.Sprint(ends, "spread until ", closes.Unix(), " of ", w.MaxMessages), Law: spread, AllowOnError: true}), err
}

func (c *Connector) law(entry config.Backpressure, s *config.Scheduler, w *config.Window) pace.Law {
	switch entry.Type {
	case config.BackpressureLag:
		read := func(ctx context.Context) (backlog.Lag, error) { return c.Clients.Lag(ctx, s, entry.Group) }
		return pace.Lag{Group: entry.Group, Max: int64(entry.Max), Read: read}
	case config.BackpressurePrometheus:
		// The reader has seen to it that each enabled window has a ceiling. A release can borrow a disabled window.
		ceiling := cmp.Or(s.Ceiling(w.Limit()), &limiter.Limit{Rate: config.MaxRate})
		return pace.Metric{
			Max: entry.Max, Delay: time.Duration(entry.Delay), Read: c.Probe(entry).Query,
			WindowRate: ceiling.Rate, MinRate: min(cmp.Or(entry.MinRate, ceiling.Rate/100), ceiling.Rate),
		}
	default:
		return pace.Health{Read: c.Probe(entry).Health}
	}
}

// Probe returns the probe for a backpressure entry that has a URL.
func (c *Connector) Probe(entry config.Backpressure) probe.Probe {
	return probe.Probe{Entry: entry, Secrets: c.Secrets, Egress: c.Egress}
}

func (c *Connector) spread(s *config.Scheduler, w *config.Window) (pace.Spread, error) {
	schedule, err := s.Schedule()
	opening := func(now time.Time) window.Opening {
		for o := range schedule.Openings(now) {
			if o.Window == w.ID && o.Contains(now) {
				return o
			}
			break
		}
		return window.Opening{Closes: now}
	}
	read := func(ctx context.Context) (backlog.Measurement, error) {
		reader, err := c.Clients.BacklogReader(s)
		if err != nil {
			return backlog.Measurement{}, err
		}
		reading, err := reader.Read(ctx)
		if maxAge := s.MaxAge(); maxAge > 0 {
			// Spreading must not let a message expire, any more than be deleted.
			reading.Retention = min(cmp.Or(reading.Retention, maxAge), maxAge)
			hasExpired := func(c backlog.Cohort) bool { return !c.Since.IsZero() && time.Since(c.Since) > maxAge }
			reading.Cohorts = slices.DeleteFunc(reading.Cohorts, hasExpired) // They will use no rate.
		}
		return reading, err
	}
	return pace.Spread{Opening: opening, Read: read}, err
}
