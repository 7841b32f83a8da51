package report

import (
	"cmp"
	"slices"
	"time"
)

// Counts says what became of messages.
type Counts struct {
	Forwarded    int64 `json:"forwarded"`
	DeadLettered int64 `json:"dead_lettered"`
	SendFailures int64 `json:"send_failures"`
	AckFailures  int64 `json:"ack_failures"`
	// DoubtedRefusals counts the refusals of single messages that were not believed at once. They are no SendFailures.
	DoubtedRefusals int64 `json:"doubted_refusals,omitempty"`
	// LastDeadLetter says when and why the last message was dead-lettered, even if that was for its age.
	LastDeadLetter *Fault `json:"last_dead_letter,omitempty"`
	// Replies counts the answers that were written to the reply topic.
	Replies int64 `json:"replies,omitempty"`
	// Lost counts the messages that the broker deleted before they were received, as far as the source can detect that.
	Lost int64 `json:"lost,omitempty"`
	// Cancelled counts the messages that an operator has removed. Only the workflow knows of them.
	Cancelled int64 `json:"cancelled,omitempty"`
	// ZoneUnknown counts the forwarded messages that had the local hours of the fallback.
	ZoneUnknown int64 `json:"zone_unknown,omitempty"`
	// Expired counts the messages that were too old to send, whatever became of them. They are in no other count.
	Expired int64 `json:"expired,omitempty"`
	// ExpiryUnreadable counts the deliveries whose time of expiry was missing or could not be read.
	ExpiryUnreadable int64 `json:"expiry_unreadable,omitempty"`
	// ExpiryUnreadableAt is when a delivery last had a time of expiry that was there, and could not be read.
	ExpiryUnreadableAt time.Time `json:"expiry_unreadable_at,omitzero"`

	// Deferred counts a message each time that a rule makes it wait.
	Deferred int64 `json:"deferred,omitempty"`
	// DeferredUntil is the latest redelivery time of any message that was given back. Brokers do not report how many
	// such messages are waiting.
	DeferredUntil time.Time `json:"deferred_until,omitzero"`
	Diverted      int64     `json:"diverted,omitempty"`
	Dropped       int64     `json:"dropped,omitempty"`
	// Rules is sorted by name. Copies of a Counts share the slice, so it is never changed in place.
	Rules []RuleCounts `json:"rules,omitempty"`
}

// RuleCounts has the counts of one rule.
type RuleCounts struct {
	Rule string `json:"rule"`
	// Hits counts the checks of messages that were over the rule's limit.
	Hits int64 `json:"hits"`
	// Skipped counts the checks of messages that lack one of the rule's fields.
	Skipped int64 `json:"skipped"`
}

// Counts are sent in heartbeats and must stay small. So all rules after the first maxRules are counted as otherRules.
const (
	maxRules   = 200
	otherRules = "(other rules)"
)

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Forwarded += other.Forwarded
	c.DeadLettered += other.DeadLettered
	c.LastDeadLetter = LaterFault(c.LastDeadLetter, other.LastDeadLetter)
	c.DoubtedRefusals += other.DoubtedRefusals
	c.SendFailures += other.SendFailures
	c.AckFailures += other.AckFailures
	c.Replies += other.Replies
	c.Lost += other.Lost
	c.Cancelled += other.Cancelled
	c.ZoneUnknown += other.ZoneUnknown
	c.Expired += other.Expired
	c.ExpiryUnreadable += other.ExpiryUnreadable
	c.ExpiryUnreadableAt = later(c.ExpiryUnreadableAt, other.ExpiryUnreadableAt)
	c.Deferred += other.Deferred
	c.DeferredUntil = later(c.DeferredUntil, other.DeferredUntil)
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

// rule returns the counts of the named rule, and adds an entry if there is none.
func (c *Counts) rule(name string) *RuleCounts {
	i, found := slices.BinarySearchFunc(c.Rules, name, func(r RuleCounts, name string) int {
		return cmp.Compare(r.Rule, name)
	})
	switch {
	case found:
	case len(c.Rules) >= maxRules && name != otherRules:
		return c.rule(otherRules)
	default:
		c.Rules = slices.Insert(c.Rules, i, RuleCounts{Rule: name})
	}
	return &c.Rules[i]
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
