// Package doctor checks config files against the live servers that they name. It receives and sends no
// message, takes no token from a window's bucket, and creates no topic, group or workflow.
package doctor

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// Input is what doctor checks.
type Input struct {
	// Entries and Problems are the result of reading the files.
	Entries  []load.Entry
	Problems keys.Problems
	// Worker has the settings that the workers are started with.
	Worker connect.Options
	// Queue is used only if TemporalErr is nil.
	Queue       taskqueue.Queue
	TemporalErr error
	// Now is this host's clock.
	Now func() time.Time
}

const concurrentChecks = 16

// checker holds the state of one Run.
type checker struct {
	Input
	connector *connect.Connector
	// redisFindings has the findings for each distinct way to reach Redis.
	redisFindings check.Cache[string, []check.Finding]
}

// Run returns the findings that concern all schedulers, followed by those of each scheduler.
func Run(ctx context.Context, in Input) []check.Finding {
	c := &checker{Input: in, connector: connect.New(in.Worker)}
	defer c.connector.Close()
	entries := slices.DeleteFunc(slices.Clone(in.Entries), func(entry load.Entry) bool { return !entry.Enabled })

	common := c.newReport("")
	checkFiles(common, in.Problems, len(entries))
	checkDataDir(common, in.Worker.DataDir)
	workflows := c.checkTemporal(ctx, common, entries)

	reports := make([]*check.Report, len(entries))
	var group errgroup.Group
	group.SetLimit(concurrentChecks)
	for i, entry := range entries {
		reports[i] = c.newReport(entry.Name)
		group.Go(func() error {
			c.checkScheduler(ctx, reports[i], entry, workflows[i])
			return nil
		})
	}
	_ = group.Wait() // Each error is a finding.
	findings := common.Findings
	for _, r := range reports {
		findings = append(findings, r.Findings...)
	}
	return findings
}

func (c *checker) newReport(scheduler string) *check.Report {
	return &check.Report{Scheduler: scheduler, Now: c.Now}
}

func checkFiles(r *check.Report, problems keys.Problems, enabled int) {
	const name, fix = "config", "do as it says; `bufferbridge validate` checks the files offline"
	for _, problem := range problems {
		result := check.Failed
		if problem.Warning {
			result = check.Warning
			problem.Warning = false // The text need not repeat the result.
		}
		r.Add(name, result, problem.String(), fix)
	}
	if len(problems) == 0 {
		r.OK(name, "the files are valid; schedulers to check: %d", enabled)
	}
}

// checkDataDir says nothing where no Temporal has been embedded.
func checkDataDir(r *check.Report, dir string) {
	const name = "data folder"
	if dir == "" {
		return
	}
	err := datadir.CheckDisk(dir)
	switch {
	case errors.Is(err, fs.ErrPermission):
		r.Skip(name, err.Error(), "run this as the user of `bufferbridge run`")
	case err != nil:
		r.Fail(name, err.Error(), "make room on that disk; until then no window opens, and no pause is recorded")
	default:
		r.OK(name, "the disk of %s has room", dir)
	}
}

func (c *checker) checkScheduler(ctx context.Context, r *check.Report, entry load.Entry, w workflow) {
	s := entry.Scheduler
	if s == nil {
		r.Skip("servers", "its file has errors", "")
		return
	}
	checkWorkflow(r, entry, w)
	c.checkEnds(ctx, r, s, w.status)
	c.checkIngress(r, s)
	c.checkLimiters(ctx, r, s)
	c.checkRules(ctx, r, s)
	c.checkPacing(ctx, r, s)
}
