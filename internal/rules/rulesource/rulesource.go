// Package rulesource polls the sources of API rules, such as ZooKeeper, and caches their latest text. The config's
// watcher can then read them as often as it reads its files.
package rulesource

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// idleTimeout is how long a source is still polled after the last Read of it.
const idleTimeout = 5 * time.Minute

// Cache has the latest text of each source that is in use. It is safe for concurrent use, and must be closed.
type Cache struct {
	open   func(config.RuleSource) (apilimit.Source, error)
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	group  sync.WaitGroup

	mu    sync.Mutex
	feeds map[config.RuleSource]*feed
}

// feed is the state of one source that is being polled.
type feed struct {
	ready   chan struct{} // closed after the first read
	reading config.SourceReading
	known   bool // a read has succeeded
	askedAt time.Time
}

// New returns an empty cache. It calls open for each new source, and again at each poll until that succeeds. A source
// that is an io.Closer is closed when its polling ends.
func New(open func(config.RuleSource) (apilimit.Source, error)) *Cache {
	c := &Cache{open: open, feeds: make(map[config.RuleSource]*feed)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Read implements load.Sources. The first Read of a source starts to poll it, and waits for the first result.
func (c *Cache) Read(source config.RuleSource) config.SourceReading {
	c.mu.Lock()
	f := c.feeds[source]
	if f == nil {
		f = &feed{ready: make(chan struct{})}
		c.feeds[source] = f
		c.group.Go(func() { c.poll(source, f) })
	}
	f.askedAt = time.Now()
	c.mu.Unlock()

	<-f.ready
	c.mu.Lock()
	defer c.mu.Unlock()
	return f.reading
}

// poll reads a source until it is no longer in use or the cache is closed.
func (c *Cache) poll(name config.RuleSource, f *feed) {
	var source apilimit.Source
	defer func() {
		if closer, ok := source.(io.Closer); ok {
			_ = closer.Close()
		}
	}()
	read := func(ctx context.Context) ([]byte, error) {
		if source == nil {
			opened, err := c.open(name)
			if err != nil {
				return nil, fmt.Errorf("open %s: %w", name, err)
			}
			source = opened
		}
		return source.Read(ctx)
	}
	markReady := sync.OnceFunc(func() { close(f.ready) })
	for text, err := range apilimit.Poll(c.ctx, apilimit.SourceFunc(read)) {
		wanted := c.record(name, f, text, err)
		markReady()
		if !wanted {
			return
		}
	}
}

// record stores the result of a read. After an error, the last good text is kept and marked as stale. It reports whether
// the feed is still in use, and removes it from the cache if not.
func (c *Cache) record(name config.RuleSource, f *feed, text []byte, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		f.reading = config.SourceReading{Text: text}
		f.known = true
	} else {
		f.reading.Err = err
		f.reading.Stale = f.known
	}
	if time.Since(f.askedAt) > idleTimeout {
		delete(c.feeds, name)
		return false
	}
	return true
}

// Close stops polling the sources.
func (c *Cache) Close() {
	c.cancel()
	c.group.Wait()
}
