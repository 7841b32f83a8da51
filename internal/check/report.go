// Package check has what all of doctor's checks share, whether they belong to doctor itself or to a driver.
package check

import (
	"fmt"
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
