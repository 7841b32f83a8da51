package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	// maxMembers bounds the work that Redis does for each request for tokens.
	maxMembers = 64

	defaultPriority, lowestPriority = 3, 100
	minWeight, maxWeight            = 0.001, 1000
)

// budgetKeys are the keys that readBudgetSettings reads.
var budgetKeys = append([]string{"rate", "burst", "strict", "on_error"}, serverKeys...)

// declaredBudget is a budget of the main file.
type declaredBudget struct {
	name string
	BudgetSettings
	// password is its inline redis_password, if it has one.
	password string
}

// readBudgets reads the main file's budgets. The result is indexed by their names in lower case.
func readBudgets(v Value) map[string]declaredBudget {
	budgets := make(map[string]declaredBudget)
	for name, b := range v.namedBlocks("{rate: 200}") {
		reader := schedulerReader{passwords: make(map[RedisOwner]string)}
		settings := reader.readBudgetSettings(b)
		budgets[strings.ToLower(name)] = declaredBudget{name, settings, reader.passwords[OwnerBudget]}
	}
	return budgets
}

func (r schedulerReader) readBudgetSettings(b *Block) BudgetSettings {
	settings := BudgetSettings{Limit: readLimit(b, b.Get("strict"), true), Redis: r.readRedis(b, OwnerBudget, RedisSingle)}
	settings.OnError = Choice(b.Get("on_error"), OnErrorHold, OnErrorLocal, OnErrorAllow)
	return settings
}

// readBudget reads a scheduler's budget, which is a block or only a name. The windows must have been read already.
func (r schedulerReader) readBudget(v Value, s *Scheduler) *Budget {
	if v.Absent() {
		return nil
	}
	if v.node.Kind == yaml.ScalarNode {
		nameKey := &yaml.Node{Kind: yaml.ScalarNode, Value: "name", Line: v.line}
		v.node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{nameKey, v.node}}
	}
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	name, minRate := b.Require("name", "sms-vendor"), b.Get("min_rate")
	budget := &Budget{
		Name:     name.Text(),
		Priority: b.Get("priority").Integer(1, lowestPriority, defaultPriority),
		Weight:   b.Get("weight").number(minWeight, maxWeight, 1),
		MinRate:  minRate.number(0, MaxRate, 0),
	}
	if r.files == nil {
		budget.BudgetSettings = r.readBudgetSettings(b)
	} else {
		r.copyDeclaredBudget(b, name, budget)
	}
	if budget.Rate > 0 && budget.MinRate > budget.Rate {
		minRate.Fail("is more than the whole budget, %g: lower it", budget.Rate)
	}
	for _, w := range s.Windows {
		custom := w.Limiter != nil && (w.Limiter.Script != "" || w.LimiterType != LimiterLocal && w.LimiterType != LimiterRedis)
		if custom && w.LimiterType != "" {
			v.Fail("a budget keeps the windows' rates itself, so window %q cannot have a script or a plug-in limiter: "+
				"remove that, or the budget", w.ID)
		}
	}
	return budget
}

// copyDeclaredBudget fills in the settings that the main file has for a budget.
func (r schedulerReader) copyDeclaredBudget(b *Block, name Value, budget *Budget) {
	for _, key := range budgetKeys {
		if v := b.Get(key); !v.Absent() {
			v.Redacted().Fail("belongs to the whole budget: write it once, in the main file's budgets")
		}
	}
	declared, found := r.budgets[strings.ToLower(budget.Name)]
	switch {
	case found:
		budget.Name = declared.name
		budget.BudgetSettings = declared.BudgetSettings
		if declared.password != "" {
			r.passwords[OwnerBudget] = declared.password
		}
	case budget.Name == "":
	case len(r.budgets) == 0:
		name.Fail("the main file has no budgets: add one there, such as budgets: {%s: {rate: 200}}", shorten(budget.Name))
	default:
		name.Fail("the main file has no such budget; it has: %s", shorten(strings.Join(slices.Sorted(maps.Keys(r.budgets)), ", ")))
	}
}

// overdrawnBudgets refuses the members of a budget that has too many, or whose floors add up to more than its rate.
func overdrawnBudgets(members []*member) []conflict {
	var names []string // in the order of the main file
	byBudget := make(map[string][]*member)
	for _, m := range members {
		if m.config.Budget == nil {
			continue
		}
		name := strings.ToLower(m.config.Budget.Name)
		if byBudget[name] == nil {
			names = append(names, name)
		}
		byBudget[name] = append(byBudget[name], m)
	}
	var conflicts []conflict
	for _, name := range names {
		message := checkMembers(byBudget[name])
		for _, m := range byBudget[name] {
			if message != "" {
				conflicts = append(conflicts, conflict{member: m, at: keyBudget, message: message})
			}
		}
	}
	return conflicts
}

// checkMembers returns what is wrong with the members of one budget, or "".
func checkMembers(members []*member) string {
	if len(members) > maxMembers {
		return fmt.Sprintf("the budget has %d members, and the limit is %d: divide it into several", len(members), maxMembers)
	}
	var (
		total  = float64(MaxRate)
		floors float64
		named  []string
	)
	for _, m := range members {
		budget := m.config.Budget
		total = min(total, budget.Rate)
		floors += budget.MinRate
		if budget.MinRate > 0 {
			named = append(named, fmt.Sprintf("%s %g", m.Name, budget.MinRate))
		}
	}
	const rounding = 1e-9 // 0.1 + 0.2 is a little more than 0.3.
	if floors <= total*(1+rounding) {
		return ""
	}
	return fmt.Sprintf("the members' min_rates add up to %.10g (%s), and the budget has only %g: lower them, or raise its rate",
		floors, shorten(strings.Join(named, ", ")), total)
}
