// Package rocketmq reads and writes Apache RocketMQ by either of its protocols. docs/rocketmq.md compares them.
//
// Source and Sink go through the gRPC proxy, with the official client's SimpleConsumer and Producer. Importing the package
// mutes that client's log files for the whole process. Each fault of the client is described beside the code that works
// around it. ClassicSource and ClassicSink talk to the brokers themselves. Their files begin with "classic".
//
// It is not a stable API.
package rocketmq

import (
	"time"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Protocol is a way to talk to RocketMQ.
type Protocol string

// The protocols. An empty one stands for GRPC.
const (
	GRPC    Protocol = "grpc"
	Classic Protocol = "classic"
)

// Endpoint is the address of a proxy, or with Classic of a name server, and the credentials for it.
type Endpoint struct {
	Protocol Protocol
	// Address is host:port, or several joined by semicolons.
	Address string
	// Namespace is the id of the instance, for a cloud service whose instances share an address.
	Namespace string
	// AccessKey and SecretKey sign the calls, unless they are empty.
	AccessKey, SecretKey string
	// UseTLS turns on TLS, with the settings in the field TLS. Each server's certificate is verified. The default is
	// plaintext.
	UseTLS bool
	TLS    secret.PEM
	// UseAdminTLS and AdminTLS are the same for the name server and the brokers behind a proxy.
	UseAdminTLS bool
	AdminTLS    secret.PEM
	// AdminPlaintext lets messages cross plain connections to the brokers although UseTLS is set. Without it, dead
	// letters are read and searches are made through the proxy.
	AdminPlaintext bool
}

// SourceOptions describes a buffer topic.
type SourceOptions struct {
	Endpoint     Endpoint
	Topic, Group string
	// TagFilter is a tag, or several joined by "||". The group permanently skips messages that do not match.
	TagFilter string

	// Lane is for Classic, and the four options after it are for GRPC.
	Lane Lane
	// Await is how long one poll waits for a message. The proxy keeps it between 5 and 20 seconds.
	Await time.Duration
	// Invisible is the invisible time of a received message, which is the length of its lease. It is at least 10
	// seconds.
	Invisible time.Duration
	// BatchSize is the most messages in one poll. The proxy gives no more than 32.
	BatchSize int
	// Polls is the most polls open at once on each broker.
	Polls int

	// DeadLetterTopic is on the same cluster. Without one, dead letters go to the group's own dead-letter queue.
	DeadLetterTopic string
	// DivertTopics are the topics that Divert may publish to. They are on the same cluster.
	DivertTopics []string
	// ReplyTopic is the one that Reply may publish to.
	ReplyTopic string
	// Defers means that a rule may delay messages. An orderly group is then read in small batches.
	Defers bool
	// IgnoreOrder drops message groups, so that a FIFO buffer can feed an ordinary target.
	IgnoreOrder bool

	// AdminAddress is the cluster's name server, or several joined by semicolons. Without it, the group's offsets are
	// reached through the proxy's remoting port: that of the Endpoint's address, or 8080 beside 8081.
	AdminAddress string
	// Pinning decides where a new group starts.
	Pinning Pinning
	// Prepared means that the group has been given offsets before. The source then continues to read even if they cannot
	// be checked.
	Prepared bool
}

// Lane tells a classic source which queues are its own. The zero value reads them all.
type Lane struct {
	// Index is which of the Count lanes it is, from 0.
	Index, Count int
	// ID and Abandoned are those of a driver.Lane.
	ID        string
	Abandoned []string
}

const (
	// callTimeout is far above the client's 3 s. A send that times out may still have been stored, so a short timeout
	// makes duplicates.
	callTimeout = 10 * time.Second
	// connectTimeout keeps an unreachable proxy from looking like a hang.
	connectTimeout = 4 * time.Second
	maxBatchSize   = 32
	// deferringBatchSize limits an ordered batch when a rule may delay messages. Each message that is delayed past the close
	// of a window costs the later ones of its batch a delivery attempt. With this size, the last one stays well within
	// the default 17 attempts.
	deferringBatchSize = 8
	defaultMaxBody     = 4 << 20
)

// errNoTopic matches any error caused by a missing topic, whether it comes from the proxy or from the name server.
var errNoTopic = remoting.ErrNoTopic

// cluster returns the ways to the brokers. The adminAddress is that of SourceOptions.
func (e Endpoint) cluster(client *remoting.Client, adminAddress string) remoting.Cluster {
	c := remoting.Cluster{Client: client, AccessKey: e.AccessKey, SecretKey: e.SecretKey}
	tls := remoting.TLS{Enabled: e.UseTLS, PEM: e.TLS}
	if e.Protocol == Classic {
		c.NameServers = e.Address
		c.TLS = tls
		c.Pulls = true
		return c
	}
	c.NameServers = adminAddress
	c.TLS = remoting.TLS{Enabled: e.UseAdminTLS, PEM: e.AdminTLS}
	c.AllowPlaintext = e.AdminPlaintext
	c.Proxy = e.Address
	c.Namespace = e.Namespace
	c.ProxyTLS = tls
	return c
}
