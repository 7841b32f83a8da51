package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

// publishers is a pool of connections to a cluster's nsqds. Each connection serves one call at a time. nsqd closes a
// connection after a bad message, which would fail any other calls that were queued on it.
type publishers struct {
	endpoint Endpoint
	topic    string
	slots    chan struct{} // bounds the calls under way

	mu         sync.Mutex
	nodes      []nsqhttp.Node
	listedAt   time.Time
	roundRobin int
	health     map[string]*health
	idle       map[string][]*connection
	closed     bool
}

const poolSize = 8

func newPublishers(endpoint Endpoint, topic string) *publishers {
	return &publishers{
		endpoint: endpoint, topic: topic, slots: make(chan struct{}, poolSize),
		health: make(map[string]*health), idle: make(map[string][]*connection),
	}
}

// list makes sure that the pool has a list of nsqds. It waits for a lookup only if there is no list yet. A stale list
// is refreshed in the background, so that an nsqlookupd that hangs delays no message.
func (p *publishers) list(ctx context.Context) error {
	p.mu.Lock()
	known := p.nodes != nil
	stale := time.Since(p.listedAt) > lookupPeriod
	if stale {
		p.listedAt = time.Now()
	}
	p.mu.Unlock()
	if !known {
		return p.lookUp(ctx)
	}
	if stale {
		go func() { _ = p.lookUp(context.WithoutCancel(ctx)) }() // The lookup has a timeout of its own.
	}
	return nil
}

func (p *publishers) lookUp(ctx context.Context) error {
	nodes, _, err := p.endpoint.cluster().Nodes(ctx, p.topic)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nodes = nodes
	return nil
}

// pick returns the best nsqd that a call has not tried, and counts the call as under way there. Equally good nsqds are
// picked round-robin. It returns "" once all have been tried.
func (p *publishers) pick(tried []string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(tried) == 0 {
		p.roundRobin++
	}
	first := p.roundRobin % len(p.nodes)
	rotated := slices.Concat(p.nodes[first:], p.nodes[:first])
	nodes := slices.DeleteFunc(rotated, func(n nsqhttp.Node) bool { return slices.Contains(tried, n.TCP) })
	if len(nodes) == 0 {
		return ""
	}
	for _, n := range nodes {
		p.probeIfDue(n.TCP)
	}
	address := slices.MinFunc(nodes, p.compare).TCP
	p.healthOf(address).calls++
	return address
}

// do makes a call on one nsqd after another until it succeeds. Each nsqd has its own limit on a message's size, so a
// refusal of the messages is final only if every nsqd refuses them.
func (p *publishers) do(ctx context.Context, commands ...*gonsq.Command) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := p.list(ctx)
	if err != nil {
		return err
	}
	var (
		tried            []string
		refused, failure error
	)
	for ctx.Err() == nil {
		address := p.pick(tried)
		if address == "" {
			return cmp.Or(failure, refused)
		}
		tried = append(tried, address)
		err := p.doAt(ctx, address, commands)
		p.mu.Lock()
		p.healthOf(address).calls--
		p.healthOf(address).record(err)
		p.mu.Unlock()
		if err == nil {
			return nil
		}
		err = fmt.Errorf("nsqd at %s: %w", address, err)
		if isBadMessage(err) {
			refused = err
		} else {
			failure = err
		}
	}
	return cmp.Or(failure, ctx.Err())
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

// take returns an idle connection, or dials a new one. The connection is not nil even with an error, and must be passed
// to put.
func (p *publishers) take(address string) (*connection, error) {
	p.mu.Lock()
	idle := slices.DeleteFunc(p.idle[address], func(c *connection) bool { return c.dead.Load() })
	p.idle[address] = idle
	if len(idle) > 0 {
		defer p.mu.Unlock()
		p.idle[address] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	p.mu.Unlock()
	c := new(connection)
	return c, c.dial(p.endpoint, address, 0, c)
}

func (p *publishers) put(address string, c *connection, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reusable && !p.closed {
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
