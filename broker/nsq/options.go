// Package nsq is the Source and the Sink for NSQ, on go-nsq. docs/nsq.md describes its behaviour.
//
// It is not a stable API.
package nsq

import (
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

// Endpoint says how to connect and log in to a cluster. Set either Address or Lookupd.
type Endpoint struct {
	// Address is an nsqd's TCP host:port. Lookupd is an nsqlookupd's HTTP host:port. Each may list several, joined by
	// commas.
	Address, Lookupd string
	// TLS is nil for plaintext. It applies only to nsqd's TCP port.
	TLS        *tls.Config
	AuthSecret string
}

// SinkOptions describes a topic to send to.
type SinkOptions struct {
	Endpoint Endpoint
	Topic    string
	// Envelope publishes the whole message, with its metadata, as JSON. Without it, only the body is published.
	Envelope bool
	// MaxMessageBytes is nsqd's --max-msg-size, by default 1 MiB.
	MaxMessageBytes int
}

// SourceOptions describes a buffer topic.
type SourceOptions struct {
	Endpoint       Endpoint
	Topic, Channel string
	// Envelope and MaxMessageBytes mean the same as in SinkOptions.
	Envelope        bool
	MaxMessageBytes int
	// MessageTimeout is how long nsqd waits for an ack or a touch before it redelivers a message. The default is 20
	// seconds.
	MessageTimeout time.Duration
	// These topics are on the buffer's cluster, and their messages have envelopes whatever Envelope says. Reject fails
	// without a DeadLetterTopic.
	DeadLetterTopic string
	DivertTopics    []string
	ReplyTopic      string
	// SendTime is how long a send may take. A message whose lease would not last that long counts as expired.
	SendTime time.Duration
	// HTTPAddress has the nsqds' HTTP ports, in the order of the Endpoint's Address, if they are not the ports after the
	// TCP ones. Only the methods for dead letters use it.
	HTTPAddress string

	Log *slog.Logger
}

// sink returns the options for publishing to the buffer itself.
func (o SourceOptions) sink() SinkOptions {
	return SinkOptions{Endpoint: o.Endpoint, Topic: o.Topic, Envelope: o.Envelope, MaxMessageBytes: o.MaxMessageBytes}
}

// admin returns the HTTP ports of the buffer's servers.
func (o SourceOptions) admin() nsqhttp.Cluster {
	cluster := o.Endpoint.cluster()
	cluster.HTTPAddress = o.HTTPAddress
	return cluster
}

const (
	defaultMessageTimeout = 20 * time.Second
	// callTimeout bounds the wait for one server's response.
	callTimeout = 5 * time.Second
	// lookupPeriod is how old a list of nsqds may be.
	lookupPeriod = 5 * time.Second
)

func (e Endpoint) cluster() nsqhttp.Cluster {
	return nsqhttp.Cluster{Address: e.Address, Lookupd: e.Lookupd}
}
