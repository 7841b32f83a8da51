package nsq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

// connection is one TCP connection to an nsqd. It never reconnects.
//
// It uses only go-nsq's low-level Conn. go-nsq's Consumer distributes RDY by itself, backs off, and by default drops a
// message at its sixth delivery. Its Producer panics on an error frame that answers no publish, and reconnects without
// telling the caller.
type connection struct {
	conn    *gonsq.Conn
	answers chan error
	dead    atomic.Bool
	hangUp  func()
}

var errNoTLS = errors.New("it has no TLS")

// dial connects to an nsqd, and cannot be cancelled. The delegate must be c, or a value that embeds c.
func (c *connection) dial(e Endpoint, address string, messageTimeout time.Duration, delegate gonsq.ConnDelegate) error {
	config := gonsq.NewConfig()
	config.UserAgent = nsqhttp.UserAgent
	config.MsgTimeout = messageTimeout
	config.DialTimeout = 2 * time.Second
	config.WriteTimeout = callTimeout
	config.HeartbeatInterval = 5 * time.Second
	config.ReadTimeout = 12 * time.Second
	// This is the minimum that nsqd allows by default. A single message waits this long in its output buffer.
	config.OutputBufferTimeout = 25 * time.Millisecond

	// If nsqd does not offer TLS, go-nsq carries on in plaintext and would send the secret in the clear. So when TLS is
	// wanted, the secret is put in the config only during the TLS handshake.
	awaitingTLS := e.TLS != nil
	if !awaitingTLS {
		config.AuthSecret = e.AuthSecret
	} else {
		config.TlsV1 = true
		config.TlsConfig = e.TLS.Clone()
		config.TlsConfig.VerifyConnection = func(state tls.ConnectionState) error {
			awaitingTLS = false
			config.AuthSecret = e.AuthSecret
			if e.TLS.VerifyConnection != nil {
				return e.TLS.VerifyConnection(state)
			}
			return nil
		}
	}

	c.conn = gonsq.NewConn(address, config, delegate)
	c.answers = make(chan error, 1)
	c.hangUp = sync.OnceFunc(func() {
		c.dead.Store(true)
		_ = c.conn.Close()
	})
	_, err := c.conn.Connect()
	if awaitingTLS && (err == nil || err.Error() == "Auth Required") {
		return errNoTLS
	}
	return err
}

// refusal is the text of an error frame from nsqd.
type refusal string

func (r refusal) Error() string { return string(r) }

// ask writes some commands, and returns the first response or error.
func (c *connection) ask(ctx context.Context, commands ...*gonsq.Command) error {
	for _, command := range commands {
		err := c.conn.WriteCommand(command)
		if err != nil {
			break // OnIOError puts this error in c.answers, unless nsqd's own error frame came first.
		}
	}
	select {
	case err := <-c.answers:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(callTimeout):
		return errors.New("no answer")
	}
}

func (c *connection) answer(err error) {
	select {
	case c.answers <- err:
	default:
	}
}

// The rest implements gonsq.ConnDelegate.

func (c *connection) OnResponse(*gonsq.Conn, []byte)       { c.answer(nil) }
func (c *connection) OnError(_ *gonsq.Conn, reason []byte) { c.answer(refusal(reason)) }

func (c *connection) OnIOError(_ *gonsq.Conn, err error) {
	c.answer(err)
	c.hangUp()
}

func (c *connection) OnClose(*gonsq.Conn)                         { c.dead.Store(true) }
func (*connection) OnMessage(*gonsq.Conn, *gonsq.Message)         {}
func (*connection) OnMessageFinished(*gonsq.Conn, *gonsq.Message) {}
func (*connection) OnMessageRequeued(*gonsq.Conn, *gonsq.Message) {}
func (*connection) OnBackoff(*gonsq.Conn)                         {}
func (*connection) OnContinue(*gonsq.Conn)                        {}
func (*connection) OnResume(*gonsq.Conn)                          {}
func (*connection) OnHeartbeat(*gonsq.Conn)                       {}

// subscription is a source's connection to one nsqd.
type subscription struct {
	connection
	source  *Source
	address string

	// These are guarded by source.mu.
	held  int // how many of this nsqd's messages the lane holds
	ready int // the last RDY
}

func (s *Source) subscribe(ctx context.Context, address string) (*subscription, error) {
	o := s.options
	sub := &subscription{source: s, address: address}
	err := sub.dial(o.Endpoint, address, o.MessageTimeout, sub)
	if err == nil {
		err = sub.ask(ctx, gonsq.Subscribe(o.Topic, o.Channel))
	}
	if err != nil {
		sub.hangUp()
		return nil, fmt.Errorf("topic %q, channel %q: %w", o.Topic, o.Channel, err)
	}
	return sub, nil
}

// close waits for nsqd to confirm CLS before it disconnects, so nsqd has processed every earlier ack and requeue.
func (sub *subscription) close() error {
	defer sub.hangUp()
	if sub.dead.Load() {
		return nil
	}
	return sub.ask(context.Background(), gonsq.StartClose())
}

func (sub *subscription) OnMessage(_ *gonsq.Conn, m *gonsq.Message) { sub.source.arrived(sub, m) }

// OnError only logs the errors after which nsqd keeps the connection open.
func (sub *subscription) OnError(conn *gonsq.Conn, reason []byte) {
	code, _, _ := strings.Cut(string(reason), " ")
	if slices.Contains([]string{"E_FIN_FAILED", "E_REQ_FAILED", "E_TOUCH_FAILED"}, code) {
		sub.source.options.Log.Warn("nsqd had taken a message back, and will deliver it again", "topic", sub.source.options.Topic)
	} else {
		sub.connection.OnError(conn, reason)
	}
}

func (sub *subscription) OnIOError(conn *gonsq.Conn, err error) {
	sub.connection.OnIOError(conn, err)
	sub.source.notify()
}
