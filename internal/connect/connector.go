// Package connect turns a scheduler's config into what a lane runs on: a source, a sink, a limiter and a gate.
// It also owns the state that outlives a lane: broker clients, local token buckets and in-memory rule counts.
package connect

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/panics"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Options are a worker's own settings.
type Options struct {
	Plugins plugin.Registry
	Secrets secret.Store
	Redis   RedisDefaults
	// Egress has the hosts that the worker may call over HTTP.
	Egress egress.Policy
	// FailoverTimeout is how long a worker may miss its heartbeats before its lanes move to another worker.
	FailoverTimeout time.Duration
	// Stagger is the time over which to spread the starts of lanes, when many schedulers open together.
	Stagger time.Duration
	// Embedded is true if Temporal runs in this process. There is then no other worker to take over.
	Embedded bool
	// DataDir is the data folder of the embedded Temporal, or empty.
	DataDir string
	// Journals gives a scheduler's place in the data folder, for the counts of rules that have store: memory. It is nil
	// if there is no data folder.
	Journals func(scheduler string) sliding.Journal
	// ActivitiesAfter, unless nil, keeps the worker from taking any activity until it is closed.
	ActivitiesAfter <-chan struct{}
	// Files loads the worker's own copy of the config. It is used only to find inline passwords.
	Files load.Loader
	Log   *slog.Logger
	// Observers are called for every lane that forwards.
	Observers []Observer
}

// Observer is told that a lane begins. It returns a function to call after each send, and one to call when the lane ends.
type Observer func(lane driver.Lane, meter *forward.Meter) (sent forward.SendHook, ended func())

// RedisDefaults apply wherever a window or a block of rules has no setting of its own.
type RedisDefaults struct {
	Address string
	// AddressGiven is false if the Address is only the default. Budgets under `run` then use the Embedded one.
	AddressGiven bool
	Embedded     EmbeddedRedis
	// Password is sent only to Address, and never to another server that a config names.
	Password                  string
	Script                    string
	KeyPrefix                 string
	LoadTimeout, CheckTimeout time.Duration
}

// EmbeddedRedis is a Redis in this process. Its Address is empty if there is none.
type EmbeddedRedis struct{ Address, Password string }

// Connector makes the parts of each lane on a worker. It is safe for concurrent use, and must be closed.
type Connector struct {
	Options

	Clients *driver.Clients

	startedAt time.Time

	// memoriesMu is apart from mu, because restoring a store can take seconds.
	memoriesMu sync.Mutex
	memories   map[string]*sliding.Memory // by scheduler

	mu         sync.Mutex
	buckets    map[laneBucket]*limiter.Local
	boards     map[string]*pace.MemoryBoard // by scheduler
	lastTokens map[string]*lastToken        // by scheduler
	passwords  map[passwordKey]string
	unwritten  map[string]*forward.Unwritten // by scheduler
	// longestSend is the highest timeout of a target that a lane on this worker has had.
	longestSend time.Duration
}

// New returns a connector that has no connection yet.
func New(options Options) *Connector {
	env := driver.Environment{Secrets: options.Secrets, Egress: options.Egress, DataDir: options.DataDir, Log: options.Log}
	return &Connector{
		Options:    options,
		startedAt:  time.Now(),
		Clients:    driver.NewClients(options.Plugins.Drivers, env),
		buckets:    make(map[laneBucket]*limiter.Local),
		memories:   make(map[string]*sliding.Memory),
		boards:     make(map[string]*pace.MemoryBoard),
		lastTokens: make(map[string]*lastToken),
		unwritten:  make(map[string]*forward.Unwritten),
		passwords:  make(map[passwordKey]string),
	}
}

// Close returns to their brokers the messages that were received but that no lane has taken, and disconnects.
func (c *Connector) Close() { c.Clients.Close() }

// Replies returns nil for a scheduler that keeps no answers.
func (c *Connector) Replies(s *config.Scheduler) *forward.Replies {
	if s.ReplyTopic == "" {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unwritten[s.Name] == nil {
		c.unwritten[s.Name] = new(forward.Unwritten)
	}
	return &forward.Replies{Topic: s.ReplyTopic, Unwritten: c.unwritten[s.Name]}
}

// DrainTime is how long a stopping worker must give its lanes for their last sends and acks.
func (c *Connector) DrainTime() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(30*time.Second, c.longestSend+settleTime)
}

// settleTime is what a lane gets after its last send, to write a reply, to acknowledge and to close.
const settleTime = 15 * time.Second

// OnFailure returns a function that calls the build's failure hooks for a scheduler.
func (c *Connector) OnFailure(scheduler string) func(context.Context, forward.Failure) {
	return func(ctx context.Context, failure forward.Failure) {
		for name, hook := range c.Plugins.FailureHooks {
			if err := panics.Catch(func() { hook(ctx, scheduler, failure) }); err != nil {
				c.Log.Error("a failure hook panicked", "hook", name, "error", err)
			}
		}
	}
}
