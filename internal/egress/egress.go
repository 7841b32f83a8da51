// Package egress decides which addresses a worker may call over HTTP. Whoever can signal Temporal chooses a
// scheduler's URLs, so the decision must come from the worker's own flags or files.
package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The reasons for a refusal. They name no host, since a URL may be a secret.
var (
	ErrNotListed = errors.New("this worker may not call it: add its host to the worker's --allow-http")
	ErrNotNamed  = errors.New("no config file here names its host and port: put the scheduler in the files, or list the host with --allow-http")
	ErrLinkLocal = errors.New("it is a link-local or cloud metadata address: to allow that, give the worker that address itself with --allow-http")
)

// Policy is an allow-list. The zero value allows nothing.
type Policy struct {
	anyHost bool
	named   *NamedHosts
	entries []entry
}

// entry has a host name or a network.
type entry struct {
	host    string
	network netip.Prefix
	port    uint16 // 0 for any
}

// AnyHost allows every address but the link-local ones. It is for a process that takes no config from Temporal.
func AnyHost() Policy { return Policy{anyHost: true} }

// OrAnyHost returns AnyHost if the policy is empty, and otherwise the policy itself.
func (p Policy) OrAnyHost() Policy {
	if p.isEmpty() {
		return AnyHost()
	}
	return p
}

// OrNamed returns the policy itself, unless it is empty. It then allows the named hosts, but for link-local addresses.
func (p Policy) OrNamed(hosts *NamedHosts) Policy {
	if p.isEmpty() {
		return Policy{named: hosts}
	}
	return p
}

// Parse reads entries of the form HOST, HOST:PORT or CIDR. A host is a name or an IP address.
func Parse(texts []string) (Policy, error) {
	var p Policy
	for _, text := range texts {
		e, ok := parseEntry(strings.ToLower(strings.TrimSpace(text)))
		if !ok {
			// The text is not quoted, since it may be a pasted URL with a secret in it.
			return Policy{}, errors.New("write HOST, HOST:PORT or a CIDR such as 10.0.0.0/8, with no scheme, path or wildcard")
		}
		p.entries = append(p.entries, e)
	}
	return p, nil
}

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]*[a-z0-9_])?$`)

func parseEntry(text string) (entry, bool) {
	network, err := netip.ParsePrefix(text)
	if err == nil {
		return entry{network: network.Masked()}, true
	}
	var e entry
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return entry{}, false
		}
		e.port = uint16(number)
	} else {
		host = strings.Trim(text, "[]")
	}
	ip, err := netip.ParseAddr(host)
	if err == nil {
		ip = plain(ip)
		e.network = netip.PrefixFrom(ip, ip.BitLen())
		return e, true
	}
	e.host = strings.TrimSuffix(host, ".")
	return e, hostName.MatchString(e.host)
}

// plain removes the spellings that would hide an address from a network's Contains.
func plain(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }

func (p Policy) isEmpty() bool { return !p.anyHost && p.named == nil && len(p.entries) == 0 }

// IsAnyHost reports whether the policy is that of AnyHost.
func (p Policy) IsAnyHost() bool { return p.anyHost }

// otherMetadataAddresses are those of Alibaba Cloud, and of AWS over IPv6. The other clouds use link-local addresses.
var otherMetadataAddresses = []netip.Addr{netip.MustParseAddr("100.100.100.200"), netip.MustParseAddr("fd00:ec2::254")}

// Check judges a call to a URL's host, which has resolved to the given address. A name or a network never allows a
// link-local address, since a cloud's metadata service hands out credentials there.
func (p Policy) Check(host string, address netip.AddrPort) error {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	ip := plain(address.Addr())
	linkLocal := ip.IsLinkLocalUnicast() || slices.Contains(otherMetadataAddresses, ip)
	allows := func(e entry) bool {
		switch {
		case e.port != 0 && e.port != address.Port():
			return false
		case linkLocal:
			return e.network.IsSingleIP() && e.network.Contains(ip)
		default:
			return e.network.Contains(ip) || e.host != "" && e.host == host
		}
	}
	switch {
	case slices.ContainsFunc(p.entries, allows):
		return nil
	case linkLocal:
		return ErrLinkLocal
	case p.anyHost || p.named != nil:
		return p.checkNamed(net.JoinHostPort(host, strconv.Itoa(int(address.Port()))))
	default:
		return ErrNotListed
	}
}

// checkNamed refuses only under a policy of named hosts.
func (p Policy) checkNamed(address string) error {
	if p.named != nil && !p.named.has(address) {
		return ErrNotNamed
	}
	return nil
}

// CheckProxied judges a call that a proxy will make. Only the proxy resolves a name, so a network allows none.
func (p Policy) CheckProxied(target *url.URL) error {
	_, portText, _ := net.SplitHostPort(Address(target)) // Address has joined the two.
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return ErrNotListed
	}
	ip, _ := netip.ParseAddr(target.Hostname()) // A name gives the zero address, which is in no network.
	return p.Check(target.Hostname(), netip.AddrPortFrom(ip, uint16(port)))
}

const dialTimeout = 10 * time.Second

// DialContext checks each address just before it connects. A check of an earlier look-up would not do, since a name
// can resolve differently the second time.
func (p Policy) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	// A name that is sure to be refused is not looked up.
	if p.isEmpty() {
		return nil, ErrNotListed
	}
	err = p.checkNamed(address)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		addrPort, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return p.Check(host, addrPort)
	}}
	return dialer.DialContext(ctx, network, address)
}
