package forward

import (
	"cmp"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// A broker.Requester may take several messages in one request. That differs from the batches of a broker.BatchSink: the
// request uses one slot, is worth waiting for, and can fail as a whole. It has at most one message of each order, since
// the target may fail one and take the next.

// batching packs messages into requests.
type batching struct {
	broker.Batch
	timing *timing
	// isStalled is set while a limit is reached. The lane fetches nothing then, so a batch begins to fill only at resumedAt.
	isStalled bool
	resumedAt time.Time
}

func (b *batching) setStalled(stalled bool, now time.Time) {
	if b.isStalled && !stalled {
		b.resumedAt = now
	}
	b.isStalled = stalled
}

func (b *batching) isOn() bool { return b.MaxMessages > 1 }

// size is the most messages in one request.
func (b *batching) size() int { return max(b.MaxMessages, 1) }

// fewestLookedAt is how many requests' worth of messages the lane looks at when it has few slots. The messages of one
// destination may lie far apart.
const fewestLookedAt = 8

// lookAt returns how many candidates are needed to fill that many slots.
func (b *batching) lookAt(slots int) int {
	if !b.isOn() {
		return slots
	}
	return max(slots, fewestLookedAt) * b.MaxMessages
}

// request is the messages of one request, in the order in which they were received.
type request struct {
	messages []*heldMessage
	bytes    int
	// isFull is set if the next message of its kind did not fit.
	isFull bool
}

// pack returns the requests in the order of their first messages. A prefix of the messages is packed in the same way.
func (b *batching) pack(messages []*heldMessage) []*request {
	type kind struct {
		destination string
		cohort      *cohort
	}
	var requests []*request
	open := make(map[kind]*request)
	for _, m := range messages {
		key := kind{m.draft.Destination, m.cohort}
		r := open[key]
		if r != nil && r.bytes+len(m.draft.Body) > b.MaxBytes {
			r.isFull = true
		}
		if r == nil || r.isFull {
			r = new(request)
			open[key] = r
			requests = append(requests, r)
		}
		r.messages = append(r.messages, m)
		r.bytes += len(m.draft.Body)
		r.isFull = len(r.messages) == b.MaxMessages
		m.request = r
	}
	return requests
}

// choose keeps the messages of the first few requests that need wait for no more messages. None need if isSated is
// set, since the lane then fetches no more.
func (b *batching) choose(ready []*heldMessage, slots int, isSated bool, now time.Time) []*heldMessage {
	due := make(map[*request]bool)
	for _, r := range b.pack(ready) {
		if len(due) < slots && b.isDue(r, isSated, now) {
			due[r] = true
		}
	}
	var chosen []*heldMessage
	staying := newSequenceSet()
	for _, m := range ready {
		if due[m.request] && !staying.contains(m) {
			chosen = append(chosen, m)
		} else {
			staying.add(m)
		}
	}
	return chosen
}

// isDue has the loop wake when the request has waited long enough to fill.
func (b *batching) isDue(r *request, isSated bool, now time.Time) bool {
	first := r.messages[0]
	if first.cohort != nil {
		return first.cohort.awaited == nil || !first.cohort.awaited.isUnderWay
	}
	return r.isFull || isSated || first.part.failing || b.timing.dueOrWake(window.Later(first.receivedAt, b.resumedAt).Add(b.MaxWait), now)
}

// cohort is messages that are sent together again, with no others, after a request that had them failed as a whole.
// Such a failure is no evidence against any one message. So the request is halved until the bad message is alone.
type cohort struct {
	// other is the other half, or nil if the messages were not halved.
	other *cohort
	// awaited is the other half of the cohort that this one comes from, or nil. Its answer tells a bad message from an
	// outage, and a success takes longer than a refusal. So this cohort waits while that one is under way.
	awaited    *cohort
	isUnderWay bool
	// failed is set once the cohort's own request has failed. tries counts how often these messages have failed together.
	failed bool
	tries  int
	// refused is the number of the request that it comes from, if that was refused. refusedBefore is the same for the
	// request before that. Either may be 0.
	refused, refusedBefore uint64
}

// setUnderWay does nothing to a nil cohort.
func (c *cohort) setUnderWay(underWay bool) {
	if c != nil {
		c.isUnderWay = underWay
	}
}

// triesBeforeHalving is for a request that gets no answer. One of its messages may be why, though that is rare.
const triesBeforeHalving = 4

// regroup puts the messages of a request that has failed as a whole into cohorts, and sets when they are sent again. It
// reports whether the failure speaks against the target. That of one half does not.
func (b *batching) regroup(messages []*heldMessage, f failure, call sendCall) (suspectsTarget bool) {
	old := cmp.Or(messages[0].cohort, new(cohort))
	old.failed = true
	next := cohort{awaited: old.other, refusedBefore: old.refused}
	wait := b.timing.backoff(old.tries + 1)
	switch {
	case f.kind == unconfirmed: // They may have arrived, and each halving would repeat them.
		wait = firstUnconfirmedWait
		for _, m := range messages {
			m.cohort = new(cohort)
		}
	case f.kind == refused:
		wait = 0
		next.refused = call.number
		halve(messages, next)
	case f.kind == unexplained && messages[0].cohort != nil, f.kind == unavailable && old.tries+1 >= triesBeforeHalving:
		halve(messages, next)
	default: // The fault may pass, and the same request has the same idempotency key.
		next.tries = old.tries + 1
		join(messages, &next)
	}
	for _, m := range messages {
		m.retryAt = call.ended.Add(max(wait, f.retryAfter))
	}
	return old.other == nil || old.other.failed
}

func halve(messages []*heldMessage, like cohort) {
	first, second := new(like), new(like)
	first.other, second.other = second, first
	join(messages[:len(messages)/2], first)
	join(messages[len(messages)/2:], second)
}

func join(messages []*heldMessage, c *cohort) {
	for _, m := range messages {
		m.cohort = c
	}
}

// largeAnswer is the size from which a cut answer is taken to be too large for its batch.
const largeAnswer = 1 << 20

// shrinkFor makes the lane's next batches smaller, if the answer to one was too large to read.
func (b *batching) shrinkFor(messages int, response *broker.Response) {
	if response != nil && response.Partial && len(response.Body) >= largeAnswer {
		b.MaxMessages = min(b.MaxMessages, max(messages/2, 2))
	}
}

// requestFailed keeps the messages of a request that has failed as a whole, for another try.
func (l *loop) requestFailed(messages []*heldMessage, f failure, call sendCall) {
	part := messages[0].part
	suspectsTarget := l.batching.regroup(messages, f, call)
	if suspectsTarget {
		l.target.requestFailed(part, f, call.ended)
	}
	if f.kind == throttled {
		l.pacing.Throttled(call.began, call.ended, f.retryAfter, l.pacing.allowed.Limit.Rate)
	}
	if f.kind != refused || part.failing {
		l.reportError("cannot send a batch to the target", f.err)
		l.meter.Add(report.Counts{SendFailures: int64(len(messages))})
	}
	for _, m := range messages {
		m.mayHaveArrived = m.mayHaveArrived || !f.rulesOutArrival()
		if f.kind == refused {
			l.portion.refund(m)
		}
		l.putBack(m)
	}
}

// noteFailureInBatch is called before the failure of one message is weighed.
func (l *loop) noteFailureInBatch(m *heldMessage, f failure, alone bool, now time.Time) {
	c := m.cohort
	switch {
	case !alone:
		m.cohort = nil // The target has told it from the others, so it is no danger to them.
		return
	case c == nil || m.evidence != nil || f.kind != refused:
	case c.refusedBefore != 0 && m.part.latestSuccess > c.refusedBefore:
		// A recent request with it was refused, and the target has taken a later one. That is its first refusal.
		l.target.evidenceOf(m).add(f, c.refusedBefore, false, m.part.results, now)
	}
	m.cohort = new(cohort)
}
