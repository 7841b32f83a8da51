package remoting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Broker is one of the brokers that host a topic. Its methods apply to that topic.
type Broker struct {
	Name string
	// Queues is the number of readable queues.
	Queues int

	cluster  Cluster
	server   server
	topic    string
	writable bool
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
	brokers, err := c.route(ctx, s, topic)
	switch {
	case err == nil:
		return brokers, nil
	case s.isProxy:
		return nil, fmt.Errorf("topic %q at %s: %w", topic, s.address, err)
	default:
		return nil, fmt.Errorf("topic %q at name server %s: %w", topic, s.address, err)
	}
}

// writePermission is a bit of a topic's permissions on a broker.
const writePermission = 2

// maxQueues keeps a nonsensical route from causing an unbounded number of calls.
const maxQueues = 4096

func (c Cluster) route(ctx context.Context, from server, topic string) ([]Broker, error) {
	answer, err := c.call(ctx, from, getRoute, fields{"topic": topic}, nil)
	if err != nil {
		return nil, err
	}
	var route struct {
		BrokerDatas []struct {
			BrokerName  string
			BrokerAddrs map[int64]string
		}
		QueueDatas []struct {
			BrokerName    string
			ReadQueueNums int
			Perm          int
		}
	}
	if err := answer.decode(&route); err != nil {
		return nil, err
	}
	addresses := make(map[string]string)
	for _, b := range route.BrokerDatas {
		if len(b.BrokerAddrs) > 0 {
			// The master has the id 0. While it is down, use the replica with the lowest id.
			addresses[b.BrokerName] = b.BrokerAddrs[slices.Min(slices.Collect(maps.Keys(b.BrokerAddrs)))]
		}
	}
	var brokers []Broker
	for _, q := range route.QueueDatas {
		if q.ReadQueueNums < 0 || q.ReadQueueNums > maxQueues {
			return nil, fmt.Errorf("it has %d queues on %s, and the limit is %d", q.ReadQueueNums, q.BrokerName, maxQueues)
		}
		if addresses[q.BrokerName] == "" {
			continue
		}
		// A proxy names its own address for each broker, which is seldom the one that its clients can reach.
		b := Broker{Name: q.BrokerName, Queues: q.ReadQueueNums, cluster: c, server: from, topic: topic, writable: q.Perm&writePermission != 0}
		if !from.isProxy {
			b.server.address = addresses[q.BrokerName]
		}
		brokers = append(brokers, b)
	}
	if len(brokers) == 0 {
		return nil, errors.New("none of its brokers is up")
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.Name, b.Name) })
	return brokers, nil
}

func (b Broker) call(ctx context.Context, code int, f fields) (frame, error) {
	return b.callWithBody(ctx, code, f, nil)
}

func (b Broker) callWithBody(ctx context.Context, code int, f fields, body []byte) (_ frame, err error) {
	if carriesMessages(code) {
		b, err = b.forMessages(ctx)
		if err != nil {
			return frame{}, err
		}
	}
	if b.ViaProxy() {
		if !proxyForwards(code) {
			return frame{}, ErrNeedsNameServer
		}
		f = f.with(fields{"bname": b.Name})
	}
	answer, err := b.cluster.call(ctx, b.server, code, f, body)
	if isFromLocalMode(err) {
		return frame{}, noAccess(fmt.Errorf("%s is in local mode", b.Address()))
	}
	if err != nil {
		return frame{}, fmt.Errorf("%s at %s: %w", b.Name, b.Address(), err)
	}
	return answer, nil
}
