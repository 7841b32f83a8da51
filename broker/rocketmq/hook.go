package rocketmq

import (
	"context"
	"fmt"
	"os"
	"sync"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	rmqmeta "github.com/apache/rocketmq-clients/golang/v5/metadata"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

// The client ignores its own connection options. What does work is to replace the variable
// NewRpcClient, but that learns only an address, and two schedulers may reach one address with
// different certificates. So every client is handed a switchboard, a connection that never dials,
// whose interceptors pass each call to the link of the client that signed it.

var (
	links        sync.Map // client id → *link
	switchboards sync.Map // address → *switchboard
)

// This is done at start-up because it writes variables that running clients read without a lock.
func init() {
	muteClientLog()
	newRPCClient := rmq.NewRpcClient
	rmq.NewRpcClient = func(target string, options ...rmq.RpcClientOption) (rmq.RpcClient, error) {
		return newRPCClient(target, append(options, rmq.WithRpcClientClientConnFunc(switchboardFor))...)
	}
}

// muteClientLog points the client's logger at the null device. The logger has no "off" and cannot be
// replaced; its one alternative to a file is whatever os.Stdout is while it is being built.
func muteClientLog() {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	stdout := os.Stdout
	os.Stdout = null
	_ = os.Setenv(rmq.ENABLE_CONSOLE_APPENDER, "true")
	_ = os.Setenv(rmq.CLIENT_LOG_LEVEL, "error")
	rmq.ResetLogger()
	os.Stdout = stdout
}

type switchboard struct {
	target string
	conn   *grpc.ClientConn

	mu    sync.Mutex
	stock rmq.ClientConn
}

func switchboardFor(target string, _ ...rmq.ConnOption) (rmq.ClientConn, error) {
	s := &switchboard{target: target}
	var err error
	s.conn, err = grpc.NewClient("passthrough:///switchboard", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(s.unary), grpc.WithStreamInterceptor(s.stream))
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", target, err)
	}
	// Its interceptors run all the same, and it keeps no goroutine.
	_ = s.conn.Close()
	known, _ := switchboards.LoadOrStore(target, s)
	return known.(*switchboard), nil
}

func (s *switchboard) Conn() *grpc.ClientConn { return s.conn }

// Close does nothing. The client calls it after any UNAVAILABLE, which would fail every other call
// under way; gRPC reconnects by itself.
func (*switchboard) Close() error { return nil }

func (s *switchboard) unary(ctx context.Context, method string, request, reply any,
	_ *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if l := linkOf(ctx); l != nil {
		return l.invoke(ctx, s.target, method, request, reply)
	}
	conn, err := s.stockConn()
	if err != nil {
		return err
	}
	return conn.Invoke(ctx, method, request, reply, options...)
}

func (s *switchboard) stream(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn,
	method string, _ grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if l := linkOf(ctx); l != nil {
		return l.newStream(ctx, s.target, desc, method)
	}
	conn, err := s.stockConn()
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, desc, method, options...)
}

// stockConn serves a client that this package did not make, such as one in a plug-in, as the library
// would have, less its log of every call.
func (s *switchboard) stockConn() (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stock == nil {
		conn, err := rmq.NewClientConn(s.target, rmq.WithZapLogger(zap.NewNop()))
		if err != nil {
			return nil, fmt.Errorf("connect to %s: %w", s.target, err)
		}
		s.stock = conn
	}
	return s.stock.Conn(), nil
}

func linkOf(ctx context.Context) *link {
	headers, _ := metadata.FromOutgoingContext(ctx)
	for _, id := range headers.Get(rmqmeta.ClintID) {
		if l, ok := links.Load(id); ok {
			return l.(*link)
		}
	}
	return nil
}
