package connect

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// BudgetKey returns the Redis key of a budget. A percent sign sets it apart from a bucket's key, as in BoardKey.
func (c *Connector) BudgetKey(budget *config.Budget) string {
	return c.Redis.KeyPrefix + strings.ToLower(budget.Name) + ":%budget"
}

// Budget connects a lane to its scheduler's budget. It also returns the lane's limiter, which adds on_error to the
// budget. The lane calls release when it ends.
func (c *Connector) Budget(ctx context.Context, lane driver.Lane) (_ *pace.Budget, _ limiter.Limiter, release func(), err error) {
	b := lane.Config.Budget
	client, err := c.RedisClient(lane.Config, config.OwnerBudget)
	if err != nil {
		return nil, nil, nil, err
	}
	total := report.BudgetLimit{Rate: b.Rate, Burst: b.Burst, Strict: b.Strict}
	member := report.Member{Scheduler: lane.Config.Name, Priority: b.Priority, Weight: b.Weight, MinRate: b.MinRate, Total: total}
	budget := pace.NewBudget(ctx, client, b.Name, member, lane.Index, limiter.RedisOptions{
		Key: c.BudgetKey(b), LoadTimeout: c.Redis.LoadTimeout, CheckTimeout: c.Redis.CheckTimeout,
	})
	release = func() {
		_ = budget.Close()
		_ = client.Close()
	}
	l := &withFallback{shared: budget, fallback: c.budgetFallback(lane), onError: b.OnError, address: cmp.Or(b.Address, c.Redis.Address)}
	wait := b.Handover(1)
	if own := lane.Config.Window(lane.Window).Limit(); own != nil {
		wait = max(wait, own.Handover(1))
	}
	return budget, c.afterHandover(l, lane.Config.Name, wait), release, nil
}

// budgetFallback returns the limiter for the time that a budget's Redis fails, or nil if the lane must hold. With
// on_error: local each member keeps to its min_rate, so that together they stay within the budget if Redis fails for
// all of them. With allow, each may use the whole budget.
func (c *Connector) budgetFallback(lane driver.Lane) limiter.Limiter {
	b := lane.Config.Budget
	bound := b.Limit
	switch {
	case b.OnError == config.OnErrorLocal && b.MinRate > 0:
		bound = limiter.Limit{Rate: b.MinRate, Burst: max(b.Burst*b.MinRate/b.Rate, 1), Strict: b.Strict}
	case b.OnError != config.OnErrorAllow:
		return nil
	}
	local := c.local(lane)
	return limiter.Func(func(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
		grant, err := local.Take(ctx, pace.Within(limit, bound), want)
		grant.RetryAfter = min(grant.RetryAfter, time.Second) // Redis may be back long before a low rate's next token.
		return grant, err
	})
}
