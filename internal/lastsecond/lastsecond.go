// Package lastsecond remembers the tokens that a strict limit has granted in the last second: in memory, and in Redis.
//
// A token bucket alone cannot both keep a rate in every second and reach it. With room for more than one token it can
// pass the rate, and with room for only one it loses each token that is taken late.
package lastsecond

import (
	_ "embed" // for the script
	"time"
)

const (
	// Margin is how much longer than a second a token counts. The target counts arrivals, and one message can take
	// longer to arrive than another. The margin costs 2% of the rate.
	Margin = 20 * time.Millisecond
	// Length is how long a token counts. lastsecond.lua has it too.
	Length = time.Second + Margin
	// grain bounds the size of a log: grants that are this close together share an entry.
	grain = time.Millisecond
)

// Lua defines the functions with which a Redis script keeps such a log. It goes in front of that script.
//
//go:embed lastsecond.lua
var Lua string

// Log has the recent grants. The zero value is empty. It is not safe for concurrent use.
type Log struct {
	entries []entry // oldest first
	count   int
}

type entry struct {
	// The tokens were granted from first to last. They all count from last.
	first, last time.Time
	tokens      int
}

// Room returns how many tokens may be granted now, if a second may have no more than peak.
func (l *Log) Room(peak int, now time.Time) int {
	for len(l.entries) > 0 && now.Sub(l.entries[0].last) >= Length {
		l.count -= l.entries[0].tokens
		l.entries = l.entries[1:]
	}
	return max(peak-l.count, 0)
}

// Add records a grant.
func (l *Log) Add(tokens int, now time.Time) {
	if tokens == 0 {
		return
	}
	if len(l.entries) == 0 || now.Sub(l.entries[len(l.entries)-1].first) >= grain {
		l.entries = append(l.entries, entry{first: now})
	}
	newest := &l.entries[len(l.entries)-1]
	newest.last = now
	newest.tokens += tokens
	l.count += tokens
}

// Wait returns 0 if there is room for a token, and otherwise the time until the oldest grant stops counting.
func (l *Log) Wait(peak int, now time.Time) time.Duration {
	if l.Room(peak, now) > 0 {
		return 0
	}
	return l.entries[0].last.Add(Length).Sub(now)
}
