package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// checkClassicTopic is checkTopic for the classic protocol, to which a topic's message.type means nothing.
func (c *client) checkClassicTopic(ctx context.Context, r *driver.Checkup, use topicUse, endpoint Endpoint) *Topic {
	name := use.role + " topic"
	var brokers []remoting.Broker
	err := c.unreachableServers.Call(ctx, endpoint.Address, func(ctx context.Context) (err error) {
		brokers, err = endpoint.cluster(&c.admin, "").Brokers(ctx, use.topic)
		return err
	})
	isBuffer := use.role == "buffer"
	switch {
	case errors.Is(err, remoting.ErrNoTopic):
		r.Fail(name, fmt.Sprintf("%s does not exist at %s", use.topic, endpoint.Address),
			fmt.Sprintf("mend its name, or run `mqadmin updateTopic -n NAME_SERVER -c CLUSTER -t %s`", use.topic))
	case err != nil:
		r.Fail(name, err.Error(), fmt.Sprintf("start the name server, or mend %[1]saddress (its port is usually 9876) and %[1]stls", use.keyPrefix))
	case isBuffer && len(readableQueues(brokers)) == 0:
		r.Fail(name, use.topic+" has no queue that may be read", permit(use.topic))
	case !isBuffer && len(writableQueues(brokers)) == 0:
		r.Fail(name, use.topic+" has no queue that may be written", permit(use.topic))
	case isBuffer:
		r.OK(name, "%s at %s", use.topic, endpoint.Address)
		checkLanes(r, readableQueues(brokers))
		return &Topic{Normal: true}
	case c.checkSending(ctx, r, use, brokers):
		r.OK(name, "%s at %s", use.topic, endpoint.Address)
		return &Topic{Normal: true}
	}
	return nil
}

func checkLanes(r *driver.Checkup, queues []remoting.Queue) {
	lanes := max(r.Config.Lanes, 1)
	busy := make(map[int]bool)
	for _, q := range queues {
		busy[spread(q.String(), lanes)] = true
	}
	if len(busy) < lanes {
		r.Warn("lanes", fmt.Sprintf("%d of %d lanes get none of the buffer's %d queues, and stay idle", lanes-len(busy), lanes, len(queues)),
			"lower lanes to the number of queues on one broker, or give the buffer more queues")
	}
}

// checkSending reports whether each broker can be reached, and lets the access key send. A name server checks no key.
func (c *client) checkSending(ctx context.Context, r *driver.Checkup, use topicUse, brokers []remoting.Broker) bool {
	for _, b := range slices.DeleteFunc(brokers, func(b remoting.Broker) bool { return !isWritable(b) }) {
		err := c.unreachableServers.Call(ctx, b.Address(), b.CheckSend)
		switch {
		case errors.Is(err, remoting.ErrDenied):
			r.Fail(use.role+" credentials", err.Error(),
				fmt.Sprintf("give a %[1]saccess_key and a %[1]ssecret_key_ref that may send to %s", use.keyPrefix, use.topic))
			return false
		case err != nil:
			r.Fail(use.role+" topic", err.Error(), reachBrokers)
			return false
		}
	}
	return true
}
