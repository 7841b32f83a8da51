package ingress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // The tests are built with the tag slim.

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const (
	token         = "a-token"
	signingSecret = "whsec_c2VjcmV0IGZvciB0aGlzIHRlc3Q="
	onStore       = "source: {type: store, max_bytes: 1MiB}\n"
	withToken     = "ingress: {token_ref: 'file:token', max_body: 512KiB, keep_headers: [X-Request-Id]}\n"
)

// front is an ingress for the scheduler orders. Each of its answers is checked against the OpenAPI file.
type front struct {
	t       *testing.T
	dir     string
	url     string
	client  *http.Client
	clients *driver.Clients
	loader  load.Loader
	routes  routers.Router
}

func newFront(t *testing.T, file string, listener Listener) *front {
	t.Helper()
	f := &front{t: t, dir: t.TempDir(), client: &http.Client{Transport: new(http.Transport)}}
	secrets, log := secret.Store{Dir: f.dir}, slog.New(slog.DiscardHandler)
	f.clients = driver.NewClients(builtin.Drivers(), driver.Environment{Secrets: secrets, DataDir: f.dir, Log: log})
	t.Cleanup(f.clients.Close)
	f.write("token", token+"\n")
	f.write("signing", signingSecret)
	f.write("conf.yml", "timezone: UTC\nschedulers: [{name: orders, config_file: orders.yml}, {name: broken, config_file: none.yml}]")
	f.save(file)
	f.loader = load.Loader{Path: filepath.Join(f.dir, "conf.yml"), Catalog: f.clients.Catalog}
	listener.Address = "127.0.0.1:0"
	server, err := Start(Options{Clients: f.clients, Secrets: secrets, Observe: func(Answer) {}, Log: log}, listener, f.loader, f.loader.Load())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	f.url = server.URL()

	document, err := openapi3.NewLoader().LoadFromData(openAPI)
	require.NoError(t, err)
	document.Servers = nil
	f.routes, err = legacy.NewRouter(document) // It validates the document too.
	require.NoError(t, err)
	return f
}

func (f *front) write(name, text string) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
}

func (f *front) save(file string) {
	f.write("orders.yml", file+"target: {type: http, url: 'http://127.0.0.1:1/'}\ntime_windows: [{id: 1, start: '01:00', end: '02:00'}]")
}

type answer struct {
	status int
	header http.Header
	driver.Standing
	Repeat      bool
	Messages    []driver.Acceptance
	Code, Error string
}

// do sends the token, unless the headers, which are names and values in turn, have an Authorization.
func (f *front) do(method, path, body string, headers ...string) (a answer) {
	f.t.Helper()
	if !strings.HasPrefix(path, "/v1") {
		path = Path("orders") + path
	}
	request, err := http.NewRequestWithContext(f.t.Context(), method, f.url+path, strings.NewReader(body))
	require.NoError(f.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	if request.Header["Authorization"] == nil {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := f.client.Do(request)
	require.NoError(f.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)

	route, parameters, err := f.routes.FindRoute(request)
	require.NoError(f.t, err)
	input := &openapi3filter.RequestValidationInput{
		Request: request, Route: route, PathParams: parameters,
		Options: &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
	}
	require.NoError(f.t, openapi3filter.ValidateResponse(f.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Options: input.Options, Status: response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(text)),
	}), "%s", text)
	if response.StatusCode == http.StatusAccepted && strings.HasPrefix(body, "[") {
		request.Body = io.NopCloser(strings.NewReader(body))
		require.NoError(f.t, openapi3filter.ValidateRequest(f.t.Context(), input))
	}
	require.NoError(f.t, json.Unmarshal(text, &a))
	a.status, a.header = response.StatusCode, response.Header
	return a
}

func (f *front) post(body string, headers ...string) answer {
	f.t.Helper()
	return f.do(http.MethodPost, "", body, headers...)
}

func (f *front) source() broker.Source {
	entry, err := f.loader.Load().Entry("orders")
	require.NoError(f.t, err)
	client, _, err := f.clients.For(entry.Scheduler)
	require.NoError(f.t, err)
	source, err := client.NewSource(f.t.Context(), driver.Lane{Config: entry.Scheduler}, f.clients.Secrets)
	require.NoError(f.t, err)
	require.NoError(f.t, source.(broker.Opener).Open(f.t.Context()))
	f.t.Cleanup(func() { _ = source.Close() })
	return source
}

func (f *front) requireWaiting(n int64) {
	f.t.Helper()
	entry, err := f.loader.Load().Entry("orders")
	require.NoError(f.t, err)
	reader, err := f.clients.BacklogReader(entry.Scheduler)
	require.NoError(f.t, err)
	m, err := reader.Read(f.t.Context())
	require.NoError(f.t, err)
	require.Equal(f.t, n, m.Messages())
}

func TestAMessageIsStoredWholeWithNoCredential(t *testing.T) {
	t.Parallel()
	f := newFront(t, onStore+withToken, Listener{})
	posted := f.post("\x00\xff", "Content-Type", "text/csv", "Bufferbridge-Keys", "+4912, a%2Cb", "Bufferbridge-Keys", "c", "Bufferbridge-Tag", "%E8%AE%A2",
		"Bufferbridge-Group", "g", "Bufferbridge-Properties", "a=1+2&null&BufferBridge_dedup_id=x&cookie=c", "Cookie", "c", "X-Request-Id", "r",
		"X-Other", "o", "Traceparent", "00-ab", "Bufferbridge-Source-Id", "earlier", "Bufferbridge-Timestamp", "2026-01-02T03:04:05Z")
	require.Equal(t, http.StatusAccepted, posted.status, posted.Error)
	require.Equal(t, Path("orders")+"/"+posted.ID, posted.header.Get("Location"))
	require.Equal(t, broker.Waiting, f.do(http.MethodGet, "/"+posted.ID, "").State)

	require.Equal(t, broker.Message{
		ID: posted.ID, Body: []byte("\x00\xff"), Keys: []string{"+4912", "a,b", "c"}, Tag: "订", OrderKey: "g", Timestamp: time.Unix(1767323045, 0),
		Headers: []broker.Header{
			{Name: "a", Value: []byte("1 2")}, {Name: "null"}, {Name: broker.ContentTypeHeader, Value: []byte("text/csv")},
			{Name: "X-Request-Id", Value: []byte("r")}, {Name: "traceparent", Value: []byte("00-ab")},
		},
	}, conformance.Receive(t, f.source(), 1)[0].Message)
	require.Equal(t, "too_late", f.do(http.MethodDelete, "/"+posted.ID, "").Code)
}

func TestRepeatsDelaysAndCancelling(t *testing.T) {
	t.Parallel()
	f := newFront(t, onStore+withToken, Listener{})
	first := f.post("a", "Idempotency-Key", "k", "Bufferbridge-Delay", "1d2h")
	again := f.post("a", "Idempotency-Key", `"k"`)
	require.Equal(t, first.ID, again.ID)
	require.Equal(t, []bool{false, true}, []bool{first.Repeat, again.Repeat})
	require.Equal(t, "key_reused", f.post("b", "Idempotency-Key", "k").Code)
	delayed := f.do(http.MethodGet, "/"+first.ID, "")
	require.Equal(t, 26*time.Hour, delayed.NotBefore.Sub(delayed.AcceptedAt))

	at := time.Now().Add(time.Hour).Truncate(time.Second)
	timed := f.post("c", "Bufferbridge-Not-Before", at.In(time.FixedZone("", 8*3600)).Format(time.RFC3339))
	require.True(t, at.Equal(f.do(http.MethodGet, "/"+timed.ID, "").NotBefore))
	require.Equal(t, "unauthorized", f.do(http.MethodDelete, "/"+timed.ID, "", "Authorization", "").Code)
	require.Equal(t, broker.Cancelled, f.do(http.MethodDelete, "/"+timed.ID, "").State)
	require.Equal(t, "no_such_message", f.do(http.MethodGet, "/1-2", "").Code)
	f.requireWaiting(1)
}

func TestABatchIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	f := newFront(t, onStore+withToken, Listener{})
	items := []string{
		`{"body": {"n": 12345678901234567890}, "message_group": "g", "keys": ["k"], "tag": "t", "properties": {"a": "b"}}`,
		`{"body": "a\nb", "message_group": "g", "content_type": "text/plain"}`,
		`{"body_base64": "AP8=", "message_group": "g", "delay": "0s"}`,
	}
	array := f.do(http.MethodPost, "/batch", "["+strings.Join(items, ",")+"]", "Content-Type", "application/json", "Idempotency-Key", "k")
	require.Len(t, array.Messages, 3, array.Error)
	lines := f.do(http.MethodPost, "/batch", "\ufeff"+strings.Join(items, "\r\n")+"\r\n\r\n", "Idempotency-Key", "k")
	require.Equal(t, driver.Acceptance{ID: array.Messages[2].ID, Repeat: true}, lines.Messages[2])
	for i, d := range conformance.Receive(t, f.source(), 3) {
		require.Equal(t, array.Messages[i].ID, d.ID)
		require.Equal(t, []string{`{"n": 12345678901234567890}`, "a\nb", "\x00\xff"}[i], string(d.Body))
	}

	const good = `{"body": "a"}` + "\n"
	third := fmt.Sprintf(`{"body": %q}`, strings.Repeat("x", 300<<10))
	for body, want := range map[string]string{
		good + `{"order": 1}`:                                         `malformed: message 2: unknown field "order"`,
		good + `{"body": "a", "keys": "k"}`:                           "malformed: message 2: keys cannot be a JSON string",
		good + `{"body": "a", "delay": "5"}`:                          "malformed: message 2: write the delay with its unit",
		good + `{"body": "a", "body_base64": ""}`:                     "malformed: message 2: give one of",
		good + `{"body": "a`:                                          "malformed: message 2: it ends early",
		good + "{\"body\": \"\xff\"}":                                 "malformed: a batch must be UTF-8",
		good + `{"body": "a", "idempotency_key": ""}`:                 "malformed: message 2: give an idempotency_key of",
		`{"body": "a", "tag": "` + strings.Repeat("x", 40<<10) + `"}`: "too_large: a message's keys",
		good + `]`:                          "malformed: write a batch as",
		`[` + good:                          "malformed: write a batch as",
		`[` + good + `] [` + good + `]`:     "malformed: write a batch as",
		"[]":                                "malformed: the batch has no message",
		strings.Repeat(good, mostInBatch+1): "too_large: a batch can have 1000",
		good + strings.ReplaceAll(third, "x", "xx"): "too_large: message 2: the body is larger than the limit of 512KiB",
		strings.Repeat(third, 4):                    "refused: ",
		`{"body": ` + strings.Repeat("[", 1<<20):    "malformed: message 1: ",
	} {
		got := f.do(http.MethodPost, "/batch", body)
		require.Contains(t, got.Code+": "+got.Error, want)
	}
	require.Contains(t, f.do(http.MethodPost, "/batch", good, "Bufferbridge-Delay", "1h").Error, "takes no header")
	f.requireWaiting(3)

	require.Len(t, f.do(http.MethodPost, "/batch", third+third).Messages, 2)
	require.Equal(t, "full", f.do(http.MethodPost, "/batch", third+third).Code)
	f.requireWaiting(5)
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	f := newFront(t, onStore+withToken+"expiry: {max_age: 2d}\n", Listener{})
	for want, headers := range map[string][]string{
		"X-Idempotency-Key would be ignored":       {"X-Idempotency-Key", "k"},
		"Buffer-Bridge-Delay would be ignored":     {"Buffer-Bridge-Delay", "1h"},
		"refused: the message would expire":        {"Bufferbridge-Delay", "3d"},
		"unauthorized: add the header":             {"Authorization", token},
		"unauthorized: the token is wrong":         {"Authorization", "Bearer " + token + "x"},
		"malformed: write the delay with its unit": {"Bufferbridge-Delay", "30"},
		"malformed: write the delay":               {"Bufferbridge-Delay", "-1s"},
		"malformed: a message can wait":            {"Bufferbridge-Not-Before", "9999-01-01T00:00:00Z"},
		"malformed: write the time of delivery":    {"Bufferbridge-Not-Before", "2027-01-04T09:00:00"},
		"malformed: give a delay or a time":        {"Bufferbridge-Not-Before", "2027-01-04T09:00:00Z", "Bufferbridge-Delay", "1s"},
		"malformed: Bufferbridge-Key is no header": {"Bufferbridge-Key", "k"},
		"malformed: Bufferbridge-Tag is percent":   {"Bufferbridge-Tag", "100%"},
		"malformed: a message can have 64 keys":    {"Bufferbridge-Keys", strings.Repeat("k,", 65)},
		"give one Idempotency-Key of":              {"Idempotency-Key", `""`},
		"Bufferbridge-Group only once":             {"Bufferbridge-Group", "a", "Bufferbridge-Group", "b"},
		"of 1 to 255 bytes":                        {"Idempotency-Key", strings.Repeat("k", 256)},
		"encoded: send the body without":           {"Content-Encoding", "gzip"},
	} {
		got := f.post("a", headers...)
		require.Contains(t, got.Code+": "+got.Error, want)
	}
	require.Equal(t, "too_large", f.post(strings.Repeat("x", 512<<10+1)).Code)
	require.Equal(t, "no_such_scheduler", f.do(http.MethodPost, Path("other"), "a").Code)
	require.Equal(t, "unavailable", f.do(http.MethodPost, Path("broken"), "a").Code, "a sender of webhooks must try again")

	raw := func(rest string) string {
		conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\n%s", Path("orders"), token, rest)
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		status, _ := bufio.NewReader(conn).ReadString('\n')
		return status
	}
	require.Contains(t, raw("Content-Length: 10\r\n\r\nhalf"), "400")
	require.Contains(t, raw("X-Long: "+strings.Repeat("x", 2*mostHeaderBytes)+"\r\n\r\n"), "431")
	require.Contains(t, raw("Transfer-Encoding: chunked\r\n\r\n80001\r\n"+strings.Repeat("x", 0x80001)+"\r\n0\r\n\r\n"), "413")
	f.requireWaiting(0)
}

func TestASignedWebhookIsStoredOnce(t *testing.T) {
	t.Parallel()
	const verify = "verify: {type: standard_webhooks, secret_ref: 'file:signing'}"
	f := newFront(t, onStore+"ingress: {"+verify+"}\n", Listener{})
	sender, err := standardwebhooks.NewWebhook(signingSecret)
	require.NoError(t, err)
	send := func(id, signedBody, body string, at time.Time) answer {
		signature, err := sender.Sign(id, at, []byte(signedBody))
		require.NoError(t, err)
		return f.post(body, "Webhook-Id", id, "Webhook-Timestamp", fmt.Sprint(at.Unix()), "Webhook-Signature", signature)
	}
	first := send("1", "a", "a", time.Now())
	require.Equal(t, http.StatusAccepted, first.status)
	require.True(t, send("1", "a, retried", "a, retried", time.Now()).Repeat)
	require.Contains(t, send("2", "a", "b", time.Now()).Error, "not that of this body")
	require.Contains(t, send("2", "a", "a", time.Now().Add(-time.Hour)).Error, "minutes from now")
	require.Contains(t, f.post("a", "Authorization", "Bearer ").Error, "has no signature")
	require.Contains(t, f.do(http.MethodGet, "/"+first.ID, "", "Authorization", "Bearer ").Error, "has no token_ref")
	f.requireWaiting(1)

	f.save(onStore + "ingress: {dedup_field: body.id, " + verify + "}\n")
	testenv.Eventually(t, "the file is in force", func() bool { return send("1", "{}", "{}", time.Now()).Code == "refused" })
	require.False(t, send("3", `{"id":7}`, `{"id":7}`, time.Now()).Repeat)
	require.True(t, send("4", `{"id":7.0}`, `{"id":7.0}`, time.Now()).Repeat)
}

func TestATokenIsRotatedAndABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFront(t, onStore+withToken, Listener{})
	f.save("source: [")
	accepts := func(token string) bool {
		return f.post("a", "Authorization", "bearer "+token).status == http.StatusAccepted
	}
	require.True(t, accepts(token))
	f.write("token", "new\r\n"+token)
	testenv.Eventually(t, "the new token works", func() bool { return accepts("new") })
	require.True(t, accepts(token))
	f.write("token", "\n")
	testenv.Eventually(t, "the old one does not", func() bool { return !accepts(token) })
	require.False(t, accepts(""))
}

func TestABrokerRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	f := newFront(t, "source: {type: nsq, address: '"+testenv.FreeAddress(t)+"', topic: a, channel: b}\ningress: {token_ref: 'file:token'}\n", Listener{})
	for _, headers := range [][]string{
		{"Idempotency-Key", "k"}, {"Bufferbridge-Delay", "1s"}, {"Bufferbridge-Not-Before", "2027-01-04T09:00:00Z"}, {"Bufferbridge-Keys", "k"},
	} {
		require.Equal(t, "unsupported", f.post("a", headers...).Code, headers)
	}
	require.Equal(t, "unsupported", f.do(http.MethodDelete, "/1-2", "").Code)
	down := f.post("a", "Content-Type", "text/plain")
	require.Equal(t, "unavailable", down.Code)
	require.NotContains(t, down.Error, "127.0.0.1")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	id := testenv.NewIdentity(t, "ingress")
	f := newFront(t, onStore+withToken, Listener{CertFile: id.CertPath, KeyFile: id.KeyPath})
	pem, err := os.ReadFile(id.CertPath)
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(pem)
	f.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted, ServerName: "ingress"}}
	require.Contains(t, f.url, "https://")
	require.Equal(t, http.StatusAccepted, f.post("a").status)
}
