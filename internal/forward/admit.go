package forward

import (
	"context"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// preparation is what is worked out once for each delivery, outside the loop's goroutine.
type preparation struct {
	// draft is zero unless the sink is a broker.Requester.
	draft broker.Draft
	cost  limits.Cost
	// defect is why the message must be dead-lettered. It comes with the delivery, or is found later.
	defect error
	// hours is nil unless it has local hours. lacksZone is set if those are in the fallback.
	hours     *window.Schedule
	lacksZone bool
	// reply is set once the target has confirmed the message, if its answer is to be kept.
	reply *broker.Message
}

func (l *loop) prepare(deliveries []*broker.Delivery) []preparation {
	prepared := make([]preparation, len(deliveries))
	for i, d := range deliveries {
		p := &prepared[i]
		p.reply = l.replies.unwrittenFor(d)
		if p.reply != nil {
			continue
		}
		if l.hours != nil {
			hours, isOwn := l.hours(&d.Message)
			p.hours, p.lacksZone = hours, !isOwn
		}
		p.defect = d.Defect
		if p.defect == nil && l.can.Requester != nil {
			p.draft, p.defect = l.can.Requester.Draft(d.Stamped())
		}
		if p.defect == nil {
			p.cost, p.defect = l.limits.Price(&d.Message)
		}
	}
	return prepared
}

// admit returns how many of the first messages may be sent now, and the time after which they must not be. It takes from
// the limits and takes a token for each of those, so the caller must begin their sends.
//
// The limits come first, because they can take back what gets no token. A token cannot be given back.
func (l *loop) admit(ctx context.Context, messages []*heldMessage, now time.Time) (admitted int, staleAt time.Time) {
	if l.limits.IsIdle() || len(messages) == 0 {
		return l.takeTokens(ctx, len(messages), now)
	}
	asked := min(len(messages), l.pacing.mostTokens())
	if l.batching.isOn() {
		l.batching.pack(messages[:asked])
	}
	items := l.itemsOf(messages[:asked])
	// A stop does not cancel the call, because what a cancelled call has taken could not be returned.
	grant, err := l.limits.Take(l.calls.ctx, items)
	takenAt := time.Now()
	if err != nil {
		l.reportError("the limits' store is failing", err)
	}
	admitted, _ = l.takeTokens(ctx, grant.Items, now)
	l.limits.Return(l.calls.ctx, items[admitted:grant.Items])
	if admitted == grant.Items && admitted < len(messages) {
		l.tokens.waitUntil(takenAt.Add(grant.RetryAfter))
		l.tokens.short = true
		l.bottleneck.unsaturatedAt = now
	}
	return admitted, takenAt.Add(tokenLife)
}

// itemsOf needs messages that have just been packed, if the lane makes batches.
func (l *loop) itemsOf(messages []*heldMessage) []limits.Item {
	items := make([]limits.Item, len(messages))
	for i, m := range messages {
		items[i] = limits.Item{Cost: m.cost, First: !l.batching.isOn() || m.request.messages[0] == m}
	}
	return items
}

// takeTokens is like admit, for the rate alone.
func (l *loop) takeTokens(ctx context.Context, n int, now time.Time) (granted int, staleAt time.Time) {
	granted, err := l.tokens.take(ctx, l.pacing.allowed, n)
	if err != nil {
		l.reportError("the rate limiter is failing", err)
	}
	grantedAt := time.Now()
	granted = l.pacing.Begin(granted, grantedAt)
	l.tokens.short = granted < n
	if l.tokens.short {
		l.bottleneck.unsaturatedAt = now
	}
	return granted, grantedAt.Add(tokenLife)
}
