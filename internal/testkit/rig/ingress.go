package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Token is that of a scheduler that SaveStore has written.
const Token = "the-token"

// Always and Never are windows with no limit.
const (
	Always = `{id: 1, start: "00:00", end: "24:00"}`
	Never  = `{id: 1, start: "00:00", end: "24:00", enable: false}`
)

// UsePostgres puts the store of the schedulers that are saved from now on in a database.
func (s *Site) UsePostgres(url string) {
	s.Env = append(s.Env, "BUFFERBRIDGE_PG="+url)
	s.StoreKeys += ", url_ref: 'env:BUFFERBRIDGE_PG'"
}

// SaveStore writes the site's own scheduler, with an ingress, the store and an HTTP target. More lines may follow.
func (s *Site) SaveStore(url, window string, lines ...string) {
	s.Write("conf/secrets/token", Token)
	s.Env = append(s.Env, "BUFFERBRIDGE_ALLOW_HTTP=127.0.0.1")
	s.Write("conf/"+s.Name+".yml", fmt.Sprintf("source: {type: store%s}\ningress: {token_ref: 'file:token'}\ntarget: {type: http, url: %q}\ntime_windows: [%s]\n%s",
		s.StoreKeys, url, window, strings.Join(lines, "\n")))
}

// MessagesURL is where the site's own scheduler takes messages.
func (s *Site) MessagesURL() string {
	return "http://" + s.Ingress + "/v1/schedulers/" + s.Name + "/messages"
}

// Answer is what the ingress has answered. Its Status is 0 if it has not.
type Answer struct {
	Status                 int `json:"-"`
	ID, State, Code, Error string
	Repeat                 bool
}

var ingressClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}, Timeout: testenv.Patience}

// Call sends a request with the Token to a path under the MessagesURL. The headers are names and values in turn.
func (s *Site) Call(method, path, body string, headers ...string) (a Answer) {
	request, _ := http.NewRequestWithContext(s.tb.Context(), method, s.MessagesURL()+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+Token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := ingressClient.Do(request)
	if err != nil {
		return Answer{Error: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || json.Unmarshal(text, &a) != nil {
		return Answer{Error: string(text)}
	}
	a.Status = response.StatusCode
	return a
}

// Post posts a message that must be accepted, and returns its id.
func (s *Site) Post(body string, headers ...string) string {
	s.tb.Helper()
	a := s.Call(http.MethodPost, "", body, headers...)
	require.Equal(s.tb, http.StatusAccepted, a.Status, a.Error)
	return a.ID
}

// PostBatches posts n copies of an item of a batch.
func (s *Site) PostBatches(n int, item string) {
	s.tb.Helper()
	for ; n > 0; n -= 1000 {
		a := s.Call(http.MethodPost, "/batch", strings.Repeat(item+"\n", min(n, 1000)))
		require.Equal(s.tb, http.StatusAccepted, a.Status, a.Error)
	}
}

// Serving launches `run` with its embedded Temporal, and returns once the ingress listens.
func (s *Site) Serving(args ...string) *Process {
	s.tb.Helper()
	p := s.Launch(s.Embedding(args...))
	p.AwaitLog("serving the ingress")
	return p
}
