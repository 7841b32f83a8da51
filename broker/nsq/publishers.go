package nsq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"github.com/bufferbridge/bufferbridge/internal/nsqadmin"
)

// publishers is a pool of connections to a cluster's nsqds. Each serves one call at a time, because nsqd ends a
// connection over a bad message, and would fail the calls behind it.
type publishers struct {
	endpoint Endpoint
	topic    string
	slots    chan struct{} // bounds the calls under way

	mu       sync.Mutex
	nodes    []nsqadmin.Node
	listedAt time.Time
	turn     int
	failedAt map[string]time.Time
	idle     map[string][]*connection
	closed   bool
}

const (
	poolSize = 8
	// failedRest is how long an nsqd that has failed is tried last.
	failedRest = 5 * time.Second
)

func newPublishers(endpoint Endpoint, topic string) *publishers {
	return &publishers{
		endpoint: endpoint, topic: topic, slots: make(chan struct{}, poolSize),
		failedAt: make(map[string]time.Time), idle: make(map[string][]*connection),
	}
}

// candidates returns the nsqds in the order in which to try them: in turn among those that are well and have the
// topic. While no nsqlookupd answers, the last list serves.
func (p *publishers) candidates(ctx context.Context) ([]nsqadmin.Node, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.nodes == nil || time.Since(p.listedAt) > lookupPeriod {
		p.listedAt = time.Now()
		p.mu.Unlock()
		nodes, err := p.endpoint.nodes(ctx, p.topic)
		if p.mu.Lock(); err == nil {
			p.nodes = nodes
		} else if p.nodes == nil {
			return nil, err
		}
	}
	p.turn = (p.turn + 1) % len(p.nodes)
	nodes := slices.Concat(p.nodes[p.turn:], p.nodes[:p.turn])
	rank := func(n nsqadmin.Node) int {
		switch {
		case time.Since(p.failedAt[n.TCP]) < failedRest:
			return 2
		case n.Lacks || n.Tombstoned:
			return 1
		default:
			return 0
		}
	}
	slices.SortStableFunc(nodes, func(a, b nsqadmin.Node) int { return rank(a) - rank(b) })
	return nodes, nil
}

// do makes a call on one nsqd after another until it succeeds, or fails by its messages' fault.
func (p *publishers) do(ctx context.Context, commands ...*gonsq.Command) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	nodes, err := p.candidates(ctx)
	for _, n := range nodes {
		if err = p.doAt(ctx, n.TCP, commands); err == nil || isBadMessage(err) {
			return err
		}
		p.mu.Lock()
		p.failedAt[n.TCP] = time.Now()
		p.mu.Unlock()
		if err = fmt.Errorf("nsqd at %s: %w", n.TCP, err); ctx.Err() != nil {
			break
		}
	}
	return err
}

func (p *publishers) doAt(ctx context.Context, address string, commands []*gonsq.Command) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { // Neither a dial nor a write takes a context.
		c, err := p.take(address)
		if err == nil {
			err = c.ask(ctx, commands...)
		}
		p.put(address, c, err == nil)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// take returns a connection even with an error.
func (p *publishers) take(address string) (*connection, error) {
	p.mu.Lock()
	idle := slices.DeleteFunc(p.idle[address], func(c *connection) bool { return c.dead.Load() })
	if p.idle[address] = idle; len(idle) > 0 {
		defer p.mu.Unlock()
		p.idle[address] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	p.mu.Unlock()
	c := new(connection)
	return c, c.dial(p.endpoint, address, 0, c)
}

func (p *publishers) put(address string, c *connection, well bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if well && !p.closed {
		p.idle[address] = append(p.idle[address], c)
	} else {
		c.hangUp()
	}
}

func isBadMessage(err error) bool {
	reason, ok := errors.AsType[refusal](err)
	return ok && (strings.HasPrefix(string(reason), "E_BAD_MESSAGE") || strings.HasPrefix(string(reason), "E_BAD_BODY"))
}

func (p *publishers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		for _, c := range idle {
			c.hangUp()
		}
	}
	clear(p.idle)
	p.closed = true
}
