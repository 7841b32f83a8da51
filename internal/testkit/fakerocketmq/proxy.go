// Package fakerocketmq is an in-memory stand-in for a RocketMQ 5 proxy, which speaks its gRPC protocol and a
// part of its remoting protocol. It
// serves the demo, and tests that inject faults. It passes the same conformance suite as a real server.
package fakerocketmq

import (
	"context"
	"fmt"
	"math"
	"net"
	"sync"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// Proxy is a running stand-in.
type Proxy struct {
	v2.UnimplementedMessagingServiceServer

	address string
	server  *grpc.Server

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when a waiting long poll should look again
	topics  map[string]*topic
	orderly map[string]bool // by group; it has each group that exists
	clients map[string]bool // by id: the clients that have sent their settings
	faults  Faults
	handles int // the number of receipt handles issued
}

// Faults makes calls fail. A nil function, or Code_OK from one, lets the call through.
type Faults struct {
	Send func(*v2.Message) v2.Code
	Ack  func() v2.Code
	// GroupsHidden imitates a proxy that cannot look groups up, and so echoes the client's own FIFO setting.
	GroupsHidden bool
	// SilentBroker names a broker that answers no admin call.
	SilentBroker string
	// AbsentBroker names a broker that is in no route.
	AbsentBroker string
	// GRPCOnly has new connections speak gRPC alone, as on a real proxy's port 8081.
	GRPCOnly bool
	// LocalMode imitates a proxy that runs inside its broker, and so forwards no remoting call.
	LocalMode bool
	// Observe sees every gRPC request before it is served.
	Observe func(method string, headers metadata.MD, request proto.Message)
}

// Start listens on a free loopback port.
func Start() (*Proxy, error) {
	p := &Proxy{
		address: "127.0.0.1:0", changed: make(chan struct{}),
		topics: make(map[string]*topic), orderly: make(map[string]bool),
	}
	return p, p.Resume()
}

// Address returns the proxy's access point, as host:port.
func (p *Proxy) Address() string { return p.address }

// Stop ends all connections. The messages stay, as they would in the broker behind a proxy.
func (p *Proxy) Stop() { p.server.Stop() }

// Resume listens again after Stop. Like a restarted proxy, it has forgotten every client.
func (p *Proxy) Resume() error {
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		return fmt.Errorf("start the stand-in: %w", err)
	}
	p.mu.Lock()
	p.clients = make(map[string]bool)
	p.mu.Unlock()
	server := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.UnaryInterceptor(p.observeCall), grpc.StreamInterceptor(p.observeStream))
	v2.RegisterMessagingServiceServer(server, p)
	p.address = listener.Addr().String()
	p.server = server
	port := p.share(listener)
	go func() { _ = server.Serve(port) }() // It returns at Stop.
	return nil
}

// SetFaults replaces the faults.
func (p *Proxy) SetFaults(faults Faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = faults
}

func (p *Proxy) currentFaults() Faults {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults
}

// CreateGroup makes a group orderly or not. An unknown group is created at its first use, and is not orderly.
func (p *Proxy) CreateGroup(name string, orderly bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.orderly[name] = orderly
}

// notify wakes the waiting long polls. It must be called with p.mu held.
func (p *Proxy) notify() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func status(code v2.Code) *v2.Status { return &v2.Status{Code: code, Message: code.String()} }

func clientID(ctx context.Context) string {
	if ids := metadata.ValueFromIncomingContext(ctx, "x-mq-client-id"); len(ids) > 0 {
		return ids[0]
	}
	return ""
}

// observe passes a request to Faults.Observe.
func (p *Proxy) observe(ctx context.Context, request proto.Message) {
	observer := p.currentFaults().Observe
	if observer == nil {
		return
	}
	method, _ := grpc.Method(ctx)
	headers, _ := metadata.FromIncomingContext(ctx)
	observer(method, headers, request)
}

func (p *Proxy) observeCall(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
	p.observe(ctx, request.(proto.Message))
	return serve(ctx, request)
}

func (p *Proxy) observeStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
	return serve(server, observedStream{stream, p})
}

type observedStream struct {
	grpc.ServerStream
	proxy *Proxy
}

func (s observedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	s.proxy.observe(s.Context(), request.(proto.Message))
	return nil
}
