package connect

import (
	"context"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/limiter"
)

// handover keeps a strict limit where one bucket follows another that it knows nothing of. That happens between adjacent
// windows, at a reload that changes the lanes or the limiter, when a lane moves to another worker, and when Redis fails
// or comes back. It grants nothing until the earlier bucket's last token is long enough ago.
//
// Only its lane's loop calls it.
type handover struct {
	limiter.Limiter
	length time.Duration
	last   *lastToken
	// alone is set if no other worker can have run the scheduler's lanes.
	alone bool

	// endsAt is zero before the first Take.
	endsAt time.Time
	// failure is the error of the last call to the limiter.
	failure error
}

// lastToken is a scheduler's latest token on this worker.
type lastToken struct {
	mu sync.Mutex
	at time.Time
	// handover is the length that the token's own limiter has.
	handover time.Duration
}

// followedAt returns when a limiter whose handover has that length may follow the token.
func (t *lastToken) followedAt(length time.Duration) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.at.Add(max(length, t.handover))
}

func (t *lastToken) record(handover time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.at = time.Now()
	t.handover = handover
}

// afterHandover adds a handover of that length to a lane's limiter. The length is 0 for a limit that is not strict.
func (c *Connector) afterHandover(l limiter.Limiter, scheduler string, length time.Duration) limiter.Limiter {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastTokens[scheduler] == nil {
		c.lastTokens[scheduler] = &lastToken{at: c.startedAt} // The process before this one may have sent until then.
	}
	return &handover{Limiter: l, length: length, last: c.lastTokens[scheduler], alone: c.Embedded}
}

func (h *handover) Take(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
	switch {
	case !h.endsAt.IsZero():
	case h.alone:
		h.endsAt = h.last.followedAt(h.length)
	default:
		h.endsAt = time.Now().Add(h.length)
	}
	if wait := time.Until(h.endsAt); wait > 0 {
		return limiter.Grant{RetryAfter: wait}, h.failure
	}
	grant, err := h.Limiter.Take(ctx, limit, want)
	switched := (err == nil) != (h.failure == nil)
	h.failure = err
	if switched && h.length > 0 {
		h.endsAt = time.Now().Add(h.length)
		return limiter.Grant{RetryAfter: h.length}, err
	}
	if grant.Tokens > 0 {
		h.last.record(h.length)
	}
	return grant, err
}
