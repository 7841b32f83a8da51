package rocketmq

import (
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

func isWritable(b remoting.Broker) bool { return b.IsMaster && b.WriteQueues > 0 }

// writableQueues lists the queues in the proxy's order, which is by broker and then by number.
func writableQueues(brokers []remoting.Broker) (queues []remoting.Queue) {
	for _, b := range brokers {
		for id := 0; isWritable(b) && id < b.WriteQueues; id++ {
			queues = append(queues, b.Queue(id))
		}
	}
	return queues
}

func readableQueues(brokers []remoting.Broker) (queues []remoting.Queue) {
	for _, b := range brokers {
		for id := 0; b.IsReadable && id < b.Queues; id++ {
			queues = append(queues, b.Queue(id))
		}
	}
	return queues
}

// spread gives a queue's name, such as "ORDERS/broker-a/3", one of n places. The queues of one broker get consecutive
// places, so they are spread evenly. While n stays the same, a queue keeps its place.
func spread(name string, n int) int {
	last := strings.LastIndexByte(name, '/') + 1
	id, _ := strconv.ParseUint(name[last:], 10, 16) // A name with no number counts as queue 0.
	return (int(crc32.ChecksumIEEE([]byte(name[:last]))>>16) + int(id)) % n
}

// runLength is how many messages go to one queue in a row if they may go to any. That is enough for an efficient batch.
const runLength = 128

// placement chooses the queues for the messages of one call.
type placement struct {
	queues []remoting.Queue
	// healthy has the indexes of the queues whose brokers are not avoided. There is at least one.
	healthy []int
	// givenUp names the brokers that have failed for too long. Messages that keep a queue's order then go elsewhere too.
	givenUp []string
	// unordered counts the messages that may go to any queue. It starts at another queue for each call.
	unordered int
}

func newPlacement(queues []remoting.Queue, avoided, givenUp []string, turn int) placement {
	p := placement{queues: queues, givenUp: givenUp, unordered: turn * runLength}
	for i, q := range queues {
		if !slices.Contains(avoided, q.Broker().Name) {
			p.healthy = append(p.healthy, i)
		}
	}
	return p
}

// indexFor returns a message's place among the queues.
func (p *placement) indexFor(m *outgoing) int {
	switch {
	case m.group != "":
		return queueIndex(m.group, len(p.queues))
	case m.sourceQueue == "":
		p.unordered++
		return p.healthy[(p.unordered-1)/runLength%len(p.healthy)]
	}
	usual := spread(m.sourceQueue, len(p.queues))
	if !slices.Contains(p.givenUp, p.queues[usual].Broker().Name) {
		return usual
	}
	return p.healthy[usual%len(p.healthy)]
}
