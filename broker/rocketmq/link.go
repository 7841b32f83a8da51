package rocketmq

import (
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	rmqcredentials "github.com/apache/rocketmq-clients/golang/v5/credentials"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// link owns the gRPC connections of one RocketMQ client, which serves one topic. The client's calls reach the link
// through a routingConn: see hook.go.
type link struct {
	endpoint  Endpoint
	topic     string
	transport credentials.TransportCredentials
	client    rmq.Client

	life context.Context // done once the link has disconnected
	end  context.CancelFunc

	accepted chan struct{} // closed when a proxy has first answered the client's settings
	started  chan struct{} // closed when the client's Start has returned

	route          atomic.Pointer[route]
	clientSettings atomic.Pointer[v2.TelemetryCommand] // the client's settings
	settings       atomic.Pointer[v2.Settings]         // the proxy's answer to them

	refreshing atomic.Bool // set while refreshRoute must not run again

	mu    sync.Mutex
	peers map[string]*peer
}

// peer is the connection to one proxy.
type peer struct {
	conn *grpc.ClientConn
	stub v2.MessagingServiceClient
	session
}

func newLink(endpoint Endpoint, topic string) (*link, error) {
	l := &link{
		endpoint: endpoint, topic: topic, transport: insecure.NewCredentials(),
		accepted: make(chan struct{}), started: make(chan struct{}), peers: make(map[string]*peer),
	}
	if endpoint.UseTLS {
		config, err := endpoint.TLS.Config()
		if err != nil {
			return nil, fmt.Errorf("TLS for %s: %w", endpoint.Address, err)
		}
		l.transport = credentials.NewTLS(config)
	}
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

func (l *link) config(group string) *rmq.Config {
	config := &rmq.Config{Endpoint: l.endpoint.Address, NameSpace: l.endpoint.Namespace, ConsumerGroup: group}
	if l.endpoint.AccessKey != "" {
		config.Credentials = &rmqcredentials.SessionCredentials{AccessKey: l.endpoint.AccessKey, AccessSecret: l.endpoint.SecretKey}
	}
	return config
}

// resource names a topic or a group in a call that is made through a stub.
func (l *link) resource(name string) *v2.Resource {
	return &v2.Resource{Name: name, ResourceNamespace: l.endpoint.Namespace}
}

// newClient calls the library's own constructor, and registers the new client with this link.
func (l *link) newClient(config *rmq.Config, options ...rmq.ClientOption) (rmq.Client, error) {
	client, err := rmq.NewClient(config, options...)
	if err != nil {
		return nil, fmt.Errorf("access point %q: %w", config.Endpoint, err)
	}
	l.client = client
	links.Store(client.GetClientID(), l)
	return client, nil
}

// peerAt returns the connection to a proxy, and creates it if need be. It accepts an address in the client's format:
// "ip:///a:1;b:1" or "name:1".
func (l *link) peerAt(target string) (*peer, error) {
	address := strings.TrimPrefix(target, rmq.DefaultScheme+":///")
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.peers[address]; p != nil {
		return p, nil
	}
	if err := l.life.Err(); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	// The client's resolver only splits the list of addresses, so it works for host names too.
	conn, err := grpc.NewClient(rmq.DefaultScheme+":///"+address,
		grpc.WithTransportCredentials(l.transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: connectTimeout,
		}),
		// The proxy closes a connection that pings more often. The timeout also limits how long a write may go
		// unacknowledged, and that is how a dead proxy is detected.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: callTimeout}),
	)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	p := &peer{conn: conn, stub: v2.NewMessagingServiceClient(conn), session: newSession()}
	l.peers[address] = p
	return p, nil
}

func addressOf(endpoints *v2.Endpoints) string {
	var addresses []string
	for _, a := range endpoints.GetAddresses() {
		addresses = append(addresses, net.JoinHostPort(a.GetHost(), strconv.Itoa(int(a.GetPort()))))
	}
	return strings.Join(addresses, ";")
}

func (l *link) invoke(ctx context.Context, target, method string, request, reply any) error {
	p, err := l.peerAt(target)
	if err != nil {
		return err
	}
	if err := p.conn.Invoke(ctx, method, request, reply); err != nil {
		return err
	}
	// The client asks for the route every 30 s but does not expose the answer, so take a copy here.
	if answer, ok := reply.(*v2.QueryRouteResponse); ok && answer.GetStatus().GetCode() == v2.Code_OK {
		l.route.Store(newRoute(answer))
		// Turn off the client's check of message types, and leave that to the proxy. While a broker is down the proxy
		// reports the types as unknown, and the client would refuse every message until its next query.
		for _, q := range answer.GetMessageQueues() {
			q.AcceptMessageTypes = []v2.MessageType{v2.MessageType_NORMAL, v2.MessageType_FIFO}
		}
	}
	return nil
}

func (l *link) newStream(ctx context.Context, target string, desc *grpc.StreamDesc, method string) (grpc.ClientStream, error) {
	poll, isPoll := ctx.Value(pollKey{}).(*poll)
	if isPoll {
		target = poll.broker.address
	}
	p, err := l.peerAt(target)
	if err != nil {
		return nil, err
	}
	if !isPoll {
		return &telemetryStream{link: l, peer: p}, nil
	}
	stream, err := p.conn.NewStream(ctx, desc, method)
	if err != nil {
		return nil, err
	}
	return &pollStream{ClientStream: stream, poll: poll}, nil
}

// sign adds the client's id and signature, for a call made through a stub.
func (l *link) sign(ctx context.Context) context.Context { return l.client.Sign(ctx) }
