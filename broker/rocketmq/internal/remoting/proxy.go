package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
)

// A proxy in cluster mode has a remoting port beside its gRPC port. It forwards the calls for routes, offsets and
// stored messages, and no others. It also passes gRPC on, so an access point may name that port itself.
const (
	usualGRPCPort     = "8081"
	usualRemotingPort = "8080"
)

var (
	// ErrNoAccess means that there is no name server to ask, and that the proxy does not answer in its place.
	ErrNoAccess = errors.New("the proxy's remoting port cannot be used")
	// ErrNeedsNameServer is the result of a call that a proxy does not forward.
	ErrNeedsNameServer = errors.New(`the proxy does not tell this: add the name server, as in admin_address: "HOST:9876"`)
)

// noAccess adds the cures to the reason why the proxy cannot be asked.
func noAccess(cause error) error {
	return fmt.Errorf("%w (%w). Open port 8080 of a cluster-mode proxy, or use its remoting port as the address, "+
		`or add the name server, as in admin_address: "HOST:9876"`, ErrNoAccess, cause)
}

// proxyPorts returns the places where the proxies' remoting ports may be, the likeliest first. No other port is
// guessed: it could belong to another cluster, whose brokers often have the same names.
func (c Cluster) proxyPorts() []server {
	var addresses []string
	for address := range strings.SplitSeq(c.Proxy, ";") {
		addresses = append(addresses, address)
		host, port, _ := net.SplitHostPort(address)
		if port == usualGRPCPort {
			addresses = slices.Insert(addresses, 0, net.JoinHostPort(host, usualRemotingPort))
		}
	}
	servers := make([]server, len(addresses))
	for i, address := range addresses {
		servers[i] = server{address: address, tls: c.ProxyTLS, isProxy: true}
	}
	return servers
}

// proxyPort returns a remoting port that answers. One that is connected already is preferred, which spares a gRPC port
// a call in the wrong protocol each time.
func (c Cluster) proxyPort(ctx context.Context) (server, error) {
	ports := c.proxyPorts()
	if i := slices.IndexFunc(ports, c.Client.isConnected); i >= 0 {
		return ports[i], nil
	}
	return firstAnswer(ctx, ports, func(ctx context.Context, port server) (server, error) {
		conn, _ := c.Client.connTo(port)
		err := conn.await(ctx)
		if err != nil {
			return server{}, fmt.Errorf("%s: %w", port.address, err)
		}
		return port, nil
	})
}

// greet proves that a connection leads to a RocketMQ server, before anything signed is sent on it. Any program may listen
// on a port that was guessed, and a signature can be replayed. A refusal is proof enough.
func greet(socket net.Conn) error {
	// The body ends an HTTP request, so that a web server answers at once.
	greeting := newRequest(getRoute, fields{"topic": defaultTopic}, []byte("\r\n\r\n"), "", "")
	_, err := socket.Write(greeting.encode())
	if err != nil {
		return err
	}
	answer, err := readFrame(socket)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	case err != nil || answer.Flag&answerFlag == 0:
		return errors.New("it does not speak the remoting protocol")
	default:
		return nil
	}
}

// ViaProxy reports whether the broker is reached through a proxy, so that some calls fail with ErrNeedsNameServer.
func (b Broker) ViaProxy() bool { return b.server.isProxy }

func proxyForwards(code int) bool {
	return slices.Contains([]int{sendMessage, pullMessages, queryOffset, updateOffset, searchOffset, getMaxOffset, getMinOffset}, code)
}

func isFromLocalMode(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && strings.Contains(r.remark, "LocalMessageService")
}

func carriesMessages(code int) bool {
	return code == sendMessage || code == pullMessages || code == queryMessages
}

// private reports whether messages may cross the connection to this broker.
func (b Broker) private() bool {
	return b.server.tls.Enabled || !b.cluster.ProxyTLS.Enabled || b.cluster.AllowPlaintext
}

// forMessages returns the broker as it must be reached by calls that carry messages. A broker's own certificate is
// self-signed by default, so where the proxy has TLS and the brokers do not, such calls go through the proxy.
func (b Broker) forMessages(ctx context.Context) (Broker, error) {
	if b.private() {
		return b, nil
	}
	port, err := b.cluster.proxyPort(ctx)
	if err != nil {
		return Broker{}, fmt.Errorf("tls is set, so no message may cross the plain connection to %s, and %w (%w). Open port 8080 of a "+
			"cluster-mode proxy, or give admin_tls the brokers' certificate authority, or set admin_plaintext: true", b.Name, ErrNoAccess, err)
	}
	b.server = port
	return b, nil
}
