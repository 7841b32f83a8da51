package check

import (
	"context"
	"fmt"
	"time"
)

// A window opens and closes by a worker's clock, but Temporal's clock starts its lanes, a few seconds ahead.
const (
	skewToWarn = 2 * time.Second
	skewToFail = 30 * time.Second
)

// Clock reads a server's clock, and compares it with this host's.
func (r *Report) Clock(ctx context.Context, name, server string, read func(context.Context) (time.Time, error)) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	before := r.Now()
	serverTime, err := read(ctx)
	if err != nil {
		r.Skip(name, err.Error(), "")
		return
	}
	r.Skew(name, server, serverTime, before, r.Now())
}

// Skew judges a time that a server read at some moment between before and after, by this host's clock. Only the
// distance outside that interval counts, so a slow answer is not mistaken for skew.
func (r *Report) Skew(name, server string, serverTime, before, after time.Time) {
	skew, direction := serverTime.Sub(after), "ahead of"
	if serverTime.Before(before) {
		skew, direction = before.Sub(serverTime), "behind"
	}
	if skew < skewToWarn {
		r.OK(name, "%s agrees with this host", server)
		return
	}
	result := Warning
	if skew >= skewToFail {
		result = Failed
	}
	r.Add(name, result, fmt.Sprintf("%s is at least %s %s this host", server, skew.Truncate(time.Second), direction),
		"synchronize both with NTP: a worker opens and closes windows by its own clock")
}
