package store

import (
	"encoding/binary"
	"math"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// keyRate keeps one key's rate over all lanes. A lane gets a permit with each message, and later reports when its send
// began. Until then the permit counts as a send that could begin at any moment. So the limit holds however long a message
// waits in a lane, and no send has to wait for the database.
type keyRate struct {
	// permits counts those that have not been reported.
	permits int64
	// debt is how many tokens the key's bucket lacked at debtAt.
	debt   float64
	debtAt int64
	// recent has the sends of the last period of a strict limit, as a log.
	recent string
}

// sendsAt is an entry of such a log. The sends count from the time.
type sendsAt struct{ at, sends int64 }

const (
	// logGrain, in milliseconds, bounds a log: sends that are so close together share an entry.
	logGrain = 16
	// shortestRest, in milliseconds, lets tokens gather, so that one claim takes several.
	shortestRest = 10
	// reportTime, in milliseconds, is the wait for a report on a permit.
	reportTime = 50
)

// periodOf returns the milliseconds in which a strict limit allows its Peak.
func periodOf(limit limiter.Limit) int64 {
	return int64(math.Ceil(1000*float64(limit.Peak())/limit.Rate)) + lastsecond.Margin.Milliseconds()
}

func (k *keyRate) debtBy(limit limiter.Limit, at int64) float64 {
	return max(k.debt-limit.Rate*float64(max(at-k.debtAt, 0))/1000, 0)
}

// permitAt returns now if the key can have another permit, and otherwise when to ask again.
func (k *keyRate) permitAt(limit limiter.Limit, now int64) int64 {
	at := now
	if lacking := k.debtBy(limit, now) + float64(k.permits) + 1 - limit.Burst; lacking > 0 {
		at += max(int64(math.Ceil(1000*lacking/limit.Rate)), shortestRest)
	}
	if !limit.Strict {
		return at
	}
	log, counted := k.logAt(limit, now), k.permits
	for _, entry := range log {
		counted += entry.sends
	}
	switch {
	case counted < int64(limit.Peak()):
		return at
	case len(log) > 0:
		return max(at, log[0].at+periodOf(limit))
	default:
		return max(at, now+reportTime)
	}
}

// spend turns a permit into a send that began at a time.
func (k *keyRate) spend(terms config.KeyTerms, at int64) {
	k.permits--
	if terms.Rate == 0 { // The terms have changed.
		return
	}
	limit := terms.Limit()
	at = max(at, k.debtAt) // Lanes report in any order.
	k.debt = k.debtBy(limit, at) + 1
	k.debtAt = at
	if !limit.Strict {
		return
	}
	log := k.logAt(limit, at)
	if len(log) == 0 || log[len(log)-1].at/logGrain != at/logGrain {
		log = append(log, sendsAt{})
	}
	log[len(log)-1] = sendsAt{at, log[len(log)-1].sends + 1}
	var encoded []byte
	for _, entry := range log {
		encoded = binary.AppendVarint(binary.AppendVarint(encoded, entry.at), entry.sends)
	}
	k.recent = string(encoded)
}

// logAt returns the entries that count at a time, oldest first.
func (k *keyRate) logAt(limit limiter.Limit, now int64) (log []sendsAt) {
	oldest := now - periodOf(limit)
	for rest := []byte(k.recent); len(rest) > 0; {
		at, n := binary.Varint(rest)
		sends, m := binary.Varint(rest[n:])
		rest = rest[n+m:]
		if at > oldest {
			log = append(log, sendsAt{at, sends})
		}
	}
	return log
}

// paidAt returns a time from which the key's past sends no longer matter.
func (k *keyRate) paidAt(terms config.KeyTerms) int64 {
	if terms.Rate == 0 {
		return 0
	}
	return k.debtAt + int64(1000*(k.debt+1)/terms.Rate) + lastsecond.Length.Milliseconds()
}
