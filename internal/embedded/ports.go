//go:build !slim

package embedded

import (
	"fmt"
	"net"
	"strconv"

	"go.temporal.io/server/common/testing/freeport"
)

const loopback = "127.0.0.1"

// reservePorts checks that the ports are free, and picks a free port for each 0. Temporal cannot be given a listener, so
// it listens only later. Linux might give a picked port to another program meanwhile. To prevent that, freeport leaves
// the port in the state TIME_WAIT, which lasts a minute.
func reservePorts(wanted ...int) ([]int, error) {
	var ports []int
	for _, port := range wanted {
		if port == 0 {
			port = freeport.MustGetFreePort()
		}
		listener, err := net.Listen("tcp", address(port))
		if err != nil {
			return nil, err
		}
		defer listener.Close() // All stay open until the end, so that no port is used twice.
		ports = append(ports, port)
	}
	return ports, nil
}

func adviseOtherPorts(err error) error {
	return fmt.Errorf("%w: choose other ports with --temporal-port and --ui-port, or use a running Temporal with --temporal-address", err)
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
