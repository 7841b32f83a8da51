// Package poll reads the schedulers' status repeatedly, for the status page and `status --watch`. It decides how often
// to read, keeps a history of rates, and notices a stall, which shows only over several reads.
package poll

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	readTimeout = time.Minute
	// staleMargin is how much longer than the previous read a read may take before the snapshot counts as stale.
	staleMargin = 5 * time.Second
)

// Snapshot is everything that is known after a read. Later reads do not change it.
type Snapshot struct {
	// Schedulers come from the last successful read, the most urgent first. ReadAt is zero if no read has succeeded.
	Schedulers []status.Scheduler
	ReadAt     time.Time
	// Samples has each scheduler's by its name, the oldest first. They go back at most SampleRetention.
	Samples map[string][]Sample
	// Err is why the last read failed.
	Err error
	// Next is when the next read may begin.
	Next time.Time

	expires time.Time
}

// Stale reports whether the last read failed, or the next one is overdue.
func (s Snapshot) Stale(now time.Time) bool {
	return s.Err != nil || !s.ReadAt.IsZero() && now.After(s.expires)
}

// rank orders schedulers of the same level. Open and closed rank alike, so that schedulers do not change places whenever a
// window opens.
func rank(s status.Scheduler) int {
	switch s.State {
	case workflows.StatePaused:
		return 0
	case workflows.StateStopped:
		return 2
	default:
		return 1
	}
}

// Poller turns successive reads into snapshots. It is not safe for concurrent use.
type Poller struct {
	read      func(context.Context) ([]status.Scheduler, error)
	readTimes readTimes
	trends    map[string]trend
	last      Snapshot
}

// New returns a poller that has read nothing yet.
func New(read func(context.Context) ([]status.Scheduler, error)) *Poller {
	return &Poller{read: read}
}

// Refresh reads once, and returns the new snapshot. The caller should not call it again before the snapshot's Next.
func (p *Poller) Refresh(ctx context.Context) Snapshot {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	began := time.Now()
	schedulers, err := p.read(ctx)
	now := time.Now()
	took := now.Sub(began)

	next := now.Add(p.readTimes.delay(took, err != nil))
	if err != nil {
		p.last.Err = err
		p.last.Next = next
		return p.last
	}
	samples := p.follow(schedulers, now)
	slices.SortFunc(schedulers, func(a, b status.Scheduler) int {
		return cmp.Or(cmp.Compare(b.Level(), a.Level()), cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Scheduler, b.Scheduler))
	})
	p.last = Snapshot{Schedulers: schedulers, Samples: samples, ReadAt: now, Next: next, expires: next.Add(took + staleMargin)}
	return p.last
}

// follow brings each scheduler's trend up to date, notes a stall, and returns the samples.
func (p *Poller) follow(schedulers []status.Scheduler, now time.Time) map[string][]Sample {
	trends := make(map[string]trend, len(schedulers))
	samples := make(map[string][]Sample, len(schedulers))
	for i, s := range schedulers {
		t := p.trends[s.Scheduler].with(s, now, p.last.Stale(now))
		if stalled(s, t, now) {
			schedulers[i].NoteStall(now.Sub(t.stalledSince))
		}
		trends[s.Scheduler] = t
		samples[s.Scheduler] = t.samples
	}
	p.trends = trends
	return samples
}

const (
	minDelay = time.Second
	// delayFactor is the delay after a read, as a multiple of the time that a read takes. It leaves Temporal alone for
	// four fifths of the time, however many schedulers there are.
	delayFactor = 4
	// maxRetryDelay caps the delay after a failed read. A slow failure usually means that the server is down, not that
	// it is busy.
	maxRetryDelay = 5 * time.Second
)

// readTimes holds the durations of the last three successful reads.
type readTimes [3]time.Duration

// delay returns how long to wait after a read. It uses the median duration, because one slow read is more likely a
// hiccup than the usual cost of reading.
func (p *readTimes) delay(took time.Duration, failed bool) time.Duration {
	if failed {
		return min(max(delayFactor*took, minDelay), maxRetryDelay)
	}
	*p = readTimes{p[1], p[2], took}
	sorted := *p
	slices.Sort(sorted[:])
	return max(delayFactor*sorted[1], minDelay)
}
