package forward

import (
	"context"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// portion is how many messages of a quota the lane may send, and how many it has.
type portion struct {
	// size is 0 if there is no quota.
	size int64
	// spent counts the messages that were charged against the portion.
	spent int64
	// extend is Lane.ExtendPortion. It is nil once there is no more to get.
	extend func(ctx context.Context, spent int64) int64
	// extendAt is the value of spent at which the lane asks for more.
	extendAt int64
	// extending is set while a call to extend is in progress.
	extending bool
}

// askForMore starts a call when half of the portion is left, so that the answer comes before the lane has to wait.
// Ending the lane and starting another with a new portion would cost a rebalance on Kafka.
func (p *portion) askForMore(ctx context.Context, c *calls) {
	if p.size == 0 || p.extend == nil || p.extending || p.spent < p.extendAt {
		return
	}
	p.extending = true
	// The job runs on another goroutine, so it gets copies.
	extend := p.extend
	spent := p.spent
	c.start(func() func() {
		extended := extend(ctx, spent)
		return func() {
			p.extending = false
			if extended <= p.size {
				p.extend = nil
				return
			}
			p.size = extended
			p.extendAt = spent + (extended-spent+1)/2
		}
	})
}

// charge counts a message against the portion when its first send begins. Retries are not counted again.
func (p *portion) charge(m *heldMessage) {
	if !m.charged {
		m.charged = true
		p.spent++
	}
}

// refund undoes the charge after a send that certainly stored nothing. The charge stays if the target may have
// stored an earlier attempt despite its error.
func (p *portion) refund(m *heldMessage) {
	if !m.mayHaveArrived {
		m.charged = false
		p.spent--
	}
}

// capFetch lowers a fetch size of n, so that the lane receives no message that its portion does not cover. The spare
// messages are not expected to use the portion, so others may.
func (p *portion) capFetch(n int, waiting []*heldMessage, spare int) int {
	if p.size == 0 {
		return n
	}
	left := p.size - p.spent + int64(spare)
	for _, m := range waiting {
		if !m.charged {
			left--
		}
	}
	return int(min(int64(n), left))
}

// filter returns a function that reports whether the portion covers a message, on top of those that the function
// has already accepted. Since it keeps that count, call it last among a message's conditions.
func (p *portion) filter() func(*heldMessage) bool {
	left := p.size - p.spent
	return func(m *heldMessage) bool {
		if p.size == 0 || m.charged {
			return true
		}
		left--
		return left >= 0
	}
}

// isSpent reports whether nothing is left, and no more is on its way.
func (p *portion) isSpent() bool { return p.size > 0 && p.spent >= p.size && !p.extending }

func (p *portion) show(r *report.Reading) {
	if p.size > 0 {
		r.Spent = p.spent
	}
}
