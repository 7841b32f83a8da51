// Package builtin lists the drivers that every build has.
package builtin

import (
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka/kafkadriver"
	"github.com/bufferbridge/bufferbridge/broker/nsq/nsqdriver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/rocketmqdriver"
	"github.com/bufferbridge/bufferbridge/broker/webhook/webhookdriver"
)

// Drivers returns a new slice, to which the caller may append.
func Drivers() []driver.Driver {
	return []driver.Driver{
		rocketmqdriver.New(),
		kafkadriver.New(),
		nsqdriver.New(),
		webhookdriver.New(),
	}
}
