package fakerocketmq

import (
	"bufio"
	"net"
	"slices"
	"sync"
)

// sharedPort serves both protocols on one port, as a real proxy's remoting port does. It is the gRPC server's listener.
type sharedPort struct {
	net.Listener
	grpcConns chan net.Conn
	closed    chan struct{}

	mu    sync.Mutex
	conns map[net.Conn]bool // those that the gRPC server does not have
}

func (p *Proxy) share(listener net.Listener) *sharedPort {
	port := &sharedPort{Listener: listener, grpcConns: make(chan net.Conn), closed: make(chan struct{}), conns: make(map[net.Conn]bool)}
	go func() {
		defer port.closeConns()
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			port.track(conn)
			go p.serveEither(port, conn)
		}
	}()
	return port
}

// Accept returns the next connection that speaks gRPC.
func (s *sharedPort) Accept() (net.Conn, error) {
	select {
	case conn := <-s.grpcConns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *sharedPort) track(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[conn] = true
}

func (s *sharedPort) forget(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn)
}

func (s *sharedPort) closeConns() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		_ = conn.Close()
	}
	close(s.closed)
}

// peekedConn is a connection whose first bytes have been read ahead.
type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(into []byte) (int, error) { return c.reader.Read(into) }

func (p *Proxy) serveEither(port *sharedPort, raw net.Conn) {
	defer port.forget(raw)
	conn := peekedConn{raw, bufio.NewReader(raw)}
	start, _ := conn.reader.Peek(3) // Either server ends a connection that has failed.
	if string(start) != "PRI" && !p.currentFaults().GRPCOnly {
		serveRemoting(conn, p.forward)
		return
	}
	select {
	case port.grpcConns <- conn:
	case <-port.closed:
		_ = conn.Close()
	}
}

// forward answers a call to the proxy's remoting port, which passes only a few kinds on to a broker.
func (p *Proxy) forward(request command) (answer command, silent bool) {
	broker := request.Fields["bname"]
	switch {
	case request.Code == getRoute:
		return p.route(request, func(string) (string, error) { return p.address, nil }), false
	case !slices.Contains([]int{pullMessages, queryOffset, updateOffset, searchOffset, getMaxOffset, getMinOffset}, request.Code):
		return command{Code: notSupported}, false
	case broker == "":
		return command{Code: noBrokerName}, false
	case p.currentFaults().LocalMode:
		return command{Code: systemError, Remark: "request is not implemented in LocalMessageService"}, false
	default:
		return p.answerAs(broker, request)
	}
}
