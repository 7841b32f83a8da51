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
)

// publishers is a pool of connections to a cluster's nsqds. Each serves one call at a time, because nsqd ends a
// connection over a bad message, and would fail the calls behind it.
type publishers struct {
	endpoint Endpoint
	topic    string
	slots    chan struct{} // bounds the calls under way

	mu       sync.Mutex
	nodes    []node
	listedAt time.Time
	turn     int
	failedAt map[string]time.Time
	idle     map[string][]*gonsq.Producer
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
		failedAt: make(map[string]time.Time), idle: make(map[string][]*gonsq.Producer),
	}
}

// candidates returns the nsqds in the order in which to try them: in turn among those that are well and have the
// topic. While no nsqlookupd answers, the last list serves.
func (p *publishers) candidates(ctx context.Context) ([]node, error) {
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
	rank := func(n node) int {
		switch {
		case time.Since(p.failedAt[n.tcp]) < failedRest:
			return 2
		case n.lacks:
			return 1
		default:
			return 0
		}
	}
	slices.SortStableFunc(nodes, func(a, b node) int { return rank(a) - rank(b) })
	return nodes, nil
}

// do makes a call on one nsqd after another until it succeeds, or fails by its messages' fault.
func (p *publishers) do(ctx context.Context, call func(*gonsq.Producer) error) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	nodes, err := p.candidates(ctx)
	for _, n := range nodes {
		if err = p.doAt(ctx, n.tcp, call); err == nil || isBadMessage(err) {
			return err
		}
		p.mu.Lock()
		p.failedAt[n.tcp] = time.Now()
		p.mu.Unlock()
		if err = fmt.Errorf("nsqd at %s: %w", n.tcp, err); ctx.Err() != nil {
			break
		}
	}
	return err
}

func (p *publishers) doAt(ctx context.Context, address string, call func(*gonsq.Producer) error) error {
	producer, ready, err := p.take(address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { // The client's calls take no context.
		err := ready()
		if err == nil {
			err = call(producer)
		}
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && !p.closed {
		p.idle[address] = append(p.idle[address], producer)
	} else {
		go producer.Stop()
	}
	return err
}

// take also returns what makes the producer ready for use.
func (p *publishers) take(address string) (_ *gonsq.Producer, ready func() error, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle := p.idle[address]; len(idle) > 0 {
		p.idle[address] = idle[:len(idle)-1]
		return idle[len(idle)-1], func() error { return nil }, nil
	}
	config, secured := p.endpoint.config()
	producer, err := gonsq.NewProducer(address, config)
	if err == nil {
		producer.SetLogger(nil, gonsq.LogLevelMax) // It would print the errors that it also returns.
	}
	return producer, func() error { return cmp.Or(producer.Ping(), secured()) }, err
}

func isBadMessage(err error) bool {
	refusal, ok := errors.AsType[gonsq.ErrProtocol](err)
	return ok && (strings.HasPrefix(refusal.Reason, "E_BAD_MESSAGE") || strings.HasPrefix(refusal.Reason, "E_BAD_BODY"))
}

func (p *publishers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		for _, producer := range idle {
			go producer.Stop()
		}
	}
	p.idle, p.closed = nil, true
}
