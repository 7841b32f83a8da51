package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/apache/rocketmq-clients/golang/v5/pkg/utils"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"

	"github.com/bufferbridge/bufferbridge/broker"
)

// route describes the brokers and proxies that serve a topic.
type route struct {
	readable  []brokerRoute
	addresses []string // of the proxies that serve it
	fifo      bool     // the topic takes FIFO messages only
	types     []v2.MessageType
	writable  bool
	// writeQueues has the broker's name for each queue that the proxy sends to, in the proxy's order.
	writeQueues []string
}

// brokerRoute is one broker. The proxy reads from all of a broker's queues, whichever is named.
type brokerRoute struct {
	name    string
	address string
	queue   *v2.MessageQueue
	queues  int // the number of readable queues
}

func newRoute(answer *v2.QueryRouteResponse) *route {
	r := new(route)
	for _, q := range answer.GetMessageQueues() {
		b := brokerRoute{name: q.GetBroker().GetName(), address: addressOf(q.GetBroker().GetEndpoints())}
		if !slices.Contains(r.addresses, b.address) {
			r.addresses = append(r.addresses, b.address)
		}
		r.fifo = slices.Equal(q.GetAcceptMessageTypes(), []v2.MessageType{v2.MessageType_FIFO})
		r.types = slices.Clone(q.GetAcceptMessageTypes())
		writable := q.GetPermission() == v2.Permission_WRITE || q.GetPermission() == v2.Permission_READ_WRITE
		r.writable = r.writable || writable
		if writable && q.GetBroker().GetId() == masterID {
			r.writeQueues = append(r.writeQueues, b.name)
		}
		readable := q.GetPermission() == v2.Permission_READ || q.GetPermission() == v2.Permission_READ_WRITE
		if readable {
			r.addReadable(b, q)
		}
	}
	slices.Sort(r.writeQueues)
	return r
}

func (r *route) addReadable(b brokerRoute, q *v2.MessageQueue) {
	i := slices.IndexFunc(r.readable, func(known brokerRoute) bool { return known.name == b.name })
	if i < 0 {
		b.queue = proto.CloneOf(q) // The client sorts the original's addresses in place.
		i = len(r.readable)
		r.readable = append(r.readable, b)
	}
	if q.GetBroker().GetId() == masterID {
		r.readable[i].queues++
	}
}

// masterID is the broker id of a master. The route also lists the queues of replicas, which have other ids.
const masterID = 0

// refreshGap is the least time between two runs of refreshRoute.
const refreshGap = 2 * time.Second

// refreshRoute asks for the route in the background, ahead of the client's own query every 30 seconds.
func (l *link) refreshRoute() {
	if !l.refreshing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		_ = l.check(l.life) // After an error the old route stays.
		time.AfterFunc(refreshGap, func() { l.refreshing.Store(false) })
	}()
}

// check fetches and stores the topic's route, and makes sure that the proxies in it can be reached.
func (l *link) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	r, err := l.queryRoute(ctx, l.endpoint.Address)
	if err != nil {
		return fmt.Errorf("topic %q at %s: %w", l.topic, l.endpoint.Address, err)
	}
	for _, address := range r.addresses {
		if address == l.endpoint.Address {
			continue
		}
		if _, err := l.queryRoute(ctx, address); err != nil {
			return fmt.Errorf("%s sends its clients on to %s (behind a mapped port, set the proxy's useEndpointPortFromRequest): %w",
				l.endpoint.Address, address, err)
		}
	}
	l.route.Store(r)
	return nil
}

func (l *link) queryRoute(ctx context.Context, address string) (*route, error) {
	accessPoint, err := utils.ParseTarget(l.endpoint.Address)
	if err != nil {
		return nil, err
	}
	p, err := l.peerAt(address)
	if err != nil {
		return nil, err
	}
	answer, err := p.stub.QueryRoute(l.sign(ctx), &v2.QueryRouteRequest{Topic: l.resource(l.topic), Endpoints: accessPoint})
	if err := outcome(answer, err); err != nil {
		return nil, err
	}
	return newRoute(answer), nil
}

// The parts for the messages that a topic refuses because of its message.type.
const (
	groupedPart   = "messages with a message group"
	ungroupedPart = "messages without a message group"
)

// Route implements broker.Router. The proxy chooses the broker and does not report which, so Route repeats the proxy's
// calculation. Route can be wrong for a short time after the topic's brokers change. The message then still goes to the
// right broker, and the lane merely attributes a failure to the wrong part.
func (s *Sink) Route(message *broker.Message) string {
	if s.producer == nil {
		return ""
	}
	return s.producer.route.Load().partOf(storedGroup(s.groupOf(message)))
}

func (r *route) partOf(group string) string {
	switch {
	case group != "" && r.takesOnly(v2.MessageType_NORMAL):
		return groupedPart
	case group == "" && r.takesOnly(v2.MessageType_FIFO):
		return ungroupedPart
	case group == "" || len(r.writeQueues) == 0:
		return "" // The proxy picks the queues round-robin.
	case r.writeQueues[0] == r.writeQueues[len(r.writeQueues)-1]:
		return "" // There is one broker.
	default:
		return "broker " + r.writeQueues[queueIndex(group, len(r.writeQueues))]
	}
}

func (r *route) takesOnly(messageType v2.MessageType) bool {
	return slices.Equal(r.types, []v2.MessageType{messageType})
}

// queueIndex is the queue that the proxy's SendMessageQueueSelector picks for a message group: Guava's
// consistentHash of Java's String.hashCode. Guava's variant of jump consistent hash rounds and overflows in its
// own way, so a library for the published algorithm would sometimes pick another queue.
func queueIndex(group string, queues int) int {
	var hash int32
	for _, unit := range utf16.Encode([]rune(group)) {
		hash = 31*hash + int32(unit)
	}
	state := uint64(hash) // Java extends the sign too.
	index := 0
	for {
		state = state*2862933555777941757 + 1
		fraction := float64(int32(state>>33)+1) / (1 << 31)
		next := float64(index+1) / fraction
		if next < 0 || next >= float64(queues) {
			return index
		}
		index = int(next)
	}
}
