package rocketmq

import (
	"hash/crc32"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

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
// places, so they are spread evenly. No queue changes its place when another broker comes or goes.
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
	// healthy has the indexes of the queues whose brokers are not avoided, or of all if none is left.
	healthy []int
	// unordered counts the messages that may go to any queue. It starts at another queue for each call.
	unordered int
}

func newPlacement(queues []remoting.Queue, avoided []string, turn int) placement {
	p := placement{queues: queues, unordered: turn * runLength}
	isHealthy := func(q remoting.Queue) bool { return !slices.Contains(avoided, q.Broker().Name) }
	anyHealthy := slices.ContainsFunc(queues, isHealthy)
	for i, q := range queues {
		if !anyHealthy || isHealthy(q) {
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
	if _, isHealthy := slices.BinarySearch(p.healthy, usual); isHealthy {
		return usual
	}
	return p.healthy[usual%len(p.healthy)]
}

// A broker that has failed is avoided for firstAvoidance, and twice as long after each further failure.
const (
	firstAvoidance   = 2 * time.Second
	longestAvoidance = time.Minute
)

// sickList has the brokers whose last send failed.
type sickList struct {
	log *slog.Logger

	mu      sync.Mutex
	brokers map[string]avoidance
}

type avoidance struct {
	until  time.Time
	length time.Duration
}

// avoided returns the brokers that should get no message which can go elsewhere.
func (s *sickList) avoided(now time.Time) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, a := range s.brokers {
		if now.Before(a.until) {
			names = append(names, name)
		}
	}
	return names
}

// beginSend reports whether the broker is sick. If so, it is avoided again while this send shows whether it has recovered.
func (s *sickList) beginSend(broker string, now time.Time) (isSick bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, isSick := s.brokers[broker]
	if isSick && !now.Before(a.until) {
		length := min(2*a.length, longestAvoidance)
		s.brokers[broker] = avoidance{until: now.Add(length), length: length}
	}
	return isSick
}

// endSend takes the error of a send, unless that was the messages' fault.
func (s *sickList) endSend(broker string, err error, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, wasSick := s.brokers[broker]
	switch {
	case err != nil:
		a.length = max(a.length, firstAvoidance)
		a.until = now.Add(a.length)
		s.brokers[broker] = a
		if !wasSick {
			s.log.Warn("a broker fails, so messages without a group go to the others, if there are any", "broker", broker, "error", err)
		}
	case wasSick:
		delete(s.brokers, broker)
		s.log.Info("a broker takes messages again", "broker", broker)
	}
}
