package nsq

import (
	"cmp"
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
)

// node is one nsqd.
type node struct {
	tcp, http string
	// lacks tells that nsqlookupd does not know it to have the topic.
	lacks bool
}

// ErrNoLookupd tells that an address does not answer as nsqlookupd does.
var ErrNoLookupd = errors.New("no nsqlookupd answers")

// nodes lists a cluster's nsqds. The nsqlookupds do not share what they know, so all are asked, and one is enough.
func (e Endpoint) nodes(ctx context.Context, topic string) (nodes []node, err error) {
	if e.Lookupd == "" {
		return e.namedNodes(), nil
	}
	answered := false
	for address := range strings.SplitSeq(e.Lookupd, ",") {
		found, errOne := lookUp(ctx, address, topic)
		answered, err = answered || errOne == nil, cmp.Or(err, errOne)
		for _, n := range found {
			if i := slices.IndexFunc(nodes, func(known node) bool { return known.tcp == n.tcp }); i >= 0 {
				nodes[i].lacks = nodes[i].lacks && n.lacks
			} else {
				nodes = append(nodes, n)
			}
		}
	}
	switch {
	case !answered:
		return nil, err
	case len(nodes) == 0:
		return nil, fmt.Errorf("no nsqd has registered with nsqlookupd at %s", e.Lookupd)
	default:
		return nodes, nil
	}
}

func (e Endpoint) namedNodes() (nodes []node) {
	named := strings.Split(e.HTTPAddress, ",")
	for i, address := range strings.Split(e.Address, ",") {
		host, port, _ := net.SplitHostPort(address)
		number, _ := strconv.Atoi(port)
		n := node{tcp: address, http: net.JoinHostPort(host, strconv.Itoa(number+1))}
		if i < len(named) && named[i] != "" {
			n.http = named[i]
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func lookUp(ctx context.Context, address, topic string) (nodes []node, err error) {
	var answer struct {
		Producers *[]struct {
			Host     string   `json:"broadcast_address"`
			TCPPort  int      `json:"tcp_port"`
			HTTPPort int      `json:"http_port"`
			Topics   []string `json:"topics"`
		} `json:"producers"`
	}
	if err = getJSON(ctx, address, "/nodes", &answer); err == nil && answer.Producers == nil {
		err = errors.New("it lists no producers")
	}
	if err != nil {
		return nil, fmt.Errorf("%w at %s, which must be its HTTP port, usually 4161: %w", ErrNoLookupd, address, err)
	}
	for _, p := range *answer.Producers {
		nodes = append(nodes, node{
			tcp: net.JoinHostPort(p.Host, strconv.Itoa(p.TCPPort)), http: net.JoinHostPort(p.Host, strconv.Itoa(p.HTTPPort)),
			lacks: !slices.Contains(p.Topics, topic),
		})
	}
	return nodes, nil
}

// httpClient takes no proxy from the environment, as the TCP connections beside it cannot.
var httpClient = &http.Client{Timeout: callTimeout / 2, Transport: &http.Transport{IdleConnTimeout: 2 * lookupPeriod}}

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
