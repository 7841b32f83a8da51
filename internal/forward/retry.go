package forward

import (
	"cmp"
	"fmt"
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

// retries decides when a message that has failed is tried again, and when it is given up.
type retries struct {
	maxAttempts int
	// skip has the source ids of the messages that an operator has given up on.
	skip   []string
	queue  *queue
	target *target
	timing *timing
}

// reasonToGiveUp returns why a message that has just failed must be dead-lettered, or nil if it is to be tried again.
func (r *retries) reasonToGiveUp(m *heldMessage) error {
	switch {
	case slices.Contains(r.skip, m.SourceID()):
		return fmt.Errorf("skipped by an operator: %w", m.evidence.err)
	case r.attemptsUsed(m):
		return fmt.Errorf("failed %d times while other messages were sent: %w", m.evidence.failures, m.evidence.err)
	default:
		return nil
	}
}

// attemptsUsed reports whether the evidence is enough to dead-letter a message.
func (r *retries) attemptsUsed(m *heldMessage) bool {
	e := m.evidence
	if e.counted < r.maxAttempts || !e.mayBeOwnFault() {
		return false
	}
	return !r.target.limits.RunsCode || e.chance(m.part.results) < mostChance
}

// awaitsLastAttempt reports whether one more failure may dead-letter the message.
func (r *retries) awaitsLastAttempt(m *heldMessage) bool {
	return r.target.limits.RunsCode && m.evidence.counted+1 >= r.maxAttempts && m.evidence.mayBeOwnFault()
}

// waitIsOver reports whether neither a back-off nor a rule delays the message. If one does, the loop is set to wake
// when that delay ends.
func (r *retries) waitIsOver(m *heldMessage, now time.Time) bool {
	return r.retryDue(m, now) && r.timing.dueOrWake(m.retryAt, now) && r.timing.dueOrWake(m.heldUntil, now)
}

// retryDue reports whether a message has waited long enough after its failure. If not, the loop is set to wake by then.
func (r *retries) retryDue(m *heldMessage, now time.Time) bool {
	if m.evidence == nil || m.defect != nil {
		return true
	}
	return r.timing.dueOrWake(m.evidence.failedAt.Add(r.retryWait(m)), now)
}

// retryWait returns the time from a message's latest failure to its next attempt. It shortens as other messages arrive.
func (r *retries) retryWait(m *heldMessage) time.Duration {
	e := m.evidence
	overtaken := e.overtaken(m.part.results)
	backoff := r.timing.backoff(e.isolatedFailures + 1)
	// A partition that waited would fall behind the others, and be left in the end with no witnesses.
	holdsPartition := m.Sequence != "" || m.passable
	hurried := m.hurried || holdsPartition || r.queue.heldByFailures >= crowded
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
	case r.awaitsLastAttempt(m) && !hurried:
		// The attempts so far may have taken only a moment. This gives a passing fault of the message time to end.
		return r.timing.maxBackoff
	case r.target.limits.RunsCode && witnessed && (e.counted < quickAttempts || hurried):
		return 0
	default:
		return backoff
	}
}

// hurryIfStalled ends the waits for last attempts that keep the lane from its rate.
func (r *retries) hurryIfStalled(now time.Time) {
	if len(r.queue.failed) == 0 || !r.target.limits.RunsCode || !r.timing.dueOrWake(r.target.succeededAt.Add(standstill), now) {
		return
	}
	for m := range r.queue.failed {
		m.hurried = m.hurried || m.behind > 0
	}
}

// deservesToken reports whether a message may go ahead of messages that have not failed.
func (r *retries) deservesToken(m *heldMessage, probeGap time.Duration, now time.Time) bool {
	e := m.evidence
	switch {
	case e == nil || m.defect != nil || e.refusedAgain || r.target.isBlamedFor(e.failure):
		return true
	case r.awaitsLastAttempt(m) && !e.refused() && e.witnesses(m.part.results) < fewestWitnesses:
		return false
	case e.overtaken(m.part.results) && !m.stuck && (e.mayBeOwnFault() || e.isolatedFailures < quickAttempts):
		return true
	default:
		// Retries that can settle nothing share the part of the rate that probes get.
		return now.Sub(e.failedAt) >= time.Duration(len(r.queue.failed))*probeGap
	}
}

// blockers names the messages that have been failing for longest, unless the target is plainly at fault.
func (r *retries) blockers(now time.Time) []report.Blocker {
	var blockers []report.Blocker
	for m := range r.queue.failed {
		if r.blocks(m, now) {
			e := m.evidence
			blockers = append(blockers, report.Blocker{
				ID: m.SourceID(), Since: e.since, Failures: e.failures, Behind: m.behind, Error: report.Shorten(e.err.Error(), 600),
			})
		}
	}
	slices.SortFunc(blockers, func(a, b report.Blocker) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	return blockers[:min(len(blockers), maxBlockers)]
}

// blocks reports whether a message that has failed needs an operator. Skipping would not help one that is stuck.
func (r *retries) blocks(m *heldMessage, now time.Time) bool {
	e := m.evidence
	age := now.Sub(e.since)
	manyFail := m.part.failing && (len(r.queue.failed) >= failingStreak || !r.target.messageSuspected(m.part))
	targetAtFault := manyFail || r.target.isBlamedFor(e.failure)
	endIsNear := r.awaitsLastAttempt(m) && e.overtaken(m.part.results) && age < 3*r.timing.maxBackoff
	return age >= blockingAfter && m.defect == nil && !m.stuck && !targetAtFault && !endIsNear
}

// worthStayingFor reports whether a lane whose portion is spent should stay to retry a message. It stays for those that
// it has charged, except those that keep failing while others arrive. They are left to the next lane, whose new portion
// lets it send other messages beside them.
func (r *retries) worthStayingFor(m *heldMessage) bool {
	if !m.charged || r.target.successes == 0 {
		return m.charged
	}
	seemsBad := m.failures >= r.maxAttempts && (!m.part.failing || r.target.messageSuspected(m.part))
	partIsDown := m.part.blocked() && m.part.failedProbes > 0 && !r.target.failing()
	return !seemsBad && !partIsDown
}
