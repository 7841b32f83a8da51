package ingress

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// rotationCheck is how long a secret that has been replaced can still be in use.
const rotationCheck = time.Second

// door is one scheduler's part of the ingress. It makes a new connection whenever a secret is rotated.
type door struct {
	in     *Ingress
	config *config.Scheduler

	mu        sync.Mutex
	current   *connection
	checkedAt time.Time
	closed    bool
}

// serves reports whether the door suits a config. The door may be nil.
func (d *door) serves(s *config.Scheduler) bool {
	return d != nil && d.config.MaxAge() == s.MaxAge() &&
		reflect.DeepEqual(d.config.Ingress, s.Ingress) && reflect.DeepEqual(d.config.Source, s.Source)
}

// use lends the connection, which stays open until serve returns.
func (d *door) use(serve func(*connection) error) error {
	c, err := d.acquire()
	if err != nil {
		return err
	}
	defer c.users.Done()
	return serve(c)
}

func (d *door) acquire() (_ *connection, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, refuse(codeUnavailable, "the scheduler's config has just changed: try again")
	}
	if d.current != nil && time.Since(d.checkedAt) > rotationCheck {
		d.checkedAt = time.Now()
		if d.current.secrets.Rotated() {
			d.retire()
		}
	}
	if d.current == nil {
		d.current, err = connect(d.config, d.in.Clients, d.in.Secrets.Track())
		if err != nil {
			d.in.Log.Error("the ingress cannot take messages", "scheduler", d.config.Name, "error", err)
			return nil, refuse(codeUnavailable, "this scheduler's secrets or its buffer's settings cannot be used: the ingress's log says why")
		}
	}
	d.current.users.Add(1)
	return d.current, nil
}

func (d *door) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.retire()
}

// retire closes the connection once its requests have ended.
func (d *door) retire() {
	old := d.current
	d.current = nil
	if old == nil || old.can.SinkCloser == nil {
		return
	}
	d.in.closing.Go(func() {
		old.users.Wait()
		_ = old.can.SinkCloser.Close() // Every message that it took has been confirmed.
	})
}

// connection is a scheduler's settings with their secrets, and the sink that writes to its buffer.
type connection struct {
	settings    *config.Ingress
	buffer      config.Facts
	maxAge      time.Duration
	credentials credentials
	dedupField  lookup.Set
	secrets     *secret.Tracker

	sink broker.Sink
	can  broker.Abilities
	// inbox is nil if the buffer can only be sent to.
	inbox driver.Inbox
	// opening has room for the one request that opens the sink.
	opening chan struct{}
	opened  atomic.Bool
	users   sync.WaitGroup
}

// connect reads the secrets. It does not reach the buffer, since the request has not been authenticated yet.
func connect(s *config.Scheduler, clients *driver.Clients, secrets *secret.Tracker) (_ *connection, err error) {
	c := &connection{settings: s.Ingress, maxAge: s.MaxAge(), buffer: clients.Catalog.Buffer(s), secrets: secrets, opening: make(chan struct{}, 1)}
	c.credentials, err = readCredentials(s.Ingress, secrets)
	if err == nil && s.Ingress.DedupField != "" {
		c.dedupField, err = lookup.NewSet(s.Ingress.DedupField)
	}
	if err == nil {
		c.sink, err = clients.NewPublisher(s, secrets)
	}
	if err != nil {
		return nil, err
	}
	c.can = broker.AbilitiesOf(nil, c.sink)
	c.inbox, _ = c.sink.(driver.Inbox)
	return c, nil
}

func (c *connection) open(ctx context.Context) error {
	if c.can.SinkOpener == nil || c.opened.Load() {
		return nil
	}
	select {
	case c.opening <- struct{}{}:
		defer func() { <-c.opening }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.opened.Load() {
		return nil
	}
	err := c.can.SinkOpener.Open(ctx)
	c.opened.Store(err == nil)
	return err
}

// store returns once the buffer has confirmed every message.
func (c *connection) store(ctx context.Context, offers []driver.Offer) ([]driver.Acceptance, error) {
	if err := c.open(ctx); err != nil {
		return nil, err
	}
	if c.inbox != nil {
		return c.inbox.Accept(ctx, offers)
	}
	var (
		accepted []driver.Acceptance
		failure  error
	)
	for i, receipt := range c.send(ctx, offers) {
		switch {
		case receipt.Err == nil:
			accepted = append(accepted, driver.Acceptance{ID: receipt.ID})
		case failure == nil || errors.Is(failure, broker.ErrRefused) && !errors.Is(receipt.Err, broker.ErrRefused):
			failure = fmt.Errorf("message %d: %w", i+1, receipt.Err) // A fault of ours counts first, since a retry can mend it.
		}
	}
	if failure != nil && len(offers) > 1 {
		failure = fmt.Errorf("%w; a broker cannot take a batch as a whole, and has stored %d of the %d", failure, len(accepted), len(offers))
	}
	return accepted, failure
}

// send keeps the messages' order. A sink that takes no batches gets none after the first that fails.
func (c *connection) send(ctx context.Context, offers []driver.Offer) (receipts []broker.Receipt) {
	messages := make([]*broker.Message, len(offers))
	for i := range offers {
		messages[i] = &offers[i].Message
	}
	if c.can.BatchSink != nil {
		return c.can.BatchSink.SendBatch(ctx, messages)
	}
	for _, m := range messages {
		id, err := c.sink.Send(ctx, m)
		receipts = append(receipts, broker.Receipt{ID: id, Err: err})
		if err != nil {
			break
		}
	}
	return receipts
}
