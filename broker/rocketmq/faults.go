package rocketmq

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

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
