//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// No image runs in these tests. Each third-party service is a relay, from the port on which its image listens to a real
// server on this machine. If a server advertises an address to its clients, the relay replaces that address with the
// one in the Compose file.

// rewrite replaces bytes in a server's answers.
type rewrite struct{ from, to []byte }

// serveRocketMQ also runs the Compose file's script that creates the topics, with an mqadmin that only records calls.
func (e *engine) serveRocketMQ(cluster testenv.Cluster) {
	advertised := cmp.Or(e.file.brokerSetting(e.t, "brokerIP1"), e.hosts["broker"].IP)
	e.serve("namesrv", "9876", cluster.NameServer, &rewrite{[]byte(cluster.Broker), []byte(advertised + ":10911")})
	e.serve("broker", "10911", cluster.Broker, nil)
	e.serve("proxy", "8081", cluster.Proxy, nil)
	e.serve("proxy", "8080", cluster.ProxyRemoting, nil)

	e.Write("mqadmin", `echo "$1 $3" >>created; echo success`)
	script := e.file["topics"].Command
	e.Must(script[0], script[1:]...)
	for line := range strings.Lines(e.rename.Replace(readText(e.t, e.Path("created")))) {
		switch command, name, _ := strings.Cut(strings.TrimSpace(line), " "); command {
		case "updateTopic":
			cluster.CreateTopic(e.t, name, false)
		case "updateSubGroup":
			cluster.CreateGroup(e.t, name, false)
		}
	}
}

// serveKafka serves each listener that is advertised.
func (e *engine) serveKafka(cluster testenv.KafkaCluster) {
	listeners := func(variable string) map[string]string {
		addresses := make(map[string]string)
		for listener := range strings.SplitSeq(e.file["kafka"].Environment[variable], ",") {
			name, address, _ := strings.Cut(listener, "://")
			addresses[name] = address
		}
		return addresses
	}
	for name, advertised := range listeners("KAFKA_ADVERTISED_LISTENERS") {
		port, onEveryAddress := strings.CutPrefix(listeners("KAFKA_LISTENERS")[name], ":")
		require.True(e.t, onEveryAddress, name)
		e.serve("kafka", port, cluster.Address, &rewrite{e.kafkaEndpoint(cluster.Address), e.kafkaEndpoint(advertised)})
	}
}

// kafkaEndpoint is an address as Kafka's answers have it: a compact string, and a port of four bytes.
func (e *engine) kafkaEndpoint(address string) []byte {
	host, portText, err := net.SplitHostPort(address)
	require.NoError(e.t, err)
	port, err := strconv.ParseUint(portText, 10, 16)
	require.NoError(e.t, err)
	return binary.BigEndian.AppendUint32(append([]byte{byte(len(host) + 1)}, host...), uint32(port))
}

// serve makes a port of a service lead to a real server. The rewrite may be nil.
func (e *engine) serve(service, port, server string, answers *rewrite) {
	require.Contains(e.t, e.hosts, service)
	go relayAll(e.hosts[service].Listen(":"+port), func() (net.Conn, error) { return net.Dial("tcp", server) }, answers)
}

// relayAll joins each connection of a listener to a new one, until the listener is closed.
func relayAll(listener net.Listener, dial func() (net.Conn, error), answers *rewrite) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := dial()
			if err != nil {
				return
			}
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, client)
			}()
			if answers == nil {
				_, _ = io.Copy(client, server)
			} else {
				answers.copyFrames(client, server)
			}
		}()
	}
}

// copyFrames serves RocketMQ's protocol and Kafka's, in both of which a frame follows its length.
func (r *rewrite) copyFrames(to io.Writer, from io.Reader) {
	for {
		var length uint32
		if binary.Read(from, binary.BigEndian, &length) != nil {
			return
		}
		frame := make([]byte, length)
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		frame = bytes.ReplaceAll(frame, r.from, r.to)
		if _, err := to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)); err != nil {
			return
		}
	}
}
