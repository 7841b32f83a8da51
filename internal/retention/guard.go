package retention

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

const (
	// askTimeout is short, because a pause waits for the answer.
	askTimeout = 3 * time.Second
	// silentFor is how long a cluster that did not answer is left alone, so that its schedulers do not each wait for it.
	silentFor = 20 * time.Second
)

// Buffers can read a scheduler's buffer.
type Buffers interface {
	BacklogReader(*config.Scheduler) (backlog.Reader, error)
}

// Guard refuses a config or a pause that is sure to outlast the broker's retention. It is safe for concurrent use.
type Guard struct {
	buffers Buffers
	catalog config.Catalog

	mu       sync.Mutex
	silentAt map[string]time.Time // by cluster
}

// NewGuard returns a guard that asks the buffers, and goes by the catalog where they do not answer.
func NewGuard(buffers Buffers, catalog config.Catalog) *Guard {
	return &Guard{buffers: buffers, catalog: catalog, silentAt: make(map[string]time.Time)}
}

// CheckConfig returns why a new config is refused, or nil. current returns the config that it would replace, or nil. A
// scheduler that already outlasts the retention may take any config that is no worse, so that it can still be steered.
func (g *Guard) CheckConfig(ctx context.Context, next *config.Scheduler, current func() *config.Scheduler) error {
	now := time.Now()
	gap := longestGap(next, now)
	if gap.Length() == 0 || next.AcceptRetentionLoss {
		return nil
	}
	kept := g.retentionOf(ctx, next)
	if Covered(next, kept.Duration) || gap.Length() < kept.Duration {
		return nil
	}
	old := current()
	if old != nil && g.catalog.BufferID(old) == g.catalog.BufferID(next) && !Covered(old, kept.Duration) && longestGap(old, now).Length() >= gap.Length() {
		return nil
	}
	return fmt.Errorf("%s%s: let this buffer feed the store, which keeps a message for ever (`bufferbridge init --via-store` writes such a pair); "+
		"or add a window in between, raise the retention, give an expiry whose max_age is within it, or set accept_retention_loss: true", gap.RetentionWarning(kept.Duration), kept.proviso())
}

// CheckPause returns why a pause until a time is refused, or nil.
func (g *Guard) CheckPause(ctx context.Context, c *config.Scheduler, until time.Time) error {
	wait := waitAfterPause(c, until, time.Now())
	if wait == 0 || c.AcceptRetentionLoss {
		return nil
	}
	kept := g.retentionOf(ctx, c)
	if Covered(c, kept.Duration) || wait < kept.Duration {
		return nil
	}
	return fmt.Errorf("%s%s", describePause(wait, kept.Duration), kept.proviso())
}

// keeping is how long a broker keeps a message, or 0 for ever.
type keeping struct {
	time.Duration
	assumed bool
}

func (k keeping) proviso() string {
	if k.assumed {
		return " (that is assumed, since the broker did not tell; see `bufferbridge doctor`)"
	}
	return ""
}

func (g *Guard) retentionOf(ctx context.Context, c *config.Scheduler) keeping {
	reading, answered := g.ask(ctx, c)
	if answered {
		return keeping{Duration: reading.Retention, assumed: reading.RetentionAssumed}
	}
	return keeping{Duration: g.catalog.Buffer(c).UsualRetention, assumed: true}
}

func (g *Guard) ask(ctx context.Context, c *config.Scheduler) (_ backlog.Measurement, answered bool) {
	reader, err := g.buffers.BacklogReader(c)
	if err != nil || g.isSilent(reader.Cluster) {
		return backlog.Measurement{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reading, err := reader.Read(ctx)
	if err != nil && ctx.Err() != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.silentAt[reader.Cluster] = time.Now()
	}
	return reading, err == nil
}

func (g *Guard) isSilent(cluster string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.silentAt[cluster]) < silentFor
}
