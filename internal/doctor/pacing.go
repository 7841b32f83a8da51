package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// checkPacing takes one reading for each backpressure entry, and for spreading.
func (c *checker) checkPacing(ctx context.Context, r *check.Report, s *config.Scheduler) {
	for i, entry := range s.Backpressure {
		name := fmt.Sprintf("backpressure %d (%s)", i+1, entry.Type)
		err := c.checkEntry(ctx, r, name, s, entry)
		const fix = "bring the reading back, or mend the entry; a URL's host must be in --allow-http"
		switch {
		case err == nil:
		case entry.Observe || entry.OnError == config.OnErrorAllow:
			r.Warn(name, "there is no reading, so the downstream is not protected: "+err.Error(), fix)
		default:
			r.Fail(name, "there is no reading, so nothing will be sent: "+err.Error(), fix)
		}
	}
	if !slices.ContainsFunc(s.Windows, func(w config.Window) bool { return w.Enable && w.Spread }) {
		return
	}
	_, err := c.readBacklog(ctx, s)
	if err != nil {
		r.Warn("spread", "the backlog is unknown, so only a quota can be spread: "+err.Error(), "make the backlog readable, or remove spread")
		return
	}
	r.OK("spread", "the backlog can be read")
}

// checkEntry reports on an entry's reading, or returns why there is none.
func (c *checker) checkEntry(ctx context.Context, r *check.Report, name string, s *config.Scheduler, entry config.Backpressure) error {
	if entry.Type == config.BackpressureLag {
		return c.checkLag(ctx, r, name, s, entry)
	}
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	const relieve = "see to the downstream; messages go on when it recovers"
	switch entry.Type {
	case config.BackpressurePrometheus:
		value, err := c.connector.Probe(entry).Query(ctx)
		if err != nil {
			return err
		}
		detail := fmt.Sprintf("the query gives %s of %s, and gets %s to show a change", report.Figure(value), report.Figure(entry.Max), time.Duration(entry.Delay))
		if value > entry.Max {
			r.Warn(name, detail, relieve)
		} else {
			r.OK(name, "%s", detail)
		}
	default:
		status, err := c.connector.Probe(entry).Health(ctx)
		if err != nil {
			return err
		}
		if pace.Healthy(status) {
			r.OK(name, "it answers %d", status)
		} else {
			r.Warn(name, fmt.Sprintf("it answers %d %s, which stops the flow", status, http.StatusText(status)), relieve)
		}
	}
	return nil
}
