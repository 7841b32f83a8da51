package nsq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

// settle removes deliveries from s.held, so that Close does not requeue them. It returns their leases.
func (s *Source) settle(deliveries ...*broker.Delivery) []*lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	leases := make([]*lease, len(deliveries))
	for i, d := range deliveries {
		leases[i] = s.held[d]
		leases[i].from.held--
		delete(s.held, d)
	}
	return leases
}

// Ack implements broker.Source. nsqd does not confirm an ack.
func (s *Source) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	errs := make([]error, len(deliveries))
	for i, l := range s.settle(deliveries...) {
		if l.expired() {
			errs[i] = broker.ErrExpired
		}
		l.message.Finish()
	}
	return errs
}

// Expired implements broker.Lender.
func (s *Source) Expired(delivery *broker.Delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.held[delivery]
	return held.expired() || time.Since(held.since)+s.options.SendTime > longestLease
}

// SentAt returns when nsqd received a message that the lane holds. With an envelope, the message's own Timestamp is
// earlier than that.
func (s *Source) SentAt(delivery *broker.Delivery) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Unix(0, s.held[delivery].message.Timestamp)
}

// Defer implements broker.Source. nsqd cuts the wait to its --max-req-timeout, by default an hour.
func (s *Source) Defer(_ context.Context, delivery *broker.Delivery, until time.Time) error {
	s.settle(delivery)[0].message.RequeueWithoutBackoff(max(time.Until(until)+time.Millisecond, 0))
	return nil
}

// Reject implements broker.Source. If the dead letter is too large with an envelope, the message is published as it was
// received, without the reason.
func (s *Source) Reject(ctx context.Context, delivery *broker.Delivery, reason string) (string, error) {
	sink := s.sinks[s.options.DeadLetterTopic]
	if sink == nil {
		return "", errors.New("there is no dead-letter topic")
	}
	err := s.owner().Publish(delivery, reason, func(notes []broker.Header) error {
		_, err := sink.Send(ctx, letters.Dated(&delivery.Message, notes))
		return err
	})
	if errors.Is(err, broker.ErrRefused) {
		s.mu.Lock()
		body := s.held[delivery].message.Body
		s.mu.Unlock()
		var receipt broker.Receipt
		sink.publish(ctx, [][]byte{body}, []*broker.Receipt{&receipt})
		err = receipt.Err
	}
	if err != nil {
		return "", err
	}
	s.Ack(ctx, []*broker.Delivery{delivery})
	return s.options.DeadLetterTopic, nil
}

func (s *Source) owner() letters.Owner {
	return letters.Owner{Buffer: s.options.Topic, Group: s.options.Channel}
}

// Reply implements broker.Replier, for the options' ReplyTopic.
func (s *Source) Reply(ctx context.Context, topic string, reply *broker.Message) error {
	return s.sinks.Send(ctx, topic, reply)
}

// Divert implements broker.Diverter, for the options' DivertTopics.
func (s *Source) Divert(ctx context.Context, delivery *broker.Delivery, topic, explanation string) error {
	return letters.Divert(ctx, s.sinks, delivery, topic, explanation)
}

// PrepareRedrive implements broker.Redriver. On every nsqd, it creates the channel on which Redrive reads the dead
// letters. This must be done early: a channel gets only the messages published after it was created, unless it is the
// topic's first channel.
func (s *Source) PrepareRedrive(ctx context.Context) error {
	o := s.options
	if o.DeadLetterTopic == "" {
		return nil
	}
	nodes, _, err := o.Endpoint.cluster().Nodes(ctx, o.DeadLetterTopic)
	if err != nil {
		return err
	}
	dead := s.deadLetters()
	defer dead.Close()
	var subscribing errgroup.Group
	for _, n := range nodes {
		subscribing.Go(func() error {
			sub, err := dead.subscribe(ctx, n.TCP)
			if err != nil {
				return fmt.Errorf("%s: %w", n, err)
			}
			return sub.close()
		})
	}
	return subscribing.Wait()
}

// redriveMessageTimeout is how long nsqd waits before it redelivers the dead letters that a crashed redrive had in
// flight. It must be short enough that the next redrive gets them before it concludes that the topic is empty.
const redriveMessageTimeout = letters.RedriveQuiet / 2

func (s *Source) deadLetters() *Source {
	o := s.options
	return NewSource(SourceOptions{
		Endpoint: o.Endpoint, Topic: o.DeadLetterTopic, Channel: o.Channel, Envelope: true,
		MessageTimeout: redriveMessageTimeout, Log: o.Log,
	})
}

// Redrive implements broker.Redriver. It reads the dead letters on a channel with the same name as the buffer's
// channel.
func (s *Source) Redrive(ctx context.Context, n int64, report func(broker.Redriven)) (err error) {
	buffer := s.newRedriveSink(ctx)
	defer buffer.Close()
	dead := s.deadLetters()
	defer func() { err = errors.Join(err, dead.Close()) }()

	redrive := letters.NewRedrive(buffer, s.owner(), n, buffer.noting(report))
	redrive.Restore = s.restored
	err = dead.Open(ctx)
	switch {
	case errors.Is(err, errNoTopic): // Nothing has ever been dead-lettered.
		report(broker.Redriven{})
		return nil
	case err != nil:
		return err
	default:
		return redrive.Run(ctx, dead)
	}
}
