package webhook

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// connections sends requests on kept connections, or on fresh ones while the endpoint breaks the kept ones. Some servers
// close a connection just after each answer, without saying that they will.
//
// Unlike a Client, a Transport follows no redirect. A Client would turn the request into a GET with no body, and a
// login page would then confirm the message.
type connections struct {
	kept, fresh *http.Transport

	mu sync.Mutex
	// Fresh connections are in use for a spell, which ends at freshUntil.
	spell      time.Duration
	freshUntil time.Time
}

// One break is usual when a server restarts, so the first spell is short. Each break that follows soon on a spell makes
// the next one longer.
const (
	shortestSpell = 2 * time.Second
	longestSpell  = 10 * time.Minute
	spellGrowth   = 8
	soon          = 10 * time.Second
)

func newConnections(options Options) *connections {
	c := &connections{kept: newTransport(options), fresh: newTransport(options)}
	c.fresh.DisableKeepAlives = true
	return c
}

func newTransport(options Options) *http.Transport {
	return &http.Transport{
		DialContext:         options.Dial,
		TLSClientConfig:     options.TLS.Clone(),
		Proxy:               refuseRepeat,
		TLSHandshakeTimeout: options.connectTimeout(),
		ForceAttemptHTTP2:   true,
		// A timeout ends only its own stream. Without pings, a connection that was dropped silently would stay in use.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
		// Go's default of 2 would open and close a connection for nearly every request.
		MaxIdleConnsPerHost: options.MaxInFlight,
		// Many servers close an idle connection after 5 seconds. A request that meets such a close fails.
		IdleConnTimeout:        4 * time.Second,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
	}
}

// written is the key under which a request's context says whether it has been written on a kept HTTP/1 connection.
type written struct{}

// refuseRepeat names no proxy. Go calls it before each try, and would otherwise repeat a GET by itself when a kept
// connection breaks, with no token from the limiter.
func refuseRepeat(request *http.Request) (*url.URL, error) {
	wasWritten, _ := request.Context().Value(written{}).(*atomic.Bool)
	if request.Method == http.MethodGet && wasWritten.Load() {
		return nil, io.ErrUnexpectedEOF
	}
	return nil, nil
}

// mostUnprocessed bounds the tries of a request that the server keeps turning away. Requests that were turned away
// together meet again on the next connection, which may end as early.
const mostUnprocessed = 5

// roundTrip makes a request again only if the server has certainly not processed it, so the repeat needs no token from
// the limiter. It reports whether there was a connection.
func (c *connections) roundTrip(newRequest func() *http.Request) (answer *http.Response, connected bool, err error) {
	for range mostUnprocessed {
		answer, connected, err = c.try(newRequest())
		if err == nil || !wasNotProcessed(err) {
			break
		}
	}
	return answer, connected, err
}

func (c *connections) try(request *http.Request) (*http.Response, bool, error) {
	var connected, keptHTTP1, wasWritten atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		secure, isSecure := info.Conn.(*tls.Conn)
		connected.Store(true)
		keptHTTP1.Store(info.Reused && (!isSecure || secure.ConnectionState().NegotiatedProtocol != "h2"))
	}}
	trace.WroteHeaders = func() { wasWritten.Store(keptHTTP1.Load()) }
	ctx := context.WithValue(request.Context(), written{}, &wasWritten)
	transport := c.transport()
	answer, err := transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	switch {
	case err == nil || ctx.Err() != nil:
	case keptHTTP1.Load():
		c.keptOneBroke()
	case connected.Load() && transport == c.fresh:
		c.freshOneBroke()
	}
	return answer, connected.Load(), err
}

// wasNotProcessed goes by the text, since Go exports none of these errors. With Request.GetBody, Go would repeat the
// request by itself, but also after a PROTOCOL_ERROR, which promises nothing, and up to a minute after its turn.
func wasNotProcessed(err error) bool {
	text := err.Error()
	if strings.HasPrefix(text, "http2: Transport: cannot retry err") {
		return strings.Contains(text, "graceful shutdown GOAWAY") || strings.Contains(text, "REFUSED_STREAM")
	}
	// Go says this of a POST only if it found the connection unusable before it wrote anything.
	return text == "net/http: cannot rewind body after connection loss"
}

func (c *connections) transport() *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.freshUntil) {
		return c.fresh
	}
	return c.kept
}

func (c *connections) keptOneBroke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	sinceSpell := time.Since(c.freshUntil)
	switch {
	case sinceSpell < 0:
		return // The request began before this spell.
	case sinceSpell < soon:
		c.spell = min(max(c.spell*spellGrowth, shortestSpell), longestSpell)
	default:
		c.spell = shortestSpell
	}
	c.freshUntil = time.Now().Add(c.spell)
	c.kept.CloseIdleConnections()
}

// freshOneBroke keeps the next spell short, since keeping connections was not the cause.
func (c *connections) freshOneBroke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spell = 0
}

func (c *connections) closeIdle() { c.kept.CloseIdleConnections() }
