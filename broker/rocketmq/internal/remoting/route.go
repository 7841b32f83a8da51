package remoting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Broker is one of the brokers that host a topic. Its methods apply to that topic.
type Broker struct {
	Name string
	// Queues is the number of readable queues, if the topic IsReadable on this broker.
	Queues     int
	IsReadable bool
	// WriteQueues is the number of queues to which producers send.
	WriteQueues int
	// IsMaster is false while the master is down, and a replica answers for it.
	IsMaster bool

	cluster Cluster
	server  server
	topic   string
}

// Address is where the broker is asked: its own address, or the proxy's.
func (b Broker) Address() string { return b.server.address }

// Brokers returns a topic's brokers, sorted by name. The name servers soon drop a broker that is down.
func (c Cluster) Brokers(ctx context.Context, topic string) ([]Broker, error) {
	if c.NameServers == "" {
		port, err := c.proxyPort(ctx)
		if err != nil {
			return nil, noAccess(err)
		}
		return c.brokersAt(ctx, port, topic)
	}
	var servers []server
	for address := range strings.SplitSeq(c.NameServers, ";") {
		servers = append(servers, server{address: address, tls: c.TLS})
	}
	return firstAnswer(ctx, servers, func(ctx context.Context, s server) ([]Broker, error) { return c.brokersAt(ctx, s, topic) })
}

// GroupQueueBrokers is Brokers for a group's own dead-letter queue, which a broker creates with the first dead letter.
// A proxy remembers for some time that a topic is missing, so that answer is checked on the buffer's brokers.
func (c Cluster) GroupQueueBrokers(ctx context.Context, queueTopic, buffer string) ([]Broker, error) {
	brokers, err := c.Brokers(ctx, queueTopic)
	if c.NameServers != "" || !errors.Is(err, ErrNoTopic) {
		return brokers, err
	}
	brokers, err = c.Brokers(ctx, buffer)
	for i := range brokers {
		brokers[i].topic = queueTopic
		brokers[i].Queues = 1
	}
	return brokers, err
}

// firstAnswer asks all the servers concurrently, so that one that is down causes no delay. If all fail, it returns a
// refusal, which says more than a failure to connect, or else the error of the first server.
func firstAnswer[A any](ctx context.Context, servers []server, ask func(context.Context, server) (A, error)) (none A, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make([]A, len(servers))
	errs := make([]error, len(servers))
	done := make(chan int, len(servers))
	for i, s := range servers {
		go func() {
			answers[i], errs[i] = ask(ctx, s)
			done <- i
		}()
	}
	telling := 0
	for range servers {
		i := <-done
		if errs[i] == nil {
			return answers[i], nil
		}
		if _, answered := errors.AsType[*refusal](errs[i]); answered {
			telling = i
		}
	}
	return none, errs[telling]
}

func (c Cluster) brokersAt(ctx context.Context, s server, topic string) ([]Broker, error) {
	var brokers []Broker
	answer, err := c.call(ctx, s, request{code: getRoute, fields: fields{"topic": topic}})
	if err == nil {
		brokers, err = c.decodeRoute(answer, s, topic)
	}
	switch {
	case err == nil:
		return brokers, nil
	case s.isProxy:
		return nil, fmt.Errorf("topic %q at %s: %w", topic, s.address, err)
	default:
		return nil, fmt.Errorf("topic %q at name server %s: %w", topic, s.address, err)
	}
}

// The bits of a topic's permissions on a broker.
const (
	writePermission = 2
	readPermission  = 4
)

const masterID = 0

// maxQueues keeps a nonsensical route from causing an unbounded number of calls.
const maxQueues = 4096

func (c Cluster) decodeRoute(answer frame, from server, topic string) ([]Broker, error) {
	var route struct {
		BrokerDatas []struct {
			BrokerName  string
			BrokerAddrs map[int64]string
		}
		QueueDatas []struct {
			BrokerName                    string
			ReadQueueNums, WriteQueueNums int
			Perm                          int
		}
		OrderTopicConf string
	}
	if err := answer.decode(&route); err != nil {
		return nil, err
	}
	addresses := make(map[string]map[int64]string)
	for _, b := range route.BrokerDatas {
		addresses[b.BrokerName] = b.BrokerAddrs
	}
	fixed := fixedWriteQueues(route.OrderTopicConf)
	var brokers []Broker
	for _, q := range route.QueueDatas {
		b := Broker{Name: q.BrokerName, Queues: q.ReadQueueNums, IsReadable: q.Perm&readPermission != 0, cluster: c, server: from, topic: topic}
		switch {
		case len(fixed) > 0:
			b.WriteQueues = fixed[b.Name]
		case q.Perm&writePermission != 0:
			b.WriteQueues = q.WriteQueueNums
		}
		if min(b.Queues, b.WriteQueues) < 0 || max(b.Queues, b.WriteQueues) > maxQueues {
			return nil, fmt.Errorf("it has %d queues on %s, and the limit is %d", max(b.Queues, b.WriteQueues), b.Name, maxQueues)
		}
		if len(addresses[b.Name]) == 0 {
			continue
		}
		id := slices.Min(slices.Collect(maps.Keys(addresses[b.Name])))
		b.IsMaster = id == masterID
		// A proxy names its own address for each broker, which is seldom the one that its clients can reach.
		if !from.isProxy {
			b.server.address = addresses[b.Name][id]
		}
		brokers = append(brokers, b)
	}
	if len(brokers) == 0 {
		return nil, errors.New("none of its brokers is up")
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.Name, b.Name) })
	return brokers, nil
}

// fixedWriteQueues reads a list such as "broker-a:4;broker-b:4", by which an operator can fix a topic's write queues.
func fixedWriteQueues(list string) map[string]int {
	queues := make(map[string]int)
	for entry := range strings.SplitSeq(list, ";") {
		name, count, found := strings.Cut(entry, ":")
		if found {
			queues[name], _ = strconv.Atoi(count) // A broker with an unreadable count gets no messages.
		}
	}
	return queues
}

func (b Broker) call(ctx context.Context, code int, f fields) (frame, error) {
	return b.do(ctx, request{code: code, fields: f})
}

// do returns the answer with a refusal too.
func (b Broker) do(ctx context.Context, r request) (_ frame, err error) {
	if carriesMessages(r.code) {
		b, err = b.forMessages(ctx)
		if err != nil {
			return frame{}, err
		}
	}
	if b.ViaProxy() {
		if !proxyForwards(r.code) {
			return frame{}, ErrNeedsNameServer
		}
		r.fields = r.fields.with(fields{"bname": b.Name})
	}
	answer, err := b.cluster.call(ctx, b.server, r)
	if isFromLocalMode(err) {
		return frame{}, noAccess(fmt.Errorf("%s is in local mode", b.Address()))
	}
	if err != nil {
		return answer, fmt.Errorf("%s at %s: %w", b.Name, b.Address(), err)
	}
	return answer, nil
}
