// Package check has what all of doctor's checks share, whether they belong to doctor itself or to a driver.
package check

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Timeout bounds each check.
const Timeout = 8 * time.Second

// MissingSecretFix is the fix for a secret that cannot be read.
const MissingSecretFix = "give this command the workers' --secrets-dir and variables; if it has them, add the secret"

// Result is the outcome of a check.
type Result string

// The results.
const (
	OK         Result = "ok"
	Warning    Result = "warning"
	Failed     Result = "failed"
	NotChecked Result = "not_checked"
)

// Finding is one row of doctor's output.
type Finding struct {
	// Scheduler is empty for a check that concerns all schedulers.
	Scheduler string `json:"scheduler,omitempty"`
	Name      string `json:"check"`
	Result    Result `json:"result"`
	// Detail is what was found, or why the check could not be made.
	Detail string `json:"detail"`
	// Fix is given for every failure and warning, and where something would make the check possible.
	Fix string `json:"fix,omitempty"`
}

// Report collects the findings for one scheduler.
type Report struct {
	Scheduler string
	Findings  []Finding
	// Now is this host's clock.
	Now func() time.Time
}

// Add records a finding with any result.
func (r *Report) Add(name string, result Result, detail, fix string) {
	r.Findings = append(r.Findings, Finding{Scheduler: r.Scheduler, Name: name, Result: result, Detail: detail, Fix: fix})
}

// OK records that a check passed.
func (r *Report) OK(name, format string, args ...any) {
	r.Add(name, OK, fmt.Sprintf(format, args...), "")
}

// Warn records a risk.
func (r *Report) Warn(name, detail, fix string) { r.Add(name, Warning, detail, fix) }

// Fail records a fault.
func (r *Report) Fail(name, detail, fix string) { r.Add(name, Failed, detail, fix) }

// Skip records that a check could not be made.
func (r *Report) Skip(name, why, fix string) { r.Add(name, NotChecked, why, fix) }

// Cache computes a value once for each key, so that a server is asked only once for what many schedulers share.
// The zero value is ready, and safe for concurrent use.
type Cache[K comparable, V any] struct{ values sync.Map }

// Get returns the key's value. Only the first caller computes it, and the others wait for that one.
func (c *Cache[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	once, _ := c.values.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}

// Unreachable remembers the servers that did not answer, so that doctor waits only once for each. It is safe for
// concurrent use.
type Unreachable[Server comparable] struct {
	// Means reports whether an error shows that the server cannot be reached.
	Means  func(error) bool
	causes sync.Map
}

// Call makes a call within the Timeout, unless its server has failed to answer an earlier one.
func (u *Unreachable[Server]) Call(ctx context.Context, server Server, call func(context.Context) error) error {
	cause, known := u.causes.Load(server)
	if known {
		return cause.(error)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err := call(ctx)
	if err != nil && u.Means(err) {
		u.causes.Store(server, fmt.Errorf("as it was for another topic: %w", err))
	}
	return err
}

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
