// Package nsq is the Source and the Sink for NSQ, on go-nsq. docs/nsq.md describes its behaviour.
package nsq

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	gonsq "github.com/nsqio/go-nsq"
)

// Endpoint is a cluster and the way in to it. It has an Address or a Lookupd.
type Endpoint struct {
	// Address is the TCP host:port of an nsqd, and Lookupd the HTTP one of an nsqlookupd; or several joined by commas.
	Address, Lookupd string
	// HTTPAddress has one for each Address, by default at the next port. Only Inspect uses it.
	HTTPAddress string
	// TLS is nil for plaintext. It serves nsqd's TCP port.
	TLS        *tls.Config
	AuthSecret string
}

// SinkOptions describes a topic to send to.
type SinkOptions struct {
	Endpoint Endpoint
	Topic    string
	// Envelope has each body be JSON that holds the whole message. Without it a message is its body alone.
	Envelope bool
	// MaxMessageBytes is nsqd's --max-msg-size, by default 1 MiB.
	MaxMessageBytes int
}

// SourceOptions describes a buffer topic.
type SourceOptions struct {
	SinkOptions
	Channel string
	// MessageTimeout is how long nsqd waits for a message that is not touched, by default 20 seconds.
	MessageTimeout time.Duration
	// These topics are on the same cluster, and their messages always have envelopes. Reject fails without the first.
	DeadLetterTopic string
	DivertTopics    []string

	Log *slog.Logger
}

const (
	// callTimeout bounds an answer from one server.
	callTimeout = 5 * time.Second
	// lookupPeriod is how old a list of nsqds may be.
	lookupPeriod = 5 * time.Second
)

var errNoTLS = errors.New("it has no TLS")

// config also returns a check to make after connecting. With an nsqd that has no TLS, the client would go on without.
func (e Endpoint) config() (c *gonsq.Config, secured func() error) {
	c = gonsq.NewConfig()
	c.UserAgent, c.AuthSecret, c.TlsV1, c.TlsConfig = "bufferbridge", e.AuthSecret, e.TLS != nil, e.TLS.Clone()
	var shaken atomic.Bool
	if c.TlsV1 {
		c.TlsConfig.VerifyConnection = func(state tls.ConnectionState) error {
			if shaken.Store(true); e.TLS.VerifyConnection != nil {
				return e.TLS.VerifyConnection(state)
			}
			return nil
		}
	}
	c.DialTimeout, c.WriteTimeout = 2*time.Second, callTimeout
	c.HeartbeatInterval, c.ReadTimeout = 5*time.Second, 12*time.Second
	c.OutputBufferTimeout = 25 * time.Millisecond // The least that nsqd allows by default. A lone message waits that long.
	return c, func() error {
		if e.TLS != nil && !shaken.Load() {
			return errNoTLS
		}
		return nil
	}
}
