package egress

import (
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/idna"
)

// NamedHosts is the hosts, with their ports, that a process's own config files name. It forgets none: a scheduler whose
// file has become invalid goes on with the config that it had.
type NamedHosts struct {
	read func() []*url.URL

	mu     sync.Mutex
	known  map[string]bool
	readAt time.Time
}

// NewNamedHosts does not call read until a host is asked for, or Refresh is called.
func NewNamedHosts(read func() []*url.URL) *NamedHosts {
	return &NamedHosts{read: read, known: make(map[string]bool)}
}

// Refresh reads the files now.
func (n *NamedHosts) Refresh() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refresh()
}

func (n *NamedHosts) refresh() {
	for _, named := range n.read() {
		n.known[plainAddress(Address(named))] = true
	}
	n.readAt = time.Now()
}

// rereadAfter keeps the retries of a refused call from reading the files all the time.
const rereadAfter = time.Second

// has reads the files again for an address that is new, since a URL that is a secret can change at any time.
func (n *NamedHosts) has(address string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	address = plainAddress(address)
	if !n.known[address] && time.Since(n.readAt) >= rereadAfter {
		n.refresh()
	}
	return n.known[address]
}

func plainAddress(address string) string {
	host, port, _ := net.SplitHostPort(address) // Every caller has joined the two.
	ascii, err := idna.Lookup.ToASCII(host)
	if err == nil {
		host = ascii // Go dials this form.
	}
	return net.JoinHostPort(strings.TrimSuffix(strings.ToLower(host), "."), port)
}
