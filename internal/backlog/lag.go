package backlog

import "time"

// Lag is how far a consumer group of a target is behind.
type Lag struct {
	// Messages is how many messages the group has not committed yet.
	Messages int64
	// Consumed rises by one for each message that the group commits. Its starting point has no meaning.
	Consumed int64
	// UsualCommitInterval is how often this broker's clients commit by default.
	UsualCommitInterval time.Duration
	// Note tells an operator what else Messages includes, and any cure. It is a clause about the group, or empty.
	Note string
}
