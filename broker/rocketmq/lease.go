package rocketmq

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bufferbridge/bufferbridge/broker"
)

// lease is a received message, which the broker hides from others for as long as it is renewed.
type lease struct {
	broker.Delivery

	consumer  *consumer
	address   string
	invisible time.Duration
	serial    uint64 // its place among its source's deliveries
	expires   atomic.Pointer[time.Time]

	// mu is held across calls to the proxy, because each renewal makes the handle before it worthless.
	mu      sync.Mutex
	handle  string
	renewal *time.Timer
	ended   bool
}

const longestInvisible = 12 * time.Hour

func (c *consumer) newLease(delivery broker.Delivery, address, handle string, invisible time.Duration) *lease {
	l := &lease{Delivery: delivery, consumer: c, address: address, invisible: invisible, handle: handle}
	l.expires.Store(new(time.Now().Add(invisible)))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewal = time.AfterFunc(invisible/2, l.renew)
	return l
}

func (l *lease) expired() bool { return time.Now().After(*l.expires.Load()) }

func (l *lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	ctx, cancel := context.WithTimeout(l.consumer.life, l.invisible/2)
	defer cancel()
	switch err := l.hide(ctx, l.invisible); {
	case err == nil:
		l.renewal.Reset(l.invisible / 2)
	case errors.Is(err, broker.ErrExpired), l.expired():
		l.consumer.log.Warn("cannot renew a message's invisible time, so the broker will deliver it again", "topic", l.consumer.topic)
	case l.consumer.life.Err() == nil:
		l.renewal.Reset(time.Second)
	}
}

// finish stops the renewals. From then on the handle does not change.
func (l *lease) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.renewal.Stop()
}

// hide uses the stub because the client's call takes no context, and loses the handle when refused.
func (l *lease) hide(ctx context.Context, d time.Duration) error {
	c := l.consumer
	p, err := c.peerAt(l.address)
	if err != nil {
		return err
	}
	answer, err := p.stub.ChangeInvisibleDuration(c.sign(ctx), &v2.ChangeInvisibleDurationRequest{
		Group: &v2.Resource{Name: c.key.group}, Topic: &v2.Resource{Name: c.topic},
		MessageId: l.ID, ReceiptHandle: l.handle, InvisibleDuration: durationpb.New(d),
	})
	if err := outcome(answer, err); err != nil {
		return err
	}
	l.handle = answer.GetReceiptHandle()
	l.expires.Store(new(time.Now().Add(d)))
	return nil
}

// giveBack ends the lease and has the message delivered again. That costs a delivery attempt, and the
// broker gives a message up after its last; so one that has used half is published to the buffer
// afresh instead. A message with a group cannot be, as it would lose its place.
func (l *lease) giveBack(ctx context.Context, until time.Time) error {
	if l.expired() {
		l.finish()
		return nil // The broker has it already.
	}
	c := l.consumer
	allowed := int(c.settings.Load().GetBackoffPolicy().GetMaxAttempts())
	if l.Attempt > allowed/2 && l.OrderKey == "" && l.Defect == nil {
		err := l.republish(ctx)
		if err == nil {
			return c.ack(ctx, []*lease{l})[0]
		}
		c.log.Warn("cannot publish a message to the buffer again; it is using up its delivery attempts",
			"topic", c.topic, "error", err)
	}
	l.finish()
	return l.hide(ctx, min(max(time.Until(until), 0), longestInvisible))
}

// republish uses the stub because the client cannot keep a message's id and time of birth.
func (l *lease) republish(ctx context.Context) error {
	c := l.consumer
	p, err := c.peerAt(l.address)
	if err != nil {
		return err
	}
	outgoing, err := toRocketMQ(&l.Message, c.topic)
	if err != nil {
		return err
	}
	return outcome(p.stub.SendMessage(c.sign(ctx), &v2.SendMessageRequest{Messages: []*v2.Message{{
		Topic: &v2.Resource{Name: c.topic}, Body: outgoing.Body, UserProperties: outgoing.GetProperties(),
		SystemProperties: &v2.SystemProperties{
			MessageId: l.ID, Tag: outgoing.Tag, Keys: outgoing.GetKeys(), BornTimestamp: timestamppb.New(l.Timestamp),
			MessageType: v2.MessageType_NORMAL, BodyEncoding: v2.Encoding_IDENTITY,
		},
	}}}))
}
