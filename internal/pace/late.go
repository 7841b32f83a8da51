package pace

import (
	"context"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/lastsecond"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// LateSends keeps a strict limit as the target counts it, when a send has to wait for the CPU, a connection or a login.
// Such a send arrives among those of later tokens, and would be one too many in their second. So it takes one of
// those tokens too. The zero value is ready, and safe for concurrent use.
type LateSends struct {
	mu sync.Mutex
	// usual is a moving average of the time from a token to its request. A delay that all requests have bunches none.
	usual time.Duration
	// owing has the times at which the messages of late requests left, oldest first, until each has had its second token.
	owing []time.Time
}

// Watch returns the context for a request with that many messages, whose tokens were granted at that time. Only a lane with a strict limit calls it.
func (l *LateSends) Watch(ctx context.Context, messages int, grantedAt time.Time) context.Context {
	// This is settled now, because requests that wait together would otherwise make each other's delay seem usual.
	tolerated := l.tolerated()
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { l.left(messages, grantedAt, tolerated) }})
}

// Begin is Watch for a send to a broker, which leaves at once on a connection that is open.
func (l *LateSends) Begin(messages int, grantedAt time.Time) {
	l.left(messages, grantedAt, l.tolerated())
}

func (l *LateSends) tolerated() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(lastsecond.Margin, 2*l.usual)
}

func (l *LateSends) left(messages int, grantedAt time.Time, tolerated time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	delay := now.Sub(grantedAt)
	if delay > tolerated {
		l.owing = append(l.owing, slices.Repeat([]time.Time{now}, messages)...)
	}
	l.usual += (delay - l.usual) / 64
}

// Take takes up to want tokens from a limiter, after those that late requests owe. Calls must not be concurrent.
func (l *LateSends) Take(ctx context.Context, from limiter.Limiter, limit limiter.Limit, want int) (limiter.Grant, error) {
	owed := l.owed()
	grant, err := from.Take(ctx, limit, want+owed)
	paid := min(owed, max(grant.Tokens, 0))
	grant.Tokens -= paid

	l.mu.Lock()
	defer l.mu.Unlock()
	l.owing = l.owing[paid:]
	return grant, err
}

// owed forgets the requests that no later one can share a second with, and counts the rest.
func (l *LateSends) owed() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owing = slices.DeleteFunc(l.owing, func(leftAt time.Time) bool { return time.Since(leftAt) >= lastsecond.Length })
	return len(l.owing)
}
