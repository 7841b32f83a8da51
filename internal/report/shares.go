package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Shares says how a budget is being used.
type Shares struct {
	Name string `json:"name"`
	// Rate is the total in force: the lowest that any running member's config has.
	Rate float64 `json:"rate"`
	// Members are those that have running lanes, by priority and then by name.
	Members []Share `json:"members"`
}

// Member is a scheduler's place in a budget.
type Member struct {
	Scheduler string `json:"scheduler"`
	// Priority 1 goes first.
	Priority int     `json:"priority"`
	Weight   float64 `json:"weight"`
	MinRate  float64 `json:"min_rate"`
	// Total is the budget's limit, as this member's config has it.
	Total BudgetLimit `json:"total"`
}

// BudgetLimit has the figures of a limiter.Limit.
type BudgetLimit struct {
	Rate   float64 `json:"rate"`
	Burst  float64 `json:"burst"`
	Strict bool    `json:"strict,omitempty"`
}

// Share is one member's use of a budget.
type Share struct {
	Member
	// Rate is the messages that it has sent each second, over the last few seconds.
	Rate float64 `json:"rate"`
}

// Sort puts the members in order.
func (s *Shares) Sort() {
	slices.SortFunc(s.Members, func(a, b Share) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Scheduler, b.Scheduler))
	})
}

// Disagreement describes the members' totals if they differ, and is otherwise empty.
func (s *Shares) Disagreement() string {
	var higher []string
	for _, m := range s.Members {
		if m.Total.Rate > s.Rate {
			higher = append(higher, fmt.Sprintf("%s has %s", m.Scheduler, Figure(m.Total.Rate)))
		}
	}
	if higher == nil {
		return ""
	}
	return fmt.Sprintf("the members of budget %s disagree on its rate, so the lowest holds: %s msg/s, where %s",
		s.Name, Figure(s.Rate), strings.Join(higher, ", "))
}

// A member counts as starved if what is left for it, and what it sends, are below these fractions of the total. What is
// left is worked out from the others' rates, which are not measured more exactly.
const starvedShare, starvedRate = 0.03, 0.001

// VerdictFor describes a member's share. The script enforces the share, so this verdict only informs.
func (s *Shares) VerdictFor(scheduler string, hasMessages bool) Verdict {
	v := Verdict{Kind: KindBudget, Reason: fmt.Sprintf("its share of budget %s, which has %s msg/s", s.Name, Figure(s.Rate))}
	i := slices.IndexFunc(s.Members, func(m Share) bool { return m.Scheduler == scheduler })
	if i < 0 {
		return v
	}
	member := s.Members[i]
	v.Rate = new(s.availableTo(member))
	outranked := s.Members[0].Priority < member.Priority
	if outranked && member.MinRate == 0 && *v.Rate < starvedShare*s.Rate && member.Rate < starvedRate*s.Rate {
		v.Rate = new(0.0)
		v.Held = hasMessages
		v.Reason = fmt.Sprintf("members with a higher priority use all of budget %s", s.Name)
	}
	return v
}

// availableTo returns the rate that a member would get with a backlog, if the others went on sending as they do.
func (s *Shares) availableTo(member Share) float64 {
	beyondFloor := func(m Share) float64 { return max(m.Rate-m.MinRate, 0) }
	left := s.Rate - member.MinRate
	weights := member.Weight
	var peers []Share
	for _, other := range s.Members {
		if other.Scheduler == member.Scheduler {
			continue
		}
		left -= min(other.Rate, other.MinRate)
		if other.Priority < member.Priority {
			left -= beyondFloor(other)
		} else if other.Priority == member.Priority {
			peers = append(peers, other)
			weights += other.Weight
		}
	}
	// What a peer does not use of its part is divided among the rest, so the most modest peers come first.
	slices.SortFunc(peers, func(a, b Share) int { return cmp.Compare(beyondFloor(a)/a.Weight, beyondFloor(b)/b.Weight) })
	for _, peer := range peers {
		left -= min(beyondFloor(peer), left*peer.Weight/weights)
		weights -= peer.Weight
	}
	return min(member.MinRate+max(left, 0), s.Rate)
}
