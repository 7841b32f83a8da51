package forward

import (
	"math"
	"time"
)

// evidence is what a message's failed sends say about it, as opposed to the target. A failure is evidence against the
// message only if the target has taken another message meanwhile. So an outage, however long, dead-letters nothing.
type evidence struct {
	// failure is the latest, and failedAt its time. since is the time of the first.
	failure
	since, failedAt time.Time
	failures        int

	// isolated is set once the target has taken a message whose send began after a failed send of this one.
	isolated bool
	// isolatedFailures counts the failures since then.
	isolatedFailures int
	// counted is how many failures count against the message. The first may be the start of an outage, so it is never
	// enough by itself.
	counted int
	// refusedAgain is set if the latest two failures were refusals, and the target took another message between them.
	refusedAgain bool

	// send is the number of the latest failed send.
	send uint64
	// atFirst and atLatest are the results of the message's part at the first counted failure, and at the latest failure.
	atFirst, atLatest results
}

const (
	// mostChance is the highest accepted chance that a dead letter is a good message, which failed by bad luck.
	mostChance = 1e-9
	// fewestWitnesses is how many other messages a flawless target must take for five failures to come under mostChance.
	fewestWitnesses = 32
	// A target that has taken a message that it first refused has its refusals treated as any other error for so long.
	// It may have a bad deploy on only some of its servers.
	overturnMemory = time.Minute
)

// add records a failed send. It is not counted if the message's part is failing for many others too.
func (e *evidence) add(f failure, send uint64, manyFail bool, r results, now time.Time) {
	if e.failures == 0 {
		e.since = now
		e.send = send
	}
	overtaken := e.overtaken(r)
	counts := overtaken && !manyFail
	e.refusedAgain = counts && e.refused() && f.kind == refused
	switch {
	case !f.mayBeOwnFault():
	case e.counted == 0:
		e.counted = 1
		e.atFirst = r
	case counts:
		e.counted++
	}
	e.isolated = e.isolated || overtaken
	if e.isolated {
		e.isolatedFailures++
	}
	e.failures++
	e.failure = f
	e.failedAt = now
	e.send = send
	e.atLatest = r
}

// overtaken reports whether the target has taken a message whose send began after this one's latest failed send. An
// earlier send shows nothing: the target may have broken while it was slowly answering that one.
func (e *evidence) overtaken(r results) bool { return r.latestSuccess > e.send }

// witnesses returns how many other messages the target has taken since the first counted failure.
func (e *evidence) witnesses(r results) uint64 { return r.successes - e.atFirst.successes }

// chance returns how likely a good message is to fail as often as this one has. It takes the share of the witnesses
// that needed a retry for the chance that any one send fails. Other bad messages never arrive, so they do not raise it.
func (e *evidence) chance(r results) float64 {
	retried := float64(r.retriedSuccesses - e.atFirst.retriedSuccesses)
	// Half a retry is added, since a few witnesses cannot show that the target never fails.
	share := (retried + 0.5) / float64(e.witnesses(r)+1)
	return math.Pow(share, float64(e.counted))
}

// refused reports whether the latest failure was a refusal. The evidence may be nil.
func (e *evidence) refused() bool { return e != nil && e.kind == refused }

// refusalStands reports whether a doubted refusal can now be believed. The evidence may be nil.
func (e *evidence) refusalStands(p *part, now time.Time) bool {
	if e == nil || !e.refusedAgain {
		return false
	}
	brokeSince := !p.failingSince.Before(e.failedAt)
	return !brokeSince && now.Sub(p.overturnedAt) > overturnMemory
}
