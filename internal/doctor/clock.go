package doctor

import (
	"context"
	"fmt"
	"time"
)

// A window opens and closes by a worker's clock, and its lanes are started by Temporal's, a few seconds ahead.
const (
	skewToWarn = 2 * time.Second
	skewToFail = 30 * time.Second
)

// checkClock compares a server's clock with this host's.
func (e *exam) checkClock(ctx context.Context, c *chart, name, server string, read func(context.Context) (time.Time, error)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	before := e.Now()
	theirs, err := read(ctx)
	if err != nil {
		c.skip(name, err.Error(), "")
		return
	}
	judgeClock(c, name, server, theirs, before, e.Now())
}

// judgeClock takes a time that a server read somewhere between two of this host's. Only what lies outside
// them is skew, so a slow answer is not mistaken for it.
func judgeClock(c *chart, name, server string, theirs, before, after time.Time) {
	skew, way := theirs.Sub(after), "ahead of"
	if theirs.Before(before) {
		skew, way = before.Sub(theirs), "behind"
	}
	if skew < skewToWarn {
		c.ok(name, "%s agrees with this host", server)
		return
	}
	result := Warning
	if skew >= skewToFail {
		result = Failed
	}
	c.add(name, result, fmt.Sprintf("%s is at least %s %s this host", server, skew.Truncate(time.Second), way),
		"synchronize both with NTP: a worker opens and closes windows by its own clock")
}
