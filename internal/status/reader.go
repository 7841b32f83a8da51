package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Reader reads the status of schedulers. It caches configs and backlogs, so a process should create one and keep it. It
// is safe for concurrent use.
type Reader struct {
	starter  starter.Starter
	clients  *driver.Clients
	backlogs backlogCache
	risks    lastRisks

	mu      sync.Mutex
	configs map[string]cachedConfig // by scheduler
}

// cachedConfig is a scheduler's config, with the digest and generation that its status had when the config was fetched.
type cachedConfig struct {
	*config.Scheduler
	digest     string
	generation int // detects a change when the worker is too old to report a digest
}

// NewReader returns a reader that has read nothing yet.
func NewReader(s starter.Starter, clients *driver.Clients) *Reader {
	return &Reader{starter: s, clients: clients, configs: make(map[string]cachedConfig)}
}

const (
	concurrentReads = 16
	// Among more than fewSchedulers, dead letters are counted only for those that have made some since their start.
	fewSchedulers = 50
	queryTimeout  = 3 * time.Second
)

// maxWait is the most time that fetching configs and backlogs may add to a Read of n schedulers.
func maxWait(n int) time.Duration { return 4*time.Second + time.Duration(n)*20*time.Millisecond }

// Read returns the named schedulers, or all of them if no names are given. Only an error from Temporal makes it fail. A
// broker that does not answer delays it by a few seconds at most, and leaves that backlog unknown.
func (r *Reader) Read(ctx context.Context, names ...string) ([]Scheduler, error) {
	statuses, err := r.starter.StatusesFor(ctx, workflows.StatusRequest{WithConfig: r.hasNoConfigs()}, names...)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		r.forgetAllBut(statuses)
	}
	limited, cancel := context.WithTimeout(ctx, maxWait(len(statuses)))
	defer cancel()

	// Start every reading before waiting for any, so that a slow cluster does not delay the others.
	configs := make([]*config.Scheduler, len(statuses))
	readings := make([]*reading, len(statuses))
	schedulers := make([]Scheduler, len(statuses))
	var group errgroup.Group
	group.SetLimit(concurrentReads)
	for i, s := range statuses {
		group.Go(func() error {
			var err error
			configs[i], err = r.config(limited, s)
			schedulers[i].Backlog.Failed = errors.Is(err, errConfigQuery)
			if err == nil {
				countLetters := len(statuses) <= fewSchedulers || s.Counts.DeadLettered+s.Counts.Expired > 0
				readings[i], err = r.startReading(configs[i], s.State, countLetters, maxWait(len(statuses)))
			}
			s.Config = nil // The config is not part of the output.
			schedulers[i].Status = s
			if err != nil {
				schedulers[i].Backlog.Unknown = err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // Errors are recorded in each scheduler's Backlog.Unknown.
	for i := range schedulers {
		s := &schedulers[i]
		if readings[i] != nil {
			s.Backlog = backlogOf(configs[i], s.Status, readings[i].await(limited), time.Now())
		}
		if configs[i] != nil {
			s.Calendars = configs[i].CalendarEnds(time.Now())
			s.Openings, s.StaysOpen = timeline(configs[i], s.Status, time.Now())
			s.Backlog.LastRisk = r.risks.update(configs[i], s.Backlog, time.Now())
		}
		*s = s.Completed(time.Now())
	}
	return schedulers, ctx.Err()
}

func (r *Reader) startReading(c *config.Scheduler, state workflows.State, countLetters bool, wait time.Duration) (*reading, error) {
	reader, err := r.clients.BacklogReader(c)
	if err != nil {
		return nil, err
	}
	if countLetters {
		reader = r.withDeadLetters(reader, c)
	}
	// A backlog from before a window opened or a pause began must not be shown beside the new state.
	version := c.EndsDigest() + " " + string(state)
	return r.backlogs.read(c.Name, version, reader, wait), nil
}

// withDeadLetters adds them to each reading. Without it the backlog is still of use, so an error is passed over.
func (r *Reader) withDeadLetters(reader backlog.Reader, c *config.Scheduler) backlog.Reader {
	read := reader.Read
	reader.Read = func(ctx context.Context) (backlog.Reading, error) {
		reading, err := read(ctx)
		if err != nil {
			return reading, err
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if dead, err := r.clients.CountDeadLetters(ctx, c); err == nil {
			reading.DeadLetters = &dead
		}
		return reading, nil
	}
	return reader
}

func (r *Reader) hasNoConfigs() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.configs) == 0
}

// config returns a scheduler's config. It queries the workflow only when the status shows that the config has changed.
// While no worker answers, it returns the cached config.
func (r *Reader) config(ctx context.Context, s starter.Status) (*config.Scheduler, error) {
	r.mu.Lock()
	known := r.configs[s.Scheduler]
	r.mu.Unlock()
	answered := s.Generation > 0
	switch {
	case known.Scheduler != nil && (!answered || known.digest == s.ConfigDigest && known.generation == s.Generation):
		return known.Scheduler, nil
	case s.State == starter.StateFailed:
		return nil, errNoConfig
	case !answered:
		return nil, errNoAnswer
	}
	c, err := r.currentConfig(ctx, s)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.configs[s.Scheduler] = cachedConfig{c, s.ConfigDigest, s.Generation}
	return c, nil
}

func (r *Reader) currentConfig(ctx context.Context, s starter.Status) (*config.Scheduler, error) {
	if s.Config != nil {
		return s.Config, nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var c *config.Scheduler
	answer, err := r.starter.Client.QueryWorkflow(ctx, workflows.ID(s.Scheduler), "", workflows.QueryConfig)
	if err == nil {
		err = answer.Get(&c)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errConfigQuery, err)
	}
	if c == nil {
		return nil, errNoConfig
	}
	return c, nil
}

var (
	errConfigQuery = errors.New("the workflow did not give its config")
	errNoConfig    = errors.New("the scheduler has no valid config")
	errNoAnswer    = errors.New("only a worker can tell which buffer the scheduler has; `bufferbridge doctor` goes by the files")
)

func (r *Reader) forgetAllBut(statuses []starter.Status) {
	listed := make(map[string]bool, len(statuses))
	for _, s := range statuses {
		listed[s.Scheduler] = true
	}
	r.backlogs.keep(listed)
	r.risks.keep(listed)
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.configs, func(name string, _ cachedConfig) bool { return !listed[name] })
}
