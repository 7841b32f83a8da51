// Package doctor checks config files against the live servers that they name. It receives and sends no
// message, takes no token from a window's bucket, and creates no topic, group or workflow.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/starter"
)

// Result is the outcome of a check.
type Result string

// The results.
const (
	OK         Result = "ok"
	Warning    Result = "warning"
	Failed     Result = "failed"
	NotChecked Result = "not_checked"
)

// Check is one finding.
type Check struct {
	// Scheduler is empty for what all have in common.
	Scheduler string `json:"scheduler,omitempty"`
	Name      string `json:"check"`
	Result    Result `json:"result"`
	// Detail is what was found, or why nothing could be.
	Detail string `json:"detail"`
	// Fix is there for every failure and warning, and where something would make the check possible.
	Fix string `json:"fix,omitempty"`
}

// Patient is what is examined.
type Patient struct {
	// Entries and Problems come of reading the files.
	Entries  []config.Entry
	Problems config.Problems
	// Worker has the settings that the workers are started with.
	Worker connect.Options
	// Starter is of use only if there is no TemporalErr.
	Starter     starter.Starter
	TemporalErr error
	// Now is this host's clock.
	Now func() time.Time
}

const (
	atOnce = 16
	// timeout bounds each check.
	timeout = 8 * time.Second
)

// Examine returns the checks that all schedulers have in common, and then those of each.
func Examine(ctx context.Context, p Patient) []Check {
	e := &exam{Patient: p, connector: connect.New(p.Worker), gauges: connect.Gauges{Secrets: p.Worker.Secrets}}
	defer e.connector.Close()
	defer e.gauges.Close()
	entries := slices.DeleteFunc(slices.Clone(p.Entries), func(entry config.Entry) bool { return !entry.Enabled })

	common := new(chart)
	checkFiles(common, p.Problems, len(entries))
	workflows := e.checkTemporal(ctx, common, entries)

	charts := make([]chart, len(entries))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, entry := range entries {
		group.Go(func() error {
			charts[i].scheduler = entry.Name
			e.checkScheduler(ctx, &charts[i], entry, workflows[i])
			return nil
		})
	}
	_ = group.Wait() // Each error is a finding.
	checks := common.checks
	for _, c := range charts {
		checks = append(checks, c.checks...)
	}
	return checks
}

// exam is one run.
type exam struct {
	Patient
	connector *connect.Connector
	gauges    connect.Gauges

	// What many schedulers have in common is asked once, and a server that is away is waited for once.
	away   sync.Map // a proxy's Endpoint, or another server's address → error
	groups memo[groupTable]
	redis  memo[[]Check]
}

func checkFiles(c *chart, problems config.Problems, enabled int) {
	const name, fix = "config", "do as it says; `bufferbridge validate` checks the files offline"
	for _, problem := range problems {
		result := Failed
		if problem.Warning {
			result, problem.Warning = Warning, false // The result says so.
		}
		c.add(name, result, problem.String(), fix)
	}
	if len(problems) == 0 {
		c.ok(name, "the files are valid; schedulers to check: %d", enabled)
	}
}

func (e *exam) checkScheduler(ctx context.Context, c *chart, entry config.Entry, w workflow) {
	s := entry.Scheduler
	if s == nil {
		c.skip("servers", "its file has errors", "")
		return
	}
	checkWorkflow(c, entry, w)
	if source, _ := s.Ends(); source == nil {
		c.skip("buffer and target", fmt.Sprintf("they belong to the plug-in %q, which has no check", s.Type), "")
	} else {
		e.checkEnds(ctx, c, s, w.status)
	}
	e.checkLimiters(ctx, c, s)
	e.checkRules(ctx, c, s)
}

// chart gathers the checks of one scheduler.
type chart struct {
	scheduler string
	checks    []Check
}

func (c *chart) add(name string, result Result, detail, fix string) {
	c.checks = append(c.checks, Check{Scheduler: c.scheduler, Name: name, Result: result, Detail: detail, Fix: fix})
}

func (c *chart) ok(name, format string, args ...any) {
	c.add(name, OK, fmt.Sprintf(format, args...), "")
}
func (c *chart) warn(name, detail, fix string) { c.add(name, Warning, detail, fix) }
func (c *chart) fail(name, detail, fix string) { c.add(name, Failed, detail, fix) }
func (c *chart) skip(name, why, fix string)    { c.add(name, NotChecked, why, fix) }

// memo computes a value once for each key.
type memo[V any] struct{ known sync.Map }

func (m *memo[V]) get(key string, compute func() V) V {
	once, _ := m.known.LoadOrStore(key, sync.OnceValue(compute))
	return once.(func() V)()
}

// unlessAway makes a call, unless its server has failed to answer an earlier one.
func (e *exam) unlessAway(ctx context.Context, server any, isAway func(error) bool, call func(context.Context) error) error {
	if err, known := e.away.Load(server); known {
		return err.(error)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := call(ctx)
	if err != nil && isAway(err) {
		e.away.Store(server, fmt.Errorf("as it was for another topic: %w", err))
	}
	return err
}
