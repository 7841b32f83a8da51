package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Counts says what became of messages.
type Counts struct {
	Forwarded    int64 `json:"forwarded"`
	DeadLettered int64 `json:"dead_lettered"`
	SendFailures int64 `json:"send_failures"`
	AckFailures  int64 `json:"ack_failures"`
	// Lost counts those that the broker deleted before their turn, as far as its source can tell.
	Lost int64 `json:"lost,omitempty"`

	// Deferred counts a message each time that a rule makes it wait.
	Deferred int64 `json:"deferred,omitempty"`
	// DeferredUntil is the latest time for which a message was given back. The broker does not tell how many wait.
	DeferredUntil time.Time `json:"deferred_until,omitzero"`
	Diverted      int64     `json:"diverted,omitempty"`
	Dropped       int64     `json:"dropped,omitempty"`
	// Rules are in order of name. Copies of a Counts share them, so they are never changed in place.
	Rules []RuleCounts `json:"rules,omitempty"`
}

// RuleCounts says how messages have fared under one rule.
type RuleCounts struct {
	Rule string `json:"rule"`
	Hits int64  `json:"hits"`
	// Skipped counts the checks of messages that lack one of the rule's fields.
	Skipped int64 `json:"skipped"`
}

// Counts travel in heartbeats, so rules past the first maxRules are counted together.
const (
	maxRules   = 200
	otherRules = "(other rules)"
)

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Forwarded += other.Forwarded
	c.DeadLettered += other.DeadLettered
	c.SendFailures += other.SendFailures
	c.AckFailures += other.AckFailures
	c.Lost += other.Lost
	c.Deferred += other.Deferred
	c.DeferredUntil = window.Later(c.DeferredUntil, other.DeferredUntil)
	c.Diverted += other.Diverted
	c.Dropped += other.Dropped
	if len(other.Rules) > 0 {
		c.Rules = slices.Clone(c.Rules)
	}
	for _, more := range other.Rules {
		rule := c.rule(more.Rule)
		rule.Hits += more.Hits
		rule.Skipped += more.Skipped
	}
}

func (c *Counts) rule(name string) *RuleCounts {
	i, found := slices.BinarySearchFunc(c.Rules, name, func(r RuleCounts, name string) int { return cmp.Compare(r.Rule, name) })
	switch {
	case found:
	case len(c.Rules) >= maxRules && name != otherRules:
		return c.rule(otherRules)
	default:
		c.Rules = slices.Insert(c.Rules, i, RuleCounts{Rule: name})
	}
	return &c.Rules[i]
}
