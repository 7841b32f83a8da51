// Package remoting speaks RocketMQ's classic protocol, which RocketMQ calls remoting, to name servers and brokers. It
// carries the messages of an end with that protocol. For a gRPC end it asks for what the proxy does not expose:
// offsets, store times, groups, retention and stored messages. With no name server, it asks the proxy's remoting port,
// which forwards some of the calls.
//
// Apache's rocketmq-client-go cannot do this. It does not confirm commits, verifies no certificate, hides its queue
// locks, and steps over deleted messages without a word.
package remoting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/shared"
)

// settingsTerms bound how long a change to a broker's settings may go unseen.
var settingsTerms = shared.Terms{FreshFor: time.Minute, RetryErrors: true}

// Client shares one connection to each server among its callers, and closes one that is idle. The zero
// value is ready, and safe for concurrent use.
type Client struct {
	settings shared.Cache[Settings]
	topics   shared.Cache[Topic]
	groups   shared.Cache[map[string]*Group]
	roster   roster

	mu    sync.Mutex
	conns map[server]*conn
}

// Close ends the connections at once. A later call opens new ones.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.fail(errors.New("the client was closed"))
	}
	c.conns = nil
}

// Cluster is the ways to reach a cluster, and the credentials for it.
type Cluster struct {
	Client *Client
	// NameServers is host:port, or several joined by semicolons. If it is empty, all calls go to the Proxy.
	NameServers string
	// TLS is for the name servers and the brokers.
	TLS TLS
	// Proxy is the access point of gRPC clients, in the same form. Namespace is sent with the calls that go there.
	Proxy, Namespace string
	ProxyTLS         TLS
	// AllowPlaintext lets messages cross a plain connection to a broker, although the proxy has TLS.
	AllowPlaintext bool
	// AccessKey and SecretKey sign the calls, unless they are empty.
	AccessKey, SecretKey string
	// Pulls says that groups read by offset, as with the classic protocol. Otherwise they pop, as the proxy does.
	Pulls bool
}

// Address names the servers that are asked first.
func (c Cluster) Address() string { return cmp.Or(c.NameServers, c.Proxy) }

// TLS has the settings of a verified connection. The zero value means plaintext.
type TLS struct {
	Enabled bool
	secret.PEM
}

// server is all that a connection depends on.
type server struct {
	address string
	tls     TLS
	isProxy bool
}

// Errors that a caller may want to test for.
var (
	ErrNoTopic = errors.New("the topic does not exist: create it, or correct its name")
	ErrDenied  = errors.New("permission denied")
	// ErrAway marks a server that cannot be reached or does not answer, whatever it is asked.
	ErrAway = errors.New("no answer")
)

// callTimeout limits the wait for a server that has gone silent. A caller that needs less sets its own deadline.
const callTimeout = 10 * time.Second

// request is a call before it is signed.
type request struct {
	code   int
	fields fields
	body   []byte
	// hold is how long the server may keep the request before it answers.
	hold time.Duration
}

// call makes one request. It returns the answer with a refusal too. If the server had closed a reused connection, call
// tries once more, unless the request would then store a second copy of a message.
func (c Cluster) call(ctx context.Context, to server, r request) (frame, error) {
	signed := newRequest(r.code, c.withNamespace(r.fields), r.body, c.AccessKey, c.SecretKey)
	conn, fresh := c.Client.connTo(to)
	answer, err := conn.call(ctx, signed, callTimeout+r.hold)
	if err != nil && !fresh && ctx.Err() == nil && conn.wasHungUp() && r.code != sendMessage {
		conn, _ = c.Client.connTo(to)
		answer, err = conn.call(ctx, signed, callTimeout+r.hold)
	}
	if err == nil && answer.Code != success {
		err = newRefusal(answer)
	}
	return answer, err
}

// withNamespace names the namespace as the Java client does.
func (c Cluster) withNamespace(f fields) fields {
	if c.Namespace == "" {
		return f
	}
	return f.with(fields{"ns": c.Namespace, "nsd": "true"})
}

func (c *Client) connTo(to server) (_ *conn, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.conns[to]; conn != nil && conn.life.Err() == nil {
		return conn, false
	}
	if c.conns == nil {
		c.conns = make(map[server]*conn)
	}
	c.conns[to] = dial(to)
	return c.conns[to], true
}

func (c *Client) isConnected(to server) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.conns[to]
	return conn != nil && conn.life.Err() == nil && conn.heard.Load() > 0
}

// refusal is an answer with any code but success.
type refusal struct {
	code   int
	remark string
}

// denial matches the remarks of a failed login or a missing right. A proxy and a 4.x broker send them as system errors.
var denial = regexp.MustCompile(`has no permission to access|username cannot be null|check signature failed|^User:.* is (not found|disabled)|AclException`)

func newRefusal(answer frame) *refusal {
	const longest = 300
	line, _, _ := strings.Cut(answer.Remark, "\n") // The rest is a link, or a Java stack trace.
	if answer.Code == systemError && denial.MatchString(line) {
		answer.Code = noPermission
	}
	return &refusal{answer.Code, strings.ToValidUTF8(line[:min(len(line), longest)], "")}
}

func (r *refusal) Error() string {
	if strings.Contains(r.remark, "doesn't have field bname") {
		return "this is a proxy: give the address of a name server (its port is usually 9876)"
	}
	switch r.code {
	case topicNotFound:
		return ErrNoTopic.Error()
	case groupNotFound:
		return "the consumer group does not exist: create it, or correct its name"
	case noPermission:
		return fmt.Sprintf("%v: %s (check the access key and its permissions)", ErrDenied, r.remark)
	case notSupported:
		return "the server does not support this call: is the address a name server's (usually port 9876)?"
	case flushTimeout, replicaTimeout, replicaMissing:
		return "the broker could not confirm that the message is safe: " + unconfirmedBecause[r.code]
	default:
		return fmt.Sprintf("refused with code %d: %s", r.code, r.remark)
	}
}

func (r *refusal) Is(target error) bool {
	return r.code == topicNotFound && target == ErrNoTopic || r.code == noPermission && target == ErrDenied
}

func refusedWith(err error, code int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == code
}
