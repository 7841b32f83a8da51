package rocketmq

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	"golang.org/x/sync/errgroup"
)

type consumerKey struct {
	endpoint             Endpoint
	topic, group, filter string
	await                time.Duration
}

// consumer is a started client, shared by the sources that read one topic as one group.
type consumer struct {
	*link
	key    consumerKey
	client rmq.SimpleConsumer
	log    *slog.Logger

	background sync.WaitGroup // open polls, and orphans that are not yet adopted or given back
	stopping   chan struct{}

	mu         sync.Mutex    // also guards the consumer's sources
	changed    chan struct{} // closed and replaced when a waiting source should look again
	orphans    []*orphans
	strayPolls int                      // polls that are still open although their source has closed
	surveys    map[string]*brokerSurvey // by broker
	lost       int64                    // deleted messages that surveys have found, and no source has reported yet
}

// orphans are leases whose source has closed. Another source of the same consumer may adopt them. They are kept
// together because they may have to be sent in order.
type orphans struct {
	leases  []*lease
	adopted chan struct{}
}

// adoptionWait is how long orphans wait for the next lane to adopt them. Adoption costs nothing, whereas giving a
// message back to the broker costs a delivery attempt and some seconds.
const adoptionWait = 2 * time.Second

func (k consumerKey) start(ctx context.Context, log *slog.Logger) (*consumer, error) {
	l, err := newLink(k.endpoint, k.topic)
	if err != nil {
		return nil, err
	}
	client, err := rmq.NewSimpleConsumer(l.config(k.group),
		rmq.WithClientFuncForSimpleConsumer(l.newClient),
		rmq.WithSimpleAwaitDuration(k.await),
		rmq.WithSimpleReceiveRateLimit(1<<16), // Effectively no limit: each source limits its own polls.
		rmq.WithSimpleSubscriptionExpressions(map[string]*rmq.FilterExpression{k.topic: rmq.NewFilterExpression(k.filter)}),
	)
	if err != nil {
		return nil, err
	}
	c := &consumer{
		link: l, key: k, client: client, log: log,
		stopping: make(chan struct{}), changed: make(chan struct{}), surveys: make(map[string]*brokerSurvey),
	}
	return c, l.start(ctx, client)
}

func (c *consumer) stop() {
	close(c.stopping)
	c.background.Wait()
	c.link.stop()
}

// orderly reports whether the group is orderly: the broker then delivers each queue's messages in order.
func (c *consumer) orderly() bool { return isOrderly(c.settings.Load()) }

// notify wakes every goroutine that waits on c.changed. It must be called with c.mu held.
func (c *consumer) notify() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// abandon offers leases to the consumer's other sources for adoptionWait, and then gives those that were not adopted
// back to the broker. It must be called with c.mu held.
func (c *consumer) abandon(leases []*lease) {
	if len(leases) > 0 {
		c.offer(leases, adoptionWait, func() {})
	}
}

// offer is like abandon, but the caller chooses the wait. It calls done once the leases are adopted or given back.
func (c *consumer) offer(leases []*lease, wait time.Duration, done func()) {
	o := &orphans{leases: leases, adopted: make(chan struct{})}
	c.orphans = append(c.orphans, o)
	c.notify()
	c.background.Go(func() {
		defer done()
		select {
		case <-o.adopted:
		case <-c.stopping:
		case <-time.After(wait):
		}
		c.mu.Lock()
		// Wait for the stray polls to end. Each of them would receive the messages again and use a delivery attempt,
		// and an ordered message cannot be republished to reset its attempts.
		for c.orderly() && c.strayPolls > 0 && slices.Contains(c.orphans, o) {
			changed := c.changed
			c.mu.Unlock()
			<-changed
			c.mu.Lock()
		}
		unclaimed := slices.Contains(c.orphans, o)
		c.orphans = slices.DeleteFunc(c.orphans, func(other *orphans) bool { return other == o })
		c.mu.Unlock()
		if unclaimed {
			c.giveBack(leases)
		}
	})
}

// adopt takes all orphans. It must be called with c.mu held.
func (c *consumer) adopt() []*lease {
	var leases []*lease
	for _, o := range c.orphans {
		leases = append(leases, o.leases...)
		close(o.adopted)
	}
	c.orphans = nil
	return leases
}

func (c *consumer) giveBack(leases []*lease) {
	ctx, cancel := context.WithTimeout(c.life, callTimeout)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(16)
	for _, l := range leases {
		calls.Go(func() error { return l.giveBack(ctx, time.Now()) })
	}
	if err := calls.Wait(); err != nil {
		c.log.Warn("cannot give messages back; they return when their invisible time ends", "topic", c.topic, "error", err)
	}
}
