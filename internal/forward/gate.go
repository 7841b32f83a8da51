package forward

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Gate applies a scheduler's rules. It is safe for concurrent use.
//
// A message that passes is charged: it is counted towards the limit of each rule that applies to it.
type Gate interface {
	// Check returns a ruling for each message, judging them in order, and charges each that passes. A message that
	// was charged by an earlier Check is not charged again.
	//
	// If the gate's store has failed, Check returns an error. If the gate has a fallback, it returns rulings as well.
	Check(ctx context.Context, messages []*broker.Delivery) (rulings []Ruling, refund Refund, err error)
	// Arrived moves the time of the messages' charges to now. The lane calls it once the target has confirmed them.
	// Otherwise a slow send and then a fast one could arrive closer together than a rule allows.
	Arrived(ctx context.Context, messages []*broker.Delivery)
}

// Refund takes back charges that a Check made. The indexes refer to the messages of that Check. It may be called
// concurrently for different messages.
type Refund func(ctx context.Context, indexes []int)

// Action is what the lane must do with a message.
type Action int

const (
	// Pass sends the message, once it has a token.
	Pass Action = iota
	// Undecided leaves the message to be checked again. For example, it may have been refused only because of another
	// message's charge, which has since been refunded.
	Undecided
	// Defer makes the message wait until its key has room.
	Defer
	// Divert publishes the message to another topic, instead of the target.
	Divert
	// Drop acknowledges the message without sending it.
	Drop
)

// Ruling is a Gate's answer for one message.
type Ruling struct {
	Action Action
	// Rules has the hits and the skips to add to the lane's counts.
	Rules []report.RuleCounts

	// FreesAt, for Defer, is when the message's key will have room. It is zero if the key never will.
	FreesAt time.Time
	// Pace, for Defer, is the average time between messages that the rule allows for one key.
	Pace time.Duration
	// Key, for Defer, is a hash that identifies the rule and the key.
	Key uint64

	// Topic and Explanation are for Divert: where the message goes, and the reason that it carries.
	Topic, Explanation string
}
