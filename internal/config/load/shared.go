package load

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// This file checks the schedulers that share a dead-letter topic, a budget, or the counts of their rules.

// sharedDeadLetters warns of schedulers that read one buffer in different groups, and share a dead-letter topic. A letter
// belongs to its buffer, so each would take the other's letters for its own.
func sharedDeadLetters(members []*member) (conflicts []conflict) {
	type owner struct {
		letters topicAt
		buffer  string
	}
	first := make(map[owner]*member)
	for _, m := range members {
		var other *member
		for _, letters := range locate(m.source, m.config.DeadLetterTopic) {
			key := owner{letters, m.source.Topic}
			switch earlier := first[key]; {
			case earlier == nil:
				first[key] = m
			case earlier.source.Group != m.source.Group:
				other = earlier
			}
		}
		if other != nil {
			conflicts = append(conflicts, conflict{member: m, at: keyGroup, warning: true, message: fmt.Sprintf(
				"%s has the same buffer and the same dead_letter_topic, so each lists the other's letters, and a redrive "+
					"can repeat them: give each its own dead_letter_topic", other)})
		}
	}
	return conflicts
}

// maxMembers bounds the work that Redis does for each request for a budget's tokens.
const maxMembers = 64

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
		total  = float64(config.MaxRate)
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
		floors, keys.Shorten(strings.Join(named, ", ")), total)
}

// sharedResources warns of schedulers that have different frequency rules, but share their counts in Redis because
// they have the same resource.
func sharedResources(entries []Entry) (problems keys.Problems) {
	type counts struct{ resource, address string }
	first := make(map[counts]Entry)
	for _, e := range entries {
		if e.Scheduler == nil || e.Scheduler.FrequencyRules == nil || e.Scheduler.FrequencyRules.Store != config.StoreRedis {
			continue
		}
		f := e.Scheduler.FrequencyRules
		other, shared := first[counts{f.Resource, f.Address}]
		if !shared {
			first[counts{f.Resource, f.Address}] = e
		} else if !reflect.DeepEqual(f.Config().Rules, other.Scheduler.FrequencyRules.Config().Rules) {
			problems = append(problems, keys.Problem{
				File: e.file, Key: "frequency_rules.resource", Value: f.Resource, Warning: true,
				Message: "scheduler " + other.Name + " shares its counts, with other rules, and the shorter period would drop events " +
					"that the longer needs: give them the same rules, or each its own resource",
			})
		}
	}
	return problems
}
