package testenv

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Endpoint is an HTTP server that stores the messages that it confirms. It is a Target whose topics are paths.
type Endpoint struct {
	Address string
	// Front, unless empty, is the address of a proxy that schedulers call in place of Address.
	Front string

	server *http.Server

	mu             sync.Mutex
	script         Script
	stored         map[string][]Stored
	inFlight, peak map[string]int
}

// Script answers a request in place of an Endpoint. It calls store to keep the message.
type Script func(w http.ResponseWriter, r *http.Request, store func())

// StartEndpoint runs an endpoint until the test ends.
func StartEndpoint(tb testing.TB) *Endpoint {
	tb.Helper()
	e := &Endpoint{
		Address: FreeAddress(tb), stored: make(map[string][]Stored), inFlight: make(map[string]int), peak: make(map[string]int),
	}
	e.Start(tb)
	tb.Cleanup(e.Kill)
	return e
}

// Start listens again after Kill. What was stored is still there.
func (e *Endpoint) Start(tb testing.TB) {
	tb.Helper()
	listener, err := net.Listen("tcp", e.Address)
	require.NoError(tb, err)
	server := &http.Server{Handler: http.HandlerFunc(e.serve), ReadHeaderTimeout: Patience}
	e.server = server
	go func() { _ = server.Serve(listener) }()
}

// Kill closes the listener and every connection.
func (e *Endpoint) Kill() { _ = e.server.Close() }

// Follow sets the script for the coming requests. With nil, the endpoint stores each message and answers 200.
func (e *Endpoint) Follow(script Script) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.script = script
}

func (e *Endpoint) serve(w http.ResponseWriter, r *http.Request) {
	topic := strings.TrimPrefix(r.URL.Path, "/")
	message, err := readRequest(r)
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	store := func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.stored[topic] = append(e.stored[topic], message)
	}

	e.mu.Lock()
	script := e.script
	e.inFlight[topic]++
	e.peak[topic] = max(e.peak[topic], e.inFlight[topic])
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.inFlight[topic]--
	}()
	if script == nil {
		store()
	} else {
		script(w, r, store)
	}
}

// readRequest decodes a request as docs/http.md tells a receiver to.
func readRequest(r *http.Request) (Stored, error) {
	unescape := func(text string) string {
		plain, _ := url.PathUnescape(text) // The judge finds a value that does not decode.
		return plain
	}
	now := time.Now()
	m := Stored{
		Tag: unescape(r.Header.Get("Bufferbridge-Tag")), Group: unescape(r.Header.Get("Bufferbridge-Group")),
		Properties: map[string]string{"bufferbridge_source_id": unescape(r.Header.Get("Bufferbridge-Source-Id"))},
		Sent:       now, Arrived: now,
	}
	for key := range strings.FieldsFuncSeq(r.Header.Get("Bufferbridge-Keys"), func(c rune) bool { return c == ',' }) {
		m.Keys = append(m.Keys, unescape(key))
	}
	properties, err := url.ParseQuery(r.Header.Get("Bufferbridge-Properties"))
	if err != nil {
		return m, err
	}
	for name := range properties {
		m.Properties[name] = properties.Get(name)
	}
	m.Body, err = io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(m.Body)) // for the script
	return m, err
}

// Keys implements Target. They lack the URL, which depends on the topic.
func (*Endpoint) Keys() string { return "type: http" }

// URL returns where to send the messages of a topic.
func (e *Endpoint) URL(topic string) string {
	return fmt.Sprintf("http://%s/%s", cmp.Or(e.Front, e.Address), topic)
}

// Topic implements Target.
func (*Endpoint) Topic(testing.TB, bool) string { return Unique("path") }

// Read implements Target.
func (e *Endpoint) Read(_ testing.TB, topic string) []Stored {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.stored[topic])
}

// Count implements Target.
func (e *Endpoint) Count(_ testing.TB, topic string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.stored[topic])
}

// Peak returns the most requests for a topic that the endpoint has worked on at once.
func (e *Endpoint) Peak(topic string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.peak[topic]
}
