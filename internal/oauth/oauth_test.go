package oauth

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const secretVariable = "BUFFERBRIDGE_TEST_CLIENT_SECRET"

var anywhere = Route{Allowed: egress.AnyHost()}

// startIssuer runs a token endpoint that numbers its tokens, and repeats a wrong secret in its answer.
func startIssuer(t *testing.T) *Client {
	var issued atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/token", http.StatusTemporaryRedirect)
		case password != "hunter2" || r.FormValue("scope") != "read write":
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":"not %s%s"}`, password, r.FormValue("client_secret"))
		default:
			_, _ = fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, issued.Add(1))
		}
	}))
	t.Cleanup(server.Close)
	return &Client{TokenURL: server.URL + "/token", ClientID: "bridge", ClientSecret: "env:" + secretVariable, Scopes: []string{"read", "write"}}
}

func TestClientCredentials(t *testing.T) {
	client := startIssuer(t)
	_, err := New(client, secret.Store{}, anywhere)
	require.ErrorContains(t, err, secretVariable)

	t.Setenv(secretVariable, "an-old-secret")
	source, err := New(client, secret.Store{}, anywhere)
	require.NoError(t, err)
	_, err = source.Token(t.Context())
	require.EqualError(t, err, client.TokenURL+" answers 401 invalid_client")

	t.Setenv(secretVariable, "hunter2")
	requireToken := func(want string) {
		t.Helper()
		token, err := source.Token(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, token)
	}
	requireToken("token-1")
	requireToken("token-1")
	require.WithinDuration(t, time.Now().Add(30*time.Minute), source.renewAt, time.Minute)

	source.Discard("token-1")
	requireToken("token-2")
	source.Discard("token-1") // from a request that was slow to be answered
	requireToken("token-2")

	source.grant.TokenURL = strings.Replace(client.TokenURL, "/token", "/moved", 1)
	source.renewAt = time.Now()
	requireToken("token-2") // It has not expired.
	source.Discard("token-2")
	_, err = source.Token(t.Context())
	require.ErrorContains(t, err, "answers 307")
}

func TestTheTokenURLMustBeAllowed(t *testing.T) {
	t.Setenv(secretVariable, "hunter2")
	source, err := New(startIssuer(t), secret.Store{}, Route{})
	require.NoError(t, err)
	_, err = source.Token(t.Context())
	require.ErrorContains(t, err, "--allow-http")
}

func TestAProxyCarriesOnlyWhatIsAllowed(t *testing.T) {
	t.Setenv(secretVariable, "hunter2")
	var carried atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		carried.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"access_token":"proxied"}`)
	}))
	t.Cleanup(proxy.Close)
	client := startIssuer(t)
	tokenWith := func(entry string) (string, error) {
		allowed, err := egress.Parse([]string{entry})
		require.NoError(t, err)
		source, err := New(client, secret.Store{}, Route{Allowed: allowed, Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }})
		require.NoError(t, err)
		return source.Token(t.Context())
	}
	_, err := tokenWith(proxy.Listener.Addr().String())
	require.ErrorIs(t, err, egress.ErrNotListed)
	require.Zero(t, carried.Load())
	token, err := tokenWith(strings.TrimSuffix(strings.TrimPrefix(client.TokenURL, "http://"), "/token"))
	require.NoError(t, err)
	require.Equal(t, "proxied", token)
}

// The server wants an audience, as Auth0 does, and takes the secret only in the form.
func TestAPrivateTokenServerThatNeedsAnAudience(t *testing.T) {
	var failedLogins atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.PostFormValue("client_secret") != "hunter2" || r.PostFormValue("audience") != "https://api/?a=b&c" {
			failedLogins.Add(1)
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = fmt.Fprint(w, `{"access_token":"token"}`)
	}))
	t.Cleanup(server.Close)
	t.Setenv(secretVariable, "hunter2\n")
	secrets := secret.Store{Dir: t.TempDir()}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(filepath.Join(secrets.Dir, "ca"), authority, 0o600))
	client := &Client{
		TokenURL: server.URL, ClientID: "bridge", ClientSecret: "env:" + secretVariable, Params: map[string]string{"audience": "https://api/?a=b&c"},
	}

	source, err := New(client, secrets, anywhere)
	require.NoError(t, err)
	_, err = source.Token(t.Context())
	require.ErrorContains(t, err, "give oauth2 a tls block")

	client.TLS = &secret.TLS{CA: "file:ca"}
	source, err = New(client, secrets, anywhere)
	require.NoError(t, err)
	for range 3 {
		token, err := source.Token(t.Context())
		require.NoError(t, err)
		source.Discard(token)
	}
	require.EqualValues(t, 1, failedLogins.Load(), "the way to log in was not remembered")
}
