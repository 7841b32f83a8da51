package webhook

import (
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func withText(text string) broker.Message {
	body, _ := json.Marshal(map[string]string{"text": text})
	return broker.Message{Body: body}
}

func TestAMessagesTextStaysTextInEveryPartOfARequest(t *testing.T) {
	e := startEndpoint(t, accept)
	template := Template{
		Path: "/a b/{body.text}/x", Query: map[string]string{"q": "body.text"}, HeaderValues: map[string]string{"X-Text": "body.text"},
	}
	form, object := template, template
	form.Form = map[string]string{"a&b": "body.text"}
	object.JSON = []byte(`{"copied":"body.text","joined":["'' + body.text"]}`)
	for _, text := range []string{
		"plain", "a/b", "//evil.example", "@evil.example", "a?b=c#d", "a&b=c", "%2e%2e", "%2F", "100%", "a+b c", `","admin":true,"x":"`,
		`a\b`, "a;b", "x:delete", "订单", "{body.text}", "...", "a.b",
	} {
		require.NoError(t, send(t, e.sink(t, Options{Template: form}), withText(text)))
		require.NoError(t, send(t, e.sink(t, Options{Template: object}), withText(text)))
		received := e.received()
		asForm, asJSON := received[len(received)-2], received[len(received)-1]

		require.Equal(t, e.Listener.Addr().String(), asForm.Host)
		segments := strings.Split(asForm.URL.EscapedPath(), "/")
		require.Len(t, segments, 6, text)
		segment, err := url.PathUnescape(segments[4])
		require.NoError(t, err)
		require.Equal(t, []string{secretText, "a%20b", text, "x"}, []string{segments[2], segments[3], segment, segments[5]})
		require.Equal(t, url.Values{"q": {text}}, asForm.URL.Query())
		require.Equal(t, text, asForm.Header.Get("X-Text"))
		fields, err := url.ParseQuery(string(asForm.body))
		require.NoError(t, err)
		require.Equal(t, url.Values{"a&b": {text}}, fields)
		require.Equal(t, "application/x-www-form-urlencoded", asForm.Header.Get("Content-Type"))
		want, _ := json.Marshal(map[string]any{"copied": text, "joined": []string{text}})
		require.JSONEq(t, string(want), string(asJSON.body))
		require.Equal(t, "application/json", asJSON.Header.Get("Content-Type"))
	}
}

func TestTextThatCouldLeadElsewhereIsNeverSent(t *testing.T) {
	e := startEndpoint(t, accept)
	inPath := e.sink(t, Options{Template: Template{Path: "/contacts/{body.text}"}})
	for _, text := range []string{"", " ", "/", ".", "..", "../admin", "a/../../admin", `..\admin`, "..;", "a\nb", "a\x00", strings.Repeat("x", 8001)} {
		require.ErrorIs(t, send(t, inPath, withText(text)), broker.ErrRefused, "%q", text)
	}
	inHeader := e.sink(t, Options{Template: Template{HeaderValues: map[string]string{"X-Text": "body.text"}}})
	for _, text := range []string{"a\r\nX-Admin: 1", "a\nX-Admin:1", "a\x00", strings.Repeat("x", 8001)} {
		require.ErrorIs(t, send(t, inHeader, withText(text)), broker.ErrRefused, "%q", text)
	}
	require.Empty(t, e.received())
}

func TestAMissingFieldIsNamedAndAnOptionalOneIsLeftOut(t *testing.T) {
	e := startEndpoint(t, accept)
	for want, template := range map[string]Template{
		"cannot fill in {body.id} in the path: there is no field body.id": {Path: "/{body.id}"},
		"cannot fill in query.to: there is no field body.to.phone":        {Query: map[string]string{"to": "body.to.phone"}},
		"cannot fill in form.To: there is no field body.phone":            {Form: map[string]string{"To": "body.phone"}},
		"cannot fill in json.a.0.b: there is no field body.b":             {JSON: []byte(`{"a":[{"b":"body.b"}]}`)},
	} {
		_, err := e.sink(t, Options{Template: template}).Draft(new(withText("x")))
		assert.EqualError(t, err, want)
	}

	sink := e.sink(t, Options{Template: Template{
		Query: map[string]string{"a": "body.?a", "n": "[1, 2]"}, HeaderValues: map[string]string{"X-A": "body.?a"},
		JSON: []byte(`{"z":"body.?a","y":["body.?a","1"],"x":{"a":"body.?a"},"w":"body.?a"}`),
	}})
	require.NoError(t, send(t, sink, withText("x")))
	got := e.received()[0]
	require.Equal(t, "n=1&n=2", got.URL.RawQuery)
	require.NotContains(t, got.Header, "X-A")
	require.Equal(t, `{"y":[1],"x":{}}`, string(got.body))
}

func TestAMessagePicksAnEntryAndNeverNamesASecret(t *testing.T) {
	e := startEndpoint(t, accept)
	sink := e.sink(t, Options{Credentials: Credentials{
		Field: "body.text", Header: "Authorization", Secrets: map[string]string{config.KeyDigest("acme"): "Bearer a", config.KeyDigest("42"): "Bearer b"},
	}})
	require.NoError(t, send(t, sink, withText("acme")))
	require.NoError(t, send(t, sink, broker.Message{Body: []byte(`{"text": 42}`)}))
	for _, name := range []string{"", "ACME", "file:acme-token", "acme\n"} {
		err := send(t, sink, withText(name))
		require.ErrorContains(t, err, "credentials.refs does not list its body.text")
	}
	require.ErrorContains(t, send(t, sink, broker.Message{}), "there is no field body.text")
	require.Len(t, e.received(), 2)
	require.Equal(t, "Bearer a", e.received()[0].Header.Get("Authorization"))
	require.Equal(t, "Bearer b", e.received()[1].Header.Get("Authorization"))
}

func TestAGetOrADeleteLeavesTheBodyOut(t *testing.T) {
	e := startEndpoint(t, accept)
	for i, method := range []string{http.MethodGet, http.MethodDelete} {
		require.NoError(t, send(t, e.sink(t, Options{Method: method}), withText("x")))
		got := e.received()[i]
		require.Equal(t, method, got.Method)
		require.Empty(t, got.body)
		require.NotContains(t, got.Header, "Content-Type")
	}
}

func TestGoDoesNotRepeatAGetByItself(t *testing.T) {
	var requests atomic.Int64
	e := startEndpoint(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 2 {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_ = conn.(*net.TCPConn).Close()
		}
	})
	sink := e.sink(t, Options{Method: http.MethodGet})
	require.NoError(t, send(t, sink, broker.Message{}))
	require.ErrorIs(t, send(t, sink, broker.Message{}), broker.ErrUnavailable)
	require.EqualValues(t, 2, requests.Load())
}
