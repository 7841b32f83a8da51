package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/panics"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// sourceClient adapts a plug-in's Source to a driver.SourceClient.
type sourceClient[O any] struct {
	source  Source[O]
	secrets secret.Store
}

func (sourceClient[O]) Close() {}

func (c sourceClient[O]) NewSource(ctx context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	return callPlugin(ctx, c.source.Open, laneOf(lane, secrets), lane.Config.Source)
}

func (c sourceClient[O]) BacklogReader(s *config.Scheduler) (backlog.Reader, error) {
	if c.source.Backlog == nil {
		return backlog.Reader{}, fmt.Errorf("a buffer of type %q does not tell it", s.Source.Type)
	}
	read := func(ctx context.Context) (backlog.Measurement, error) {
		b, err := callPlugin(ctx, c.source.Backlog, laneOf(driver.Lane{Config: s}, c.secrets), s.Source)
		reading := backlog.Measurement{Retention: b.Retention, Inflow: backlog.Inflow{Hour: b.Inflow, Day: b.Inflow}}
		if b.Messages > 0 {
			reading.Cohorts = []backlog.Cohort{{Since: b.Oldest, Messages: b.Messages}}
		}
		return reading, err
	}
	return backlog.Reader{Cluster: fmt.Sprintf("the plug-in %q", s.Source.Type), Read: read}, nil
}

func (c sourceClient[O]) CheckSource(ctx context.Context, r *driver.Checkup) {
	runCheck(ctx, r, c.source.Check, c.secrets, "buffer", r.Config.Source)
	r.CheckBacklog(ctx)
}

// targetClient adapts a plug-in's Target to a driver.TargetClient.
type targetClient[O any] struct {
	target  Target[O]
	secrets secret.Store
}

func (targetClient[O]) Close() {}

func (c targetClient[O]) NewSink(ctx context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return callPlugin(ctx, c.target.Open, laneOf(lane, secrets), lane.Config.Target)
}

func (c targetClient[O]) CheckTarget(ctx context.Context, r *driver.Checkup) {
	runCheck(ctx, r, c.target.Check, c.secrets, "target", r.Config.Target)
}

// callPlugin decodes the options of an end, and calls a plug-in's function with them. A panic becomes an error.
func callPlugin[O, R any](ctx context.Context, f func(context.Context, Lane, O) (R, error), lane Lane, end *config.End) (result R, err error) {
	options, err := decodeOptions[O](config.SettingsOf[pluginSettings[O]](end).Options)
	if err != nil {
		return result, err
	}
	errPanic := panics.Catch(func() { result, err = f(ctx, lane, options) })
	return result, cmp.Or(errPanic, err)
}

var knownResults = []Result{ResultOK, ResultWarning, ResultFailed, ResultNotChecked}

// runCheck adds a plug-in's findings to the report. The role is "buffer" or "target".
func runCheck[O any](ctx context.Context, r *driver.Checkup, f func(context.Context, Lane, O) []Finding, secrets secret.Store, role string, end *config.End) {
	if f == nil {
		r.Skip(role, fmt.Sprintf("it belongs to the plug-in %q, which has no check", end.Type), "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	call := func(ctx context.Context, lane Lane, options O) ([]Finding, error) { return f(ctx, lane, options), nil }
	findings, err := callPlugin(ctx, call, laneOf(driver.Lane{Config: r.Config}, secrets), end)
	if err != nil {
		r.Fail(role, err.Error(), fmt.Sprintf("mend the check of the plug-in %q", end.Type))
	}
	for _, finding := range findings {
		if !slices.Contains(knownResults, finding.Result) {
			finding.Result = ResultFailed
		}
		r.Add(finding.Name, check.Result(finding.Result), finding.Detail, finding.Fix)
	}
}
