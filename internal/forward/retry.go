package forward

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// A message that has failed waits in the lane, and holds up only the later messages of its order. Each retry uses a
// token that a good message could have had. So a retry goes ahead of other messages only when it can add to the
// evidence, and otherwise only when the lane has nothing else to send.

const (
	// The first quickAttempts at a message need no back-off once the target has taken quickWitnesses other messages.
	// The evidence must be gathered while there is other traffic, and a backlog can be gone in a moment.
	quickAttempts  = 4
	quickWitnesses = 8

	// refusalPause lets the retries of other refused messages show whether the target refuses at random.
	refusalPause = 250 * time.Millisecond

	// Each retry of an unconfirmed message may make a duplicate. While nothing else arrives, its wait doubles from the
	// first of these to the second.
	firstUnconfirmedWait, longestUnconfirmedWait = 5 * time.Second, 2 * time.Minute

	// A last attempt is hurried if crowded messages are held up, or if those behind it have waited with nothing else
	// moving for standstill.
	crowded    = maxInFlight / 4
	standstill = time.Second

	// A message is named as blocking once it has failed for blockingAfter. A Reading names maxBlockers at most.
	blockingAfter = 5 * time.Second
	maxBlockers   = 3
)

// retryState is the loop's state for the messages that have failed.
type retryState struct {
	// heldByFailures counts the waiting messages that have failed, or are behind one that has. See countHeldUp.
	heldByFailures int
	// blockers is renewed once a second.
	blockers []report.Blocker
}

// blamesTarget reports whether one such failure is enough to show that the target is at fault.
func (l *loop) blamesTarget(f failure) bool { return !l.SinkLimits.RunsCode && !f.mayBeOwnFault() }

// attemptsUsed reports whether the evidence is enough to dead-letter a message.
func (l *loop) attemptsUsed(m *heldMessage) bool {
	e := m.evidence
	if e.counted < l.MaxAttempts || !e.mayBeOwnFault() {
		return false
	}
	return !l.SinkLimits.RunsCode || e.chance(m.part.results) < mostChance
}

// awaitsLastAttempt reports whether one more failure may dead-letter the message.
func (l *loop) awaitsLastAttempt(m *heldMessage) bool {
	return l.SinkLimits.RunsCode && m.evidence.counted+1 >= l.MaxAttempts && m.evidence.mayBeOwnFault()
}

// retryDue reports whether a message has waited long enough after its failure. If not, the loop is set to wake by then.
func (l *loop) retryDue(m *heldMessage, now time.Time) bool {
	if m.evidence == nil || m.defect != nil {
		return true
	}
	return l.dueOrWake(m.evidence.failedAt.Add(l.retryWait(m)), now)
}

// retryWait returns the time from a message's latest failure to its next attempt. It shortens as other messages arrive.
func (l *loop) retryWait(m *heldMessage) time.Duration {
	e := m.evidence
	overtaken := e.overtaken(m.part.results)
	backoff := l.backoff(e.isolatedFailures + 1)
	// A partition that waited would fall behind the others, and be left in the end with no witnesses.
	holdsPartition := m.Sequence != "" || m.passable
	hurried := m.hurried || holdsPartition || l.heldByFailures >= crowded
	witnessed := m.part.successes-e.atLatest.successes >= quickWitnesses
	switch {
	case e.kind == unconfirmed && overtaken:
		return firstUnconfirmedWait
	case e.kind == unconfirmed:
		return min(firstUnconfirmedWait<<min(e.failures-1, 20), longestUnconfirmedWait)
	case !e.mayBeOwnFault():
		return max(backoff, e.retryAfter)
	case e.refusedAgain:
		return refusalPause
	case !overtaken:
		return backoff
	case l.awaitsLastAttempt(m) && !hurried:
		// The attempts so far may have taken only a moment. This gives a passing fault of the message time to end.
		return l.MaxBackoff
	case l.SinkLimits.RunsCode && witnessed && (e.counted < quickAttempts || hurried):
		return 0
	default:
		return backoff
	}
}

// hurryIfStalled ends the waits for last attempts that keep the lane from its rate.
func (l *loop) hurryIfStalled(now time.Time) {
	if len(l.inFlight.failed) == 0 || !l.SinkLimits.RunsCode || !l.dueOrWake(l.target.succeededAt.Add(standstill), now) {
		return
	}
	for m := range l.inFlight.failed {
		m.hurried = m.hurried || m.behind > 0
	}
}

// deservesToken reports whether a message may go ahead of messages that have not failed.
func (l *loop) deservesToken(m *heldMessage, now time.Time) bool {
	e := m.evidence
	switch {
	case e == nil || m.defect != nil || e.refusedAgain || l.blamesTarget(e.failure):
		return true
	case l.awaitsLastAttempt(m) && !e.refused() && e.witnesses(m.part.results) < fewestWitnesses:
		return false
	case e.overtaken(m.part.results) && !m.stuck && (e.mayBeOwnFault() || e.isolatedFailures < quickAttempts):
		return true
	default:
		// Retries that can settle nothing share the part of the rate that probes get.
		return now.Sub(e.failedAt) >= time.Duration(len(l.inFlight.failed))*l.probeGap()
	}
}

// findBlockers names the messages that have been failing for longest, unless the target is plainly at fault.
func (l *loop) findBlockers(now time.Time) {
	var blockers []report.Blocker
	for m := range l.inFlight.failed {
		if l.blocks(m, now) {
			e := m.evidence
			blockers = append(blockers, report.Blocker{
				ID: m.SourceID(), Since: e.since, Failures: e.failures, Behind: m.behind, Error: report.Shorten(e.err.Error(), 600),
			})
		}
	}
	slices.SortFunc(blockers, func(a, b report.Blocker) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	l.blockers = blockers[:min(len(blockers), maxBlockers)]
}

// blocks reports whether a message that has failed needs an operator. Skipping would not help one that is stuck.
func (l *loop) blocks(m *heldMessage, now time.Time) bool {
	e := m.evidence
	age := now.Sub(e.since)
	manyFail := m.part.failing && (len(l.inFlight.failed) >= failingStreak || !l.messageSuspected(m.part))
	targetAtFault := manyFail || l.blamesTarget(e.failure)
	verdictIsNear := l.awaitsLastAttempt(m) && e.overtaken(m.part.results) && age < 3*l.MaxBackoff
	return age >= blockingAfter && m.defect == nil && !m.stuck && !targetAtFault && !verdictIsNear
}
