package remoting

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	routeInterval = 10 * time.Second
	// routeGap is the least time between two queries, however many calls fail.
	routeGap = time.Second
)

// Route keeps a topic's brokers up to date, until it is closed. While no name server answers, it has the last that it knew.
type Route struct {
	brokers atomic.Pointer[[]Broker]
	doubted chan struct{}
	stop    context.CancelFunc
}

// Watch fails unless the topic has a route now.
func (c Cluster) Watch(ctx context.Context, topic string) (*Route, error) {
	brokers, err := c.Brokers(ctx, topic)
	if err != nil {
		return nil, err
	}
	r := &Route{doubted: make(chan struct{}, 1)}
	r.brokers.Store(&brokers)
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for r.awaitTurn(ctx) {
			if brokers, err := c.Brokers(ctx, topic); err == nil {
				r.brokers.Store(&brokers)
			}
		}
	}()
	return r, nil
}

// awaitTurn reports false once the route is closed.
func (r *Route) awaitTurn(ctx context.Context) bool {
	gap := time.After(routeGap)
	select {
	case <-ctx.Done():
	case <-r.doubted:
	case <-time.After(routeInterval):
	}
	select {
	case <-ctx.Done():
	case <-gap:
	}
	return ctx.Err() == nil
}

// Brokers are sorted by name. The caller must not change the list.
func (r *Route) Brokers() []Broker { return *r.brokers.Load() }

// Doubt has the route asked for again soon. Call it when a broker has failed.
func (r *Route) Doubt() {
	select {
	case r.doubted <- struct{}{}:
	default:
	}
}

// Close may be called on a nil route, and more than once.
func (r *Route) Close() {
	if r != nil {
		r.stop()
	}
}
