package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/server/login"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const token = "a-token-of-enough-length"

// routeRoles has each route of the page, with the least role that may use it.
var routeRoles = map[string]login.Role{
	"GET /": login.Nobody, "GET /assets/app.js": login.Nobody, "GET /session.json": login.Nobody,
	"GET /metrics": login.Nobody, "GET /healthz": login.Nobody, "GET /readyz": login.Nobody,
	"GET /view.json": login.Viewer, "GET /history.json": login.Viewer, "POST /desk/letters": login.Viewer,
	"POST /desk/letter": login.Operator, "POST /desk/find": login.Operator, "POST /desk/keys": login.Operator,
	"POST /desk/plan": login.Operator, "POST /desk/do": login.Operator,
}

// visitor is a browser with cookies of its own.
type visitor struct {
	*http.Client
	t   *testing.T
	url string
}

func visit(t *testing.T, s *Server) visitor {
	t.Helper()
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return visitor{&http.Client{Jar: jar}, t, s.URL}
}

// call returns the status code and the body. The headers are names and values in turn.
func (v visitor) call(route, body string, headers ...string) (int, string) {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.url+path, strings.NewReader(body))
	require.NoError(v.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := v.Do(request)
	require.NoError(v.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	return response.StatusCode, string(text)
}

// requireRole tries every route.
func (v visitor) requireRole(role login.Role, headers ...string) {
	v.t.Helper()
	for route, least := range routeRoles {
		code, _ := v.call(route, "{}", headers...)
		isRefused := code == http.StatusUnauthorized || code == http.StatusForbidden
		require.Equal(v.t, role < least, isRefused, "%s gives the %s a %d", route, role, code)
		require.NotEqual(v.t, http.StatusNotFound, code, route)
	}
}

func (v visitor) logIn(token string) int {
	code, _ := v.call("POST /login/token", fmt.Sprintf(`{"token": %q}`, token))
	return code
}

func TestOnLoopbackAnyoneReadsAndTheLinkActs(t *testing.T) {
	s := start(t, Options{StatusPage: true})
	v := visit(t, s)
	v.requireRole(login.Viewer)
	for _, host := range []string{"site.example:8234", "localhost.example", "127.0.0.1.example", "192.0.2.1"} {
		v.requireRole(login.Nobody, "Host", host)
	}
	v.requireRole(login.Viewer, "Host", "LOCALHOST:1")
	v.requireRole(login.Nobody, "X-Forwarded-For", "192.0.2.1")

	made, found := strings.CutPrefix(s.LoginURL, s.URL+"/#token=")
	require.True(t, found)
	for _, wrong := range []string{"", made[1:], made + "x", strings.ToLower(made)} {
		require.Equal(t, http.StatusUnauthorized, v.logIn(wrong))
	}
	v.requireRole(login.Viewer)
	require.Equal(t, http.StatusNoContent, v.logIn(made+"\n"))
	v.requireRole(login.Operator)
	v.call("POST /logout", "")
	v.requireRole(login.Viewer)
}

func TestNoOtherSiteCanPost(t *testing.T) {
	t.Setenv("BUFFERBRIDGE_PAGE_TOKEN", token)
	v := visit(t, start(t, Options{StatusPage: true, Login: login.Options{TokenRef: "env:BUFFERBRIDGE_PAGE_TOKEN"}}))
	v.logIn(token)
	posts := []string{"POST /login/token", "POST /logout"}
	for route := range routeRoles {
		if path, ok := strings.CutPrefix(route, "POST "); ok {
			posts = append(posts, route)
			code, _ := v.call("GET "+path, "")
			require.Equal(t, http.StatusMethodNotAllowed, code, path)
		}
	}
	for _, route := range posts {
		for _, from := range [][]string{
			{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"},
		} {
			code, _ := v.call(route, fmt.Sprintf(`{"token": %q}`, token), from...)
			require.Equal(t, http.StatusForbidden, code, "%s with %s", route, from)
		}
	}
	v.requireRole(login.Operator, "Origin", v.url)
}

// gateOf serves a login as a listener that is not on loopback would. Its "/" is for viewers.
func gateOf(t *testing.T, options login.Options) func(*http.Request) *http.Response {
	t.Helper()
	gate, err := login.New(options, false, Options{}.Worker.Secrets, quiet)
	require.NoError(t, err)
	mux := http.NewServeMux()
	gate.Route(mux)
	mux.Handle("/", gate.Require(login.Viewer, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	return func(r *http.Request) *http.Response {
		recorder := httptest.NewRecorder()
		mux.ServeHTTP(recorder, r)
		return recorder.Result()
	}
}

//nolint:bodyclose // A recorder's body needs no closing.
func TestASessionIsSealedAndExpires(t *testing.T) {
	t.Setenv("BUFFERBRIDGE_PAGE_TOKEN", token)
	t.Setenv("BUFFERBRIDGE_NEXT_TOKEN", token+"2")
	fakeclock.Test(t, func(t *testing.T) {
		options := login.Options{TokenRef: "env:BUFFERBRIDGE_PAGE_TOKEN"}
		request := httptest.NewRequest(http.MethodPost, "/login/token", strings.NewReader(`{"token": "`+token+`"}`))
		request.Header.Set("Origin", "https://example.com")
		cookie := gateOf(t, options)(request).Cookies()[0]
		require.True(t, cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteStrictMode)
		require.NotContains(t, cookie.Value, token)

		read := func(options login.Options, value string) int {
			request := httptest.NewRequest(http.MethodGet, "/", nil)
			request.Header.Set("Cookie", cookie.Name+"="+value)
			return gateOf(t, options)(request).StatusCode
		}
		require.Equal(t, http.StatusUnauthorized, read(options, ""), "off loopback, reading needs a login")
		require.Equal(t, http.StatusOK, read(login.Options{BehindProxy: true}, ""))
		require.Equal(t, http.StatusOK, read(options, cookie.Value), "it outlasts a restart")
		require.Equal(t, http.StatusUnauthorized, read(options, cookie.Value[:40]+"AAAAAAAA"+cookie.Value[48:]))
		require.Equal(t, http.StatusUnauthorized, read(login.Options{TokenRef: "env:BUFFERBRIDGE_NEXT_TOKEN"}, cookie.Value))
		time.Sleep(12*time.Hour + time.Second)
		require.Equal(t, http.StatusUnauthorized, read(options, cookie.Value))
	})
}

func TestBehindAProxyAnyoneReadsAndNobodyActs(t *testing.T) {
	v := visit(t, start(t, Options{StatusPage: true, Login: login.Options{BehindProxy: true, URL: "https://bridge.example"}}))
	v.requireRole(login.Viewer, "Host", "bridge.example", "X-Forwarded-For", "192.0.2.1")
	v.requireRole(login.Nobody, "Host", "rebound.example")
}

func TestOIDCGivesRolesByGroupOrVerifiedAddress(t *testing.T) {
	issuer, err := mockoidc.Run()
	require.NoError(t, err)
	t.Cleanup(func() { _ = issuer.Shutdown() })
	t.Setenv("BUFFERBRIDGE_OIDC_SECRET", issuer.ClientSecret)
	address := testenv.FreeAddress(t)
	s, err := Start(Options{Address: address, StatusPage: true, Log: quiet, Login: login.Options{
		URL: "http://" + address, Issuer: issuer.Issuer(), ClientID: issuer.ClientID, ClientSecretRef: "env:BUFFERBRIDGE_OIDC_SECRET",
		Operators: []string{"group:on-call", " Key@example.com"}, Viewers: []string{"group:staff"},
	}})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	require.Empty(t, s.LoginURL)
	require.Equal(t, http.StatusUnauthorized, visit(t, s).logIn(""), "there is no token")
	visit(t, s).requireRole(login.Nobody)

	for _, c := range []struct {
		user mockoidc.MockUser
		role login.Role
		name string
	}{
		{mockoidc.MockUser{PreferredUsername: "first", Groups: []string{"staff", "on-call"}}, login.Operator, "first"},
		{mockoidc.MockUser{Email: "key@example.com", EmailVerified: true}, login.Operator, "key@example.com"},
		{mockoidc.MockUser{Email: "key@example.com", Groups: []string{"staff"}}, login.Viewer, "subject"},
		{mockoidc.MockUser{Email: "\u212aey@example.com", EmailVerified: true}, login.Nobody, ""},
		{mockoidc.MockUser{Email: "group:on-call", EmailVerified: true, Groups: []string{"On-Call"}}, login.Nobody, ""},
	} {
		c.user.Subject = "subject"
		issuer.QueueUser(&c.user)
		v := visit(t, s)
		_, page := v.call("GET /login/oidc", "")
		require.Equal(t, c.role == login.Nobody, strings.Contains(page, "neither --operators nor --viewers"), page)
		v.requireRole(c.role)
		_, session := v.call("GET /session.json", "")
		require.Contains(t, session, fmt.Sprintf(`"name":%q`, c.name))
	}

	// One browser begins a login, and another is led to its end.
	var callback string
	first, second := visit(t, s), visit(t, s)
	issuer.QueueUser(&mockoidc.MockUser{Subject: "subject", Groups: []string{"on-call"}})
	first.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path == "/login/callback" {
			callback = "GET " + next.URL.RequestURI()
			return http.ErrUseLastResponse
		}
		return nil
	}
	first.call("GET /login/oidc", "")
	code, _ := second.call(callback, "")
	require.Equal(t, http.StatusBadRequest, code)
	second.requireRole(login.Nobody)

	issuer.FastForward(-24 * time.Hour)
	code, _ = first.call(callback, "")
	require.Equal(t, http.StatusUnauthorized, code, "the ID token has expired")
	first.requireRole(login.Nobody)
}

func TestAMistakeInTheLoginNamesItsFlag(t *testing.T) {
	t.Setenv("BUFFERBRIDGE_SHORT", "secret")
	oidc := func(issuer, operator string) login.Options {
		return login.Options{URL: "https://a.example", Issuer: issuer, ClientID: "id", ClientSecretRef: "env:BUFFERBRIDGE_SHORT", Operators: []string{operator}}
	}
	for want, options := range map[string]login.Options{
		"at least 16":               {TokenRef: "env:BUFFERBRIDGE_SHORT"},
		"--page-token-ref: bad":     {TokenRef: token},
		"--page-url must":           {URL: "bridge.example"},
		"needs --oidc-issuer":       {Operators: []string{"group:on-call"}},
		"must begin with https://":  oidc("http://login.example", "group:on-call"),
		`has "on-call": write an e`: oidc("https://login.example", "on-call"),
	} {
		_, err := Start(Options{Address: "127.0.0.1:0", StatusPage: true, Log: quiet, Login: options})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), token)
	}
}
