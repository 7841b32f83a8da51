package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/egress"
)

// secretText is in each test's URL and in each answer, and must be in no error.
const secretText = "hunter2"

// endpoint records the requests that it gets.
type endpoint struct {
	*httptest.Server
	mu       sync.Mutex
	requests []request
}

type request struct {
	*http.Request
	body []byte
}

func newEndpoint(t *testing.T, answer http.HandlerFunc) *endpoint {
	e := new(endpoint)
	e.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		e.mu.Lock()
		e.requests = append(e.requests, request{r, body})
		e.mu.Unlock()
		answer(w, r)
	}))
	t.Cleanup(e.Close)
	return e
}

func startEndpoint(t *testing.T, answer http.HandlerFunc) *endpoint {
	e := newEndpoint(t, answer)
	e.Start()
	return e
}

func (e *endpoint) received() []request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.requests
}

func (e *endpoint) sink(t *testing.T, options Options) *Sink {
	options.URL = e.URL + "/send/" + secretText
	sink, err := NewSink(options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = sink.Close() })
	return sink
}

func accept(http.ResponseWriter, *http.Request) {}

// answerTheTag answers with the status code that a message has as its tag.
func answerTheTag(w http.ResponseWriter, r *http.Request) {
	code, _ := strconv.Atoi(r.Header.Get(TagHeader))
	w.Header().Set("Location", "/login")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, secretText)
}

func send(t *testing.T, sink *Sink, m broker.Message) error {
	t.Helper()
	_, err := sink.Send(t.Context(), &m)
	if err != nil {
		require.NotContains(t, err.Error(), secretText)
		require.NotContains(t, err.Error(), "127.0.0.1")
	}
	return err
}

func TestAMessageArrivesWholeAndSetsNoHeaderOfItsOwn(t *testing.T) {
	e := startEndpoint(t, accept)
	sink := e.sink(t, Options{Method: http.MethodPut, Header: http.Header{"Content-Type": {"application/json"}}})
	m := (&broker.Message{
		ID: "orders.v1/3/42", Body: []byte("\x00\xff{}"), Tag: "订单", Keys: []string{"a,b", "c d"}, OrderKey: "x\r\nHost: evil",
		Timestamp: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC),
		Headers: []broker.Header{
			{Name: "Host", Value: []byte("evil")}, {Name: "Authorization", Value: []byte("Bearer x")},
			{Name: "a_b", Value: []byte("1&2=+")}, {Name: "a_b", Value: []byte("\n\xff")}, {Name: "null"},
			{Name: "traceparent", Value: []byte("00-4bf9-00f0-01")}, {Name: "tracestate", Value: []byte("a\r\nX-Evil: 1")},
		},
	}).Stamped()
	for attempt := 1; attempt <= 2; attempt++ {
		_, err := sink.Send(broker.WithAttempt(t.Context(), attempt), m)
		require.NoError(t, err)
	}

	got := e.received()[0]
	require.Equal(t, http.MethodPut, got.Method)
	require.Equal(t, e.Listener.Addr().String(), got.Host)
	require.Equal(t, m.Body, got.body)
	properties, err := url.ParseQuery(got.Header.Get(PropertiesHeader))
	require.NoError(t, err)
	require.Equal(t, url.Values{
		"Host": {"evil"}, "Authorization": {"Bearer x"}, "a_b": {"1&2=+", "\n\xff"}, "null": {""},
		"traceparent": {"00-4bf9-00f0-01"}, "tracestate": {"a\r\nX-Evil: 1"},
	}, properties)
	got.Header.Del(PropertiesHeader)
	require.Equal(t, http.Header{
		"Content-Length": {"4"}, "Content-Type": {"application/json"}, "User-Agent": {"BufferBridge"},
		"Idempotency-Key": {strconv.Quote(m.DedupID())}, "Traceparent": {"00-4bf9-00f0-01"},
		SourceIDHeader: {"orders.v1%2F3%2F42"}, AttemptHeader: {"1"}, TimestampHeader: {"2027-01-02T03:04:05Z"},
		TagHeader: {"%E8%AE%A2%E5%8D%95"}, KeysHeader: {"a%2Cb,c%20d"}, GroupHeader: {"x%0D%0AHost%3A%20evil"},
	}, got.Header)

	second := e.received()[1]
	require.Equal(t, "2", second.Header.Get(AttemptHeader))
	require.Equal(t, got.Header.Get("Idempotency-Key"), second.Header.Get("Idempotency-Key"))
}

// meaning names what an error of Send tells the lane.
func meaning(err error) string {
	switch {
	case err == nil:
		return "done"
	case errors.As(err, new(*broker.ThrottledError)):
		return "throttled"
	case errors.Is(err, broker.ErrRefused):
		return "refused"
	case errors.Is(err, broker.ErrUnavailable):
		return "unavailable"
	case errors.Is(err, broker.ErrUnconfirmed):
		return "unconfirmed"
	default:
		return "failed"
	}
}

func TestWhatEachStatusMeans(t *testing.T) {
	classify := func(options Options, code int) string {
		e := startEndpoint(t, answerTheTag)
		err := send(t, e.sink(t, options), broker.Message{Tag: strconv.Itoa(code), Body: []byte("x")})
		require.Len(t, e.received(), 1, "a redirect was followed")
		if err != nil {
			var answer *broker.AnswerError
			require.ErrorAs(t, err, &answer)
			require.Equal(t, secretText, string(answer.Body))
		}
		return meaning(err)
	}
	for want, codes := range map[string][]int{
		"done": {200, 202, 204}, "refused": {400, 413, 415, 422, 431}, "throttled": {429, 503},
		"unavailable": {408, 502, 504, 522}, "failed": {301, 302, 303, 307, 308, 401, 403, 404, 409, 410, 500, 599},
	} {
		for _, code := range codes {
			require.Equal(t, want, classify(Options{}, code), code)
		}
	}
	own := Options{Statuses: &Statuses{Confirm: []int{409}, Refuse: []int{404}, Throttle: []int{502}}}
	for code, want := range map[int]string{409: "done", 404: "refused", 502: "throttled", 400: "failed", 429: "unavailable"} {
		require.Equal(t, want, classify(own, code), code)
	}
}

func TestTheLaneDoubtsRefusalsByDefault(t *testing.T) {
	e := startEndpoint(t, accept)
	require.True(t, e.sink(t, Options{}).Limits().DoubtRefusals)
	require.False(t, e.sink(t, Options{AlwaysRefuse: true}).Limits().DoubtRefusals)
}

func TestGoNeverSendsARequestAgainByItself(t *testing.T) {
	for _, body := range [][]byte{nil, []byte("x")} {
		e := startEndpoint(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.Header.Get(TagHeader) == "cut" {
				panic(http.ErrAbortHandler)
			}
		})
		sink := e.sink(t, Options{})
		require.NoError(t, send(t, sink, broker.Message{Body: body})) // Go does so only on a connection that it has used.
		require.ErrorIs(t, send(t, sink, broker.Message{Body: body, Tag: "cut"}), broker.ErrUnavailable)
		require.Len(t, e.received(), 2)
	}
}

func TestAFailedConnectionIsDescribedWithoutSecrets(t *testing.T) {
	failure := func(e *endpoint, options Options) error {
		err := send(t, e.sink(t, options), broker.Message{Body: []byte("x")})
		require.ErrorIs(t, err, broker.ErrUnavailable)
		return err
	}
	slow := startEndpoint(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	require.ErrorContains(t, failure(slow, Options{Timeout: 50 * time.Millisecond}), "no answer within the timeout")

	garbled := startEndpoint(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, secretText+"\r\n\r\n")
		_ = conn.Close()
	})
	require.ErrorContains(t, failure(garbled, Options{}), "not HTTP")

	closed := startEndpoint(t, accept)
	require.ErrorContains(t, failure(closed, Options{Dial: egress.Policy{}.DialContext}), "--allow-http")
	require.Empty(t, closed.received())
	closed.Close()
	require.ErrorContains(t, failure(closed, Options{}), "refused")
}

func TestTheStandardWebhooksLibraryAcceptsTheSignature(t *testing.T) {
	secret := func(key string) string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(key)) }
	former, current := secret("a key of twenty-four bytes"), secret("the key that replaces it")
	e := startEndpoint(t, accept)
	sink := e.sink(t, Options{SigningSecret: former + "\n" + current})
	require.NoError(t, send(t, sink, broker.Message{ID: "orders.v1/0/1", Body: []byte(`{"a":"订单"}`)}))

	got := e.received()[0]
	verify := func(secret string, body []byte) error {
		verifier, err := standardwebhooks.NewWebhook(secret)
		require.NoError(t, err)
		return verifier.Verify(body, got.Header)
	}
	require.NoError(t, verify(former, got.body))
	require.NoError(t, verify(current, got.body))
	require.Error(t, verify(secret("another key altogether"), got.body))
	require.Error(t, verify(current, []byte("{}")))

	_, err := NewSink(Options{URL: e.URL, SigningSecret: secretText + "!"})
	require.EqualError(t, err, "the signing secret must be whsec_ followed by a key in base64")
}

// countingTokens gives a new token after each Discard.
type countingTokens struct{ discarded atomic.Int64 }

func (c *countingTokens) Token(context.Context) (string, error) {
	return fmt.Sprint("token-", c.discarded.Load()), nil
}

func (c *countingTokens) Discard(string) { c.discarded.Add(1) }

func TestARevokedTokenIsReplaced(t *testing.T) {
	e := startEndpoint(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token-1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	sink := e.sink(t, Options{Tokens: new(countingTokens)})
	require.ErrorContains(t, send(t, sink, broker.Message{}), "401")
	require.NoError(t, send(t, sink, broker.Message{}))
}

type slowTokens struct{ countingTokens }

func (*slowTokens) Token(context.Context) (string, error) {
	time.Sleep(longestTokenWait + time.Millisecond)
	return "token", nil
}

func TestASendThatHasWaitedLongForItsTokenIsNotMade(t *testing.T) {
	e := startEndpoint(t, accept)
	require.ErrorIs(t, send(t, e.sink(t, Options{Tokens: new(slowTokens)}), broker.Message{}), broker.ErrUnavailable)
	require.Empty(t, e.received())
}

func TestPropertiesCanBeLeftOut(t *testing.T) {
	e := startEndpoint(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(PropertiesHeader) != "" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	message := broker.Message{Headers: []broker.Header{{Name: "note", Value: []byte("long")}}}
	require.ErrorIs(t, send(t, e.sink(t, Options{}), message), broker.ErrRefused)
	require.NoError(t, send(t, e.sink(t, Options{OmitProperties: true}), message))
}

func TestMutualTLS(t *testing.T) {
	e := newEndpoint(t, accept)
	e.EnableHTTP2 = true
	e.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	e.StartTLS()
	trusted := x509.NewCertPool()
	trusted.AddCert(e.Certificate())

	require.ErrorContains(t, e.sink(t, Options{}).Open(t.Context()), "unknown authority")
	require.ErrorContains(t, e.sink(t, Options{TLS: &tls.Config{RootCAs: trusted, ServerName: "other"}}).Open(t.Context()), "another host name")
	require.ErrorIs(t, send(t, e.sink(t, Options{TLS: &tls.Config{RootCAs: trusted}}), broker.Message{}), broker.ErrUnavailable)

	sink := e.sink(t, Options{TLS: &tls.Config{RootCAs: trusted, Certificates: e.TLS.Certificates}})
	require.NoError(t, sink.Open(t.Context()))
	require.Empty(t, e.received(), "Open sent a request")
	require.NoError(t, send(t, sink, broker.Message{Body: []byte("x")}))
	require.Equal(t, 2, e.received()[0].ProtoMajor)
	require.NotEmpty(t, e.received()[0].Header.Get("Idempotency-Key"))
}
