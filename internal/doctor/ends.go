package doctor

import (
	"context"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// checkEnds has the drivers check the buffer and the target.
func (c *checker) checkEnds(ctx context.Context, r *check.Report, s *config.Scheduler, state status.Scheduler) {
	source, target, err := c.connector.Clients.For(s)
	if err != nil {
		r.Skip("buffer and target", err.Error()+", so there is no check", "")
		return
	}
	checkup := &driver.Checkup{
		Report:       r,
		Config:       s,
		Prepared:     state.Prepared,
		ReadBacklog:  func(ctx context.Context) (backlog.Measurement, error) { return c.readBacklog(ctx, s) },
		CheckBacklog: func(ctx context.Context) { c.checkBacklog(ctx, r, s, state) },
	}
	source.CheckSource(ctx, checkup)
	target.CheckTarget(ctx, checkup)
	if checkup.UsesLogin {
		r.Skip("permissions", "only a receive and a send would show what a login may do",
			"once it is applied, pause it and run `bufferbridge release "+s.Name+" 1`")
	}
}

func (c *checker) readBacklog(ctx context.Context, s *config.Scheduler) (backlog.Measurement, error) {
	reader, err := c.connector.Clients.BacklogReader(s)
	if err != nil {
		return backlog.Measurement{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	return reader.Read(ctx)
}

func (c *checker) checkBacklog(ctx context.Context, r *check.Report, s *config.Scheduler, state status.Scheduler) {
	const name = "backlog"
	reading, err := c.readBacklog(ctx, s)
	if err != nil {
		r.Skip(name, err.Error(), "")
		return
	}
	fix := status.Advice(state)
	now := c.Now()
	reading.DeadLetters = c.countDeadLetters(ctx, s)
	b := status.Assess(s, state, reading, now)
	checkDeadLetters(r, b)
	if b.Expiry != "" {
		r.Warn("expiry", fmt.Sprintf("%d waiting; %s", b.Messages, b.Expiry), "if they are still of use, raise max_age or a rate, or add a window")
	}
	switch {
	case b.Imminent(now):
		r.Fail(name, fmt.Sprintf("%d waiting; %s", b.Messages, b.Risk), fix)
	case b.Risk != "":
		r.Warn(name, fmt.Sprintf("%d waiting; %s", b.Messages, b.Risk), fix)
	case len(b.Unreadable) > 0:
		r.Warn(name, fmt.Sprintf("at least %d waiting; the rest is %s", b.Messages, b.Forecast), "bring that part back")
	case b.Unpredictable && (b.Deferred > 0 || !b.HiddenUntil.IsZero()) && !state.Failing():
		r.OK(name, "%d waiting; %s", b.Messages, b.Forecast)
	case b.Messages == 0:
		r.OK(name, "nothing waits")
	case b.ClearsAt.IsZero():
		r.Warn(name, fmt.Sprintf("%d waiting; %s", b.Messages, b.Forecast),
			"if it is halted, get it running; else raise a rate or add a window, unless the last day was unusual")
	default:
		r.OK(name, "%d waiting; %s", b.Messages, b.Forecast)
	}
}

// countDeadLetters returns nil if they cannot be counted. Forwarding needs no right to read them.
func (c *checker) countDeadLetters(ctx context.Context, s *config.Scheduler) *backlog.DeadLetters {
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	dead, err := c.connector.Clients.CountDeadLetters(ctx, s)
	if err != nil {
		return nil
	}
	return &dead
}

// checkDeadLetters adds a row only for a problem. A loss is only a warning, since they may have been another scheduler's.
func checkDeadLetters(r *check.Report, b *status.Known) {
	const name = "dead letters"
	if b.DeadLettersLost > 0 {
		r.Warn(name, b.DeadLetterLoss(), "raise the retention of their topic; the next redrive clears this")
	}
	if b.DeadLetterRisk != nil {
		r.Warn(name, b.DeadLetterRisk.Text, "redrive or discard them, or raise the retention of their topic")
	}
}

func (c *checker) checkIngress(r *check.Report, s *config.Scheduler) {
	const name = "ingress"
	if s.Ingress == nil {
		return
	}
	if err := ingress.CheckSecrets(s.Ingress, c.Worker.Secrets); err != nil {
		r.Fail(name, err.Error(), check.MissingSecretFix)
		return
	}
	r.OK(name, "its secrets can be read; messages go to %s", ingress.Path(s.Name))
}
