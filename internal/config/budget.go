package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Budget is a scheduler's membership of a rate that several schedulers share. A worker reads no files, so each member's
// config has a copy of the budget's own settings.
type Budget struct {
	Name     string  `json:"name"`
	Priority int     `json:"priority"`
	Weight   float64 `json:"weight"`
	MinRate  float64 `json:"min_rate,omitempty"`
	BudgetSettings
}

// BudgetSettings are the keys of a budget in the main file.
type BudgetSettings struct {
	limiter.Limit
	Redis
}

// declaredBudget is a budget of the main file.
type declaredBudget struct {
	name string
	BudgetSettings
	// passwords has its inline redis_password, if it has one.
	passwords map[RedisOwner]string
}

var budgetsType = named("budgets", "{rate: 200}", func(budget *declaredBudget, name string) keys.Set {
	budget.name = name
	budget.passwords = make(map[RedisOwner]string)
	return (&reader{passwords: budget.passwords}).budgetSettingsKeys(&budget.BudgetSettings)
})

func (r *reader) budgetSettingsKeys(settings *BudgetSettings) keys.Set {
	var written writtenLimit
	return append(keys.Set{
		keys.Required(&written.rate, "rate", rateType, "100", "Messages a second, over all members."),
		written.burstKey(aboutBurst),
		strictKey("`true` with no `burst`"),
		keys.Check(func(b *keys.Block) { settings.Limit = written.limit(b.Get("strict"), true) }),
		onErrorKey(&settings.OnError, "`local` keeps each member to its `min_rate`, and `allow` lets each use the whole budget."),
	}, r.redisKeys(&settings.Redis, OwnerBudget)...)
}

func (r *reader) budgetKeys(budget *Budget) keys.Set {
	refuseSetting := func(v keys.Value) {
		v.Redacted().Fail("belongs to the whole budget: write it once, in the main file's budgets")
	}
	return slices.Concat(keys.Set{
		keys.Required(&budget.Name, "name", keys.Text, "sms-vendor", "The budget's name in the main file."),
		keys.Optional(&budget.MinRate, "min_rate", keys.Number(0, MaxRate).Or(0), "A floor, which is served before priorities count."),
		keys.Optional(&budget.Priority, "priority", keys.Integer(1, 100).Or(3), "1 is served first."),
		keys.Optional(&budget.Weight, "weight", keys.Number(0.001, 1000).Or(1), "Members of one priority share by weight."),
	}, r.budgetSettingsKeys(&budget.BudgetSettings).When(r.lacksFiles, refuseSetting).Unlisted(), keys.Set{
		keys.Check(func(b *keys.Block) {
			if r.files != nil {
				r.copyDeclaredBudget(b.Get("name"), budget)
			}
			r.checkBudget(b, budget)
		}),
	})
}

// copyDeclaredBudget fills in the settings that the main file has for a budget.
func (r *reader) copyDeclaredBudget(name keys.Value, budget *Budget) {
	declared, found := r.budgets[strings.ToLower(budget.Name)]
	switch {
	case found:
		budget.Name = declared.name
		budget.BudgetSettings = declared.BudgetSettings
		maps.Copy(r.passwords, declared.passwords)
	case budget.Name == "":
	case len(r.budgets) == 0:
		name.Fail("the main file has no budgets: add one there, such as budgets: {%s: {rate: 200}}", keys.Shorten(budget.Name))
	default:
		name.Fail("the main file has no such budget; it has: %s", keys.Shorten(strings.Join(slices.Sorted(maps.Keys(r.budgets)), ", ")))
	}
}

func (r *reader) checkBudget(b *keys.Block, budget *Budget) {
	if budget.Rate > 0 && budget.MinRate > budget.Rate {
		b.Get("min_rate").Fail("is more than the whole budget, %g: lower it", budget.Rate)
	}
	for _, w := range r.s.Windows {
		custom := w.Limiter != nil && (w.Limiter.Script != "" || w.LimiterType != LimiterLocal && w.LimiterType != LimiterRedis)
		if custom && w.LimiterType != "" {
			b.Fail("a budget keeps the windows' rates itself, so window %q cannot have a script or a plug-in limiter: "+
				"remove that, or the budget", w.ID)
		}
	}
}

// Ceiling returns the most that the scheduler can send under a limit, given its budget. Both the limit and the result
// are nil for no limit.
func (s *Scheduler) Ceiling(limit *limiter.Limit) *limiter.Limit {
	if s.Budget != nil && (limit == nil || s.Budget.Rate < limit.Rate) {
		return &s.Budget.Limit
	}
	return limit
}
