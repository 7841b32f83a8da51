// Package builtin lists the drivers that every build has. It is not a stable API.
package builtin

import (
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka"
	"github.com/bufferbridge/bufferbridge/broker/nsq"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/broker/store"
	"github.com/bufferbridge/bufferbridge/broker/webhook"
)

// Drivers returns a new slice, to which the caller may append.
func Drivers() []driver.Driver {
	return []driver.Driver{
		store.Driver(),
		rocketmq.Driver(),
		kafka.Driver(),
		nsq.Driver(),
		webhook.Driver(),
	}
}
