// Package webhook is the Sink for an HTTP endpoint. A request has one message, or a batch. docs/http.md describes its behaviour.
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
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/expr"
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
	Header      http.Header
	Template    Template
	Credentials Credentials
	// Batch is nil if each message is a request.
	Batch *Batch
	// KeepAnswers has the whole body of each answer read, for the receipts.
	KeepAnswers      bool
	RateLimitHeaders RateLimitHeaders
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

// connectTimeout keeps a timeout that is meant for slow answers from hiding an endpoint that cannot be reached.
func (o Options) connectTimeout() time.Duration { return min(o.Timeout, time.Minute) }

// TokenSource gives OAuth2 access tokens. It is called concurrently.
type TokenSource interface {
	// Token's errors are shown to the operator, so they must hold no secret.
	Token(ctx context.Context) (string, error)
	// Discard is called with a token that the endpoint has answered 401 to.
	Discard(token string)
}

// Sink implements broker.Requester, broker.Opener and broker.LimitedSink.
type Sink struct {
	options Options
	url     *url.URL
	signer  signature.Keys
	drafter drafter
	rules   compiledRules
	// items is nil unless a batch has them.
	items       *expr.Value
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
	options.Method = cmp.Or(options.Method, http.MethodPost)
	drafter, errTemplate := newDrafter(options)
	rules, errRules := options.Rules.compile()
	items, errItems := compileItems(options.Batch)
	err = errors.Join(errTemplate, errRules, errItems, options.checkHeaders())
	if err != nil {
		return nil, err
	}
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	options.MaxInFlight = cmp.Or(options.MaxInFlight, DefaultMaxInFlight)
	options.MaxRetryAfter = cmp.Or(options.MaxRetryAfter, DefaultMaxRetryAfter)
	options.Statuses = cmp.Or(options.Statuses, DefaultStatuses())
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	egress.KeepAnswersOutOfLog()
	return &Sink{
		options: options, url: endpoint, signer: signer, drafter: drafter, rules: rules, items: items,
		connections: newConnections(options), waits: waitHistory{longest: options.MaxRetryAfter},
	}, nil
}

func (o Options) checkHeaders() error {
	for name, values := range o.Header {
		if err := CheckHeader(name, values...); err != nil {
			return fmt.Errorf("header %s: %w", name, err)
		}
	}
	return nil
}

// Limits implements broker.LimitedSink.
func (s *Sink) Limits() broker.SinkLimits {
	limits := broker.SinkLimits{
		MaxInFlight: s.options.MaxInFlight, Timeout: s.options.Timeout, MaxRetryAfter: s.options.MaxRetryAfter,
		Slow: true, RunsCode: true, DoubtRefusals: !s.options.AlwaysRefuse,
	}
	if b := s.options.Batch; b != nil {
		limits.Batch = broker.Batch{MaxMessages: b.MaxMessages, MaxBytes: int(b.MaxBytes), MaxWait: time.Duration(b.MaxWait)}
	}
	return limits
}

// Open connects, completes the TLS handshake and gets a token. It sends no request to the endpoint.
func (s *Sink) Open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.options.connectTimeout())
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

// Send drafts a message and makes its request. It returns no id, since HTTP has none.
func (s *Sink) Send(ctx context.Context, message *broker.Message) (string, error) {
	draft, err := s.Draft(message)
	if err != nil {
		return "", fmt.Errorf("%w: %w", broker.ErrRefused, err)
	}
	return "", s.Request(ctx, []broker.Draft{draft}).Receipts[0].Err
}

// Request implements broker.Requester. It makes at most one request that the endpoint processes.
func (s *Sink) Request(ctx context.Context, drafts []broker.Draft) broker.Exchange {
	if c := s.options.Credentials; c.Field != "" && c.Secrets[parseDestination(drafts[0].Destination).account] == "" {
		return unansweredExchange(drafts, denied{errors.New("its secret in credentials.refs is missing, or is not one line")}, false)
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	token, err := s.awaitTurn(ctx)
	if err != nil {
		return unansweredExchange(drafts, err, false)
	}
	sent := s.compose(drafts, broker.AttemptOf(ctx), token)
	answer, connected, err := s.connections.roundTrip(func() *http.Request { return s.newRequest(ctx, sent) })
	switch {
	case err != nil && connected:
		return unansweredExchange(drafts, unanswered(err, sent.header), true)
	case err != nil:
		return unansweredExchange(drafts, connectionError(err), false)
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusUnauthorized && token != "" {
		s.options.Tokens.Discard(token)
	}
	e := &exchange{message: drafts[0].Message, sent: sent.header, sentBody: sent.body, status: answer.StatusCode, header: answer.Header}
	e.hasOwnPath = len(s.drafter.path.slots) > 0
	most := MaxAnswerBytes
	if s.options.Batch != nil {
		e.message = new(broker.Message)
	}
	if s.items != nil {
		most = maxBatchAnswerBytes
	}
	e.body = readBody(answer, s.interestIn(answer.StatusCode), most, cancel)
	return s.outcome(e, drafts)
}

// awaitTurn fails if the request must not be made now. It returns the OAuth2 token, if the endpoint needs one.
func (s *Sink) awaitTurn(ctx context.Context) (token string, err error) {
	err = s.waits.owed()
	if err != nil {
		return "", err
	}
	began := time.Now()
	token, err = s.token(ctx)
	if token != "" && time.Since(began) > longestTokenWait {
		return "", unavailable{errors.New("the OAuth2 token was slow to come, so the message waits for another turn")}
	}
	return token, err
}

func unansweredExchange(drafts []broker.Draft, err error, wasSent bool) broker.Exchange {
	return broker.Exchange{Receipts: slices.Repeat([]broker.Receipt{{Err: err}}, len(drafts)), FailedWhole: true, NotSent: !wasSent}
}

func (s *Sink) interestIn(status int) interest {
	if status/100 == 2 && s.options.KeepAnswers {
		return inWholeBody
	}
	if s.options.KeepAnswers || s.items != nil && status/100 == 2 {
		return inAnyBody
	}
	return s.rules.interestIn(status)
}

// outgoing is a request that is ready to be made.
type outgoing struct {
	url    *url.URL
	header http.Header
	body   []byte
}

func (s *Sink) compose(drafts []broker.Draft, attempt int, token string) outgoing {
	first, to := drafts[0], parseDestination(drafts[0].Destination)
	header := make(http.Header, len(s.options.Header)+12)
	out := outgoing{url: to.under(s.url), header: header, body: first.Body}
	header.Set("User-Agent", "BufferBridge")
	switch b := s.options.Batch; {
	case b != nil:
		out.body = b.join(drafts)
		header.Set("Content-Type", b.contentType())
	case s.drafter.sendsBody || len(out.body) > 0:
		header.Set("Content-Type", cmp.Or(s.drafter.contentType(), postedContentType(first.Message)))
	}
	maps.Copy(header, s.options.Header)
	for _, line := range to.headerLines {
		name, value, _ := strings.Cut(line, ":")
		header.Set(name, value)
	}
	if s.options.Batch == nil {
		describe(header, first.Message, attempt)
	}
	if s.options.OmitProperties {
		header.Del(PropertiesHeader)
	}

	id := batchID(drafts)
	header[idempotencyKeyHeader] = []string{`"` + id + `"`}
	s.signer.Sign(header, id, time.Now(), out.body)
	if to.account != "" {
		header.Set(s.options.Credentials.Header, s.options.Credentials.Secrets[to.account])
	}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return out
}

// newRequest leaves GetBody nil. Go could otherwise send the request again by itself, with no token from the limiter.
func (s *Sink) newRequest(ctx context.Context, out outgoing) *http.Request {
	request := &http.Request{Method: s.options.Method, URL: out.url, Host: s.options.Header.Get("Host"), Header: out.header, Body: http.NoBody}
	if len(out.body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(out.body))
		request.ContentLength = int64(len(out.body))
	}
	return request.WithContext(ctx)
}

// Close closes the idle connections.
func (s *Sink) Close() error {
	s.connections.closeIdle()
	return nil
}
