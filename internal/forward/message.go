package forward

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// heldMessage is one message in flight: the lane has received it, and has not settled it yet.
type heldMessage struct {
	*broker.Delivery
	preparation
	receivedAt time.Time

	// serial numbers the messages in the order in which they were received.
	serial uint64
	// holdsOrder is set while it is active, and keeps the rest of its order waiting.
	holdsOrder bool
	// part is the part of the target that the message goes to.
	part *part
	// givenUp is set if the defect is that its sends have failed. Unlike other defects, that one can pass.
	givenUp bool
	// stuck is set if the last attempt to dead-letter the message failed.
	stuck bool
	// mayHaveArrived is set once a send has failed in a way that does not rule out that the target took the message.
	mayHaveArrived bool

	// request is the one that it was last packed into. cohort is nil if it may share a request with any other message.
	request *request
	cohort  *cohort
	// response is the start of the latest answer that failed it. It is nil unless answers are kept.
	response *broker.Response

	// deadline is when it becomes too old to send, or zero.
	deadline time.Time

	// failures counts its failed sends, and failed attempts to dead-letter it or give it back.
	failures int
	// retryAt is when its back-off ends, after a failed batch, or a failed attempt to dead-letter it or give it back.
	retryAt time.Time
	// evidence is nil until a send has failed.
	evidence *evidence
	// behind counts the messages that wait behind it since it failed. See countHeldUp.
	behind int
	// passable is set if the other orders of its partition may go past it, even though that leaves a gap. See letPass.
	passable bool
	// hurried is set if its last attempt must not wait, because too much would wait with it.
	hurried bool

	// heldUntil is the time until which a rule holds the message up.
	heldUntil time.Time
	// turn is the time that was reserved for it among the messages of its key. It is zero if there is none.
	turn time.Time
	// refundRules takes back its latest charge under the rules. It is nil if there are no rules.
	refundRules func()

	// charged is set once the message counts against the portion.
	charged bool
}

// Order is empty where messages take turns. The buffer then gives only one message of an order at a time, and two keys may
// have orders of the same name.
func (m *heldMessage) Order() string {
	if m.Turn.Key != 0 {
		return ""
	}
	return m.Delivery.Order()
}

// ordered reports whether the message belongs to an order or to a partition.
func (m *heldMessage) ordered() bool { return m.Order() != "" || m.Partition != "" }

// gaplessPartition returns the partition whose sends must begin in order, or "" if there is none.
func (m *heldMessage) gaplessPartition() string {
	if m.GapsKept || m.passable {
		return ""
	}
	return m.Partition
}

// holdsUpOthers reports whether the rest of the message's order or partition must wait while it is deferred.
func (m *heldMessage) holdsUpOthers() bool { return m.ordered() && !m.Movable }

// pinned reports whether the message must wait in the lane. Giving it back would lose its place in its order, and its
// source cannot move it aside.
func (m *heldMessage) pinned() bool { return m.holdsUpOthers() && !m.KeepsPlace }

// span returns when the message may next be sent.
func (m *heldMessage) span(now time.Time) window.Span {
	return window.Terms{Expires: m.deadline, Hours: m.hours}.Next(now)
}

// isEarly reports whether the message is outside its local hours.
func (m *heldMessage) isEarly(now time.Time) bool {
	return m.hours != nil && m.span(now).NotBefore.After(now)
}

// expiresBy reports whether a message is too old to be given a token at that time. It must last as long as the token.
// Otherwise, at the head of a backlog that is about as old as the limit, most tokens would go to messages that expire
// before their send.
func (m *heldMessage) expiresBy(t time.Time) bool {
	return !m.deadline.IsZero() && m.deadline.Before(t.Add(tokenLife))
}

// keepAnswer keeps what the target said about a failed send, in case the message becomes a dead letter.
func (m *heldMessage) keepAnswer(f failure) {
	if !f.rulesOutArrival() {
		m.mayHaveArrived = true
	}
	answer, ok := errors.AsType[*broker.AnswerError](f.err)
	if ok {
		body := answer.Body[:min(len(answer.Body), broker.MaxAnswerBytes)]
		m.Answer = &broker.Answer{Body: slices.Clone(body), Refused: f.kind == refused && !m.mayHaveArrived}
	}
}

// keepResponse keeps the start of an answer that has failed the message, for its reply. It may be nil.
func (m *heldMessage) keepResponse(response *broker.Response) {
	m.response = response
	if response != nil && len(response.Body) > maxFailureBytes {
		m.response = &broker.Response{Status: response.Status, Header: response.Header, Body: slices.Clone(response.Body[:maxFailureBytes]), Partial: true}
	}
}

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

// failure is the error of a send, with what it means.
type failure struct {
	err  error
	kind failureKind
	// retryAfter is the wait that the target has asked for, or 0.
	retryAfter time.Duration
}

// failureKind is the meaning of a sink's error. See broker.Sink.
type failureKind int

const (
	// unexplained could be the fault of the message or of the target, as an HTTP 500 could.
	unexplained failureKind = iota
	refused
	unconfirmed
	unavailable
	throttled
)

func failureOf(err error, longestRetryAfter time.Duration) failure {
	throttle, isThrottle := errors.AsType[*broker.ThrottledError](err)
	switch {
	case errors.Is(err, broker.ErrRefused):
		return failure{err: err, kind: refused}
	case isThrottle:
		return failure{err: err, kind: throttled, retryAfter: min(throttle.RetryAfter, longestRetryAfter)}
	case errors.Is(err, broker.ErrUnconfirmed):
		return failure{err: err, kind: unconfirmed}
	case errors.Is(err, broker.ErrUnavailable):
		return failure{err: err, kind: unavailable}
	default:
		return failure{err: err, kind: unexplained}
	}
}

// mayBeOwnFault reports whether a message can be dead-lettered for failures of this kind.
func (f failure) mayBeOwnFault() bool { return f.kind != unavailable && f.kind != throttled }

// rulesOutArrival reports whether the target has said that it did not take the message.
func (f failure) rulesOutArrival() bool { return f.kind == refused || f.kind == throttled }
