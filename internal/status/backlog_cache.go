package status

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// backlogCache reads backlogs on demand. Concurrent callers share one reading for each scheduler. A reading continues
// after its callers have stopped waiting, so that the next caller can use its result.
type backlogCache struct {
	mu     sync.Mutex
	latest map[string]*reading      // by scheduler
	slots  map[string]chan struct{} // by cluster; a semaphore that limits concurrent readings
}

// reading is one attempt to read a backlog.
type reading struct {
	version string // identifies the connection settings that the reading uses, and the scheduler's state
	// fallback is returned to callers if the reading has not ended by the time due.
	fallback result
	due      time.Time

	done   chan struct{}
	result result // set once done is closed
}

type result struct {
	backlog.Reading
	at  time.Time
	err error
}

const (
	// readingTimeout includes the wait for one of the cluster's slots.
	readingTimeout = time.Minute
	// staleAfter is how old the previous result may be and still be the fallback of a slow reading.
	staleAfter = 2 * time.Minute
)

// freshFor is how long a result is reused when there are n schedulers. It limits a process to 20 readings a second.
func freshFor(n int) time.Duration { return max(2*time.Second, time.Duration(n)*50*time.Millisecond) }

// read returns the scheduler's latest reading if it is fresh or still running. Otherwise it starts a new one.
func (c *backlogCache) read(scheduler, version string, reader backlog.Reader, wait time.Duration) *reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest = make(map[string]*reading)
		c.slots = make(map[string]chan struct{})
	}
	next := &reading{
		version: version, done: make(chan struct{}), due: time.Now().Add(wait),
		fallback: result{err: fmt.Errorf("%s, or a broker that it names, did not answer in time", reader.Cluster)},
	}
	if last := c.latest[scheduler]; last != nil && last.version == version {
		if !last.ended() || time.Since(last.result.at) < freshFor(len(c.latest)) {
			return last
		}
		if time.Since(last.result.at) < staleAfter {
			next.fallback = last.result
			if last.result.err != nil {
				// The last reading failed, so wait only briefly. Otherwise every refresh of the page would stall.
				next.due = time.Now().Add(wait / 16)
			}
		}
	}
	if c.slots[reader.Cluster] == nil {
		c.slots[reader.Cluster] = make(chan struct{}, concurrentReads)
	}
	c.latest[scheduler] = next
	go next.run(reader, c.slots[reader.Cluster])
	return next
}

// keep drops the readings of all other schedulers.
func (c *backlogCache) keep(schedulers map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.latest, func(name string, _ *reading) bool { return !schedulers[name] })
}

func (r *reading) run(reader backlog.Reader, slots chan struct{}) {
	defer close(r.done)
	ctx, cancel := context.WithTimeout(context.Background(), readingTimeout)
	defer cancel()
	slots <- struct{}{} // This needs no timeout, because the readings ahead have earlier deadlines.
	defer func() { <-slots }()
	r.result.Reading, r.result.err = reader.Read(ctx)
	r.result.at = time.Now()
}

func (r *reading) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// await returns the reading's result, or its fallback if the reading has not ended when it is due or when ctx ends.
func (r *reading) await(ctx context.Context) result {
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-time.After(time.Until(r.due)):
	}
	if r.ended() {
		return r.result
	}
	return r.fallback
}
