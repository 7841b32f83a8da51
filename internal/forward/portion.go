package forward

import (
	"context"
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// portionState is the loop's state for its portion of a quota.
type portionState struct {
	// spent counts the messages that were charged against the portion.
	spent int64
	// extendAt is the value of spent at which the lane asks for more.
	extendAt int64
	// extending is set while a call to ExtendPortion is in progress.
	extending bool
}

// extendPortion asks for more when half of the portion is left, so that the answer comes before the lane has to wait.
// Ending the lane and starting another with a new portion would cost a rebalance on Kafka.
func (l *loop) extendPortion(ctx context.Context) {
	if l.Portion == 0 || l.ExtendPortion == nil || l.extending || l.spent < l.extendAt {
		return
	}
	l.extending = true
	// The job runs on another goroutine, so it gets copies.
	extend := l.ExtendPortion
	spent := l.spent
	l.call(func() func() {
		extended := extend(ctx, spent)
		return func() {
			l.extending = false
			if extended <= l.Portion {
				l.ExtendPortion = nil
				return
			}
			l.Portion = extended
			l.extendAt = spent + (extended-spent+1)/2
		}
	})
}

// chargePortion counts a message against the portion when its first send begins. Retries are not counted again.
func (l *loop) chargePortion(m *heldMessage) {
	if !m.charged {
		m.charged = true
		l.spent++
	}
}

// refundPortion undoes the charge after a send that certainly stored nothing. The charge stays if the target may have
// stored an earlier attempt despite its error.
func (l *loop) refundPortion(m *heldMessage) {
	if !m.mayHaveArrived {
		m.charged = false
		l.spent--
	}
}

// capToPortion lowers a fetch size of n, so that the lane receives no message that its portion does not cover. Messages
// that a rule or a failing part holds up are not counted, so that others can use the portion meanwhile. Nor are those
// that are expected to have expired.
func (l *loop) capToPortion(n int) int {
	if l.Portion == 0 {
		return n
	}
	left := l.Portion - l.spent + int64(l.heldUp+l.expiredAhead)
	for _, m := range l.inFlight.waiting {
		if !m.charged {
			left--
		}
	}
	return int(min(int64(n), left))
}

// portionFilter returns a function that reports whether the portion covers a message, on top of those that the function
// has already accepted. Since it keeps that count, call it last among a message's conditions.
func (l *loop) portionFilter() func(*heldMessage) bool {
	left := l.Portion - l.spent
	return func(m *heldMessage) bool {
		if l.Portion == 0 || m.charged {
			return true
		}
		left--
		return left >= 0
	}
}

// portionUsed reports whether the lane should end because its portion is spent and it has nothing left to send.
//
// The lane stays to retry the messages that it has charged, except those that keep failing while others arrive. They
// are left to the next lane, whose new portion lets it send other messages beside them.
func (l *loop) portionUsed() bool {
	if l.Portion == 0 || l.spent < l.Portion || l.sends > 0 || l.extending {
		return false
	}
	othersArrive := l.target.successes > 0 && !l.target.failing()
	worthRetrying := func(m *heldMessage) bool {
		seemsBad := l.target.successes > 0 && m.failures >= l.MaxAttempts && (!m.part.failing || l.messageSuspected(m.part))
		partIsDown := othersArrive && m.part.blocked() && m.part.failedProbes > 0
		return m.charged && !seemsBad && !partIsDown
	}
	return !slices.ContainsFunc(l.inFlight.waiting, worthRetrying)
}

func (l *loop) reportSpent() {
	if l.Portion > 0 {
		l.Meter.update(func(r *report.Reading) { r.Spent = l.spent })
	}
}
