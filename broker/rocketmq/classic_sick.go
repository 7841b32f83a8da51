package rocketmq

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

const (
	// A broker that has failed is avoided for firstAvoidance, and twice as long after each further failure.
	firstAvoidance   = 2 * time.Second
	longestAvoidance = time.Minute
	// orderPatience is how long a queue's messages wait for their broker. One busy moment must not cost them their order.
	orderPatience = 500 * time.Millisecond
	checkTimeout  = 5 * time.Second
)

// sickList has the brokers whose last send failed.
type sickList struct {
	log *slog.Logger

	mu      sync.Mutex
	brokers map[string]*avoidance
}

type avoidance struct {
	// It has failed every send from firstFailure to lastFailure.
	firstFailure, lastFailure time.Time
	until                     time.Time
	length                    time.Duration
	// answers is set once it has answered a check since its last failure. A send to a broker that hangs would hold up
	// all the messages of its call.
	answers, isBeingChecked bool
}

func (a *avoidance) prolong(now time.Time) {
	a.length = min(2*a.length, longestAvoidance)
	a.until = now.Add(a.length)
}

// avoided returns the brokers that messages with no order should avoid. Those in givenUp have failed for orderPatience, so
// messages that keep a queue's order avoid them too. It also begins the checks that are due.
func (s *sickList) avoided(brokers []remoting.Broker, now time.Time) (avoided, givenUp []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range brokers {
		a := s.brokers[b.Name]
		if a == nil || a.answers && !now.Before(a.until) {
			continue
		}
		if !now.Before(a.until) && !a.isBeingChecked {
			a.isBeingChecked = true
			go s.check(b, a)
		}
		avoided = append(avoided, b.Name)
		if a.lastFailure.Sub(a.firstFailure) >= orderPatience {
			givenUp = append(givenUp, b.Name)
		}
	}
	if !slices.ContainsFunc(brokers, func(b remoting.Broker) bool { return isWritable(b) && !slices.Contains(avoided, b.Name) }) {
		return nil, nil // There is nowhere else to go.
	}
	return avoided, givenUp
}

func (s *sickList) check(b remoting.Broker, a *avoidance) {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	err := b.CheckSend(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	a.isBeingChecked = false
	a.answers = err == nil
	if !a.answers {
		a.prolong(time.Now())
	}
}

// beginSend reports whether the broker is sick. If so, it is avoided again while this send shows whether it has recovered.
func (s *sickList) beginSend(broker string, now time.Time) (isSick bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, isSick := s.brokers[broker]
	if isSick && !now.Before(a.until) {
		a.prolong(now)
	}
	return isSick
}

// endSend takes the error of a send that began at a time, unless that was the messages' fault.
func (s *sickList) endSend(broker string, err error, began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, wasSick := s.brokers[broker]
	if err == nil {
		if wasSick {
			delete(s.brokers, broker)
			s.log.Info("a broker takes messages again", "broker", broker)
		}
		return
	}
	if !wasSick {
		a = &avoidance{firstFailure: began, length: firstAvoidance}
		s.brokers[broker] = a
		s.log.Warn("a broker fails, so messages without a group go to the others, if there are any", "broker", broker, "error", err)
	}
	a.lastFailure = time.Now()
	a.until = a.lastFailure.Add(a.length)
	a.answers = false
}
