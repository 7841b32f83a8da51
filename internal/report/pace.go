package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// LinkKind names a type of link: one of the things that can lower a rate.
type LinkKind string

// The kinds of link.
const (
	KindWarmUp     LinkKind = "warm_up"
	KindThrottling LinkKind = "throttling"
	KindLag        LinkKind = "lag"
	KindPrometheus LinkKind = "prometheus"
	KindHealth     LinkKind = "health"
	KindSpread     LinkKind = "spread"
	KindBudget     LinkKind = "budget"
	// KindLimit is one of a scheduler's limits, and KindCost one of which messages take different amounts.
	KindLimit LinkKind = "limit"
	KindCost  LinkKind = "cost"
	// KindVendor is what the target's rate limit headers leave.
	KindVendor LinkKind = "vendor"
)

// IsBackpressure reports whether links of this kind come from a scheduler's backpressure list.
func (k LinkKind) IsBackpressure() bool {
	return k == KindLag || k == KindPrometheus || k == KindHealth
}

// Verdict is what one link allows, and why.
type Verdict struct {
	Kind LinkKind `json:"kind"`
	// Entry is the link's place in the list of backpressure or of limits, from 1. It is 0 for the other kinds.
	Entry int `json:"entry,omitempty"`
	// Name is the id of a limit, such as "tokens/1m".
	Name string `json:"name,omitempty"`
	// Rate is the most messages a second over all lanes, or nil if the link sets no limit.
	Rate *float64 `json:"rate,omitempty"`
	// Reason is a clause for an operator, such as "the lag of orders-db is 4,800 of 5,000".
	Reason string `json:"reason"`
	// Value is the reading that must stay under Max. It is nil if the link has no such reading.
	Value *float64 `json:"value,omitempty"`
	Max   float64  `json:"max,omitempty"`
	// Until is when a limit that is reached has room again.
	Until time.Time `json:"until,omitzero"`
	// Held is set if the link lets nothing through, or only a trickle.
	Held bool `json:"held,omitempty"`
	// Failed is set if the link has no usable reading. Reason then has the error.
	Failed bool `json:"failed,omitempty"`
	// Observed is set if the link is only being tried out, so that its Rate has no effect.
	Observed bool `json:"observed,omitempty"`
}

// Stops reports whether the verdict lets nothing at all through.
func (v Verdict) Stops() bool { return v.Rate != nil && *v.Rate == 0 }

// Lowest returns the verdict that sets the rate, or nil if none is below the window's. A windowRate of 0 stands for no
// limit.
func Lowest(verdicts []Verdict, windowRate float64) *Verdict {
	var winner *Verdict
	rate := cmp.Or(windowRate, math.Inf(1))
	for i, v := range verdicts {
		if v.Rate != nil && *v.Rate < rate && !v.Observed {
			winner = &verdicts[i]
			rate = *v.Rate
		}
	}
	return winner
}

// Pace tells an operator which rate is in force, and what has set it.
type Pace struct {
	// InForce is the verdict that sets the rate. It is nil if the window's own rate is in force.
	InForce *Verdict `json:"in_force,omitempty"`
	// Verdicts has one element for each link that has something to say, including the one in force.
	Verdicts []Verdict `json:"verdicts"`
	// Budget is nil unless the scheduler is a member of one, and its shares could be read.
	Budget *Shares `json:"budget,omitempty"`
}

// Holding returns the first verdict that lets nothing through, or only a trickle. It returns nil if there is none.
// The receiver may be nil.
func (p *Pace) Holding() *Verdict {
	if p == nil {
		return nil
	}
	i := slices.IndexFunc(p.Verdicts, func(v Verdict) bool { return v.Held && !v.Observed })
	if i < 0 {
		return nil
	}
	return &p.Verdicts[i]
}

// Lowered returns the verdict that sets the rate, or nil if the window's rate is in force. The receiver may be nil.
func (p *Pace) Lowered() *Verdict {
	if p == nil {
		return nil
	}
	return p.InForce
}

// OfLimit returns the verdict of the limit that has the id, or nil. The receiver may be nil.
func (p *Pace) OfLimit(id string) *Verdict {
	if p == nil {
		return nil
	}
	i := slices.IndexFunc(p.Verdicts, func(v Verdict) bool { return v.Name == id })
	if i < 0 {
		return nil
	}
	return &p.Verdicts[i]
}

// Reached returns the limit that keeps messages waiting for longest, or nil. The receiver may be nil.
func (p *Pace) Reached() (reached *Verdict) {
	if p == nil {
		return nil
	}
	for i, v := range p.Verdicts {
		if !v.Until.IsZero() && (reached == nil || v.Until.After(reached.Until)) {
			reached = &p.Verdicts[i]
		}
	}
	return reached
}

// Lasting returns the lowest verdict of backpressure, the budget and costs, if that is below the window's rate. Those are the
// ones that a forecast must assume to go on. The receiver may be nil.
func (p *Pace) Lasting(windowRate float64) *Verdict {
	if p == nil {
		return nil
	}
	return Lowest(slices.DeleteFunc(slices.Clone(p.Verdicts), func(v Verdict) bool {
		awaitsReading := v.Stops() && !v.Held && v.Kind != KindBudget
		return awaitsReading || !v.Kind.IsBackpressure() && v.Kind != KindBudget && v.Kind != KindCost
	}), windowRate)
}

// Resembles reports whether two paces differ only in their figures. Either may be nil.
func (p *Pace) Resembles(other *Pace) bool {
	if p == nil || other == nil {
		return p == other
	}
	return slices.EqualFunc(p.Verdicts, other.Verdicts, func(a, b Verdict) bool {
		return a.Kind == b.Kind && a.Held == b.Held && a.Failed == b.Failed && a.Stops() == b.Stops()
	})
}

// Describe puts the verdict's rate and reason into one line. A windowRate of 0 stands for no limit.
func (v Verdict) Describe(windowRate float64) string {
	text := "no limit"
	switch {
	case v.Rate == nil && v.Name != "":
		return v.Reason
	case v.Rate == nil || windowRate > 0 && *v.Rate >= windowRate:
	case windowRate == 0:
		text = Figure(*v.Rate) + " msg/s"
	default:
		text = fmt.Sprintf("%s of %s msg/s", Figure(*v.Rate), Figure(windowRate))
	}
	if v.Observed {
		text = "only observed; would set " + text
	}
	return text + ": " + v.Reason
}

// Figure formats a rate or a reading: whole from 100 up, and otherwise to three significant digits.
func Figure(n float64) string {
	if math.Abs(n) >= 100 {
		return humanize.Commaf(math.Round(n))
	}
	return fmt.Sprintf("%.3g", n)
}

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
