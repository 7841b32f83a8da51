package control

import (
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/limits"
)

// Previewed is what would become of a message.
type Previewed struct {
	driver.Preview
	Takes []Taken `json:"takes,omitempty"`
}

// Taken is what a message takes from one limit, if it goes alone.
type Taken struct {
	Limit  string `json:"limit"`
	Amount int64  `json:"amount"`
}

// Preview works out a message's request and its costs. It connects to nothing.
func Preview(clients *driver.Clients, s *config.Scheduler, message *broker.Message) (p Previewed, err error) {
	_, client, err := clients.For(s)
	if err != nil {
		return p, err
	}
	previewer, ok := client.(driver.Previewer)
	if !ok {
		return p, fmt.Errorf("a target of type %s gets each message as it is, so there is no request to show", s.Target.Type)
	}
	set, err := limits.New(s, nil)
	if err != nil {
		return p, err
	}
	var errRequest error
	p.Preview, errRequest = previewer.Preview(s.Target, message.Stamped())
	cost, errCost := set.Price(message)
	if err := errors.Join(errRequest, errCost); err != nil {
		return p, fmt.Errorf("the message would be a dead letter: %w", err)
	}
	for i, amount := range set.Amounts(limits.Item{Cost: cost, First: true}) {
		p.Takes = append(p.Takes, Taken{Limit: s.Limits[i].String(), Amount: amount})
	}
	return p, nil
}
