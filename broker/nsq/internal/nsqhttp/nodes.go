// Package nsqhttp reads the state of an NSQ cluster from its HTTP ports. It creates nothing.
package nsqhttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Cluster says where to find the nsqds. Set either Address or Lookupd.
type Cluster struct {
	// Address is an nsqd's TCP host:port. Lookupd is an nsqlookupd's HTTP host:port. Each may list several, joined by
	// commas.
	Address, Lookupd string
	// HTTPAddress lists the HTTP host:port of each nsqd in Address. The default is the TCP port plus one.
	HTTPAddress string
}

// Node is one nsqd.
type Node struct {
	TCP, HTTP string
	// Lacks is true if nsqlookupd does not list the topic for this nsqd. Tombstoned is true if the topic is marked for
	// removal from it.
	Lacks, Tombstoned bool
}

func (n Node) String() string { return "nsqd at " + n.TCP }

// ErrNoLookupd means that an address does not answer as nsqlookupd does.
var ErrNoLookupd = errors.New("no nsqlookupd answers")

// Outage is a server that does not answer.
type Outage struct {
	// Server names the server, such as "nsqd at 10.0.0.7:4150".
	Server string
	Err    error
}

// Nodes lists a cluster's nsqds. The nsqlookupds do not share what they know, so all are asked, but one answer is
// enough. Those that do not answer are returned as outages, even when err is not nil.
func (c Cluster) Nodes(ctx context.Context, topic string) (nodes []Node, outages []Outage, err error) {
	if c.Lookupd == "" {
		return c.namedNodes(), nil, nil
	}
	var (
		addresses = strings.Split(c.Lookupd, ",")
		lists     = make([][]Node, len(addresses))
		errs      = make([]error, len(addresses))
		asking    sync.WaitGroup
	)
	for i, address := range addresses {
		asking.Go(func() { lists[i], errs[i] = lookUp(ctx, address, topic) })
	}
	asking.Wait()
	for i, address := range addresses {
		if errs[i] != nil {
			outages = append(outages, Outage{Server: "nsqlookupd at " + address, Err: errs[i]})
		}
	}
	for _, n := range slices.Concat(lists...) {
		i := slices.IndexFunc(nodes, func(known Node) bool { return known.TCP == n.TCP })
		if i < 0 {
			nodes = append(nodes, n)
			continue
		}
		nodes[i].Lacks = nodes[i].Lacks && n.Lacks
		nodes[i].Tombstoned = nodes[i].Tombstoned || n.Tombstoned
	}
	switch {
	case len(outages) == len(addresses):
		return nil, outages, errs[0]
	case len(nodes) == 0:
		return nil, outages, fmt.Errorf("no nsqd has registered with nsqlookupd at %s", c.Lookupd)
	default:
		return nodes, outages, nil
	}
}

func (c Cluster) namedNodes() (nodes []Node) {
	named := strings.Split(c.HTTPAddress, ",")
	for i, address := range strings.Split(c.Address, ",") {
		host, port, _ := net.SplitHostPort(address)
		number, _ := strconv.Atoi(port)
		n := Node{TCP: address, HTTP: net.JoinHostPort(host, strconv.Itoa(number+1))}
		if i < len(named) && named[i] != "" {
			n.HTTP = named[i]
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func lookUp(ctx context.Context, address, topic string) (nodes []Node, err error) {
	var answer struct {
		Producers *[]struct {
			Host       string   `json:"broadcast_address"`
			TCPPort    int      `json:"tcp_port"`
			HTTPPort   int      `json:"http_port"`
			Topics     []string `json:"topics"`
			Tombstones []bool   `json:"tombstones"`
		} `json:"producers"`
	}
	err = getJSON(ctx, address, "/nodes", &answer)
	if err == nil && answer.Producers == nil {
		err = errors.New("it lists no producers")
	}
	if err != nil {
		return nil, fmt.Errorf("%w at %s, which must be its HTTP port, usually 4161: %w", ErrNoLookupd, address, err)
	}
	for _, p := range *answer.Producers {
		i := slices.Index(p.Topics, topic)
		nodes = append(nodes, Node{
			TCP: net.JoinHostPort(p.Host, strconv.Itoa(p.TCPPort)), HTTP: net.JoinHostPort(p.Host, strconv.Itoa(p.HTTPPort)),
			Lacks: i < 0, Tombstoned: i >= 0 && i < len(p.Tombstones) && p.Tombstones[i],
		})
	}
	return nodes, nil
}

// httpClient ignores the environment's proxy settings, because the TCP connections to the same servers cannot use a
// proxy.
var httpClient = &http.Client{Timeout: 2500 * time.Millisecond, Transport: &http.Transport{IdleConnTimeout: 10 * time.Second}}

func getJSON[T any](ctx context.Context, address, path string, into *T) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", request.URL.Path, response.Status)
	}
	return json.NewDecoder(io.LimitReader(response.Body, 64<<20)).Decode(into)
}
