package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// producer is an idempotent client that is replaced when a call gives up.
//
// A client waits for ever for the answer to what it has written. It can be told not to, but then gives that
// record's sequence number to the next, which the broker confirms as a repeat and does not store. A new client has
// a new producer id.
type producer struct {
	connect func() (*kgo.Client, error)

	mu     sync.Mutex
	client *kgo.Client // nil until the next call
}

// produce returns a result for each record.
func (p *producer) produce(ctx context.Context, records []*kgo.Record) []error {
	failures := make(map[*kgo.Record]error)
	client, err := p.current(ctx)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { p.retire(client) })
		for _, result := range client.ProduceSync(ctx, records...) {
			if result.Err != nil {
				failures[result.Record] = result.Err
			}
		}
		if !stop() {
			p.retire(client) // before the caller can try again
		}
	}
	errs := make([]error, len(records))
	for i, r := range records {
		if errs[i] = cmp.Or(err, failures[r]); errors.Is(errs[i], kgo.ErrClientClosed) {
			errs[i] = errNoAnswer
		}
	}
	return errs
}

var errNoAnswer = errors.New("a send was not answered in time")

func (p *producer) current(ctx context.Context) (_ *kgo.Client, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err = ctx.Err(); err == nil && p.client == nil {
		p.client, err = p.connect()
	}
	return p.client, err
}

// retire fails all of a client's calls.
func (p *producer) retire(client *kgo.Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client == client {
		p.client = nil
		client.Close()
	}
}

func (p *producer) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client != nil {
		p.client.Close()
	}
}
