// Package webhook is the Sink for an HTTP endpoint. Each message is one request. docs/http.md describes its behaviour.
//
// The text of its errors never has the URL, a header or a value from an answer's body, since it goes to logs and to
// Temporal. The start of the body is in a broker.AnswerError.
//
// It is not a stable API.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/signature"
)

// The defaults of Options.
const (
	DefaultTimeout       = 30 * time.Second
	DefaultMaxInFlight   = 64
	DefaultMaxRetryAfter = 5 * time.Minute
)

// Options describe an endpoint. Only URL is required.
type Options struct {
	URL string
	// Method is POST if it is empty.
	Method string
	// Header is sent with every request.
	Header http.Header
	// OmitProperties leaves out PropertiesHeader, which can be longer than a server allows.
	OmitProperties bool
	// SigningSecret, unless empty, signs each request as Standard Webhooks specifies. It is whsec_ and a key in base64,
	// or several such secrets separated by white space.
	SigningSecret string
	// Tokens, unless nil, gives the bearer token for each request.
	Tokens TokenSource
	TLS    *tls.Config
	// Dial makes the connections. No proxy is used, since that would hide the endpoint's address from Dial.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Timeout bounds one send, from asking for a token to reading the answer.
	Timeout     time.Duration
	MaxInFlight int
	// MaxRetryAfter caps the wait that an endpoint can ask for.
	MaxRetryAfter time.Duration
	// Statuses is DefaultStatuses if it is nil.
	Statuses *Statuses
	Rules    Rules
	// AlwaysRefuse has a lane believe a refusal even while the endpoint confirms nothing.
	AlwaysRefuse bool
}

// TokenSource gives OAuth2 access tokens. It is called concurrently.
type TokenSource interface {
	// Token's errors are shown to the operator, so they must hold no secret.
	Token(ctx context.Context) (string, error)
	// Discard is called with a token that the endpoint has answered 401 to.
	Discard(token string)
}

// Sink implements broker.Sink, broker.Opener and broker.LimitedSink.
type Sink struct {
	options     Options
	url         *url.URL
	signer      signature.Keys
	rules       compiledRules
	connections *connections
	waits       waitHistory
}

// NewSink checks the options, and does not connect.
func NewSink(options Options) (*Sink, error) {
	endpoint, err := egress.ParseURL(options.URL)
	if err != nil {
		return nil, err
	}
	if options.TLS != nil && endpoint.Scheme == "http" {
		return nil, errors.New("the URL begins with http://, so the TLS settings would have no effect: use https://")
	}
	signer, err := signature.ParseKeys(signature.StandardWebhooks, options.SigningSecret)
	if err != nil {
		return nil, err
	}
	rules, err := options.Rules.compile()
	if err != nil {
		return nil, err
	}
	for name, values := range options.Header {
		err := CheckHeader(name, values...)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
	}
	options.Method = cmp.Or(options.Method, http.MethodPost)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	options.MaxInFlight = cmp.Or(options.MaxInFlight, DefaultMaxInFlight)
	options.MaxRetryAfter = cmp.Or(options.MaxRetryAfter, DefaultMaxRetryAfter)
	options.Statuses = cmp.Or(options.Statuses, DefaultStatuses())
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	egress.KeepAnswersOutOfLog()
	return &Sink{
		options: options, url: endpoint, signer: signer, rules: rules,
		connections: newConnections(options), waits: waitHistory{longest: options.MaxRetryAfter},
	}, nil
}

// Limits implements broker.LimitedSink.
func (s *Sink) Limits() broker.SinkLimits {
	return broker.SinkLimits{
		MaxInFlight: s.options.MaxInFlight, Timeout: s.options.Timeout, MaxRetryAfter: s.options.MaxRetryAfter,
		Slow: true, RunsCode: true, DoubtRefusals: !s.options.AlwaysRefuse,
	}
}

// Open connects, completes the TLS handshake and gets a token. It sends no request to the endpoint.
func (s *Sink) Open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	err := s.tryConnection(ctx)
	if err != nil {
		return connectionError(err)
	}
	_, err = s.token(ctx)
	return err
}

func (s *Sink) tryConnection(ctx context.Context) error {
	conn, err := s.options.Dial(ctx, "tcp", egress.Address(s.url))
	if err != nil {
		return err
	}
	defer conn.Close()
	if s.url.Scheme == "http" {
		return nil
	}
	settings := cmp.Or(s.options.TLS.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	settings.ServerName = cmp.Or(settings.ServerName, s.url.Hostname())
	return tls.Client(conn, settings).HandshakeContext(ctx)
}

// token returns "" if the endpoint needs none.
func (s *Sink) token(ctx context.Context) (string, error) {
	if s.options.Tokens == nil {
		return "", nil
	}
	token, err := s.options.Tokens.Token(ctx)
	if err != nil {
		return "", unavailable{fmt.Errorf("cannot get an OAuth2 token: %w", err)}
	}
	return token, nil
}

// longestTokenWait is how long a send may wait for an OAuth2 token and still be made. Sends that have waited longer
// would all leave together, over the rate limit and perhaps after the window's close.
const longestTokenWait = 250 * time.Millisecond

// Send makes at most one request that the endpoint processes. It returns no id, since HTTP has none.
func (s *Sink) Send(ctx context.Context, message *broker.Message) (string, error) {
	err := s.waits.owed()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	began := time.Now()
	token, err := s.token(ctx)
	if err != nil {
		return "", err
	}
	if token != "" && time.Since(began) > longestTokenWait {
		return "", unavailable{errors.New("the OAuth2 token was slow to come, so the message waits for another turn")}
	}
	sent := s.requestHeader(ctx, message, token)
	answer, connected, err := s.connections.roundTrip(func() *http.Request { return s.newRequest(ctx, sent, message.Body) })
	switch {
	case err != nil && connected:
		return "", unanswered(err, sent)
	case err != nil:
		return "", connectionError(err)
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusUnauthorized && token != "" {
		s.options.Tokens.Discard(token)
	}
	body := readBody(answer, s.rules.interestIn(answer.StatusCode), cancel)
	return "", s.outcome(&exchange{message: message, sent: sent, status: answer.StatusCode, header: answer.Header, body: body})
}

func (s *Sink) requestHeader(ctx context.Context, message *broker.Message, token string) http.Header {
	id := message.DedupID()
	header := newHeader(message, id, broker.AttemptOf(ctx), s.options.Header)
	if s.options.OmitProperties {
		header.Del(PropertiesHeader)
	}
	s.signer.Sign(header, id, time.Now(), message.Body)
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

// newRequest leaves GetBody nil. Go could otherwise send the request again by itself, with no token from the limiter.
func (s *Sink) newRequest(ctx context.Context, header http.Header, body []byte) *http.Request {
	request := &http.Request{Method: s.options.Method, URL: s.url, Host: s.options.Header.Get("Host"), Header: header, Body: http.NoBody}
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
		request.ContentLength = int64(len(body))
	}
	return request.WithContext(ctx)
}

// Close closes the idle connections.
func (s *Sink) Close() error {
	s.connections.closeIdle()
	return nil
}
