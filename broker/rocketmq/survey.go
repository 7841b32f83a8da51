package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// A poll steps over deleted messages, and over those of a new queue, without a word. So a source surveys the group's
// offsets on each broker before its first poll, and again while it receives.

const (
	surveyInterval = 10 * time.Second
	// failedSurveyInterval is long, because some clusters can never be surveyed.
	failedSurveyInterval = time.Minute
	// recentSurvey is the age up to which a survey tells what was waiting when the broker deleted it. After a longer
	// time, other workers may have received much of that.
	recentSurvey = 3 * surveyInterval
)

// brokerSurvey is the last survey of one broker. The sources of a consumer share it, so that they count a loss once.
type brokerSurvey struct {
	turn chan struct{} // holds a token during a survey

	// The rest is guarded by consumer.mu.
	at        time.Time
	positions map[remoting.QueueID]remoting.Position
	received  map[remoting.QueueID][]int64 // the offsets received since
}

func (c *consumer) surveyOf(broker string) *brokerSurvey {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.surveys[broker] == nil {
		c.surveys[broker] = &brokerSurvey{turn: make(chan struct{}, 1)}
	}
	return c.surveys[broker]
}

// survey pins the group on a broker, and notes what the broker has deleted. It fails only if pinning does. A
// broker that has answered so far gets more time for the rest, since the next poll wipes out the trace of a loss.
func (s *Source) survey(ctx context.Context, route brokerRoute, pinTimeout time.Duration) error {
	c, o := s.consumer, s.options
	pinning, cancel := context.WithTimeout(ctx, pinTimeout)
	defer cancel()
	b, err := s.adminBroker(pinning, route)
	if err != nil {
		return err
	}
	asked := time.Now()
	last := c.surveyOf(route.name)
	select {
	case last.turn <- struct{}{}:
		defer func() { <-last.turn }()
	case <-pinning.Done():
		return pinning.Err()
	}
	if c.surveyedSince(route.name, asked) {
		return nil // Lanes start together, and another has done it meanwhile.
	}
	err = b.Pin(pinning, o.Group)
	if err != nil {
		return err
	}
	positions, err := b.Positions(ctx, o.Group)
	if err != nil {
		if !errors.Is(err, remoting.ErrDenied) && !errors.Is(err, context.Canceled) { // The backlog reports a missing right.
			c.log.Warn("cannot check whether the broker has deleted messages", "topic", o.Topic, "error", err)
		}
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost += last.update(positions, time.Now())
	return nil
}

// update takes a new survey, and returns how many messages, at most, have been lost since the last.
func (v *brokerSurvey) update(positions map[remoting.QueueID]remoting.Position, now time.Time) (lost int64) {
	for id, p := range positions {
		from := p.Next - p.Lost
		before, known := v.positions[id]
		// Start from the last survey if it has counted a part of this loss, or if a poll may have hidden the loss since.
		if known && before.Pinned && (before.Next > from || now.Sub(v.at) < recentSurvey) {
			from = before.Next
		}
		missing := p.First - from
		for _, offset := range v.received[id] {
			if from <= offset && offset < p.First {
				missing--
			}
		}
		lost += max(missing, 0)
	}
	v.at = now
	v.positions = positions
	v.received = make(map[remoting.QueueID][]int64)
	return lost
}

// noteReceived records that the message at an offset is not lost, whatever the broker deletes.
func (c *consumer) noteReceived(broker string, id remoting.QueueID, offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v := c.surveys[broker]; v != nil && time.Since(v.at) < recentSurvey {
		v.received[id] = append(v.received[id], offset)
	}
}

// takeLoss returns the loss that no source has reported yet, if there is one. It must be called with c.mu held.
func (c *consumer) takeLoss() error {
	if c.lost == 0 {
		return nil
	}
	loss := &broker.LostError{Messages: c.lost, Where: "topic " + c.topic}
	c.lost = 0
	return loss
}

// startSurveys surveys the brokers until the source is closed. It must be called with consumer.mu held.
func (s *Source) startSurveys() {
	if s.stopSurveys != nil || s.options.Pinning == PinNever {
		return
	}
	var ctx context.Context
	ctx, s.stopSurveys = context.WithCancel(s.consumer.life)
	s.consumer.background.Go(func() {
		for wait := surveyInterval; ; {
			select {
			case <-ctx.Done():
				return
			case <-s.consumer.stopping:
				return
			case <-time.After(wait):
			}
			wait = failedSurveyInterval
			if s.surveyAll(ctx) {
				wait = surveyInterval
			}
		}
	})
}

// surveyAll surveys the brokers that no other source has just surveyed. It reports whether any has a recent survey.
func (s *Source) surveyAll(ctx context.Context) bool {
	c := s.consumer
	brokers := c.route.Load().readable
	var all sync.WaitGroup
	for _, b := range brokers {
		if !c.surveyedSince(b.name, time.Now().Add(-surveyInterval/2)) {
			all.Go(func() { _ = s.survey(ctx, b, callTimeout) }) // The backlog's readers report a broker that cannot be asked.
		}
	}
	all.Wait()
	return slices.ContainsFunc(brokers, func(b brokerRoute) bool { return c.surveyedSince(b.name, time.Now().Add(-recentSurvey)) })
}

func (c *consumer) surveyedSince(broker string, t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.surveys[broker]
	return v != nil && v.at.After(t)
}

var errLeftRoute = errors.New("the topic has no readable queue there any more, so the messages on that broker wait: " +
	"start the broker, or restart the worker if it was removed for good")

// Faults implements broker.FaultReporter. It names each broker whose last poll failed, and each that has left the
// topic's route, which a dead broker soon does. If no broker can be read, it returns nothing and Receive fails instead.
func (s *Source) Faults() []broker.Fault {
	c := s.consumer
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.closed || s.failure(c.route.Load().readable) != nil {
		return nil
	}
	var faults []broker.Fault
	for _, name := range slices.Sorted(maps.Keys(s.brokers)) {
		err := s.brokers[name].err
		if !slices.ContainsFunc(c.route.Load().readable, func(b brokerRoute) bool { return b.name == name }) {
			err = errLeftRoute
		}
		if err != nil {
			faults = append(faults, broker.Fault{Part: "broker " + name, Err: err})
		}
	}
	return append(faults, s.earlierDepartures()...)
}

// earlierDepartures names the brokers that had messages for an earlier source of the pool, and had left the route before
// this one could poll them. It must be called with consumer.mu held.
func (s *Source) earlierDepartures() (faults []broker.Fault) {
	known := slices.Collect(maps.Keys(s.brokers))
	for _, b := range s.consumer.route.Load().readable {
		known = append(known, b.name)
	}
	for _, gone := range s.admin().Departed(s.options.Topic, s.options.Group, known, remoting.UsualRetention) {
		if gone.Waiting > 0 {
			err := fmt.Errorf("it has left the topic's route with %d waiting: start it, or restart the worker if it was removed for good", gone.Waiting)
			faults = append(faults, broker.Fault{Part: "broker " + gone.Broker, Err: err})
		}
	}
	return faults
}
